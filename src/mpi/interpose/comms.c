/*
 * Gives MPI communicators their shared state. Ours are MPI_COMM_WORLD, MPI_COMM_SELF and those that
 * descend from them. Each carries an attribute, which the host copies to duplicates and deletes
 * with the communicator, whichever way the program takes into MPI.
 */
#include "mpi/interposer.h"

struct handle_map comm_map;
static int keyval;

static bool has_own_state(const void *state)
{
    return !is_outcome(state) && state != interposer.alone;
}

static int copy_mark(MPI_Comm, int, void *, void *in, void *out, int *copied)
{
    *(void **)out = in;
    *copied = 1;
    return MPI_SUCCESS;
}

static int forget(MPI_Comm handle, int, void *, void *)
{
    shmcoll_comm *state = interposer.job ? map_get(&comm_map, (uintptr_t)handle) : nullptr;
    if (!state || is_inherited(interposer.job->generation))
        return MPI_SUCCESS;
    map_set(&comm_map, (uintptr_t)handle, nullptr);
    if (has_own_state(state)) {
        transport_forget(state);
        comm_release(state);
    }
    return MPI_SUCCESS;
}

static bool is_marked(MPI_Comm handle)
{
    void *mark;
    int found = 0;
    return !host.Comm_get_attr(handle, keyval, &mark, &found) && found;
}

static void *remember(MPI_Comm handle, void *state)
{
    if (has_own_state(state)) {
        /* NOLINTNEXTLINE(clang-analyzer-core.FixedAddressDereference): it is no sentinel here */
        ((shmcoll_comm *)state)->host = (uintptr_t)handle;
        comm_make_forgiving(state, true);
    }
    or_abort(map_set(&comm_map, (uintptr_t)handle, state) ? state : nullptr);
    return state;
}

/* What to keep of a communicator that has just been connected, or has failed to be. */
static void *state_from(shmcoll_status status, shmcoll_comm *comm)
{
    if (status)
        return as_state(status == SHMCOLL_ERR_MEMORY ? MEMORY_CAP : SETUP_FAILED);
    const int nodes = comm_position(comm).nodes;
    if (nodes < comm->size)
        return comm;
    comm_release(comm);
    return nodes == 1 ? interposer.alone : as_state(NOTHING_SHARED);
}

/* Only a constructor may make a communicator of our own: elsewhere it could wait for an idup. */
enum occasion { IN_CONSTRUCTOR, IN_BLOCKING_CALL, IN_NONBLOCKING_CALL };

static void *adopt(MPI_Comm handle, enum occasion occasion)
{
    int is_inter, size;
    if (host.Comm_test_inter(handle, &is_inter) || host.Comm_size(handle, &size))
        return as_state(UNSUPPORTED_ARGUMENT);
    if (is_inter || size == 1)
        return remember(handle, is_inter ? as_state(INTERCOMMUNICATOR) : interposer.alone);
    if (occasion == IN_NONBLOCKING_CALL)
        return as_state(NOT_YET_SET_UP);
    shmcoll_comm *comm = nullptr;
    const shmcoll_status status = comm_from_host(handle, false, occasion == IN_CONSTRUCTOR, &comm);
    return remember(handle, state_from(status, comm));
}

void comms_start(void)
{
    int size;
    host.Comm_size(host.world, &size);
    host.Comm_create_keyval(copy_mark, forget, &keyval, nullptr);
    host.Comm_set_attr(host.world, keyval, nullptr);
    host.Comm_set_attr(MPI_COMM_SELF, keyval, nullptr);
    remember(MPI_COMM_SELF, interposer.alone);
    if (size > 1 && size == interposer.job->world->size)
        remember(host.world, interposer.job->world);
    else
        adopt(host.world, IN_CONSTRUCTOR);
}

void comms_stop(void)
{
    map_clear(&comm_map, nullptr);
    host.Comm_free_keyval(&keyval);
}

void *comm_resolve(MPI_Comm handle, enum form form)
{
    void *state = map_get(&comm_map, (uintptr_t)handle);
    if (state)
        return state;
    if (!interposer.job)
        return as_state(interposer.inactive);
    if (!handle || handle == host.null_comm || is_inherited(interposer.job->generation))
        return as_state(UNSUPPORTED_ARGUMENT);
    if (!is_marked(handle))
        return as_state(FOREIGN_RANKS);
    return adopt(handle, form == NONBLOCKING ? IN_NONBLOCKING_CALL : IN_BLOCKING_CALL);
}

/* How a constructor picks the new communicator's ranks. */
struct recipe {
    enum { BY_HOST, DUPLICATE, BY_COLOUR, FROM_TWO_GROUPS } way;
    int colour, key;
};

