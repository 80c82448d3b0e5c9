/*
 * Alltoall in all its forms. Blocks within a node use shared memory, and long ones go straight to
 * their rank. The short ones between two nodes make one message. Each rank is the carrier of those
 * messages for some of the other nodes:
 *
 * 1. In v forms, ranks tell each carrier the sizes of the blocks that it will carry for them.
 * 2. They hand it those blocks, and it sorts them by node.
 * 3. Carriers swap messages, in which blocks lie by sender and then by receiver.
 * 4. A carrier sorts what came by receiver, and hands it out.
 */
#include "hier/schedule.h"

constexpr size_t MESSAGE_WORTH = 16 * KIB; /* of copying */
constexpr size_t LONGEST_CARRIED = 8 * KIB;
constexpr size_t MOST_CARRIED = 32 * MIB; /* by one rank */

enum { OWN_SIZES, CARRIED_SIZES, OWN_BLOCKS, HANDED, OUTGOING, INCOMING, DEALT, OWN_ARRIVALS };
enum way { OUT, IN };

/* Of the blocks between a rank here and one elsewhere; 0 for one that is not carried. */
struct pair_sizes {
    uint32_t bytes[2];
};

/* Where the busiest carrier's copying costs as much as a rank's messages would. */
static size_t longest_carried(const struct node_map *map)
{
    const size_t largest = (size_t)map->largest, smallest = (size_t)map->smallest;
    const size_t blocks = ((size_t)map->nodes - 2 + smallest) / smallest * largest * largest;
    if (largest == 1)
        return 0;
    return min_size(LONGEST_CARRIED,
                    min_size(MESSAGE_WORTH * ((size_t)map->size - smallest), MOST_CARRIED) /
                        blocks);
}

static int local_ranks(const struct leg *leg)
{
    return leg->op->team->channel.size;
}

static int local_rank(const struct leg *leg)
{
    return leg->op->team->channel.rank;
}

/* The nodes that a rank here carries for are those with its remainder, our own aside. */
static int next_node_of(const struct leg *leg, int carrier, int after)
{
    const int node = after == NOBODY ? carrier : after + local_ranks(leg);
    return node == leg->network->node ? node + local_ranks(leg) : node;
}

#define EACH_NODE_OF(leg, carrier, node) \
    for (int(node) = next_node_of(leg, carrier, NOBODY); (node) < (leg)->map->nodes; \
         (node) = next_node_of(leg, carrier, node))

static size_t ranks_carried_by(const struct leg *leg, int carrier)
{
    size_t ranks = 0;
    EACH_NODE_OF (leg, carrier, node)
        ranks += (size_t)node_size(leg->map, node);
    return ranks;
}

static bool carries_any(const struct leg *leg)
{
    return leg->bytes && leg->op->bytes <= leg->bytes;
}

static struct view block_at(const struct leg *leg, enum way way, int position)
{
    return call_block(leg->op, way == OUT ? &leg->op->send : &leg->op->recv,
                      leg->map->order[position]);
}

/* leg->bytes is the longest block that is carried. */
static size_t carried_bytes(const struct leg *leg, enum way way, int position)
{
    const size_t bytes = block_at(leg, way, position).bytes;
    return bytes <= leg->bytes ? bytes : 0;
}

/* At a carrier: between the rank `local` and the one at `index` of the `all` that it carries. */
static size_t size_between(const struct leg *leg, enum way way, int local, size_t index, size_t all)
{
    const struct pair_sizes *sizes = (const struct pair_sizes *)leg->buffers[CARRIED_SIZES];
    return sizes ? sizes[(size_t)local * all + index].bytes[way] : leg->op->bytes;
}

static struct view *side_views(const struct leg *leg, enum way way)
{
    return leg->network->views + (way == IN ? local_ranks(leg) : 0);
}

/* Gives the views of one side, whose sizes are set, a buffer in which they lie end to end. */
static char *place_views(struct leg *leg, enum way way, int buffer)
{
    struct view *views = side_views(leg, way);
    size_t total = 0;
    for (int rank = 0; rank < local_ranks(leg); rank++)
        total += views[rank].bytes;
    char *next = leg_take(leg, buffer, total);
    for (int rank = 0; next && rank < local_ranks(leg); next += views[rank++].bytes)
        views[rank] = (struct view){ next, views[rank].bytes, nullptr };
    return leg->buffers[buffer];
}

