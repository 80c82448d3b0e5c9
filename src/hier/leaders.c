#include "hier/leaders.h"

constexpr size_t BLOCK_PIECES_BYTES = 4 * PIECE_BYTES;

static struct branch part_of(struct branch whole, int part, int parts)
{
    const int64_t nodes = whole.end - whole.first;
    struct branch branch = { 0, whole.first + (int)(nodes * part / parts),
                             whole.first + (int)(nodes * (part + 1) / parts) };
    branch.node = whole.node >= branch.first && whole.node < branch.end ? whole.node : branch.first;
    return branch;
}

void limb_trace(const struct leg *leg, int root, struct limb *limb)
{
    const int self = leg->network->node;
    struct branch range = { root == ROOTLESS ? 0 : root, 0, leg->map->nodes };
    limb->parent = limb->partner = NOBODY;
    limb->count = 0;
    if (root == ROOTLESS) {
        const struct branch halves[] = { part_of(range, 0, 2), part_of(range, 1, 2) };
        const bool upper = self >= halves[1].first;
        range = halves[upper];
        limb->partner = range.node == self ? halves[!upper].node : NOBODY;
    }
    for (limb->own = range; range.end - range.first > 1;) {
        const int parts = (int)min_size(LEADER_RADIX, (size_t)(range.end - range.first));
        int mine = 0;
        while (part_of(range, mine, parts).end <= self)
            mine++;
        for (int part = 0; range.node == self && part < mine; part++)
            limb->children[limb->count++] = part_of(range, part, parts);
        for (int part = parts - 1; range.node == self && part > mine; part--)
            limb->children[limb->count++] = part_of(range, part, parts);
        const struct branch inner = part_of(range, mine, parts);
        if (range.node != self && inner.node == self) {
            limb->parent = range.node;
            limb->own = inner;
        }
        range = inner;
    }
}

void limb_spread(const struct leg *leg, const struct limb *limb, char *bytes, size_t count)
{
    wire_await(leg->wire);
    if (limb->parent != NOBODY) {
        wire_receive(leg->wire, leg_leader_of(leg, limb->parent), bytes, count);
        wire_await(leg->wire);
    }
    for (int i = 0; i < limb->count; i++)
        wire_send(leg->wire, leg_leader_of(leg, limb->children[i].node), bytes, count);
}

static size_t total_of_pieces(const struct op *op, const struct blocks *blocks, size_t scale,
                              size_t piece)
{
    size_t total = 0;
    for (int rank = 0; rank < op->network->map->size; rank++)
        total += min_size(scale * block_of(blocks, rank).bytes, piece);
    return total;
}

/* Where only a few blocks are long, their pieces grow to fill the room. */
void plan_block_pieces(struct op *op, const struct blocks *blocks, size_t scale, size_t unit)
{
    const int size = op->network->map->size;
    size_t limit = max_size(CACHE_LINE, BLOCK_PIECES_BYTES / (size_t)size);
    size_t longest = scale * call_block(op, blocks, 0).bytes;
    for (int rank = 0; blocks->each && rank < size; rank++)
        longest = max_size(longest, scale * blocks->each[rank].bytes);
    while (blocks->each && limit < longest &&
           total_of_pieces(op, blocks, scale, 2 * limit) <= BLOCK_PIECES_BYTES)
        limit *= 2;
    plan_pieces(op->network, longest, limit, unit);
}

bool lay_out_blocks(struct leg *leg, const struct blocks *blocks, size_t scale)
{
    const size_t size = (size_t)leg->map->size;
    if (!blocks->each) {
        leg->bytes = size * leg_share(leg, scale * call_block(leg->op, blocks, 0).bytes);
        return true;
    }
    size_t *offsets = (size_t *)leg_take(leg, OFFSETS_BUFFER, (size + 1) * sizeof *offsets);
    if (!offsets)
        return false;
    offsets[0] = 0;
    for (size_t at = 0; at < size; at++)
        offsets[at + 1] =
            offsets[at] + leg_share(leg, scale * blocks->each[leg->map->order[at]].bytes);
    leg->bytes = offsets[size];
    return true;
}

struct layout layout_of(const struct leg *leg)
{
    return (struct layout){ leg->bytes / (size_t)leg->map->size,
                            (const size_t *)leg->buffers[OFFSETS_BUFFER] };
}

void view_node_blocks(const struct leg *leg)
{
    const struct layout layout = layout_of(leg);
    const int node = leg->network->node, first = leg->map->start[node];
    for (int rank = 0; rank < node_size(leg->map, node); rank++) {
        const size_t start = offset_at(layout, first + rank);
        leg->network->views[rank] =
            (struct view){ displace(leg->data, (ptrdiff_t)start),
                           offset_at(layout, first + rank + 1) - start, nullptr };
    }
}

static void move_nodes(const struct leg *leg, enum direction direction, int node, int first,
                       int end)
{
    const struct layout layout = layout_of(leg);
    const size_t start = node_offset(leg, layout, first);
    const size_t count = node_offset(leg, layout, end) - start;
    char *bytes = displace(leg->data, (ptrdiff_t)start);
    if (direction == SEND)
        wire_send(leg->wire, leg_leader_of(leg, node), bytes, count);
    else
        wire_receive(leg->wire, leg_leader_of(leg, node), bytes, count);
}

void leaders_allgather_by_tree(struct leg *leg)
{
    struct limb limb;
    if (!leg->leads)
        return;
    limb_trace(leg, ROOTLESS, &limb);
    for (const struct branch *child = limb.children; child < limb.children + limb.count; child++)
        move_nodes(leg, RECEIVE, child->node, child->first, child->end);
    wire_await(leg->wire);
    move_nodes(leg, SEND, limb.parent != NOBODY ? limb.parent : limb.partner, limb.own.first,
               limb.own.end);
    if (limb.partner != NOBODY)
        move_nodes(leg, RECEIVE, limb.partner, limb.partner,
                   limb.partner ? leg->map->nodes : limb.own.first);
    limb_spread(leg, &limb, leg->data, leg->bytes);
}

/* The nodes from `first` on, round the last one. */
static void move_around(const struct leg *leg, enum direction direction, int node, int first,
                        int count)
{
    const int nodes = leg->map->nodes;
    move_nodes(leg, direction, node, first, first + count < nodes ? first + count : nodes);
    if (first + count > nodes)
        move_nodes(leg, direction, node, 0, first + count - nodes);
}

void leaders_allgather_by_bruck(struct leg *leg)
{
    const int nodes = leg->map->nodes, self = leg->network->node;
    for (int held = 1; leg->leads && held < nodes; held *= 2) {
        const int count = held < nodes - held ? held : nodes - held, from = (self + held) % nodes;
        move_around(leg, RECEIVE, from, from, count);
        move_around(leg, SEND, (self + nodes - held) % nodes, self, count);
        wire_await(leg->wire);
    }
}
