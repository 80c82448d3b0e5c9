/*
 * Gives MPI communicators their shared state: when they are made or, for the constructors that we
 * do not see, in their first blocking collective.
 */
#include "mpi/interposer.h"

#include <stdlib.h>

struct handle_map comm_map;

/* A delete callback may run collectives on the communicator that is being freed. */
static _Thread_local const struct dying {
    MPI_Comm handle;
    const struct dying *outer;
} *dying;

struct application {
    board_offer offer;
    int64_t node;
};

static void *as_state(enum outcome outcome)
{
    return (void *)(uintptr_t)outcome;
}

static void *need(void *memory)
{
    if (!memory) { /* the other ranks are already waiting for us */
        say("rank %d ran out of memory", interposer.world_rank);
        abort();
    }
    return memory;
}

/* Spawned or connected processes may not have shmcoll at all. */
static bool lies_within_world(MPI_Comm handle, int size)
{
    int *ranks = need(calloc(2 * (size_t)size, sizeof *ranks)), *in_world = ranks + size;
    for (int rank = 0; rank < size; rank++)
        ranks[rank] = rank;
    MPI_Group group;
    host.Comm_group(handle, &group);
    bool within = !host.Group_translate_ranks(group, size, ranks, interposer.world_group, in_world);
    host.Group_free(&group);
    for (int rank = 0; rank < size; rank++)
        within &= in_world[rank] != MPI_UNDEFINED;
    free(ranks);
    return within;
}

static void *connect_ranks(shmcoll_comm *fresh, const struct application *all, int rank, int size)
{
    board_offer offers[SHMCOLL_MAX_RANKS];
    for (int peer = 0; peer < size; peer++) {
        if (all[peer].node != interposer.node) {
            comm_abandon(fresh, true);
            return as_state(SEVERAL_NODES);
        }
        offers[peer] = all[peer].offer;
    }
    return comm_complete(fresh, offers, rank, size, &fresh) ? as_state(MEMORY_CAP) : fresh;
}

static void *exchange_offers(MPI_Comm handle, int size)
{
    shmcoll_comm *fresh;
    comm_new(interposer.job, (int)min_size((size_t)size, SHMCOLL_MAX_RANKS), &fresh);
    const struct application own = { fresh ? fresh->offer : 0, interposer.node };
    struct application *all = need(malloc((size_t)size * sizeof *all));
    int rank;
    void *state = as_state(SETUP_FAILED);
    if (host.Comm_rank(handle, &rank) ||
        host.Allgather(&own, sizeof own, host.byte, all, sizeof own, host.byte, handle))
        comm_abandon(fresh, false);
    else
        state = connect_ranks(fresh, all, rank, size);
    free(all);
    return state;
}

static void *remember(MPI_Comm handle, void *state)
{
    if (!is_outcome(state) && state != interposer.alone)
        ((shmcoll_comm *)state)->host = (uintptr_t)handle;
    need(map_set(&comm_map, (uintptr_t)handle, state) ? state : NULL);
    return state;
}

static void *adopt(MPI_Comm handle, bool known_within_world, enum form form)
{
    int is_inter, size;
    if (host.Comm_test_inter(handle, &is_inter) || host.Comm_size(handle, &size))
        return as_state(UNSUPPORTED_ARGUMENT);
    if (is_inter || size == 1)
        return remember(handle, is_inter ? as_state(INTERCOMMUNICATOR) : interposer.alone);
    if (form == NONBLOCKING)
        return as_state(NOT_YET_SET_UP);
    if (!known_within_world && !lies_within_world(handle, size))
        return remember(handle, as_state(FOREIGN_RANKS));
    shmcoll_comm *node_world = interposer.job->world;
    return remember(handle, handle == host.world && size == node_world->size
                                ? node_world
                                : exchange_offers(handle, size));
}

