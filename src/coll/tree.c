#include "coll/tree.h"

enum { OUTER_RADIX = 4 };

/* A domain counts only if every rank is bound within one, so unbound jobs get a fixed tree. */
static bool keep_levels(struct place *places, int size, uint64_t levels)
{
    for (int rank = 0; rank < size; rank++)
        for (int domain = 0; domain < DOMAINS; domain++)
            if (places[rank].in[domain] == NOWHERE)
                levels &= ~(1u << domain);
    for (int rank = 0; rank < size; rank++)
        for (int domain = 0; domain < DOMAINS; domain++)
            if (!(levels >> domain & 1))
                places[rank].in[domain] = NOWHERE;
    return levels != 0;
}

struct tree_plan tree_plan_for(const struct settings *settings, struct place *places, int size,
                               bool crowded)
{
    if (settings->value[SET_TREE] == TREE_BINOMIAL)
        return (struct tree_plan){ 2, 2, nullptr };
    const int asked = (int)settings->value[SET_RADIX], radix = asked ? asked : USUAL_RADIX;
    if (crowded && !asked && size > radix && size <= MAX_RADIX) /* a hop costs a turn on the CPU */
        return (struct tree_plan){ size, size, nullptr };
    if (crowded)
        return (struct tree_plan){ radix, radix, nullptr };
    const bool placed = size > 2 && keep_levels(places, size, settings->value[SET_LEVELS]);
    return (struct tree_plan){ radix, radix < OUTER_RADIX ? radix : OUTER_RADIX,
                               placed ? places : nullptr };
}

/* Lists where the units of [low, high) begin: its outermost domains, or else its ranks. */
static int find_units(const struct tree *tree, const struct place *places, int low, int high,
                      uint16_t *starts)
{
    int domain = places ? 0 : DOMAINS, units = 0;
    while (domain < DOMAINS &&
           places[tree->order[low]].in[domain] == places[tree->order[high - 1]].in[domain])
        domain++;
    for (int at = low; at < high; at++)
        if (at == low || domain == DOMAINS ||
            places[tree->order[at]].in[domain] != places[tree->order[at - 1]].in[domain])
            starts[units++] = (uint16_t)at;
    return units;
}

static void cut(struct tree *tree, struct tree_plan plan, int low, int high, struct level *level)
{
    uint16_t starts[SHMCOLL_MAX_RANKS];
    const int units = find_units(tree, plan.places, low, high, starts);
    const int innermost = units == high - low ? plan.radix : plan.outer_radix;
    int span = units <= innermost ? 1 : innermost;
    while (span > 1 && span * plan.outer_radix < units)
        span *= plan.outer_radix;

    level->parts = level->mine = 0;
    for (int unit = 0; unit < units; unit += span) {
        if (starts[unit] <= tree->position[tree->rank])
            level->mine = level->parts;
        level->bound[level->parts++] = starts[unit];
    }
    level->bound[level->parts] = (uint16_t)high;
}

static int leader_of(const struct tree *tree, int root, int low, int high)
{
    const bool holds_root =
        root != ROOTLESS && tree->position[root] >= low && tree->position[root] < high;
    return holds_root ? root : tree->order[low];
}

static int level_leader(const struct tree *tree, int root, int depth)
{
    const struct level *level = &tree->levels[depth];
    return leader_of(tree, root, level->bound[0], level->bound[level->parts]);
}

static void add_parts(const struct tree *tree, struct route *route, const struct level *level,
                      int first, int end)
{
    for (int part = first; part < end; part++) {
        route->start[route->family.count] = level->bound[part];
        route->family.rank[route->family.count++] =
            (uint16_t)leader_of(tree, route->root, level->bound[part], level->bound[part + 1]);
    }
}

void tree_trace(const struct tree *tree, int root, struct route *route)
{
    const int outermost = root == ROOTLESS && tree->depth > 0;
    int led = tree->depth; /* this rank leads the levels from here inwards */
    while (led > outermost && level_leader(tree, root, led - 1) == tree->rank)
        led--;
    route->root = root;
    route->parent = led > outermost ? level_leader(tree, root, led - 1) : NOBODY;
    for (int depth = led - 1; depth >= 0 && level_leader(tree, root, depth) == route->parent;
         depth--)
        route->parent_start = tree->levels[depth].bound[0];

    struct peers *family = &route->family;
    family->count = 0;
    for (int depth = led; depth < tree->depth; depth++)
        add_parts(tree, route, &tree->levels[depth], 0, tree->levels[depth].mine);
    family->self = family->count++;
    family->rank[family->self] = (uint16_t)tree->rank;
    route->start[family->self] = tree->position[tree->rank];
    for (int depth = tree->depth - 1; depth >= led; depth--)
        add_parts(tree, route, &tree->levels[depth], tree->levels[depth].mine + 1,
                  tree->levels[depth].parts);
    route->start[family->count] = led < tree->depth
                                      ? tree->levels[led].bound[tree->levels[led].parts]
                                      : (uint16_t)(tree->position[tree->rank] + 1);
}

void tree_build(struct tree *tree, int rank, int size, struct tree_plan plan, uint16_t *storage)
{
    tree->order = storage;
    tree->position = storage + size;
    tree->rank = rank;
    tree->size = size;
    tree->radix = plan.radix;
    tree->places = plan.places;
    for (int i = 0; i < size; i++)
        tree->order[i] = (uint16_t)i;
    if (plan.places)
        places_sort(plan.places, tree->order, (size_t)size);
    for (int i = 0; i < size; i++)
        tree->position[tree->order[i]] = (uint16_t)i;

    tree->depth = 0;
    for (int low = 0, high = size; high - low > 1;) {
        struct level *level = &tree->levels[tree->depth++];
        cut(tree, plan, low, high, level);
        low = level->bound[level->mine];
        high = level->bound[level->mine + 1];
    }
    tree->top.count = tree->depth ? tree->levels[0].parts : 0;
    tree->top.self = tree->depth ? tree->levels[0].mine : 0;
    for (int part = 0; part < tree->top.count; part++)
        tree->top.rank[part] = tree->order[tree->levels[0].bound[part]];
    tree->flat = size == 1 || tree->top.count == size;
    tree_trace(tree, ROOTLESS, &tree->rootless);
    for (int i = 0; i < CACHED_ROUTES; i++)
        tree->routes[i].root = ROOTLESS;
}
