/*
 * Random collectives in all three forms, on the world and on shuffled splits, where ranks describe
 * the same data with different types.    random BATCHES LARGEST [SEED [COMMS]]
 * Requests are made on the first COMMS communicators only, since hosts have faults in their own.
 * Rank 0 prints the line with which the report must end.
 */
#include "support/scenario.h"

#include <mpi.h>

enum { BATCH = 5, COMMS = 3, MAX_RANKS = 64 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT };

#if MPI_VERSION < 4 && defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif
#define PLAY(Name, Iname, ...) \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__) \
     : form == NONBLOCKING ? MPI_##Iname(__VA_ARGS__, request) \
                           : INIT(Name)(__VA_ARGS__, MPI_INFO_NULL, request))

static MPI_Op matrix_op;
static long calls[2]; /* as the report counts them, and those on one rank */
static long comms_with_requests;

/* One side of a call, as MPI wants it. */
struct side {
    void *base;
    int count, counts[MAX_RANKS], displs[MAX_RANKS], byte_displs[MAX_RANKS];
    MPI_Datatype type, types[MAX_RANKS];
    bool derived;
};

/* MPI has no 16-bit floats; scenarios that draw them are skipped. */
static MPI_Datatype type_for(shmcoll_type type)
{
    /* clang-format off */
    const MPI_Datatype types[] = {
        MPI_DATATYPE_NULL, MPI_BYTE, MPI_C_BOOL, MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG,
        MPI_UINT8_T, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG_LONG,
        MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE,
        MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX, MPI_SHORT_INT,
        MPI_2INT, MPI_LONG_INT, MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT,
#ifdef MPI_ABI /* its Fortran types exist only once a Fortran binding has described them */
        MPI_DATATYPE_NULL, MPI_DATATYPE_NULL
#else
        MPI_2REAL, MPI_2DOUBLE_PRECISION
#endif
    };
    /* clang-format on */
    return types[type];
}

static MPI_Op op_for(int op)
{
    const MPI_Op ops[] = { MPI_OP_NULL, MPI_SUM,    MPI_PROD,   MPI_MIN,     MPI_MAX,
                           MPI_LAND,    MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,
                           MPI_BXOR,    MPI_MINLOC, MPI_MAXLOC, MPI_OP_NULL, matrix_op };
    return ops[op];
}

/* The entries of a matrix may have gaps between them. */
static void multiply(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(*type, &lower, &extent);
    const size_t spread = (size_t)extent / 16;
    for (size_t first = 0; first < 4 * (size_t)*count; first += 4) {
        uint32_t a[4], b[4];
        for (size_t i = 0; i < 4; i++) {
            a[i] = ((uint32_t *)left)[(first + i) * spread];
            b[i] = ((uint32_t *)right)[(first + i) * spread];
        }
        matrix_multiply(a, b, 1, nullptr);
        for (size_t i = 0; i < 4; i++)
            ((uint32_t *)right)[(first + i) * spread] = b[i];
    }
}

static void describe(struct side *side, const struct part *part, const struct area *area,
                     bool in_place)
{
    const struct scenario *scenario = &part->scenario;
    const int width = is_reduction(scenario->kind) && scenario->op == OP_MATRIX ? 4 : 1;
    side->base = in_place ? MPI_IN_PLACE : area->base;
    side->type = type_for(scenario->type);
    side->count = (int)(is_irregular(scenario->kind) ? area->count : scenario->count) / width;
    side->derived = width > 1 || area->stride != reference_extent(scenario->type);
    if (side->derived) {
        MPI_Datatype spaced;
        MPI_Type_create_resized(side->type, 0, (MPI_Aint)area->stride, &spaced);
        MPI_Type_contiguous(width, spaced, &side->type);
        MPI_Type_free(&spaced);
        MPI_Type_commit(&side->type);
    }
    const bool unread = !is_reduction(scenario->kind) && (in_place || !area->base);
    for (int rank = 0; rank < scenario->size; rank++) {
        side->counts[rank] = unread ? -1 : (int)area->counts[rank] / width;
        side->displs[rank] = (int)area->displs[rank];
        side->byte_displs[rank] = (int)(area->displs[rank] * area->stride);
        side->types[rank] = side->type;
    }
    if (unread && !side->derived) {
        side->count = -1;
        side->type = MPI_DATATYPE_NULL;
    }
}