/* The same split through shared memory is far cheaper than an exchange through the host. */
static void *split_alike(shmcoll_comm *parent, struct recipe recipe, bool takes_part)
{
    shmcoll_comm *twin;
    const shmcoll_status status =
        recipe.way == DUPLICATE
            ? comm_duplicate(parent, &twin)
            : comm_split(parent, takes_part ? recipe.colour : NO_COLOUR, recipe.key, &twin);
    return takes_part ? state_from(status, twin) : nullptr;
}

static bool may_hold_strangers(MPI_Comm child, struct recipe recipe)
{
    int size;
    return recipe.way == FROM_TWO_GROUPS &&
           (host.Comm_size(child, &size) || !lies_within_world(child, size));
}

static void adopt_child(MPI_Comm parent_handle, MPI_Comm child, struct recipe recipe)
{
    if (!interposer.job || is_inherited(interposer.job->generation))
        return;
    shmcoll_comm *parent = map_get(&comm_map, (uintptr_t)parent_handle);
    const bool takes_part = child != host.null_comm;
    void *state = nullptr;
    if (has_own_state(parent) && !comm_recovery(parent) &&
        (recipe.way == DUPLICATE || recipe.way == BY_COLOUR))
        state = split_alike(parent, recipe, takes_part);
    if (!takes_part || (!parent && !is_marked(parent_handle)) || may_hold_strangers(child, recipe))
        return;
    if (recipe.way != DUPLICATE && !is_marked(child))
        host.Comm_set_attr(child, keyval, nullptr);
    if (state)
        remember(child, state);
    else
        adopt(child, IN_CONSTRUCTOR);
}

INTERPOSE_AS(MPIX_, Comm_revoke, SERVES_ALL, (MPI_Comm comm), (comm))
{
    const int code = HOST(Comm_revoke)(comm);
    shmcoll_comm *state = map_get(&comm_map, (uintptr_t)comm);
    if (code == MPI_SUCCESS && state == interposer.alone && state)
        remember(comm, as_state(SETUP_FAILED));
    else if (code == MPI_SUCCESS && !is_outcome(state) && !is_inherited(state->generation))
        comm_revoke(state, ON_REQUEST);
    return code;
}

INTERPOSE_AS(MPIX_, Comm_shrink, SERVES_ALL, (MPI_Comm comm, MPI_Comm *child), (comm, child))
{
    const int code = HOST(Comm_shrink)(comm, child);
    if (code == MPI_SUCCESS)
        adopt_child(comm, *child, (struct recipe){ .way = BY_HOST });
    return code;
}

#define CONSTRUCTOR(name, how, parameters, arguments) \
    INTERPOSE_AS(MPI_, name, 0, (MPI_Comm comm, UNWRAP parameters MPI_Comm * child), \
                 (comm, UNWRAP arguments child)) \
    { \
        const int code = HOST(name)(comm, UNWRAP arguments child); \
        if (code == MPI_SUCCESS) \
            adopt_child(comm, *child, (struct recipe){ .way = UNWRAP how }); \
        return code; \
    }

/* clang-format off */
CONSTRUCTOR(Comm_dup, (DUPLICATE), (), ())
CONSTRUCTOR(Comm_dup_with_info, (DUPLICATE), (MPI_Info info,), (info,))
CONSTRUCTOR(Comm_split, (BY_COLOUR, colour, key), (int colour, int key,), (colour, key,))
CONSTRUCTOR(Comm_split_type, (BY_HOST), (int type, int key, MPI_Info info,), (type, key, info,))
CONSTRUCTOR(Comm_create, (BY_HOST), (MPI_Group group,), (group,))
CONSTRUCTOR(Comm_create_group, (BY_HOST), (MPI_Group group, int tag,), (group, tag,))
CONSTRUCTOR(Cart_create, (BY_HOST), (int count, const int dims[], const int periods[], int reorder,),
            (count, dims, periods, reorder,))
CONSTRUCTOR(Cart_sub, (BY_HOST), (const int kept[],), (kept,))
CONSTRUCTOR(Graph_create, (BY_HOST), (int nodes, const int ends[], const int edges[], int reorder,),
            (nodes, ends, edges, reorder,))
CONSTRUCTOR(Dist_graph_create, (BY_HOST),
            (int count, const int sources[], const int degrees[], const int targets[],
             const int weights[], MPI_Info info, int reorder,),
            (count, sources, degrees, targets, weights, info, reorder,))
CONSTRUCTOR(Dist_graph_create_adjacent, (BY_HOST),
            (int ins, const int sources[], const int in_weights[], int outs, const int targets[],
             const int out_weights[], MPI_Info info, int reorder,),
            (ins, sources, in_weights, outs, targets, out_weights, info, reorder,))
CONSTRUCTOR(Intercomm_create, (BY_HOST), (int leader, MPI_Comm bridge, int remote, int tag,),
            (leader, bridge, remote, tag,))
CONSTRUCTOR(Intercomm_merge, (FROM_TWO_GROUPS), (int high,), (high,))
