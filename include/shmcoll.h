/*
 * shmcoll: collectives over shared memory, for processes or threads on one host.
 *
 * All ranks of a communicator call its collectives in the same order, one thread at a time.
 * Different communicators may be used from different threads at once. Counts and displacements
 * are in elements unless stated. Arguments marked "root only" are ignored on other ranks.
 */
#ifndef SHMCOLL_H
#define SHMCOLL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define SHMCOLL_VERSION "0.1.0"
#define SHMCOLL_MAX_RANKS 1024 /* on one node */
#define SHMCOLL_UNDEFINED (-1) /* no such rank, colour or index */
#define SHMCOLL_ANY (-1)       /* source or tag */
#define SHMCOLL_IN_PLACE ((void *)1)

typedef struct shmcoll_comm shmcoll_comm;
typedef struct shmcoll_group shmcoll_group;
typedef struct shmcoll_request shmcoll_request;
typedef struct shmcoll_op shmcoll_op;

/* The SHMCOLL_VERSION of the library that is running. */
const char *shmcoll_version(void);

/* ---- Status ---- */

typedef enum shmcoll_status {
    SHMCOLL_SUCCESS,
    SHMCOLL_ERR_ARGUMENT,    /* refused before anything was sent: the call may be repeated */
    SHMCOLL_ERR_MEMORY,      /* private or shared memory ran out */
    SHMCOLL_ERR_SYSTEM,      /* a system call or the network failed */
    SHMCOLL_ERR_TIMEOUT,     /* a rank never joined, or a wait ran out of time */
    SHMCOLL_ERR_MISMATCH,    /* ranks disagree on a call or a setting */
    SHMCOLL_ERR_PROC_FAILED, /* a member died, stalled or left too early */
    SHMCOLL_ERR_REVOKED,     /* a member called shmcoll_comm_revoke */
    SHMCOLL_ERR_EXPELLED,    /* this rank stalled, and the others went on without it */
    SHMCOLL_ERR_INTERRUPTED  /* see shmcoll_interrupt */
} shmcoll_status;

const char *shmcoll_status_name(shmcoll_status status);
/* The cause of this thread's latest error, valid until its next call. */
const char *shmcoll_last_error(void);

/* ---- Types and operations ---- */

typedef enum shmcoll_type {
    SHMCOLL_BYTE = 1,
    SHMCOLL_BOOL,
    SHMCOLL_INT8,
    SHMCOLL_INT16,
    SHMCOLL_INT32,
    SHMCOLL_INT64,
    SHMCOLL_UINT8,
    SHMCOLL_UINT16,
    SHMCOLL_UINT32,
    SHMCOLL_UINT64,
    SHMCOLL_FLOAT16, /* both 16-bit types accumulate in float and round once */
    SHMCOLL_BFLOAT16,
    SHMCOLL_FLOAT,
    SHMCOLL_DOUBLE,
    SHMCOLL_LONG_DOUBLE,
    SHMCOLL_FLOAT_COMPLEX,
    SHMCOLL_DOUBLE_COMPLEX,
    SHMCOLL_LONG_DOUBLE_COMPLEX,
    SHMCOLL_SHORT_INT, /* from here on: struct { value; index; } for MINLOC and MAXLOC */
    SHMCOLL_INT_INT,
    SHMCOLL_LONG_INT,
    SHMCOLL_FLOAT_INT,
    SHMCOLL_DOUBLE_INT,
    SHMCOLL_LONG_DOUBLE_INT,
    SHMCOLL_FLOAT_FLOAT,
    SHMCOLL_DOUBLE_DOUBLE
} shmcoll_type;

/* The bytes from one element of an array to the next, or 0 if there is no such type. */
size_t shmcoll_type_size(shmcoll_type type);
/* Such as "SHMCOLL_FLOAT". */
const char *shmcoll_type_name(shmcoll_type type);

#define SHMCOLL_SUM ((const shmcoll_op *)1)
#define SHMCOLL_PROD ((const shmcoll_op *)2)
#define SHMCOLL_MIN ((const shmcoll_op *)3)
#define SHMCOLL_MAX ((const shmcoll_op *)4)
#define SHMCOLL_LAND ((const shmcoll_op *)5)
#define SHMCOLL_LOR ((const shmcoll_op *)6)
#define SHMCOLL_LXOR ((const shmcoll_op *)7)
#define SHMCOLL_BAND ((const shmcoll_op *)8)
#define SHMCOLL_BOR ((const shmcoll_op *)9)
#define SHMCOLL_BXOR ((const shmcoll_op *)10)
#define SHMCOLL_MINLOC ((const shmcoll_op *)11)
#define SHMCOLL_MAXLOC ((const shmcoll_op *)12)
#define SHMCOLL_AVG ((const shmcoll_op *)13) /* real floating types; not for scans */

