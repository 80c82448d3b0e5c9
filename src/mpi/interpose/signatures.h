/* The parameters of every MPI collective, as one table. */
#pragma once

/* clang-format off */
/*
 * Each way to describe one side of a call: its parameters, its arguments, and its struct side.
 * The includer defines ALL_FORMS, and each X_A for its own arguments.
 */
#define ONE_P(s, Count, Displ) Count s##count, MPI_Datatype s##type
#define ONE_S(s) { .base = s##buf, .count = s##count, .type = (uintptr_t)s##type }
#define MANY_P(s, Count, Displ) const Count s##counts[], const Displ s##displs[], MPI_Datatype s##type
#define MANY_S(s) \
    { .base = s##buf, .counts = NUMBERS(s##counts), .displs = NUMBERS(s##displs), \
      .type = (uintptr_t)s##type }
#define TYPED_P(s, Count, Displ) \
    const Count s##counts[], const Displ s##displs[], const MPI_Datatype s##types[]
#define TYPED_S(s) \
    { .base = s##buf, .counts = NUMBERS(s##counts), .displs = NUMBERS(s##displs), .types = s##types }
#define COUNTS_P(s, Count, Displ) const Count s##counts[], MPI_Datatype s##type
#define COUNTS_S(s) { .base = s##buf, .counts = NUMBERS(s##counts), .type = (uintptr_t)s##type }
#define ROOT_P int root,
#define ROOT_A root,
#define ROOT_S .root = root
#define ALL_P
#define ALL_A
#define ALL_S .root = 0

#define TRANSFER(Name, Iname, kind, SEND, RECV, TO, suffix, Count, Displ) \
    ALL_FORMS(Name, Iname, suffix, kind, \
              (const void *sendbuf, SEND##_P(send, Count, Displ), \
               void *recvbuf, RECV##_P(recv, Count, Displ), TO##_P), \
              (sendbuf, SEND##_A(send), recvbuf, RECV##_A(recv), TO##_A), \
              (.send = SEND##_S(send), .recv = RECV##_S(recv), TO##_S))

#define REDUCTION(Name, Iname, kind, RECV, TO, suffix, Count, Displ) \
    ALL_FORMS(Name, Iname, suffix, kind, \
              (const void *sendbuf, void *recvbuf, RECV##_P(recv, Count, Displ), MPI_Op op, TO##_P), \
              (sendbuf, recvbuf, RECV##_A(recv), op, TO##_A), \
              (.send = { .base = sendbuf }, .recv = RECV##_S(recv), .op = (uintptr_t)op, TO##_S))

#define COLLECTIVES_WITH(suffix, Count, Displ) \
    ALL_FORMS(Bcast, Ibcast, suffix, BCAST, (void *recvbuf, ONE_P(recv, Count, Displ), ROOT_P), \
              (recvbuf, ONE_A(recv), ROOT_A), (.recv = ONE_S(recv), ROOT_S)) \
    TRANSFER(Gather, Igather, GATHER, ONE, ONE, ROOT, suffix, Count, Displ) \
    TRANSFER(Gatherv, Igatherv, GATHERV, ONE, MANY, ROOT, suffix, Count, Displ) \
    TRANSFER(Scatter, Iscatter, SCATTER, ONE, ONE, ROOT, suffix, Count, Displ) \
    TRANSFER(Scatterv, Iscatterv, SCATTERV, MANY, ONE, ROOT, suffix, Count, Displ) \
    TRANSFER(Allgather, Iallgather, ALLGATHER, ONE, ONE, ALL, suffix, Count, Displ) \
    TRANSFER(Allgatherv, Iallgatherv, ALLGATHERV, ONE, MANY, ALL, suffix, Count, Displ) \
    TRANSFER(Alltoall, Ialltoall, ALLTOALL, ONE, ONE, ALL, suffix, Count, Displ) \
    TRANSFER(Alltoallv, Ialltoallv, ALLTOALLV, MANY, MANY, ALL, suffix, Count, Displ) \
    TRANSFER(Alltoallw, Ialltoallw, ALLTOALLW, TYPED, TYPED, ALL, suffix, Count, Displ) \
    TRANSFER(Neighbor_allgather, Ineighbor_allgather, NEIGHBOR_ALLGATHER, ONE, ONE, ALL, \
             suffix, Count, Displ) \
    TRANSFER(Neighbor_allgatherv, Ineighbor_allgatherv, NEIGHBOR_ALLGATHERV, ONE, MANY, ALL, \
             suffix, Count, Displ) \
    TRANSFER(Neighbor_alltoall, Ineighbor_alltoall, NEIGHBOR_ALLTOALL, ONE, ONE, ALL, \
             suffix, Count, Displ) \
    TRANSFER(Neighbor_alltoallv, Ineighbor_alltoallv, NEIGHBOR_ALLTOALLV, MANY, MANY, ALL, \
             suffix, Count, Displ) \
    TRANSFER(Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOR_ALLTOALLW, TYPED, TYPED, ALL, \
             suffix, Count, MPI_Aint) \
    REDUCTION(Reduce, Ireduce, REDUCE, ONE, ROOT, suffix, Count, Displ) \
    REDUCTION(Allreduce, Iallreduce, ALLREDUCE, ONE, ALL, suffix, Count, Displ) \
    REDUCTION(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER, COUNTS, ALL, suffix, Count, Displ) \
    REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, REDUCE_SCATTER_BLOCK, ONE, ALL, \
              suffix, Count, Displ) \
    REDUCTION(Scan, Iscan, SCAN, ONE, ALL, suffix, Count, Displ) \
    REDUCTION(Exscan, Iexscan, EXSCAN, ONE, ALL, suffix, Count, Displ)