static void exchange_in_node(const struct leg *leg, enum collective kind, bool in_place)
{
    struct op *inner = inner_call(leg, kind, 0, kind == ALLTOALL ? leg->op->bytes : 0);
    inner->send.each = side_views(leg, OUT);
    inner->recv.each = side_views(leg, IN);
    inner->in_place = in_place;
    inner_start(leg);
}

static void tell_sizes(struct leg *leg)
{
    leg->bytes = longest_carried(leg->map);
    if (!carries_any(leg) || !is_irregular(leg->op->kind))
        return;
    const size_t carried = ranks_carried_by(leg, local_rank(leg));
    for (int rank = 0; rank < local_ranks(leg); rank++) {
        side_views(leg, OUT)[rank].bytes = ranks_carried_by(leg, rank) * sizeof(struct pair_sizes);
        side_views(leg, IN)[rank].bytes = carried * sizeof(struct pair_sizes);
    }
    struct pair_sizes *next = (struct pair_sizes *)place_views(leg, OUT, OWN_SIZES);
    if (!next || !place_views(leg, IN, CARRIED_SIZES))
        return;
    for (int carrier = 0; carrier < local_ranks(leg); carrier++)
        EACH_NODE_OF (leg, carrier, node)
            for (int at = leg->map->start[node]; at < leg->map->start[node + 1]; at++)
                *next++ = (struct pair_sizes){ { (uint32_t)carried_bytes(leg, OUT, at),
                                                 (uint32_t)carried_bytes(leg, IN, at) } };
    exchange_in_node(leg, ALLTOALLV, false);
}

/* Sizes our blocks that go through a carrier and, given `bytes`, packs or unpacks them there. */
static size_t visit_own_blocks(const struct leg *leg, enum way way, int carrier, char *bytes)
{
    size_t total = 0;
    EACH_NODE_OF (leg, carrier, node)
        for (int at = leg->map->start[node]; at < leg->map->start[node + 1]; at++) {
            const struct view block = block_at(leg, way, at);
            const size_t count = carried_bytes(leg, way, at);
            if (bytes && way == OUT)
                view_read(&block, 0, count, bytes + total);
            else if (bytes)
                view_write(&block, 0, count, bytes + total);
            total += count;
        }
    return total;
}

/* Lays out the blocks that we trade with our carriers, and those that we carry for each rank. */
static bool place_handover(struct leg *leg, enum way way)
{
    const size_t all = ranks_carried_by(leg, local_rank(leg));
    struct view *own = side_views(leg, way), *carried = side_views(leg, !way);
    for (int rank = 0; rank < local_ranks(leg); rank++) {
        own[rank].bytes = visit_own_blocks(leg, way, rank, nullptr);
        carried[rank].bytes = 0;
        for (size_t index = 0; index < all; index++)
            carried[rank].bytes += size_between(leg, way, rank, index, all);
    }
    return place_views(leg, way, way == OUT ? OWN_BLOCKS : OWN_ARRIVALS) &&
           place_views(leg, !way, way == OUT ? HANDED : DEALT);
}

static void hand_to_carriers(struct leg *leg)
{
    if (!carries_any(leg) || !place_handover(leg, OUT))
        return;
    for (int carrier = 0; carrier < local_ranks(leg); carrier++)
        visit_own_blocks(leg, OUT, carrier, side_views(leg, OUT)[carrier].base);
    exchange_in_node(leg, ALLTOALLV, false);
}

/* Of the blocks between `local` and `count` of the carried ranks. */
static size_t row_bytes(const struct leg *leg, enum way way, int local, size_t first, int count,
                        size_t all)
{
    size_t bytes = 0;
    for (size_t index = first; index < first + (size_t)count; index++)
        bytes += size_between(leg, way, local, index, all);
    return bytes;
}