/* Sets right[i] = left[i] op right[i] for `count` operands. `left` comes from the lower ranks. */
typedef void shmcoll_op_function(const void *left, void *right, size_t count, void *context);
#define SHMCOLL_OP_COMMUTATIVE 1u
#define SHMCOLL_OP_ANY_THREAD 2u /* the library's thread may call it to advance a request */

/* An associative operation on operands of `width` elements each, such as 4 for a 2x2 matrix. */
shmcoll_status shmcoll_op_create(shmcoll_op_function *function, void *context, size_t width,
                                 unsigned flags, shmcoll_op **op);
/* Safe while requests use the operation. Sets *op to NULL. */
shmcoll_status shmcoll_op_free(shmcoll_op **op);

/* ---- Joining and leaving ---- */

/* Joins this host's ranks under `shmcoll launch`, mpirun, srun or torchrun; or else, no others. */
shmcoll_status shmcoll_init(shmcoll_comm **world);
/* Joins the user's job of this name, from any process or thread. Fails on all ranks or none. */
shmcoll_status shmcoll_join(const char *name, int rank, int size, shmcoll_comm **world);
/*
 * Likewise, with settings for this job alone, which override the environment's. `options` is NULL,
 * or ends with NULL: (const char *[]){ "join_timeout=5s", "overlap=on", NULL }.
 */
shmcoll_status shmcoll_init_with(const char *const *options, shmcoll_comm **world);
shmcoll_status shmcoll_join_with(const char *name, int rank, int size, const char *const *options,
                                 shmcoll_comm **world);
/* Leaves without waiting, and frees the job's communicators, requests and heap blocks. */
shmcoll_status shmcoll_finalize(shmcoll_comm **world);

/* Memory that other ranks read in place, which saves large messages a copy. Not collective. */
shmcoll_status shmcoll_alloc(shmcoll_comm *comm, size_t bytes, void **memory);
shmcoll_status shmcoll_free(shmcoll_comm *comm, void *memory);

/* ---- Communicators ---- */

typedef enum shmcoll_domain {
    SHMCOLL_DOMAIN_PACKAGE,
    SHMCOLL_DOMAIN_NUMA,
    SHMCOLL_DOMAIN_CACHE
} shmcoll_domain;

shmcoll_status shmcoll_comm_rank(const shmcoll_comm *comm, int *rank);
shmcoll_status shmcoll_comm_size(const shmcoll_comm *comm, int *size);
shmcoll_status shmcoll_comm_group(const shmcoll_comm *comm, shmcoll_group **group);
shmcoll_status shmcoll_comm_dup(shmcoll_comm *comm, shmcoll_comm **result);
/* Ranks of one colour, ordered by key and then by rank. SHMCOLL_UNDEFINED gives NULL. */
shmcoll_status shmcoll_comm_split(shmcoll_comm *comm, int colour, int key, shmcoll_comm **result);
/* Ranks bound within one domain. Ranks whose binding spans several end up together. */
shmcoll_status shmcoll_comm_split_domain(shmcoll_comm *comm, shmcoll_domain domain, int key,
                                         shmcoll_comm **result);
/* Called by the members of `group` alone. On one node, others' failures do not stop it. */
shmcoll_status shmcoll_comm_create(shmcoll_comm *comm, const shmcoll_group *group,
                                   shmcoll_comm **result);
/* Never waits; pending requests still complete. Sets *comm to NULL. */
shmcoll_status shmcoll_comm_free(shmcoll_comm **comm);

/* ---- Failures ---- */

/* The members that this rank knows to have failed. Not collective. */
shmcoll_status shmcoll_comm_failed(shmcoll_comm *comm, shmcoll_group **failed);
/* Ends every member's present and future collectives on `comm` with an error. Not collective. */
shmcoll_status shmcoll_comm_revoke(shmcoll_comm *comm);
/* The next three are collective over the survivors, and give each of them the same answer. */
shmcoll_status shmcoll_comm_agree(shmcoll_comm *comm, uint32_t *flag); /* bitwise AND */
shmcoll_status shmcoll_comm_agree_failed(shmcoll_comm *comm, shmcoll_group **failed);
shmcoll_status shmcoll_comm_shrink(shmcoll_comm *comm, shmcoll_comm **survivors);

