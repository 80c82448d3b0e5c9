/* Neighbourhood collectives: each block goes straight along its edge, in pairwise's turns. */
#include "coll/algorithms/pairwise.h"

enum { LEAD = 2 }; /* pieces of one block, as in pairwise.c */

/* The piece that a position has reached. Its `turn` counts edges, and `round` a turn's pieces. */
struct transfer {
    const struct edge *edge;
    struct view block;
    size_t bytes;
    uint64_t round;
};

INLINE struct transfer transfer_at(const struct op *op, const struct edge *edges,
                                   const struct blocks *blocks, const struct position *at)
{
    const struct edge *edge = &edges[at->turn];
    const struct view block = block_of(blocks, edge->block);
    return (struct transfer){ edge, block,
                              min_size(block.bytes - at->done,
                                       even_piece(block.bytes, op_channel(op)->chunk)),
                              first_round_of(edge->turn) + at->round };
}

INLINE void advance(struct position *at, const struct transfer *transfer, int edges)
{
    at->done += transfer->bytes;
    at->round++;
    if (at->done < transfer->block.bytes)
        return;
    at->done = 0;
    if (++at->turn == edges || transfer->edge[1].turn != transfer->edge->turn)
        at->round = 0;
}

INLINE bool send_next(struct op *op, const struct neighbourhood *graph)
{
    struct position *out = &op->cursor.out;
    const struct position *in = &op->cursor.in;
    struct peers reader;
    if (out->turn == graph->out_count)
        return false;
    const struct transfer next = transfer_at(op, graph->edges + graph->in_count, &op->send, out);
    const bool is_far_ahead = out->done && in->turn < graph->in_count &&
                              graph->edges[in->turn].turn == next.edge->turn &&
                              out->round >= in->round + LEAD;
    if (is_far_ahead || !send_piece(op, next.round, one_peer(&reader, next.edge->peer), &next.block,
                                    out->done, next.bytes, block_signature(op, &next.block), true))
        return false;
    advance(out, &next, graph->out_count);
    return true;
}

INLINE bool receive_next(struct op *op, const struct neighbourhood *graph)
{
    struct position *in = &op->cursor.in;
    if (in->turn == graph->in_count)
        return false;
    const struct transfer next = transfer_at(op, graph->edges, &op->recv, in);
    if (!receive_piece(op, next.round, next.edge->peer, &next.block, in->done, next.bytes,
                       block_signature(op, &next.block)))
        return false;
    channel_consumed(op_channel(op), next.round);
    advance(in, &next, graph->in_count);
    return true;
}

static bool copy_loops(struct op *op, const struct neighbourhood *graph)
{
    const struct edge *ends = graph->edges + graph->in_count + graph->out_count;
    for (int i = 0; i < graph->loops; i++) {
        const struct view to = block_of(&op->recv, ends[i].block);
        const struct view from = block_of(&op->send, ends[graph->loops + i].block);
        if (from.bytes > to.bytes) {
            channel_mismatch(op_channel(op), ends->peer, block_signature(op, &from),
                             block_signature(op, &to));
            return false;
        }
        view_copy(&to, &from, 0, from.bytes);
    }
    return true;
}

static bool neighbours_step(struct op *op)
{
    const struct neighbourhood *graph = op->team->neighbourhood;
    for (bool moved = true; moved;) {
        moved = false;
        while (send_next(op, graph))
            moved = true;
        for (int i = op->cursor.in.turn + 1; i < graph->in_count && i < op->cursor.in.turn + 8; i++)
            message_expect(op_channel(op), graph->edges[i].peer,
                           first_round_of(graph->edges[i].turn));
        moved |= receive_next(op, graph);
    }
    return op->cursor.in.turn == graph->in_count && op->cursor.out.turn == graph->out_count &&
           copy_loops(op, graph);
}

static bool meet_first(struct op *op)
{
    if (!allreduce_step(op))
        return false;
    op->cursor = (struct cursor){};
    op->step = neighbours_step;
    return neighbours_step(op);
}

/* A graph need not link all ranks, so now and then the call begins with a barrier. */
static void plan(struct op *op)
{
    if (likely((op_channel(op)->calls + 1) % (16 * DENSE_EVERY)))
        return;
    op->step = meet_first;
    op->route = &op->tree->rootless;
    op->operand = plain_view(nullptr, 0);
    op->piece = 0;
    op->staged_result = false;
}

const struct algorithm neighbours_direct = {
    .name = "direct",
    .collectives = BIT(NEIGHBOR_ALLGATHER) | BIT(NEIGHBOR_ALLGATHERV) | BIT(NEIGHBOR_ALLTOALL) |
                   BIT(NEIGHBOR_ALLTOALLV) | BIT(NEIGHBOR_ALLTOALLW),
    .chosen_for = "every call",
    .plan = plan,
    .step = neighbours_step,
};
