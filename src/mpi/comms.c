/*
 * Gives MPI communicators their shared state: when they are made or, for the constructors that we
 * do not see, in their first blocking collective.
 */
#include "mpi/interposer.h"

struct handle_map comm_map;

/*
 * A delete callback may run collectives on a communicator that is being freed, and MPICH may run it
 * long after MPI_Comm_free. Only the name stays with the object until its handle is reused.
 */
static const char freed_name[] = "(freed)";

static bool is_being_freed(MPI_Comm handle)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    return host.Comm_get_name(handle, name, &length) || !strcmp(name, freed_name);
}

/* Leaders cost a split, so a communicator across nodes must first carry this many calls. */
enum { CALLS_BEFORE_LEADERS = 8 };
_Static_assert(OUTCOMES + CALLS_BEFORE_LEADERS < SMALL_STATES, "a countdown must fit a state");

static void *countdown(uintptr_t calls)
{
    return (void *)(OUTCOMES + calls);
}

static bool is_countdown(const void *state)
{
    return is_outcome(state) && (uintptr_t)state >= OUTCOMES;
}

static void *remember(MPI_Comm handle, void *state)
{
    if (!is_outcome(state) && state != interposer.alone)
        ((shmcoll_comm *)state)->host = (uintptr_t)handle;
    or_abort(map_set(&comm_map, (uintptr_t)handle, state) ? state : NULL);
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
    if (handle == host.world)
        return remember(handle, size == node_world->size
                                    ? node_world
                                    : comm_connect_mpi(handle, size, SHARED_NODES));
    void *state = comm_connect_mpi(handle, size, ONE_NODE);
    if (state != as_state(SEVERAL_NODES))
        return remember(handle, state);
    remember(handle, countdown(CALLS_BEFORE_LEADERS));
    return as_state(NOT_YET_SET_UP);
}

static void *count_down(MPI_Comm handle, uintptr_t calls, enum form form)
{
    int size;
    if (form == BLOCKING && calls == 0 && host.Comm_size(handle, &size) == MPI_SUCCESS)
        return remember(handle, comm_connect_mpi(handle, size, SHARED_NODES));
    if (form == BLOCKING)
        remember(handle, countdown(calls - 1));
    return as_state(form == BLOCKING ? NOT_YET_SET_UP : SEVERAL_NODES);
}

void *comm_resolve(MPI_Comm handle, enum form form)
{
    void *state = map_get(&comm_map, (uintptr_t)handle);
    if (state)
        return is_countdown(state) ? count_down(handle, (uintptr_t)state - OUTCOMES, form) : state;
    if (!interposer.job)
        return as_state(interposer.inactive);
    if (!handle || handle == host.null_comm)
        return as_state(UNSUPPORTED_ARGUMENT);
    if (is_being_freed(handle))
        return as_state(NOT_YET_SET_UP);
    return adopt(handle, handle == host.world, form);
}

/* How a constructor picks the new communicator's ranks, if it is by colour and key. */
struct split {
    bool known, duplicate;
    int colour, key;
};

/* The same split through shared memory is far cheaper than an exchange through the host. */
static void split_alike(shmcoll_comm *parent, struct split split, MPI_Comm child)
{
    shmcoll_comm *twin;
    const int colour = child == host.null_comm ? SHMCOLL_UNDEFINED : split.colour;
    void *state =
        shmcoll_comm_split(parent, colour, split.key, &twin) ? as_state(MEMORY_CAP) : twin;
    if (!is_outcome(state) && twin->size == 1) {
        comm_release(twin);
        state = interposer.alone;
    }
    if (child != host.null_comm)
        remember(child, state);
}

static void adopt_child(MPI_Comm parent_handle, MPI_Comm child, struct split split)
{
    shmcoll_comm *parent = map_get(&comm_map, (uintptr_t)parent_handle);
    const bool is_ours = !is_outcome(parent),
               spans = is_countdown(parent) || (is_ours && parent->network);
    if (is_ours && !spans && parent != interposer.alone && split.known)
        split_alike(parent, split, child);
    else if (!interposer.job || child == host.null_comm)
        return;
    else if (parent == as_state(NOTHING_SHARED) || parent == interposer.alone)
        remember(child, parent);
    else if (spans && split.duplicate)
        remember(child, countdown(CALLS_BEFORE_LEADERS));
    else
        adopt(child, is_ours || spans, BLOCKING);
}

/* The handle is forgotten first, since another thread may be given it at once. */
static int release(int (*host_release)(MPI_Comm *), MPI_Comm *handle)
{
    if (!interposer.job || !handle || !*handle || *handle == host.null_comm ||
        *handle == host.world)
        return host_release(handle);
    MPI_Comm freed = *handle;
    shmcoll_comm *state = map_get(&comm_map, (uintptr_t)freed);
    if (state)
        map_set(&comm_map, (uintptr_t)freed, NULL);
    host.Comm_set_name(freed, freed_name);
    const int code = host_release(handle);
    if (code != MPI_SUCCESS && state)
        remember(freed, state);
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
    const int code =
        host_has("PMPIX_Comm_revoke") ? HOST(Comm_revoke)(comm) : MPI_ERR_UNSUPPORTED_OPERATION;
    shmcoll_comm *state = map_get(&comm_map, (uintptr_t)comm);
    if (code == MPI_SUCCESS && state == interposer.alone && state)
        remember(comm, as_state(SETUP_FAILED));
    else if (code == MPI_SUCCESS && !is_outcome(state))
        comm_revoke(state);
    return code;
}

#define CONSTRUCTOR(name, how, parameters, arguments) \
    INTERPOSE_AS(MPI_, name, false, (MPI_Comm comm, UNWRAP parameters MPI_Comm * child), \
                 (comm, UNWRAP arguments child)) \
    { \
        const int code = HOST(name)(comm, UNWRAP arguments child); \
        if (code == MPI_SUCCESS) \
            adopt_child(comm, *child, (struct split){ UNWRAP how }); \
        return code; \
    }

/* clang-format off */
CONSTRUCTOR(Comm_dup, (true, true, 0, 0), (), ())
CONSTRUCTOR(Comm_dup_with_info, (true, true, 0, 0), (MPI_Info info,), (info,))
CONSTRUCTOR(Comm_split, (true, false, colour, key), (int colour, int key,), (colour, key,))
CONSTRUCTOR(Comm_split_type, (0), (int type, int key, MPI_Info info,), (type, key, info,))
CONSTRUCTOR(Comm_create, (0), (MPI_Group group,), (group,))
CONSTRUCTOR(Comm_create_group, (0), (MPI_Group group, int tag,), (group, tag,))
CONSTRUCTOR(Cart_create, (0), (int count, const int dims[], const int periods[], int reorder,),
            (count, dims, periods, reorder,))
CONSTRUCTOR(Cart_sub, (0), (const int kept[],), (kept,))
