/*
 * Piece 0 is the root's signature, with the whole payload if that is short. It takes the same way
 * whatever the size, so a rank that names a longer buffer learns the true length from it. The other
 * pieces stream down a binary tree, in which no leader sends more than two copies.
 */
#include "hier/leaders.h"

constexpr size_t LONGEST_LEAD = 16 * KIB;
constexpr size_t LEAST_PIECE = 64 * KIB;
enum { HEADER = sizeof(uint64_t), FIRST_LINE = CACHE_LINE - sizeof(struct slot) };

static bool is_root(const struct leg *leg)
{
    return leg->network->rank == leg->op->root;
}

static uint64_t roots_signature(const struct leg *leg)
{
    uint64_t signature;
    memcpy(&signature, leg->data, HEADER);
    return signature;
}

static size_t lead_bytes(const struct leg *leg)
{
    const size_t payload = signature_bytes(roots_signature(leg));
    return HEADER + (payload <= LONGEST_LEAD ? payload : 0);
}

static size_t piece_start(const struct leg *leg)
{
    return leg_start(leg) - leg->network->piece_bytes;
}

static void write_lead(struct leg *leg)
{
    if (!(leg->data = leg_take(leg, 0, HEADER + LONGEST_LEAD)))
        return;
    memset(leg->data, 0, FIRST_LINE);
    if (!is_root(leg))
        return;
    memcpy(leg->data, &leg->wire->signature, HEADER);
    view_read(&leg->op->recv.first, 0, lead_bytes(leg) - HEADER, leg->data + HEADER);
}

/* The node's ranks agree on nothing yet, so the first line is signed without a size. */
static void share_first_line(struct leg *leg)
{
    const uint64_t own = leg->wire->signature;
    leg->wire->signature = signature_resized(own, 0);
    node_bcast(leg, leg->leader, leg->data, FIRST_LINE);
    leg->wire->signature = own;
}

static bool adopt_length(struct leg *leg)
{
    struct network *network = leg->network;
    const uint64_t theirs = roots_signature(leg), ours = leg->wire->signature;
    const size_t bytes = signature_bytes(theirs), expected = leg->op->bytes;
    if (theirs != ours &&
        (!network->forgiving || bytes > expected || signature_resized(ours, bytes) != theirs)) {
        channel_break(&leg->op->team->channel,
                      fail(SHMCOLL_ERR_MISMATCH, "the root called %s while rank %d called %s",
                           signature_describe(theirs).text, network->rank,
                           signature_describe(ours).text));
        return false;
    }
    if (theirs != ours)
        say_shorter_once(BCAST, network->rank, bytes, expected);
    leg->wire->signature = theirs;
    if (bytes > LONGEST_LEAD) { /* a deep tree needs several pieces to keep its levels busy */
        const size_t limit = leg->map->nodes > 3 ? max_size(LEAST_PIECE, bytes / 16) : bytes;
        plan_pieces(network, bytes, min_size(limit, PIECE_BYTES), 1);
        network->pieces++;
        network->root_leads = network->pieces == 2;
    }
    return true;
}

static void share_rest_of_lead(struct leg *leg)
{
    if (adopt_length(leg) && lead_bytes(leg) > FIRST_LINE)
        node_bcast(leg, leg->leader, leg->data + FIRST_LINE, lead_bytes(leg) - FIRST_LINE);
}

static void prepare(struct leg *leg)
{
    const struct view *view = &leg->op->recv.first;
    if (leg->index == 0) {
        write_lead(leg);
        return;
    }
    leg->bytes = min_size(signature_bytes(leg->wire->signature) - piece_start(leg),
                          leg->network->piece_bytes);
    leg->data = view->shape ? leg_take(leg, 0, leg->bytes)
                            : displace(view->base, (ptrdiff_t)piece_start(leg));
    if (view->shape && leg->data && is_root(leg))
        view_read(view, piece_start(leg), leg->bytes, leg->data);
}

static void spread_in_node(struct leg *leg)
{
    if (leg->index == 0)
        share_first_line(leg);
    else
        node_bcast(leg, leg->on_root_node ? node_rank(leg->map, leg->op->root) : leg->leader,
                   leg->data, leg->bytes);
}

/* A root that leads can send to other nodes while it serves its own. */
static bool goes_first_to_leader(const struct leg *leg)
{
    return leg->index > 0 && !leg->network->root_leads;
}

static void spread_to_leader(struct leg *leg)
{
    if (leg->on_root_node && goes_first_to_leader(leg))
        spread_in_node(leg);
}

static void spread_at_root(struct leg *leg)
{
    if (leg->on_root_node && !goes_first_to_leader(leg))
        spread_in_node(leg);
}

static void finish_lead_at_root(struct leg *leg)
{
    if (leg->on_root_node && leg->index == 0)
        share_rest_of_lead(leg);
}

static void receive(struct leg *leg)
{
    const int nodes = leg->map->nodes, root = leg->network->root_node;
    struct limb limb;
    if (!leg->leads || leg->on_root_node)
        return;
    if (leg->index == 0) {
        limb_trace(leg, root, &limb);
        wire_receive_up_to(leg->wire, leg_leader_of(leg, limb.parent), leg->data,
                           HEADER + LONGEST_LEAD);
        return;
    }
    const int parent = ((leg->network->node - root + nodes) % nodes - 1) / 2;
    wire_receive(leg->wire, leg_leader_of(leg, (parent + root) % nodes), leg->data, leg->bytes);
}

static void forward(struct leg *leg)
{
    const int nodes = leg->map->nodes, root = leg->network->root_node;
    const int first_child = 2 * ((leg->network->node - root + nodes) % nodes) + 1;
    struct limb limb;
    if (!leg->leads)
        return;
    if (leg->index == 0) {
        limb_trace(leg, root, &limb);
        for (int i = 0; i < limb.count; i++)
            wire_send_unchecked(leg->wire, leg_leader_of(leg, limb.children[i].node), leg->data,
                                lead_bytes(leg));
        return;
    }
    for (int child = first_child; child < first_child + 2 && child < nodes; child++)
        wire_send(leg->wire, leg_leader_of(leg, (child + root) % nodes), leg->data, leg->bytes);
}

static void spread_elsewhere(struct leg *leg)
{
    if (!leg->on_root_node)
        spread_in_node(leg);
}

static void finish_lead_elsewhere(struct leg *leg)
{
    if (!leg->on_root_node && leg->index == 0)
        share_rest_of_lead(leg);
}

static void deliver(struct leg *leg)
{
    const struct view *view = &leg->op->recv.first;
    if (!is_root(leg) && leg->index == 0)
        view_write(view, 0, lead_bytes(leg) - HEADER, leg->data + HEADER);
    else if (!is_root(leg) && view->shape)
        view_write(view, piece_start(leg), leg->bytes, leg->data);
}

const struct schedule bcast_across = {
    .algorithm = { .name = "leader_tree",
                   .collectives = BIT(BCAST),
                   .chosen_for = "every call across nodes",
                   .step = schedule_step },
    .inward = { prepare, spread_to_leader },
    .beside = { spread_at_root, finish_lead_at_root },
    .across = { receive, forward },
    .outward = { spread_elsewhere, finish_lead_elsewhere, deliver },
};
