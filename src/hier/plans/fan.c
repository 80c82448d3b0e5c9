/*
 * Gather and scatter. The root's node uses shared memory alone. Another node's short blocks travel
 * as one bundle: along a tree of leaders where all know the sizes, or else straight between its
 * leader and the root. A long block goes straight between its owner and the root.
 */
#include "hier/leaders.h"

/* Beyond it, a leader's copy costs what a message would. */
constexpr size_t LONGEST_BUNDLED = 8 * KIB;
enum { BUNDLES, SIZES };

static bool is_root(const struct leg *leg)
{
    return leg->network->rank == leg->op->root;
}

static bool gathers(const struct leg *leg)
{
    return is_gather(leg->op->kind);
}

static struct view own_block(const struct leg *leg)
{
    return gathers(leg) ? leg->op->send.first : leg->op->recv.first;
}

/* At the root. */
static struct view block_at(const struct leg *leg, int position)
{
    const struct op *op = leg->op;
    return call_block(op, gathers(leg) ? &op->recv : &op->send, leg->map->order[position]);
}

static size_t bundled_bytes(size_t block)
{
    return block <= LONGEST_BUNDLED ? block : 0;
}

static void move(const struct leg *leg, bool towards_leaves, int node, char *bytes, size_t count)
{
    if (towards_leaves == gathers(leg))
        wire_receive(leg->wire, leg_leader_of(leg, node), bytes, count);
    else
        wire_send(leg->wire, leg_leader_of(leg, node), bytes, count);
}

static void serve_root_node(struct leg *leg)
{
    const struct op *op = leg->op;
    const int node = leg->network->node;
    if (!leg->on_root_node)
        return;
    for (int rank = 0; is_root(leg) && rank < node_size(leg->map, node); rank++)
        leg->network->views[rank] = block_at(leg, leg->map->start[node] + rank);
    node_fan(leg, op->kind, leg->leader, op->bytes, own_block(leg), op->in_place);
}

/* Between another node's ranks and its leader, who has the bundle at leg->data. */
static void bundle_in_node(struct leg *leg)
{
    const struct op *op = leg->op;
    const size_t *sizes = (const size_t *)leg->buffers[SIZES];
    if (leg->on_root_node || op->bytes > LONGEST_BUNDLED)
        return;
    char *next = leg->data;
    for (int rank = 0; leg->leads && rank < op->team->channel.size; rank++) {
        leg->network->views[rank] = (struct view){ next, sizes ? sizes[rank] : op->bytes, nullptr };
        next += leg->network->views[rank].bytes;
    }
    struct view own = own_block(leg);
    own.bytes = bundled_bytes(own.bytes);
    node_fan(leg, op->kind, leg->leader, op->bytes, own, false);
}

/* At the root: sizes the other nodes' bundles and, given their `bytes`, copies them. */
static size_t visit_bundles(const struct leg *leg, int first, int end, char *bytes)
{
    size_t total = 0;
    for (int at = leg->map->start[first]; at < leg->map->start[end]; at++) {
        const struct view block = block_at(leg, at);
        const size_t count = bundled_bytes(block.bytes);
        if (bytes && leg->map->node_of[leg->map->order[at]] != leg->network->root_node) {
            if (gathers(leg))
                view_write(&block, 0, count, bytes + total);
            else
                view_read(&block, 0, count, bytes + total);
        }
        total += count;
    }
    return total;
}

static void fill_bundles(struct leg *leg)
{
    if (gathers(leg))
        bundle_in_node(leg);
    else if (is_root(leg) && leg->buffers[BUNDLES])
        visit_bundles(leg, 0, leg->map->nodes, leg->data);
}

static void empty_bundles(struct leg *leg)
{
    if (!gathers(leg))
        bundle_in_node(leg);
    else if (is_root(leg) && leg->buffers[BUNDLES])
        visit_bundles(leg, 0, leg->map->nodes, leg->data);
}

/* ---- Along the tree: a leader holds its subtree's blocks in node order ---- */

static size_t bytes_of_nodes(const struct leg *leg, int first, int end)
{
    return (size_t)(leg->map->start[end] - leg->map->start[first]) * leg->op->bytes;
}

static void make_room_for_subtree(struct leg *leg)
{
    const struct blocks *blocks = gathers(leg) ? &leg->op->recv : &leg->op->send;
    struct limb limb;
    if (!leg->leads)
        return;
    limb_trace(leg, leg->network->root_node, &limb);
    const bool lies_in_order = is_root(leg) && leg->map->consecutive && !blocks->first.shape &&
                               blocks->stride == (ptrdiff_t)leg->op->bytes;
    leg->data = lies_in_order
                    ? blocks->first.base
                    : leg_take(leg, BUNDLES, bytes_of_nodes(leg, limb.own.first, limb.own.end));
}