/* ---- Groups: immutable, ordered sets of world ranks, with MPI's ordering rules ---- */

typedef struct shmcoll_range {
    int first, last, stride;
} shmcoll_range;

typedef enum shmcoll_relation {
    SHMCOLL_IDENTICAL, /* the same members in the same order */
    SHMCOLL_SIMILAR,   /* the same members */
    SHMCOLL_UNEQUAL
} shmcoll_relation;

/* World ranks 0 to size - 1. Size 0 gives the empty group. */
shmcoll_status shmcoll_group_dense(int size, shmcoll_group **result);
shmcoll_status shmcoll_group_retain(shmcoll_group *group);
shmcoll_status shmcoll_group_free(shmcoll_group **group);
shmcoll_status shmcoll_group_size(const shmcoll_group *group, int *size);
/* The rank in `group` of a world rank, or SHMCOLL_UNDEFINED. */
shmcoll_status shmcoll_group_rank(const shmcoll_group *group, int world_rank, int *rank);
shmcoll_status shmcoll_group_to_world(const shmcoll_group *group, int rank, int *world_rank);
shmcoll_status shmcoll_group_translate(const shmcoll_group *from, size_t count, const int *ranks,
                                       const shmcoll_group *to, int *translated);
shmcoll_status shmcoll_group_include(const shmcoll_group *group, size_t count, const int *ranks,
                                     shmcoll_group **result);
shmcoll_status shmcoll_group_exclude(const shmcoll_group *group, size_t count, const int *ranks,
                                     shmcoll_group **result);
shmcoll_status shmcoll_group_range_include(const shmcoll_group *group, size_t count,
                                           const shmcoll_range *ranges, shmcoll_group **result);
shmcoll_status shmcoll_group_range_exclude(const shmcoll_group *group, size_t count,
                                           const shmcoll_range *ranges, shmcoll_group **result);
shmcoll_status shmcoll_group_union(const shmcoll_group *a, const shmcoll_group *b,
                                   shmcoll_group **result);
shmcoll_status shmcoll_group_intersection(const shmcoll_group *a, const shmcoll_group *b,
                                          shmcoll_group **result);
shmcoll_status shmcoll_group_difference(const shmcoll_group *a, const shmcoll_group *b,
                                        shmcoll_group **result);
shmcoll_status shmcoll_group_compare(const shmcoll_group *a, const shmcoll_group *b,
                                     shmcoll_relation *relation);
shmcoll_status shmcoll_group_is_subset(const shmcoll_group *part, const shmcoll_group *whole,
                                       int *is_subset);
/* World rank r is bit r % 64 of word r / 64. */
shmcoll_status shmcoll_group_to_bitmap(const shmcoll_group *group, size_t words, uint64_t *bitmap);
shmcoll_status shmcoll_group_from_bitmap(size_t words, const uint64_t *bitmap,
                                         shmcoll_group **result);

/* ---- Collectives ----
 *
 * Each has three forms: shmcoll_NAME blocks, shmcoll_iNAME starts a request, and shmcoll_NAME_init
 * makes a persistent one. `count` is one rank's block, and a buffer of several blocks holds them in
 * rank order. "In place" says where SHMCOLL_IN_PLACE may stand for a buffer. Arrays of counts,
 * displacements and types are read before the function returns.
 */