void *comm_resolve(MPI_Comm handle, enum form form)
{
    if (!interposer.job)
        return as_state(interposer.inactive);
    if (!handle || handle == host.null_comm)
        return as_state(UNSUPPORTED_ARGUMENT);
    for (const struct dying *entry = dying; entry; entry = entry->outer)
        if (entry->handle == handle)
            return as_state(NOT_YET_SET_UP);
    return adopt(handle, handle == host.world, form);
}

/* A duplicate has its parent's ranks, so their offers can travel through shared memory. */
static void adopt_child(MPI_Comm parent_handle, MPI_Comm child, bool duplicate)
{
    if (!interposer.job || child == host.null_comm || map_get(&comm_map, (uintptr_t)child))
        return;
    shmcoll_comm *parent = map_get(&comm_map, (uintptr_t)parent_handle), *copy;
    if (is_outcome(parent) || !duplicate)
        adopt(child, !is_outcome(parent) || parent == as_state(SEVERAL_NODES), BLOCKING);
    else if (parent == interposer.alone)
        remember(child, parent);
    else
        remember(child, shmcoll_comm_dup(parent, &copy) ? as_state(MEMORY_CAP) : copy);
}

/* The handle is forgotten first, since another thread may be given it at once. */
static int release(int (*host_release)(MPI_Comm *), MPI_Comm *handle)
{
    if (!handle || !interposer.job)
        return host_release(handle);
    const struct dying entry = { *handle, dying };
    shmcoll_comm *state = map_get(&comm_map, (uintptr_t)entry.handle);
    if (state)
        map_set(&comm_map, (uintptr_t)entry.handle, NULL);
    dying = &entry;
    const int code = host_release(handle);
    dying = entry.outer;
    if (code != MPI_SUCCESS && state)
        remember(entry.handle, state);
    else if (!is_outcome(state) && state != interposer.alone)
        comm_release(state);
    return code;
}

INTERPOSE(Comm_free, (MPI_Comm * comm), (comm))
{
    return release(HOST(Comm_free), comm);
}

INTERPOSE(Comm_disconnect, (MPI_Comm * comm), (comm))
{
    return release(HOST(Comm_disconnect), comm);
}

INTERPOSE_AS(MPIX_, Comm_revoke, true, (MPI_Comm comm), (comm))
{
    const int code = HOST(Comm_revoke)(comm);
    shmcoll_comm *state = map_get(&comm_map, (uintptr_t)comm);
    if (code == MPI_SUCCESS && state == interposer.alone && state)
        remember(comm, as_state(SETUP_FAILED));
    else if (code == MPI_SUCCESS && !is_outcome(state))
        comm_revoke(state);
    return code;
}

#define CONSTRUCTOR(name, duplicate, parameters, arguments) \
    INTERPOSE_AS(MPI_, name, false, (MPI_Comm comm, UNWRAP parameters MPI_Comm * child), \
                 (comm, UNWRAP arguments child)) \
    { \
        const int code = HOST(name)(comm, UNWRAP arguments child); \
        if (code == MPI_SUCCESS) \
            adopt_child(comm, *child, duplicate); \
        return code; \
    }

/* clang-format off */
CONSTRUCTOR(Comm_dup, true, (), ())
CONSTRUCTOR(Comm_dup_with_info, true, (MPI_Info info,), (info,))
CONSTRUCTOR(Comm_split, false, (int colour, int key,), (colour, key,))
CONSTRUCTOR(Comm_split_type, false, (int type, int key, MPI_Info info,), (type, key, info,))
CONSTRUCTOR(Comm_create, false, (MPI_Group group,), (group,))
CONSTRUCTOR(Comm_create_group, false, (MPI_Group group, int tag,), (group, tag,))
CONSTRUCTOR(Cart_create, false, (int count, const int dims[], const int periods[], int reorder,),
            (count, dims, periods, reorder,))
CONSTRUCTOR(Cart_sub, false, (const int kept[],), (kept,))
