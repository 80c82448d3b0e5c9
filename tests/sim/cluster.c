#include "sim/cluster.h"
#include "hier/staging.h"

static void fail_loudly(const char *message)
{
    fprintf(stderr, "%s\n", message);
    _exit(1);
}

static struct node_map *map_nodes(const struct cluster *cluster, struct cluster_plan plan)
{
    struct site *sites = zeroed((size_t)plan.size, sizeof *sites);
    for (int rank = 0; rank < plan.size; rank++)
        sites[rank] = (struct site){ rank, plan.nodes ? plan.nodes[rank] : 0, plan.crowded, false };
    struct node_map *map = node_map_new(sites, plan.size, &cluster->settings);
    free(sites);
    return map;
}

static void enrol(struct cluster *cluster, struct cluster_plan plan, struct segment segment,
                  int rank)
{
    struct simulated_rank *self = &cluster->ranks[segment.rank];
    struct member *member = segment_member(&segment, segment.rank);
    member->state = ALIVE;
    member->world_rank = rank;
    member->place =
        plan.places ? plan.places[rank] : (struct place){ { NOWHERE, NOWHERE, NOWHERE } };
    self->segment = segment;
    self->segment.heap = &self->heap;
    heap_init(&self->heap);
    self->comm = (shmcoll_comm){ .rank = rank, .size = plan.size };
    self->options = (struct part_options){ 1, 1, malloc, free };
    OK(board_open(&self->segment, &self->stock, &self->comm.board_id));
}

static void connect_rank(struct cluster *cluster, struct cluster_plan plan, struct node_map *map,
                         int member)
{
    struct simulated_rank *self = &cluster->ranks[member];
    const int rank = self->comm.rank, node = map->node_of[rank];
    const int ranks = plan.leaders_only ? 1 : node_size(map, node);
    struct team *team = self->comm.team = team_new(ranks, &cluster->settings);
    for (int peer = 0; peer < ranks; peer++)
        team->peers[peer].board_id =
            board_first_id(plan.leaders_only ? member : map->order[map->start[node] + peer]);
    team_connect(team, &self->segment, &cluster->settings, node_rank(map, rank), ranks);
    team->peers_may_write = true;
    if (map->nodes == 1)
        return;
    self->comm.network =
        network_new(map, rank, wires_transport(&cluster->wires, rank), &cluster->settings);
    for (int other = 0; other < map->nodes; other++)
        self->comm.network->wire.contexts[other] = other;
}

void cluster_create(struct cluster *cluster, struct cluster_plan plan)
{
    kernels_choose();
    settings_read(&cluster->settings, plan.variables, fail_loudly);
    struct node_map *map = map_nodes(cluster, plan);
    cluster->size = plan.size;
    cluster->present = plan.leaders_only ? map->nodes : plan.size;
    cluster->ranks = zeroed((size_t)cluster->present, sizeof *cluster->ranks);
    wires_create(&cluster->wires, plan.size);
    struct segment segment;
    OK(segment_create(&segment, cluster->present, &cluster->settings, plan.caches));
    memset((void *)segment.header->cpus, plan.crowded ? 0 : 0xff, sizeof segment.header->cpus);
    for (segment.rank = 0; segment.rank < cluster->present; segment.rank++)
        enrol(cluster, plan, segment,
              plan.leaders_only ? map->order[map->start[segment.rank]] : segment.rank);
    for (int member = 0; member < cluster->present; member++)
        connect_rank(cluster, plan, map, member);
    node_map_release(map);
}

static const struct segment *allocating; /* a part's options take no context */

static void *from_heap(size_t bytes)
{
    void *memory;
    OK(heap_alloc(allocating, bytes, &memory));
    return memory;
}

static void to_heap(void *memory)
{
    OK(heap_free(allocating, memory));
}

void cluster_destroy(struct cluster *cluster)
{
    cluster->wires.revoked = true;
    for (struct simulated_rank *self = cluster->ranks; self < cluster->ranks + cluster->present;
         self++) {
        if (self->comm.network)
            network_abandon(self->comm.network);
        network_free(self->comm.network);
        team_free(self->comm.team);
        free(self->comm.views.each);
        free(self->stock.indexes);
        allocating = &self->segment;
        part_free(&self->part, &self->options);
        heap_destroy(&self->heap);
    }
    wires_destroy(&cluster->wires);
    staging_drop_kept();
    segment_detach(&cluster->ranks[0].segment);
    free(cluster->ranks);
}

static const struct shape *shape_of(uintptr_t type)
{
    return &basic_shapes[type];
}

static bool bind_op(struct reducer *reducer, uintptr_t op, uintptr_t, const struct shape *shape)
{
    if (op == OP_MATRIX)
        reducer_bind_user(
            reducer, (struct user_op){ .function = matrix_multiply, .shape = shape, .width = 4 });
    return op == OP_MATRIX || reducer_bind(reducer, (enum builtin)op, shape);
}

void cluster_begin_call(struct cluster *cluster, int member, enum collective kind,
                        const struct call *call)
{
    static const struct binding binding = { SHMCOLL_IN_PLACE, shape_of, nullptr, bind_op, true };
    struct simulated_rank *self = &cluster->ranks[member];
    if (kind == ALLTOALLW) /* it differs only in how its arguments are read */
        kind = ALLTOALLV;
    OK(call_check(kind, call, &self->comm, &binding, &self->op));
    comm_begin(&self->comm, &self->op, kind);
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

void cluster_begin(struct cluster *cluster, int member, struct scenario scenario, bool in_heap)
{
    struct simulated_rank *self = &cluster->ranks[member];
    struct part *part = &self->part;
    allocating = &self->segment;
    part_free(part, &self->options);
    self->options =
        (struct part_options){ 1, 1, in_heap ? from_heap : malloc, in_heap ? to_heap : free };
    part_build(part, scenario, self->comm.rank, &self->options);
    cluster_begin_call(cluster, member, scenario.kind,
                       &(struct call){ side_of(part, &part->send, part->send_in_place),
                                       side_of(part, &part->recv, part->recv_in_place),
                                       (uintptr_t)scenario.op, scenario.root });
}
