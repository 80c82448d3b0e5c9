#include "hier/schedule.h"

#include <stdlib.h>

extern const struct schedule barrier_across, bcast_across, allgather_bruck_across,
    allgather_tree_across, alltoall_across, fan_tree_across, fan_direct_across,
    reduce_halving_across, reduce_tree_across, reduce_gathered_across, scan_nodes_across,
    scan_ranks_across;

const struct algorithm *const network_algorithms[] = {
    &barrier_across.algorithm,
    &bcast_across.algorithm,
    &fan_tree_across.algorithm,
    &fan_direct_across.algorithm,
    &allgather_tree_across.algorithm,
    &allgather_bruck_across.algorithm,
    &alltoall_across.algorithm,
    &reduce_halving_across.algorithm,
    &reduce_tree_across.algorithm,
    &scan_nodes_across.algorithm,
    &reduce_gathered_across.algorithm,
    &scan_ranks_across.algorithm,
    nullptr,
};

struct network *network_new(struct node_map *map, int rank, struct transport *transport,
                            const struct settings *settings)
{
    const int node = map->node_of[rank];
    const size_t legs = 2 * (size_t)map->lanes, views = 2 * (size_t)node_size(map, node);
    const size_t table = selection_storage_bytes(settings);
    struct network *network =
        malloc(sizeof *network + legs * sizeof *network->legs + views * sizeof *network->views +
               table + (size_t)map->nodes * sizeof(int));
    if (!network)
        return nullptr;
    *network =
        (struct network){ .map = node_map_retain(map), .rank = rank, .node = node, .lanes = 1 };
    network->views = (struct view *)(network->legs + legs);
    char *storage = (char *)(network->views + views);
    selection_init(&network->selection, network_algorithms, settings, map->size, map->nodes,
                   storage);
    network->wire = (struct wire){ .transport = transport_retain(transport),
                                   .map = map,
                                   .contexts = (int *)(storage + table),
                                   .rank = rank };
    return network;
}

void network_free(struct network *network)
{
    if (!network)
        return;
    wire_destroy(&network->wire);
    transport_release(network->wire.transport);
    node_map_release(network->map);
    free(network);
}