static int call(const struct scenario *scenario, const struct side *s, const struct side *r,
                MPI_Comm comm, enum form form, MPI_Request *request)
{
    const int root = scenario->root;
    MPI_Op op = op_for(scenario->op);
#define ONE(side) (side)->base, (side)->count, (side)->type
#define MANY(side) (side)->base, (side)->counts, (side)->displs, (side)->type
#define TYPED(side) (side)->base, (side)->counts, (side)->byte_displs, (side)->types
    switch (scenario->kind) {
    case BARRIER: return PLAY(Barrier, Ibarrier, comm);
    case BCAST: return PLAY(Bcast, Ibcast, ONE(r), root, comm);
    case GATHER: return PLAY(Gather, Igather, ONE(s), ONE(r), root, comm);
    case GATHERV: return PLAY(Gatherv, Igatherv, ONE(s), MANY(r), root, comm);
    case SCATTER: return PLAY(Scatter, Iscatter, ONE(s), ONE(r), root, comm);
    case SCATTERV: return PLAY(Scatterv, Iscatterv, MANY(s), ONE(r), root, comm);
    case ALLGATHER: return PLAY(Allgather, Iallgather, ONE(s), ONE(r), comm);
    case ALLGATHERV: return PLAY(Allgatherv, Iallgatherv, ONE(s), MANY(r), comm);
    case ALLTOALL: return PLAY(Alltoall, Ialltoall, ONE(s), ONE(r), comm);
    case ALLTOALLV: return PLAY(Alltoallv, Ialltoallv, MANY(s), MANY(r), comm);
    case ALLTOALLW: return PLAY(Alltoallw, Ialltoallw, TYPED(s), TYPED(r), comm);
    case REDUCE: return PLAY(Reduce, Ireduce, s->base, ONE(r), op, root, comm);
    case ALLREDUCE: return PLAY(Allreduce, Iallreduce, s->base, ONE(r), op, comm);
    case REDUCE_SCATTER:
        return PLAY(Reduce_scatter, Ireduce_scatter, s->base, r->base, s->counts, r->type, op,
                    comm);
    case REDUCE_SCATTER_BLOCK:
        return PLAY(Reduce_scatter_block, Ireduce_scatter_block, s->base, ONE(r), op, comm);
    case SCAN: return PLAY(Scan, Iscan, s->base, ONE(r), op, comm);
    default: return PLAY(Exscan, Iexscan, s->base, ONE(r), op, comm);
    }
}

/* Types are freed while their request is pending. */
static void play(const struct part *part, MPI_Comm comm, enum form form, MPI_Request *request)
{
    struct side sides[2];
    describe(&sides[0], part, &part->send, part->send_in_place);
    describe(&sides[1], part, &part->recv, part->recv_in_place);
    EXPECT(call(&part->scenario, &sides[0], &sides[1], comm, form, request) == MPI_SUCCESS);
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    calls[size == 1] += rank == 0;
    for (int i = 0; i < 2; i++)
        if (sides[i].derived)
            MPI_Type_free(&sides[i].type);
}

