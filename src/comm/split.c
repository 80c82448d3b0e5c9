/*
 * New communicators from all ranks of an old one.
 *
 * The exchange of offers can fail on some ranks and succeed on others, who then read the boards of
 * all. So each rank first posts its offer on its board of the parent. One that fails reads those:
 * if any is missing nobody can succeed, and otherwise it knows whom its board must wait for.
 */
#include "comm/wait.h"

#include <limits.h>
#include <stdlib.h>

static shmcoll_status post_offer(shmcoll_comm *comm, const shmcoll_comm *fresh)
{
    struct board *board = comm_channel(comm)->board;
    const uint64_t split = load_relaxed(&board->splits) + 1;
    store_relaxed(&board->split_offers[split % 2], fresh ? fresh->board_id : 0);
    /* Either a failed rank sees this, or we see its alarm; its partner is in channel_break. */
    atomic_store(&board->splits, split);
    atomic_thread_fence(memory_order_seq_cst);
    return comm_status(comm);
}

static void withdraw_offer(const shmcoll_comm *comm, shmcoll_comm *fresh)
{
    const struct channel *channel = comm_channel(comm);
    const uint64_t split = load_relaxed(&channel->board->splits);
    int ranks = 0;
    for (int peer = 0; fresh && peer < channel->size; peer++) {
        const struct board *board = channel->peers[peer].board;
        if (atomic_load(&board->splits) < split) {
            comm_abandon(fresh, true);
            return;
        }
        fresh->team->peers[ranks].board_id = load_relaxed(&board->split_offers[split % 2]);
        ranks += fresh->team->peers[ranks].board_id != 0;
    }
    if (fresh)
        comm_orphan(fresh, ranks);
}

/* A mismatch here must break the parent for all, or withdraw_offer could be wrong. */
static shmcoll_status run_strictly(shmcoll_comm *comm, struct op *op, bool in_node)
{
    struct channel *channel = comm_channel(comm);
    const bool forgiving = channel->forgiving;
    channel->forgiving = false;
    if (in_node)
        op_begin(op, op->kind);
    else
        comm_begin(comm, op, op->kind);
    const shmcoll_status status = op_step(op) ? comm_status(comm) : comm_finish(comm, op);
    channel->forgiving = forgiving;
    return status;
}

static shmcoll_status allgather(shmcoll_comm *comm, const void *own, size_t bytes, void *all,
                                bool in_node)
{
    struct op op = { .team = comm->team,
                     .kind = ALLGATHER,
                     .bytes = bytes,
                     .send.first = { (char *)own, bytes, nullptr },
                     .recv = { { all, bytes, nullptr }, (ptrdiff_t)bytes, nullptr, 0, 0 } };
    return run_strictly(comm, &op, in_node);
}

/* Leaves the old rank in `colour`, which has served its purpose. */
static int keep_colour(struct applicant *all, int size, int64_t colour)
{
    int kept = 0;
    for (int rank = 0; rank < size; rank++)
        if (all[rank].colour == colour) {
            all[kept] = all[rank];
            all[kept++].colour = rank;
        }
    return kept;
}

static int by_key(const void *a, const void *b)
{
    const struct applicant *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return (int)(left->colour - right->colour);
}

static struct transport *transport_of(const shmcoll_comm *comm)
{
    return comm->network ? comm->network->wire.transport : nullptr;
}

shmcoll_status comm_split(shmcoll_comm *comm, int64_t colour, int key, shmcoll_comm **result)
{
    shmcoll_comm *fresh = *result = nullptr;
    comm_drain(comm);
    if (colour != NO_COLOUR)
        comm_new(comm->job, comm_ranks_here(comm), &fresh);
    struct applicant own = comm_applicant(comm->job, fresh);
    own.colour = colour;
    own.key = key;
    struct applicant *all = or_abort(malloc((size_t)comm->size * sizeof *all));
    shmcoll_status status = post_offer(comm, fresh);
    if (status || (status = allgather(comm, &own, sizeof own, all, false))) {
        withdraw_offer(comm, fresh);
    } else if (colour != NO_COLOUR) {
        const int size = keep_colour(all, comm->size, colour);
        qsort(all, (size_t)size, sizeof *all, by_key);
        int rank = 0;
        while (all[rank].colour != comm->rank)
            rank++;
        status = comm_assemble(fresh, all, rank, size, transport_of(comm), result);
    }
    free(all);
    return status;
}

/* A node's context is its first rank's board. Any rank without room puts in the largest number. */
static shmcoll_status share_contexts(shmcoll_comm *comm, const shmcoll_comm *fresh, int *contexts)
{
    const struct network *network = comm->network;
    const size_t bytes = (size_t)network->map->nodes * sizeof *contexts;
    if (!fresh || !transport_has_context(network->wire.transport, board_index(fresh->board_id)))
        contexts[0] = INT_MAX;
    else if (comm_channel(comm)->rank == 0)
        contexts[network->node] = (int)board_index(fresh->board_id);
    struct op op = { .team = comm->team,
                     .kind = ALLREDUCE,
                     .in_place = true,
                     .bytes = bytes,
                     .recv.first = { (char *)contexts, bytes, nullptr },
                     .operand = { (char *)contexts, bytes, nullptr } };
    reducer_bind(&op.reducer, OP_MAX, &basic_shapes[SHMCOLL_INT32]);
    return run_strictly(comm, &op, false);
}

static shmcoll_status finish_duplicate(shmcoll_comm *comm, shmcoll_comm *fresh,
                                       const board_id *offers, const int *contexts,
                                       shmcoll_comm **result)
{
    const struct channel *channel = comm_channel(comm);
    if (fresh && contexts[0] == INT_MAX) {
        comm_abandon(fresh, true);
        return fail(SHMCOLL_ERR_MEMORY, "a rank of the new communicator has no memory for it");
    }
    for (int peer = 0; fresh && peer < channel->size; peer++)
        fresh->team->peers[peer].board_id = offers[peer];
    TRY(comm_complete(fresh, channel->rank, channel->size, result));
    if (comm->network) {
        comm_span(*result, node_map_retain(comm->network->map), comm->rank, transport_of(comm));
        memcpy((*result)->network->wire.contexts, contexts,
               (size_t)comm->network->map->nodes * sizeof *contexts);
    }
    return SHMCOLL_SUCCESS;
}

/* Its cost grows with the nodes and with a node's ranks, but not with their product. */
shmcoll_status comm_duplicate(shmcoll_comm *comm, shmcoll_comm **result)
{
    const size_t ranks = (size_t)comm_ranks_here(comm), nodes = (size_t)comm_position(comm).nodes;
    shmcoll_comm *fresh = *result = nullptr;
    comm_drain(comm);
    comm_new(comm->job, (int)ranks, &fresh);
    const board_id own = fresh ? fresh->board_id : 0;
    board_id *offers = or_abort(calloc(1, ranks * sizeof own + nodes * sizeof(int)));
    int *contexts = (int *)(offers + ranks);
    shmcoll_status status = post_offer(comm, fresh);
    if (status || (status = allgather(comm, &own, sizeof own, offers, true)) ||
        (comm->network && (status = share_contexts(comm, fresh, contexts))))
        withdraw_offer(comm, fresh);
    else
        status = finish_duplicate(comm, fresh, offers, contexts, result);
    free(offers);
    return status;
}