/* Returns once every rank has called it. */
shmcoll_status shmcoll_barrier(shmcoll_comm *comm);
shmcoll_status shmcoll_ibarrier(shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_barrier_init(shmcoll_comm *comm, shmcoll_request **request);

/* Copies the root's buffer into every other rank's. */
shmcoll_status shmcoll_bcast(void *buffer, size_t count, shmcoll_type type, int root,
                             shmcoll_comm *comm);
shmcoll_status shmcoll_ibcast(void *buffer, size_t count, shmcoll_type type, int root,
                              shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_bcast_init(void *buffer, size_t count, shmcoll_type type, int root,
                                  shmcoll_comm *comm, shmcoll_request **request);

/*
 * Block r of the root's `recv` gets rank r's `send`; `recv` is root only.
 * In place: the root passes it as `send`, and its own block is already in `recv`.
 */
shmcoll_status shmcoll_gather(const void *send, void *recv, size_t count, shmcoll_type type,
                              int root, shmcoll_comm *comm);
shmcoll_status shmcoll_igather(const void *send, void *recv, size_t count, shmcoll_type type,
                               int root, shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_gather_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                   int root, shmcoll_comm *comm, shmcoll_request **request);

/* As gather, but block r has counts[r] elements and begins at displs[r]; both are root only. */
shmcoll_status shmcoll_gatherv(const void *send, size_t count, void *recv, const size_t *counts,
                               const size_t *displs, shmcoll_type type, int root,
                               shmcoll_comm *comm);
shmcoll_status shmcoll_igatherv(const void *send, size_t count, void *recv, const size_t *counts,
                                const size_t *displs, shmcoll_type type, int root,
                                shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_gatherv_init(const void *send, size_t count, void *recv,
                                    const size_t *counts, const size_t *displs, shmcoll_type type,
                                    int root, shmcoll_comm *comm, shmcoll_request **request);

/*
 * Rank r's `recv` gets block r of the root's `send`, which is root only.
 * In place: the root passes it as `recv`, and its own block stays in `send`.
 */
shmcoll_status shmcoll_scatter(const void *send, void *recv, size_t count, shmcoll_type type,
                               int root, shmcoll_comm *comm);
shmcoll_status shmcoll_iscatter(const void *send, void *recv, size_t count, shmcoll_type type,
                                int root, shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_scatter_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                    int root, shmcoll_comm *comm, shmcoll_request **request);

/* As scatter, but block r has counts[r] elements and begins at displs[r]; both are root only. */
shmcoll_status shmcoll_scatterv(const void *send, const size_t *counts, const size_t *displs,
                                void *recv, size_t count, shmcoll_type type, int root,
                                shmcoll_comm *comm);
shmcoll_status shmcoll_iscatterv(const void *send, const size_t *counts, const size_t *displs,
                                 void *recv, size_t count, shmcoll_type type, int root,
                                 shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_scatterv_init(const void *send, const size_t *counts, const size_t *displs,
                                     void *recv, size_t count, shmcoll_type type, int root,
                                     shmcoll_comm *comm, shmcoll_request **request);

/*
 * Block r of every rank's `recv` gets rank r's `send`.
 * In place: all ranks pass it as `send`, and each one's own block is already in `recv`.
 */
shmcoll_status shmcoll_allgather(const void *send, void *recv, size_t count, shmcoll_type type,
                                 shmcoll_comm *comm);
shmcoll_status shmcoll_iallgather(const void *send, void *recv, size_t count, shmcoll_type type,
                                  shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_allgather_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                      shmcoll_comm *comm, shmcoll_request **request);

/* As allgather, but block r has counts[r] elements and begins at displs[r]. */
shmcoll_status shmcoll_allgatherv(const void *send, size_t count, void *recv, const size_t *counts,
                                  const size_t *displs, shmcoll_type type, shmcoll_comm *comm);
shmcoll_status shmcoll_iallgatherv(const void *send, size_t count, void *recv, const size_t *counts,
                                   const size_t *displs, shmcoll_type type, shmcoll_comm *comm,
                                   shmcoll_request **request);
shmcoll_status shmcoll_allgatherv_init(const void *send, size_t count, void *recv,
                                       const size_t *counts, const size_t *displs,
                                       shmcoll_type type, shmcoll_comm *comm,
                                       shmcoll_request **request);

/*
 * Block s of rank r's `recv` gets block r of rank s's `send`.
 * In place: all ranks pass it as `send`; block r of `recv` goes to rank r, whose block replaces it.
 */
shmcoll_status shmcoll_alltoall(const void *send, void *recv, size_t count, shmcoll_type type,
                                shmcoll_comm *comm);
shmcoll_status shmcoll_ialltoall(const void *send, void *recv, size_t count, shmcoll_type type,
                                 shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_alltoall_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                     shmcoll_comm *comm, shmcoll_request **request);

/*
 * As alltoall, with a count and a start for each block. In place, the `recv_` arrays serve both
 * ways.
 */
shmcoll_status shmcoll_alltoallv(const void *send, const size_t *send_counts,
                                 const size_t *send_displs, void *recv, const size_t *recv_counts,
                                 const size_t *recv_displs, shmcoll_type type, shmcoll_comm *comm);
shmcoll_status shmcoll_ialltoallv(const void *send, const size_t *send_counts,
                                  const size_t *send_displs, void *recv, const size_t *recv_counts,
                                  const size_t *recv_displs, shmcoll_type type, shmcoll_comm *comm,
                                  shmcoll_request **request);
shmcoll_status shmcoll_alltoallv_init(const void *send, const size_t *send_counts,
                                      const size_t *send_displs, void *recv,
                                      const size_t *recv_counts, const size_t *recv_displs,
                                      shmcoll_type type, shmcoll_comm *comm,
                                      shmcoll_request **request);

/* As alltoallv, with a type for each block, and displacements in bytes. */
shmcoll_status shmcoll_alltoallw(const void *send, const size_t *send_counts,
                                 const size_t *send_displs, const shmcoll_type *send_types,
                                 void *recv, const size_t *recv_counts, const size_t *recv_displs,
                                 const shmcoll_type *recv_types, shmcoll_comm *comm);
shmcoll_status shmcoll_ialltoallw(const void *send, const size_t *send_counts,
                                  const size_t *send_displs, const shmcoll_type *send_types,
                                  void *recv, const size_t *recv_counts, const size_t *recv_displs,
                                  const shmcoll_type *recv_types, shmcoll_comm *comm,
                                  shmcoll_request **request);
shmcoll_status shmcoll_alltoallw_init(const void *send, const size_t *send_counts,
                                      const size_t *send_displs, const shmcoll_type *send_types,
                                      void *recv, const size_t *recv_counts,
                                      const size_t *recv_displs, const shmcoll_type *recv_types,
                                      shmcoll_comm *comm, shmcoll_request **request);

/*
 * The root's `recv`, which is root only, gets the ranks' `send` combined element by element.
 * In place: the root passes it as `send`, and its operand is in `recv`.
 */
shmcoll_status shmcoll_reduce(const void *send, void *recv, size_t count, shmcoll_type type,
                              const shmcoll_op *op, int root, shmcoll_comm *comm);
shmcoll_status shmcoll_ireduce(const void *send, void *recv, size_t count, shmcoll_type type,
                               const shmcoll_op *op, int root, shmcoll_comm *comm,
                               shmcoll_request **request);
shmcoll_status shmcoll_reduce_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                   const shmcoll_op *op, int root, shmcoll_comm *comm,
                                   shmcoll_request **request);

/*
 * As reduce, but every rank gets the result, with the same bits.
 * In place: all ranks pass it as `send`, and their operands are in `recv`.
 */
shmcoll_status shmcoll_allreduce(const void *send, void *recv, size_t count, shmcoll_type type,
                                 const shmcoll_op *op, shmcoll_comm *comm);
shmcoll_status shmcoll_iallreduce(const void *send, void *recv, size_t count, shmcoll_type type,
                                  const shmcoll_op *op, shmcoll_comm *comm,
                                  shmcoll_request **request);
shmcoll_status shmcoll_allreduce_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                      const shmcoll_op *op, shmcoll_comm *comm,
                                      shmcoll_request **request);

/*
 * Combines `send`, which holds the sum of `counts`; rank r gets the r-th run of counts[r] elements.
 * In place: all ranks pass it as `send`; `recv` holds the whole operand, and the result replaces
 * its start.
 */
shmcoll_status shmcoll_reduce_scatter(const void *send, void *recv, const size_t *counts,
                                      shmcoll_type type, const shmcoll_op *op, shmcoll_comm *comm);
shmcoll_status shmcoll_ireduce_scatter(const void *send, void *recv, const size_t *counts,
                                       shmcoll_type type, const shmcoll_op *op, shmcoll_comm *comm,
                                       shmcoll_request **request);
shmcoll_status shmcoll_reduce_scatter_init(const void *send, void *recv, const size_t *counts,
                                           shmcoll_type type, const shmcoll_op *op,
                                           shmcoll_comm *comm, shmcoll_request **request);

/* As reduce_scatter, with `count` elements for every rank. */
shmcoll_status shmcoll_reduce_scatter_block(const void *send, void *recv, size_t count,
                                            shmcoll_type type, const shmcoll_op *op,
                                            shmcoll_comm *comm);
shmcoll_status shmcoll_ireduce_scatter_block(const void *send, void *recv, size_t count,
                                             shmcoll_type type, const shmcoll_op *op,
                                             shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_reduce_scatter_block_init(const void *send, void *recv, size_t count,
                                                 shmcoll_type type, const shmcoll_op *op,
                                                 shmcoll_comm *comm, shmcoll_request **request);

/*
 * Rank r gets the operands of ranks 0 to r combined.
 * In place: all ranks pass it as `send`, and their operands are in `recv`.
 */
shmcoll_status shmcoll_scan(const void *send, void *recv, size_t count, shmcoll_type type,
                            const shmcoll_op *op, shmcoll_comm *comm);
shmcoll_status shmcoll_iscan(const void *send, void *recv, size_t count, shmcoll_type type,
                             const shmcoll_op *op, shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_scan_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                 const shmcoll_op *op, shmcoll_comm *comm,
                                 shmcoll_request **request);

/* As scan, but over ranks 0 to r - 1. Rank 0 gets nothing. */
shmcoll_status shmcoll_exscan(const void *send, void *recv, size_t count, shmcoll_type type,
                              const shmcoll_op *op, shmcoll_comm *comm);
shmcoll_status shmcoll_iexscan(const void *send, void *recv, size_t count, shmcoll_type type,
                               const shmcoll_op *op, shmcoll_comm *comm, shmcoll_request **request);
shmcoll_status shmcoll_exscan_init(const void *send, void *recv, size_t count, shmcoll_type type,
                                   const shmcoll_op *op, shmcoll_comm *comm,
                                   shmcoll_request **request);

/* ---- Messages between two ranks of a communicator that lies within one node ----
 *
 * A receive takes the oldest message that fits its source and tag, so one pair's messages of one
 * tag keep their order. Tags are not negative. Only a message's length is checked, not its type.
 */

typedef struct shmcoll_message {
    int source, tag;
    size_t bytes;
} shmcoll_message;

/* Ends once the buffer may be reused. For a long message, that takes a matching receive. */
shmcoll_status shmcoll_send(const void *buffer, size_t count, shmcoll_type type, int destination,
                            int tag, shmcoll_comm *comm);
shmcoll_status shmcoll_isend(const void *buffer, size_t count, shmcoll_type type, int destination,
                             int tag, shmcoll_comm *comm, shmcoll_request **request);

/*
 * Receives up to `count` elements. By the time it completes, `message` says what came, unless it is
 * NULL. A message that is too long gives SHMCOLL_ERR_ARGUMENT, and stays for another receive.
 */
shmcoll_status shmcoll_recv(void *buffer, size_t count, shmcoll_type type, int source, int tag,
                            shmcoll_message *message, shmcoll_comm *comm);
shmcoll_status shmcoll_irecv(void *buffer, size_t count, shmcoll_type type, int source, int tag,
                             shmcoll_message *message, shmcoll_comm *comm,
                             shmcoll_request **request);

/* ---- Requests ----
 *
 * Completion returns the call's status. It sets a nonblocking request to NULL and leaves
 * a persistent one inactive. NULL and inactive requests count as complete.
 */
shmcoll_status shmcoll_start(shmcoll_request *request);
shmcoll_status shmcoll_test(shmcoll_request **request, int *done);
shmcoll_status shmcoll_wait(shmcoll_request **request);
/* As shmcoll_wait, but gives up after `seconds`, with *done 0 and the request still active. */
shmcoll_status shmcoll_wait_for(shmcoll_request **request, double seconds, int *done);
/* Completes them all, and returns the first error. */
shmcoll_status shmcoll_wait_all(size_t count, shmcoll_request **requests);
/* *index is SHMCOLL_UNDEFINED if none is active. */
shmcoll_status shmcoll_wait_any(size_t count, shmcoll_request **requests, int *index);
/* Frees an inactive persistent request. */
shmcoll_status shmcoll_request_free(shmcoll_request **request);

/*
 * Has the job's progress thread advance a started request, and call `callback` once when it has
 * ended or the job is finalized. There, shmcoll_last_error gives the cause of an error. The request
 * must still be completed, in the callback or elsewhere. Callbacks run one at a time; those
 * that shmcoll_finalize still owes run inside it.
 */
typedef void shmcoll_callback(shmcoll_status status, void *context);
shmcoll_status shmcoll_on_completion(shmcoll_request *request, shmcoll_callback *callback,
                                     void *context);

/* ---- Interrupting ----
 *
 * An interrupted wait returns SHMCOLL_ERR_INTERRUPTED. A request then stays active. A blocking
 * collective, send or receive cannot be resumed, so it revokes its communicator.
 */

/* Interrupts a wait on `comm`, or else the next one. For any thread, and for signal handlers. */
void shmcoll_interrupt(shmcoll_comm *comm);
/* Joins and waits of this process call `check` every 20 ms, and are interrupted unless it gives 0.
 */
void shmcoll_set_interrupt_check(int (*check)(void));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
