#include "hier/node_map.h"

#include <stdlib.h>

enum { AUTOMATIC_LANES = 4 }; /* a core copies about a quarter of what a fast card carries */

static int by_key(const void *a, const void *b, void *keys)
{
    const int left = *(const int *)a, right = *(const int *)b, *key = keys;
    return key[left] != key[right] ? (key[left] > key[right]) - (key[left] < key[right])
                                   : left - right;
}

static void order_by_node(struct node_map *map, const struct site *sites)
{
    int *order = map->order, *key = map->position;
    for (int rank = 0; rank < map->size; rank++) {
        order[rank] = rank;
        key[rank] = sites[rank].node;
    }
    qsort_r(order, (size_t)map->size, sizeof *order, by_key, key);
    for (int at = 0; at < map->size; at++) /* each node's lowest rank */
        key[order[at]] = at && sites[order[at]].node == sites[order[at - 1]].node
                             ? key[order[at - 1]]
                             : order[at];
    qsort_r(order, (size_t)map->size, sizeof *order, by_key, key);

    map->consecutive = true;
    for (int at = 0; at < map->size; at++) {
        if (at == 0 || sites[order[at]].node != sites[order[at - 1]].node)
            map->start[map->nodes++] = at;
        map->position[order[at]] = at;
        map->node_of[order[at]] = map->nodes - 1;
        map->world_rank[at] = sites[at].world_rank;
        map->consecutive &= order[at] == at;
    }
    map->start[map->nodes] = map->size;
}

static void count_lanes(struct node_map *map, const struct site *sites, uint64_t wanted)
{
    bool crowded = false;
    map->smallest = map->size;
    for (int node = 0; node < map->nodes; node++) {
        const int ranks = node_size(map, node);
        map->smallest = ranks < map->smallest ? ranks : map->smallest;
        map->largest = ranks > map->largest ? ranks : map->largest;
        crowded |= sites[map->order[map->start[node]]].crowded;
    }
    map->lanes = (int)min_size(wanted    ? wanted
                               : crowded ? 1
                                         : AUTOMATIC_LANES,
                               (size_t)map->smallest);
}

/* Among the ranks near a network card, if there are enough of them. */
static void choose_leaders(struct node_map *map, const struct site *sites, int node, bool spread)
{
    const int *ranks = map->order + map->start[node], size = node_size(map, node);
    int near = 0;
    for (int i = 0; i < size; i++)
        near += sites[ranks[i]].near_network;
    const int candidates = near >= map->lanes ? near : size;
    for (int i = 0, seen = 0, lane = 0; i < size && lane < map->lanes; i++)
        if ((candidates == size || sites[ranks[i]].near_network) &&
            seen++ == (spread ? lane * candidates / map->lanes : lane))
            map->leaders[node * map->lanes + lane++] = ranks[i];
}

struct node_map *node_map_new(const struct site *sites, int size, const struct settings *settings)
{
    const size_t ranks = (size_t)size;
    struct node_map *map = malloc(sizeof *map + (6 * ranks + 1) * sizeof(int));
    if (!map)
        return nullptr;
    int *numbers = (int *)(map + 1);
    *map = (struct node_map){ .references = 1,
                              .size = size,
                              .order = numbers,
                              .position = numbers + ranks,
                              .node_of = numbers + 2 * ranks,
                              .world_rank = numbers + 3 * ranks,
                              .leaders = numbers + 4 * ranks,
                              .start = numbers + 5 * ranks };
    order_by_node(map, sites);
    count_lanes(map, sites, settings->value[SET_LEADERS]);
    for (int node = 0; node < map->nodes; node++)
        choose_leaders(map, sites, node, settings->value[SET_LEADER_PLACEMENT] == LEADERS_SPREAD);
    return map;
}

struct node_map *node_map_retain(struct node_map *map)
{
    atomic_fetch_add(&map->references, 1);
    return map;
}

void node_map_release(struct node_map *map)
{
    if (map && atomic_fetch_sub(&map->references, 1) == 1)
        free(map);
}