/* Nodes come in rising order on both sides, so the lowest pair that is left can always proceed. */
static void swap_with_carriers(struct leg *leg)
{
    const struct node_map *map = leg->map;
    const size_t all = ranks_carried_by(leg, local_rank(leg));
    size_t totals[2] = {}, first = 0;
    for (enum way way = OUT; way <= IN; way++)
        for (int local = 0; local < local_ranks(leg); local++)
            totals[way] += row_bytes(leg, way, local, 0, (int)all, all);
    char *out = leg_take(leg, OUTGOING, totals[OUT]), *in = leg_take(leg, INCOMING, totals[IN]);
    if (!out || !in)
        return;
    EACH_NODE_OF (leg, local_rank(leg), node) {
        const int ranks = node_size(map, node);
        const int carrier = map->order[map->start[node] + leg->network->node % ranks];
        size_t sent = 0, expected = 0;
        for (int local = 0; local < local_ranks(leg); local++) {
            struct view *handed = &side_views(leg, IN)[local];
            const size_t bytes = row_bytes(leg, OUT, local, first, ranks, all);
            copy_bytes(out + sent, handed->base, bytes);
            handed->base += bytes;
            sent += bytes;
            expected += row_bytes(leg, IN, local, first, ranks, all);
        }
        if (sent)
            wire_send(leg->wire, carrier, out, sent);
        if (expected)
            wire_receive(leg->wire, carrier, in, expected);
        if (sent && expected)
            wire_pair_last(leg->wire);
        out += sent;
        in += expected;
        first += (size_t)ranks;
    }
}

/* Both ends of a pair have the same turn, and every rank has a different partner in it. */
static void swap_long_blocks(struct leg *leg)
{
    const struct node_map *map = leg->map;
    for (int turn = 0; turn < map->size; turn++) {
        const int at = (turn + map->size - map->position[leg->network->rank]) % map->size;
        struct view blocks[] = { block_at(leg, OUT, at), block_at(leg, IN, at) };
        if (map->node_of[map->order[at]] == leg->network->node)
            continue;
        for (enum way way = OUT; way <= IN; way++)
            blocks[way].bytes -= carried_bytes(leg, way, at);
        wire_swap_blocks(leg->wire, map->order[at], blocks[OUT], blocks[IN]);
    }
}

static void cross(struct leg *leg)
{
    if (carries_any(leg))
        swap_with_carriers(leg);
    if (!carries_any(leg) || is_irregular(leg->op->kind))
        swap_long_blocks(leg);
}

static void exchange_local_blocks(struct leg *leg)
{
    const int first = leg->map->start[leg->network->node];
    for (enum way way = OUT; way <= IN; way++)
        for (int rank = 0; rank < local_ranks(leg); rank++)
            side_views(leg, way)[rank] = block_at(leg, way, first + rank);
    exchange_in_node(leg, is_irregular(leg->op->kind) ? ALLTOALLV : ALLTOALL, leg->op->in_place);
}

static void hand_out(struct leg *leg)
{
    if (!carries_any(leg) || !place_handover(leg, IN))
        return;
    const size_t all = ranks_carried_by(leg, local_rank(leg));
    const char *next = leg->buffers[INCOMING];
    struct view *dealt = side_views(leg, OUT);
    for (size_t index = 0; index < all; index++)
        for (int local = 0; local < local_ranks(leg); local++) {
            const size_t bytes = size_between(leg, IN, local, index, all);
            copy_bytes(dealt[local].base, next, bytes);
            dealt[local].base += bytes;
            next += bytes;
        }
    for (int local = 0; local < local_ranks(leg); local++)
        dealt[local].base -= dealt[local].bytes;
    exchange_in_node(leg, ALLTOALLV, false);
}

static void deliver(struct leg *leg)
{
    for (int carrier = 0; carries_any(leg) && carrier < local_ranks(leg); carrier++)
        visit_own_blocks(leg, IN, carrier, side_views(leg, IN)[carrier].base);
}

const struct schedule alltoall_across = {
    .algorithm = { .name = "node_aware",
                   .collectives = BIT(ALLTOALL) | BIT(ALLTOALLV) | BIT(ALLTOALLW),
                   .chosen_for = "every call across nodes",
                   .step = schedule_step },
    .inward = { tell_sizes, hand_to_carriers },
    .beside = { exchange_local_blocks },
    .across = { cross },
    .outward = { hand_out, deliver },
};
