#include "support/scenario.h"

#include <inttypes.h>

enum { GUARD = 64, FILL = 0xa5 };

void (*on_wrong_result)(void);

static size_t width_of(const struct scenario *scenario)
{
    return is_reduction(scenario->kind) && scenario->op == OP_MATRIX ? 4 : 1;
}

struct scenario scenario_draw(uint64_t seed, int size, size_t largest)
{
    uint64_t state = scramble(seed);
    struct scenario scenario = { .seed = seed, .size = size };
    do
        scenario.kind = (enum collective)draw(&state, COLLECTIVES + 2);
    while (scenario.kind < COLLECTIVES && is_neighbourly(scenario.kind));
    if (scenario.kind >= COLLECTIVES)
        scenario.kind = scenario.kind == COLLECTIVES ? ALLREDUCE : REDUCE;
    scenario.root = (int)draw(&state, (uint64_t)size);
    scenario.in_place = draw(&state, 3) == 0;
    const bool matrices = draw(&state, 5) == 0;
    do {
        scenario.type = (shmcoll_type)(1 + draw(&state, TYPES - 1));
        scenario.op = matrices ? OP_MATRIX : 1 + (int)draw(&state, BUILTINS - 1);
    } while (!reference_applies(scenario.type, scenario.op) ||
             (scenario.op == OP_AVG && is_scan(scenario.kind)));
    const size_t bytes = largest >> draw(&state, 64 - (uint64_t)__builtin_clzll(largest));
    const size_t operand = reference_extent(scenario.type) * width_of(&scenario);
    scenario.count =
        (draw(&state, bytes / operand + 2) + bytes / operand) / 2 * width_of(&scenario);
    return scenario;
}

/* Elements that `from` sends to `to`. */
static size_t count_between(const struct scenario *scenario, int from, int to)
{
    const enum collective kind = scenario->kind;
    if (!is_irregular(kind))
        return scenario->count;
    if (kind == GATHERV || kind == ALLGATHERV)
        to = from;
    else if (kind == SCATTERV || kind == REDUCE_SCATTER)
        from = to;
    uint64_t state = scenario->seed * 4099 +
                     (uint64_t)(scenario->in_place ? (from + 1) * (to + 1) : from * 1031 + to);
    const size_t width = width_of(scenario);
    return draw(&state, 4) == 0 ? 0 : draw(&state, scenario->count / width + 1) * width;
}

static struct number element(const struct scenario *scenario, int from, int to, size_t index)
{
    const enum collective kind = scenario->kind;
    const bool depends_on_reader =
        kind == SCATTER || kind == SCATTERV || is_reduce_scatter(kind) || is_alltoall(kind);
    const uint64_t pair = (uint64_t)from * 1024 + (uint64_t)(depends_on_reader ? to : 0);
    return reference_operand(scenario->type, scenario->op, from,
                             scramble(scenario->seed << 20 | pair) + index);
}

/* With `blocks` 0 the area is absent. v forms get their blocks backwards, with gaps. */
static void lay_out(struct area *area, const struct part *part, int blocks, int partner, bool sends,
                    const struct part_options *options)
{
    const struct scenario *scenario = &part->scenario;
    const bool scrambled =
        is_irregular(scenario->kind) && !is_reduction(scenario->kind) && blocks > 1;
    const bool own_spread = sends && !scenario->in_place && !is_reduction(scenario->kind);
    area->stride = reference_extent(scenario->type) *
                   (own_spread ? options->send_spread : options->recv_spread);
    area->counts = zeroed((size_t)scenario->size, sizeof(size_t));
    area->displs = zeroed((size_t)scenario->size, sizeof(size_t));
    size_t total = 0;
    for (int i = 0; i < blocks; i++) {
        const int block = scrambled ? blocks - 1 - i : i, other = blocks > 1 ? block : partner;
        area->counts[block] = sends ? count_between(scenario, part->rank, other)
                                    : count_between(scenario, other, part->rank);
        area->displs[block] = total;
        total += area->counts[block] + (size_t)(scrambled ? block % 3 : 0);
    }
    area->count = area->counts[0];
    const size_t misalignment = scenario->seed % 5 * min_size(area->stride, 16);
    area->bytes = total * area->stride + (size_t)2 * GUARD + misalignment;
    area->memory = options->allocate(area->bytes);
    EXPECT(area->memory);
    memset(area->memory, FILL, area->bytes);
    area->base = blocks ? area->memory + GUARD + misalignment : nullptr;
}

static char *element_in(const struct area *area, char *memory, int block, size_t index)
{
    return memory + (area->base - area->memory) + (area->displs[block] + index) * area->stride;
}

static void fill(const struct part *part, const struct area *area, char *memory, int block,
                 int from, int to)
{
    for (size_t i = 0; i < area->counts[block]; i++)
        reference_store(part->scenario.type, element(&part->scenario, from, to, i),
                        element_in(area, memory, block, i));
}

static void expect_matrix(const struct part *part, int ranks, size_t first)
{
    uint32_t product[4] = { 1, 0, 0, 1 }, factor[4];
    for (int from = ranks - 1; from >= 0; from--) {
        for (size_t i = 0; i < 4; i++)
            factor[i] = (uint32_t)element(&part->scenario, from, part->rank, first + i).bits;
        matrix_multiply(factor, product, 1, nullptr);
    }
    for (size_t i = 0; i < 4; i++)
        memcpy(element_in(&part->recv, part->expected, 0, first + i), &product[i], 4);
}