/* The last two requests are the host's own. */
static void complete(MPI_Request *requests, uint64_t style)
{
    enum { ALL = BATCH + 2 };
    MPI_Status statuses[ALL];
    int done = 0, index = 0, indexes[ALL];
    if (style == 0)
        MPI_Waitall(ALL, requests, statuses);
    while (style == 1 && !done)
        MPI_Testall(ALL, requests, &done, statuses);
    while (style == 2 && index != MPI_UNDEFINED)
        MPI_Waitany(ALL, requests, &index, statuses);
    while (style == 3 && !(done && index == MPI_UNDEFINED))
        MPI_Testany(ALL, requests, &index, &done, MPI_STATUS_IGNORE);
    while (style == 4 && done != MPI_UNDEFINED)
        MPI_Waitsome(ALL, requests, &done, indexes, statuses);
    while (style == 5 && done != MPI_UNDEFINED)
        MPI_Testsome(ALL, requests, &done, indexes, statuses);
    for (int i = ALL - 1; style == 6 && i >= 0; i -= done)
        MPI_Test(&requests[i], &done, statuses);
    for (int i = 0; style == 7 && i < ALL; i += done) {
        MPI_Request_get_status(requests[i], &done, statuses);
        if (done)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

static void play_batch(MPI_Comm *comms, uint64_t shared, uint64_t *own, size_t largest)
{
    struct part parts[BATCH];
    MPI_Request requests[BATCH + 2];
    bool persistent[BATCH];
    struct part_options options = { 1, 1, malloc, free };
    for (int i = 0; i < BATCH; i++) {
        const long which = (long)draw(&shared, COMMS);
        MPI_Comm comm = comms[which];
        int rank, size;
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        struct scenario scenario;
        do
            scenario = scenario_draw(draw(&shared, 1 << 30), size, largest);
        while (type_for(scenario.type) == MPI_DATATYPE_NULL || scenario.op == OP_AVG);
        const bool user_op = is_reduction(scenario.kind) && scenario.op == OP_MATRIX;
        enum form form =
            user_op || which >= comms_with_requests ? BLOCKING : (enum form)(draw(&shared, 5) % 3);
        options.send_spread = 1 + draw(own, 2);
        options.recv_spread =
            1 + (!is_reduction(scenario.kind) ? draw(own, 2) : user_op * draw(&shared, 2));
        part_build(&parts[i], scenario, rank, &options);
        if (draw(own, 50) == 0)
            usleep((useconds_t)draw(own, 300));
        requests[i] = MPI_REQUEST_NULL;
        persistent[i] = form == PERSISTENT;
        play(&parts[i], comm, form, &requests[i]);
    }
    for (uint64_t i = 0, first = draw(own, BATCH); i < BATCH; i++)
        if (persistent[(first + i) % BATCH])
            MPI_Startall(1, &requests[(first + i) % BATCH]);
    if (draw(&shared, 4) == 0)
        MPI_Comm_free(&comms[COMMS - 1]);
    uint64_t echo = 0;
    MPI_Irecv(&echo, 1, MPI_UINT64_T, 0, 0, MPI_COMM_SELF, &requests[BATCH]);
    MPI_Isend(&shared, 1, MPI_UINT64_T, 0, 0, MPI_COMM_SELF, &requests[BATCH + 1]);
    complete(requests, draw(own, 8));
    EXPECT(echo == shared);
    for (int i = 0; i < BATCH; i++) {
        EXPECT((requests[i] != MPI_REQUEST_NULL) == persistent[i]);
        if (persistent[i])
            MPI_Request_free(&requests[i]);
        part_check(&parts[i]);
        part_free(&parts[i], &options);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(multiply, 0, &matrix_op);
    const long seed = argument(argc, argv, 3, 1);
    comms_with_requests = argument(argc, argv, 4, COMMS);
    uint64_t own = scramble((uint64_t)(seed * 1024 + rank));
    MPI_Comm comms[COMMS] = { MPI_COMM_WORLD, MPI_COMM_NULL, MPI_COMM_NULL };
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    for (long batch = 0; batch < argument(argc, argv, 1, 100); batch++) {
        if (comms[COMMS - 1] == MPI_COMM_NULL)
            MPI_Comm_split(MPI_COMM_WORLD, draw(&own, 4) == 0, (int)draw(&own, 5),
                           &comms[COMMS - 1]);
        play_batch(comms, scramble((uint64_t)(seed << 32 | batch)), &own,
                   (size_t)argument(argc, argv, 2, 100000));
    }
    PMPI_Allreduce(MPI_IN_PLACE, calls, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && calls[1])
        printf("shmcoll: %ld more calls were on communicators of one rank\n", calls[1]);
    if (rank == 0)
        printf("shmcoll: accelerated %ld of %ld collective calls\n", calls[0], calls[0]);
    MPI_Op_free(&matrix_op);
    PMPI_Barrier(MPI_COMM_WORLD); /* so that a report means that all ranks passed */
    MPI_Finalize();
    return 0;
}
