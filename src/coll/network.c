/* Which ranks are on which node, and which of them lead. */
#include "coll/network.h"

#include <stdlib.h>

static int by_key(const void *a, const void *b, void *keys)
{
    const int left = *(const int *)a, right = *(const int *)b, *key = keys;
    return key[left] != key[right] ? (key[left] > key[right]) - (key[left] < key[right])
                                   : left - right;
}

/* Orders nodes by their lowest ranks, which `position` holds for a while. */
static void line_up(struct network *network, const int *node_names)
{
    int *line = network->line, *lowest = network->position;
    for (int rank = 0; rank < network->size; rank++)
        line[rank] = rank;
    qsort_r(line, (size_t)network->size, sizeof *line, by_key, (void *)node_names);
    for (int at = 0; at < network->size; at++)
        lowest[line[at]] = at && node_names[line[at]] == node_names[line[at - 1]]
                               ? lowest[line[at - 1]]
                               : line[at];
    qsort_r(line, (size_t)network->size, sizeof *line, by_key, lowest);

    network->consecutive = true;
    for (int at = 0; at < network->size; at++) {
        if (at == 0 || node_names[line[at]] != node_names[line[at - 1]])
            network->node_start[network->nodes++] = at;
        network->position[line[at]] = at;
        network->consecutive &= line[at] == at;
    }
    network->node_start[network->nodes] = network->size;
}

static void choose_leaders(struct network *network, const struct settings *settings)
{
    network->lanes = (int)settings->value[SET_LEADERS];
    network->spread = settings->value[SET_LEADER_PLACEMENT] == LEADERS_SPREAD;
    for (int node = 0; node < network->nodes; node++)
        if (network_node_size(network, node) < network->lanes)
            network->lanes = network_node_size(network, node);
    const int node_rank = network->position[network->rank] - network->node_start[network->node];
    network->lane = NOBODY;
    for (int lane = 0; lane < network->lanes; lane++)
        if (network_leader(network, lane) == node_rank)
            network->lane = lane;
}

struct network *network_new(const int *node_names, int rank, int size,
                            const struct settings *settings)
{
    struct network *network = calloc(1, sizeof *network);
    if (!network)
        return NULL;
    const size_t ranks = (size_t)size;
    int *numbers = malloc((8 * ranks + 1) * sizeof *numbers);
    network->line = numbers;
    network->sizes = calloc(ranks, sizeof *network->sizes);
    network->views = malloc(min_size(ranks, SHMCOLL_MAX_RANKS) * sizeof *network->views);
    if (!numbers || !network->sizes || !network->views) {
        network_free(network);
        return NULL;
    }
    network->position = numbers + ranks;
    network->wire.send = (struct ranges){ NULL, numbers + 2 * ranks, numbers + 3 * ranks };
    network->wire.recv = (struct ranges){ NULL, numbers + 4 * ranks, numbers + 5 * ranks };
    network->world_ranks = numbers + 6 * ranks;
    network->node_start = numbers + 7 * ranks;
    network->rank = rank;
    network->size = size;
    line_up(network, node_names);
    network->node = network_node_of(network, rank);
    choose_leaders(network, settings);
    return network;
}

void network_free(struct network *network)
{
    if (!network)
        return;
    if (network->transport)
        network->transport->destroy(network->transport);
    free(network->line);
    free(network->sizes);
    free(network->views);
    free(network->staging);
    free(network);
}

int network_node_of(const struct network *network, int rank)
{
    int low = 0, high = network->nodes;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(network->node_start[middle] <= network->position[rank] ? &low : &high) = middle;
    }
    return low;
}

int network_leader(const struct network *network, int lane)
{
    return network->spread ? lane * network_node_size(network, network->node) / network->lanes
                           : lane;
}