static void follow_tree(struct leg *leg)
{
    struct limb limb;
    if (!leg->leads)
        return;
    limb_trace(leg, leg->network->root_node, &limb);
    const size_t subtree = bytes_of_nodes(leg, limb.own.first, limb.own.end);
    if (limb.parent != NOBODY && !gathers(leg)) {
        move(leg, false, limb.parent, leg->data, subtree);
        wire_await(leg->wire);
    }
    for (const struct branch *child = limb.children; child < limb.children + limb.count; child++)
        move(leg, true, child->node,
             displace(leg->data, (ptrdiff_t)bytes_of_nodes(leg, limb.own.first, child->first)),
             bytes_of_nodes(leg, child->first, child->end));
    if (limb.parent != NOBODY && gathers(leg)) {
        wire_await(leg->wire);
        move(leg, false, limb.parent, leg->data, subtree);
    }
}

static bool tree_applies(const struct op *op)
{
    return op->bytes <= LONGEST_BUNDLED &&
           op->bytes * (size_t)op->network->map->size <= LONGEST_MESSAGE;
}

const struct schedule fan_tree_across = {
    .algorithm = { .name = "leader_tree",
                   .collectives = BIT(GATHER) | BIT(SCATTER),
                   .chosen_for = "blocks up to 8 KiB, across nodes",
                   .applies = tree_applies,
                   .step = schedule_step },
    .inward = { make_room_for_subtree, fill_bundles },
    .beside = { serve_root_node },
    .across = { follow_tree },
    .outward = { empty_bundles },
};

/* ---- Straight to and from the root ---- */

static void tell_sizes(struct leg *leg)
{
    const size_t ranks = (size_t)leg->op->team->channel.size;
    if (leg->on_root_node || !is_irregular(leg->op->kind) ||
        !leg_take(leg, SIZES, ranks * sizeof(size_t)))
        return;
    leg->bytes = bundled_bytes(own_block(leg).bytes);
    struct op *inner = inner_call(leg, GATHER, leg->leader, sizeof(size_t));
    inner->send.first = (struct view){ (char *)&leg->bytes, sizeof(size_t), nullptr };
    inner->recv.first = (struct view){ leg->buffers[SIZES], sizeof(size_t), nullptr };
    inner->recv.stride = sizeof(size_t);
    inner_start(leg);
}

static void make_room_for_bundles(struct leg *leg)
{
    const size_t *sizes = (const size_t *)leg->buffers[SIZES];
    if (!leg->leads)
        return;
    leg->bytes = is_root(leg) ? visit_bundles(leg, 0, leg->map->nodes, nullptr) : 0;
    for (int rank = 0; !is_root(leg) && rank < leg->op->team->channel.size; rank++)
        leg->bytes += sizes ? sizes[rank] : bundled_bytes(leg->op->bytes);
    leg->data = leg_take(leg, BUNDLES, leg->bytes);
}

static void move_long_block(const struct leg *leg, int rank, struct view block)
{
    const struct view none = {};
    const bool sends = is_root(leg) != gathers(leg);
    if (block.bytes > LONGEST_BUNDLED)
        wire_swap_blocks(leg->wire, rank, sends ? block : none, sends ? none : block);
}

static void go_straight(struct leg *leg)
{
    const struct node_map *map = leg->map;
    const int root_node = leg->network->root_node;
    if (!leg->on_root_node) {
        if (leg->leads && leg->bytes)
            move(leg, false, root_node, leg->data, leg->bytes);
        move_long_block(leg, leg->op->root, own_block(leg));
    }
    if (!is_root(leg))
        return;
    char *next = leg->data;
    for (int node = 0; node < map->nodes; node++) {
        const size_t count = visit_bundles(leg, node, node + 1, nullptr);
        if (count && node != root_node)
            move(leg, true, node, next, count);
        next += count;
    }
    for (int at = 0; at < map->size; at++)
        if (map->node_of[map->order[at]] != root_node)
            move_long_block(leg, map->order[at], block_at(leg, at));
}

const struct schedule fan_direct_across = {
    .algorithm = { .name = "leader_direct",
                   .collectives = BIT(GATHER) | BIT(GATHERV) | BIT(SCATTER) | BIT(SCATTERV),
                   .chosen_for = "all other calls across nodes",
                   .step = schedule_step },
    .inward = { tell_sizes, make_room_for_bundles, fill_bundles },
    .beside = { serve_root_node },
    .across = { go_straight },
    .outward = { empty_bundles },
};
