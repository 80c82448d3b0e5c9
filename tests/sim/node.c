#include "sim/node.h"

static void fail_loudly(const char *message)
{
    fprintf(stderr, "%s\n", message);
    _exit(1);
}

void node_create(struct node *node, int size, char *const *variables, const struct place *places)
{
    kernels_choose();
    *node = (struct node){ .size = size, .ranks = zeroed((size_t)size, sizeof *node->ranks) };
    settings_read(&node->settings, variables, fail_loudly);
    struct segment segment;
    OK(segment_create(&segment, size, &node->settings));
    memset((void *)segment.header->cpus, 0xff, sizeof segment.header->cpus);
    for (int rank = 0; rank < size; rank++) {
        struct member *member = segment_member(&segment, rank);
        member->state = ALIVE;
        member->world_rank = rank;
        member->place = places ? places[rank] : (struct place){ { NOWHERE, NOWHERE, NOWHERE } };
    }
    for (int rank = 0; rank < size; rank++) {
        struct simulated_rank *self = &node->ranks[rank];
        self->segment = segment;
        self->segment.rank = rank;
        self->comm =
            (shmcoll_comm){ .team = team_new(size, &node->settings), .rank = rank, .size = size };
        OK(board_open(&self->segment, &self->stock, &self->comm.offer));
        for (int peer = 0; peer < size; peer++)
            self->comm.team->peers[peer].offer = board_first_offer(peer);
        team_connect(self->comm.team, &self->segment, &node->settings, rank, size);
    }
}

void node_destroy(struct node *node)
{
    for (int rank = 0; rank < node->size; rank++) {
        team_free(node->ranks[rank].comm.team);
        free(node->ranks[rank].comm.views);
        free(node->ranks[rank].stock.indexes);
        part_free(&node->ranks[rank].part, NULL);
    }
    segment_detach(&node->ranks[0].segment);
    free(node->ranks);
}

static const struct shape *shape_of(uintptr_t type)
{
    return &basic_shapes[type];
}

static bool bind_op(struct reducer *reducer, uintptr_t op, uintptr_t type,
                    const struct shape *shape)
{
    (void)type;
    if (op == OP_MATRIX)
        reducer_bind_user(
            reducer, (struct user_op){ .function = matrix_multiply, .shape = shape, .width = 4 });
    return op == OP_MATRIX || reducer_bind(reducer, (enum builtin)op, shape);
}

static struct side side_of(const struct part *part, const struct area *area, bool in_place)
{
    const struct scenario *scenario = &part->scenario;
    return (struct side){
        .base = in_place ? SHMCOLL_IN_PLACE : area->base,
        .count = (int64_t)(is_irregular(scenario->kind) ? area->count : scenario->count),
        .type = scenario->type,
        .counts = NUMBERS(scenario->kind == REDUCE_SCATTER ? part->send.counts : area->counts),
        .displs = NUMBERS(area->displs),
    };
}

void node_begin(struct node *node, int rank, struct scenario scenario)
{
    static const struct binding binding = { SHMCOLL_IN_PLACE, shape_of, NULL, bind_op, true };
    struct simulated_rank *self = &node->ranks[rank];
    struct part *part = &self->part;
    if (scenario.kind == ALLTOALLW) /* it differs only in how its arguments are read */
        scenario.kind = ALLTOALLV;
    part_free(part, NULL);
    part_build(part, scenario, rank, NULL);
    const struct call call = { side_of(part, &part->send, part->send_in_place),
                               side_of(part, &part->recv, part->recv_in_place),
                               (uintptr_t)scenario.op, scenario.root };
    OK(call_check(scenario.kind, &call, &self->comm, &binding, &self->op));
    op_begin(&self->op, scenario.kind);
}