static void expect_reduction(const struct part *part, int ranks, size_t count)
{
    const struct scenario *scenario = &part->scenario;
    for (size_t i = 0; ranks && i < count; i += width_of(scenario)) {
        if (scenario->op == OP_MATRIX) {
            expect_matrix(part, ranks, i);
            continue;
        }
        struct number total = element(scenario, 0, part->rank, i);
        for (int from = 1; from < ranks; from++)
            total = reference_combine(scenario->type, scenario->op, total,
                                      element(scenario, from, part->rank, i));
        if (scenario->op == OP_AVG)
            total.real =
                scenario->type == SHMCOLL_DOUBLE ? (double)total.real / ranks : total.real / ranks;
        reference_store(scenario->type, total, element_in(&part->recv, part->expected, 0, i));
    }
}

static void snapshot(struct part *part)
{
    part->expected = zeroed(part->recv.bytes, 1);
    memcpy(part->expected, part->recv.memory, part->recv.bytes);
}

static void build_reduction(struct part *part, const struct part_options *options)
{
    const struct scenario *scenario = &part->scenario;
    const enum collective kind = scenario->kind;
    const int rank = part->rank, blocks = is_reduce_scatter(kind) ? scenario->size : 1;
    const bool receives = kind != REDUCE || rank == scenario->root;
    part->send_in_place = scenario->in_place && receives;
    lay_out(&part->send, part, blocks, rank, true, options);
    lay_out(&part->recv, part, part->send_in_place ? blocks : receives, rank, true, options);
    struct area *input = part->send_in_place ? &part->recv : &part->send;
    for (int block = 0; block < blocks; block++)
        fill(part, input, input->memory, block, rank, blocks > 1 ? block : rank);
    snapshot(part);
    const int ranks = kind == SCAN ? rank + 1 : kind == EXSCAN ? rank : scenario->size;
    expect_reduction(part, receives ? ranks : 0, count_between(scenario, rank, rank));
}

static void build_transfer(struct part *part, const struct part_options *options)
{
    const struct scenario *scenario = &part->scenario;
    const enum collective kind = scenario->kind;
    const int rank = part->rank, size = scenario->size, root = scenario->root;
    const bool is_root = rank == root, gathers = kind == GATHER || kind == GATHERV;
    const bool scatters = kind == SCATTER || kind == SCATTERV;
    const int sent = kind == BARRIER || kind == BCAST ? 0
                     : scatters                       ? is_root * size
                     : is_alltoall(kind)              ? size
                                                      : 1;
    const int received = kind == BARRIER             ? 0
                         : gathers                   ? is_root * size
                         : kind == BCAST || scatters ? 1
                                                     : size;
    const bool in_place = scenario->in_place && kind != BARRIER && kind != BCAST &&
                          (is_root || !collective_has_root(kind));
    part->recv_in_place = in_place && scatters;
    part->send_in_place = in_place && !scatters;
    lay_out(&part->send, part, sent, root, true, options);
    lay_out(&part->recv, part, received, root, false, options);
    const struct area *input = part->send_in_place ? &part->recv : &part->send;
    for (int block = 0; block < sent; block++)
        fill(part, input, input->memory, part->send_in_place && sent == 1 ? rank : block, rank,
             block);
    if (kind == BCAST && is_root)
        fill(part, &part->recv, part->recv.memory, 0, root, rank);
    snapshot(part);
    for (int block = 0; block < received && !part->recv_in_place; block++)
        fill(part, &part->recv, part->expected, block, received == 1 ? root : block, rank);
}

static const struct part_options plain = { 1, 1, malloc, free };

void part_build(struct part *part, struct scenario scenario, int rank,
                const struct part_options *options)
{
    *part = (struct part){ .scenario = scenario, .rank = rank };
    (is_reduction(scenario.kind) ? build_reduction : build_transfer)(part,
                                                                     options ? options : &plain);
}

void part_check(struct part *part)
{
    const struct scenario *scenario = &part->scenario;
    const struct area *recv = &part->recv;
    if (memcmp(recv->memory, part->expected, recv->bytes) == 0)
        return;
    const size_t results = count_between(scenario, part->rank, part->rank);
    for (size_t i = 0; is_reduction(scenario->kind) && recv->base && i < results; i++)
        reference_normalise(scenario->type, element_in(recv, recv->memory, 0, i),
                            element_in(recv, part->expected, 0, i));
    for (size_t at = 0; at < recv->bytes; at++)
        if (recv->memory[at] != part->expected[at]) {
            fprintf(
                stderr,
                "scenario %" PRIu64 ": %s is wrong on rank %d of %d at byte %zu (type %d, op %d, "
                "count %zu, root %d, in place %d)\n",
                scenario->seed, collective_name(scenario->kind), part->rank, scenario->size, at,
                scenario->type, scenario->op, scenario->count, scenario->root, scenario->in_place);
            if (on_wrong_result)
                on_wrong_result();
            _exit(1);
        }
}

void part_free(struct part *part, const struct part_options *options)
{
    struct area *areas[] = { &part->send, &part->recv };
    for (size_t i = 0; i < 2; i++) {
        (options ? options : &plain)->release(areas[i]->memory);
        free(areas[i]->counts);
        free(areas[i]->displs);
    }
    free(part->expected);
}
