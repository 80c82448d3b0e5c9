/*
 * Scans. Ranks form runs: their nodes if those are consecutive, and otherwise each rank alone. A
 * run scans itself; the runs' last ranks scan the totals; and each run folds in what came before.
 */
#include "hier/operands.h"

enum { LONGEST_CHAIN = 8 }; /* runs: so few pass a total along faster than they double it */
constexpr size_t SHORT_PREFIX = 2 * KIB;

struct runs {
    int own, count;
    bool are_nodes, begins, ends; /* the last two say where this rank stands in its own */
};

static struct runs runs_of(const struct leg *leg)
{
    const struct network *network = leg->network;
    const struct channel *channel = &leg->op->team->channel;
    if (!leg->map->consecutive)
        return (struct runs){ network->rank, leg->map->size, false, true, true };
    return (struct runs){ network->node, leg->map->nodes, true, channel->rank == 0,
                          channel->rank == channel->size - 1 };
}

static int last_of(const struct leg *leg, struct runs runs, int run)
{
    return runs.are_nodes ? leg->map->start[run + 1] - 1 : run;
}

/*
 * Where a chain's prefix enters a node at its first rank, nothing flows backwards, and calls can
 * overlap. A last rank that must pass a total on then needs a message too, so only a short one.
 */
static bool enters_at_first(const struct leg *leg, struct runs runs, int run)
{
    return runs.count <= LONGEST_CHAIN && (run + 1 == runs.count || leg->bytes <= SHORT_PREFIX);
}

static void fold_pair(const struct leg *leg, char *out, const char *left, const char *right)
{
    reducer_fold(&leg->op->reducer, out, (const char *[]){ left, right }, 2, leg->bytes, 1,
                 leg->wire->user_scratch);
}

static void scan_own_run(struct leg *leg)
{
    const struct runs runs = runs_of(leg);
    const bool exclusive = leg->op->kind == EXSCAN;
    char *operand = pack_operand(leg, exclusive && runs.ends); /* its result leaves that out */
    if (leg_failed(leg) || !choose_result(leg, true))
        return;
    if (runs.are_nodes)
        node_reduce(leg, leg->op->kind, 0, operand);
    else if (!exclusive && operand != leg->data)
        copy_bytes(leg->data, operand, leg->bytes);
}

/* In a buffer that the last rank may change. */
static char *total_of_run(struct leg *leg, struct runs runs)
{
    char *total = leg->buffers[OPERAND_BUFFER];
    if (leg->op->kind == SCAN && runs.own == 0)
        return leg->data; /* nothing will be folded into it */
    if (leg->op->kind == SCAN && (total = leg_take(leg, TOTAL_BUFFER, leg->bytes)))
        copy_bytes(total, leg->data, leg->bytes);
    else if (leg->op->kind == EXSCAN && !runs.begins)
        fold_pair(leg, total, leg->data, total);
    return total;
}

static void chain_totals(struct leg *leg, struct runs runs, char *prefix)
{
    struct wire *wire = leg->wire;
    const int next = runs.own + 1;
    const bool sends = runs.ends && next < runs.count;
    if (runs.own && (sends || (runs.begins && enters_at_first(leg, runs, runs.own))))
        wire_receive(wire, last_of(leg, runs, runs.own - 1), prefix, leg->bytes);
    char *total = sends ? total_of_run(leg, runs) : nullptr;
    if (!sends || leg_failed(leg))
        return;
    if (runs.own)
        wire_fold(wire, total, prefix, total, leg->bytes, false);
    const int first = leg->network->rank + 1, last = last_of(leg, runs, next);
    if (next + 1 < runs.count || first == last)
        wire_send(wire, last, total, leg->bytes);
    if (enters_at_first(leg, runs, next) && first != last)
        wire_send(wire, first, total, leg->bytes);
}

static void double_totals(struct leg *leg, struct runs runs, char *prefix)
{
    struct wire *wire = leg->wire;
    const size_t bytes = leg->bytes;
    char *total = runs.own + 1 < runs.count ? total_of_run(leg, runs) : nullptr;
    char *inbox = leg_take(leg, INBOX_BUFFER, bytes);
    for (int distance = 1; !leg_failed(leg) && distance < runs.count; distance *= 2) {
        const bool receives = runs.own >= distance, sends = runs.own + distance < runs.count;
        char *arrived = distance == 1 ? prefix : inbox;
        if (receives)
            wire_receive(wire, last_of(leg, runs, runs.own - distance), arrived, bytes);
        if (sends)
            wire_send(wire, last_of(leg, runs, runs.own + distance), total, bytes);
        if (receives && sends)
            wire_fold(wire, total, arrived, total, bytes, false);
        if (receives && distance > 1)
            wire_fold(wire, prefix, arrived, prefix, bytes, false);
    }
}

static void scan_totals(struct leg *leg)
{
    const struct runs runs = runs_of(leg);
    char *prefix = runs.own ? leg_take(leg, PREFIX_BUFFER, leg->bytes) : nullptr;
    if (leg_failed(leg))
        return;
    if (runs.count <= LONGEST_CHAIN)
        chain_totals(leg, runs, prefix);
    else if (runs.ends)
        double_totals(leg, runs, prefix);
}

static void pass_prefix_on(struct leg *leg)
{
    const struct runs runs = runs_of(leg);
    const int root = enters_at_first(leg, runs, runs.own) ? 0 : leg->op->team->channel.size - 1;
    if (runs.are_nodes && runs.own)
        node_bcast(leg, root, leg->buffers[PREFIX_BUFFER], leg->bytes);
}

static void apply_prefix(struct leg *leg)
{
    const struct runs runs = runs_of(leg);
    const char *prefix = leg->buffers[PREFIX_BUFFER];
    if (runs.own && leg->op->kind == EXSCAN && runs.begins)
        copy_bytes(leg->data, prefix, leg->bytes);
    else if (runs.own)
        fold_pair(leg, leg->data, prefix, leg->data);
    deliver_result(leg);
}

static bool is_consecutive(const struct op *op)
{
    return op->network->map->consecutive;
}

const struct schedule scan_nodes_across = {
    .algorithm = { .name = "leader_doubling",
                   .collectives = BIT(SCAN) | BIT(EXSCAN),
                   .chosen_for = "nodes of consecutive ranks",
                   .applies = is_consecutive,
                   .plan = plan_operands,
                   .step = schedule_step },
    .inward = { scan_own_run },
    .across = { scan_totals },
    .outward = { pass_prefix_on, apply_prefix },
};

const struct schedule scan_ranks_across = {
    .algorithm = { .name = "rank_doubling",
                   .collectives = BIT(SCAN) | BIT(EXSCAN),
                   .chosen_for = "all other calls across nodes",
                   .plan = plan_operands,
                   .step = schedule_step },
    .inward = { scan_own_run },
    .across = { scan_totals },
    .outward = { pass_prefix_on, apply_prefix },
};
