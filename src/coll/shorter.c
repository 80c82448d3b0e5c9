/* MPI forbids a receiver to name more than is sent, but old codes do, and hosts let them. */
#include "coll/select.h"

void say_shorter_once(enum collective kind, int rank, size_t sent, size_t expected)
{
    static _Atomic bool said;
    if (!atomic_exchange(&said, true))
        say("in %s, rank %d names %zu bytes but is sent %zu; MPI forbids that, but they were "
            "delivered (said once)",
            collective_name(kind), rank, expected, sent);
}

/* The block that `peer` fills, as a view that can be changed. */
static struct view *block_from(struct op *op, int peer)
{
    struct team *team = op->team;
    if (op->kind == BCAST || is_scatter(op->kind))
        return &op->recv.first;
    if (!op->recv.each) {
        if (!team_reserve_scratch(team, (size_t)team->channel.size * sizeof(struct view)))
            return nullptr;
        for (int rank = 0; rank < team->channel.size; rank++)
            ((struct view *)team->scratch)[rank] = block_of(&op->recv, rank);
        op->recv.each = (struct view *)team->scratch;
    }
    return (struct view *)&op->recv.each[peer];
}

bool op_accept_shorter(struct op *op)
{
    struct channel *channel = &op->team->channel;
    const uint64_t theirs = channel->mismatched_signature & ~(uint64_t)MODE_BITS;
    const size_t sent = signature_bytes(theirs);
    if (!channel->fault_is_local || channel->mismatched_peer == NOBODY ||
        !channel->sizes_may_differ || signature_resized(channel->signature, sent) != theirs ||
        (op->in_place && is_alltoall(op->kind)))
        return false;
    struct view *block = block_from(op, channel->mismatched_peer);
    if (!block || sent >= block->bytes)
        return false;
    say_shorter_once(op->kind, channel->rank, sent, block->bytes);
    block->bytes = sent;
    if (op->kind == BCAST) {
        op->bytes = sent;
        op->piece = pipeline_piece(op->team, sent);
        channel->signature = theirs;
    }
    channel->fault = SHMCOLL_SUCCESS;
    channel->fault_is_local = false;
    return true;
}
