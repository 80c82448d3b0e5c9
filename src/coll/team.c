#include "coll/team.h"

#include <stdlib.h>

struct team *team_new(int capacity, const struct settings *settings)
{
    struct team *team = malloc(
        sizeof *team + ALGORITHM_STATE_BYTES + selection_storage_bytes(settings) +
        (size_t)capacity * (sizeof(struct peer) + sizeof(struct place) + 4 * sizeof(uint16_t)));
    if (team) {
        team->scratch = nullptr;
        team->scratch_bytes = 0;
        team->neighbourhood = nullptr;
        team->crew = nullptr;
    }
    return team;
}

bool team_reserve_scratch(struct team *team, size_t bytes)
{
    if (team->scratch_bytes >= bytes)
        return true;
    free(team->scratch);
    team->scratch = aligned_alloc(CACHE_LINE, round_up(bytes, CACHE_LINE));
    team->scratch_bytes = team->scratch ? bytes : 0;
    if (!team->scratch)
        channel_break(&team->channel,
                      fail(SHMCOLL_ERR_MEMORY, "rank %d ran out of memory", team->channel.rank));
    return team->scratch;
}

void team_drop_scratch(struct team *team)
{
    free(team->scratch);
    team->scratch = nullptr;
    team->scratch_bytes = 0;
}

void team_free(struct team *team)
{
    if (team) {
        free(team->scratch);
        free(team->neighbourhood);
    }
    free(team);
}

bool node_is_crowded(const struct segment *segment)
{
    int cpus = 0;
    for (size_t word = 0; word < LENGTH(segment->header->cpus) && cpus < segment->size; word++)
        cpus += __builtin_popcountll(load_relaxed(&segment->header->cpus[word]));
    return cpus < segment->size;
}

static bool is_in_rank_order(const struct tree *tree)
{
    for (int rank = 0; rank < tree->size; rank++)
        if (tree->order[rank] != rank)
            return false;
    return true;
}

void team_connect(struct team *team, const struct segment *segment, const struct settings *settings,
                  int rank, int size)
{
    channel_init(&team->channel, segment, team->peers, team->sent, rank, size);
    memset(&team->policy, 0, sizeof team->policy);
    team->kernel_copies_refused = team->peers_may_write = false;
    team->crowded = node_is_crowded(segment);
    team->policy.pace.enabled = !team->crowded;
    team->slice_from = settings->value[SET_SLICE_FROM];
    if (size == 2) /* slicing then saves no transfer, only arithmetic */
        team->slice_from *= 16;
    team->lend_from = settings->value[SET_LEND_FROM];
    team->always_lend = settings->source[SET_LEND_FROM] != FROM_DEFAULT;
    team->always_tree = settings->value[SET_TREE] == TREE_BINOMIAL;

    team->state = team->peers + size;
    char *table = (char *)team->state + ALGORITHM_STATE_BYTES;
    selection_init(&team->selection, node_algorithms, settings, size, 1, table);
    struct place *places = (struct place *)(table + selection_storage_bytes(settings));
    for (int peer = 0; peer < size; peer++)
        places[peer] = segment_member(segment, board_member(team->peers[peer].board_id))->place;
    struct tree_plan plan = tree_plan_for(settings, places, size,
                                          team->crowded && !segment->header->topology.is_synthetic);
    uint16_t *storage = (uint16_t *)(places + size);
    tree_build(&team->tree, rank, size, plan, storage);
    team->ordered = is_in_rank_order(&team->tree) ? &team->tree : &team->spare_tree;
    plan.places = nullptr;
    if (team->ordered != &team->tree)
        tree_build(team->ordered, rank, size, plan, storage + (size_t)2 * (size_t)size);
    team->inline_below =
        team->tree.flat && !settings->rule_count ? min_size(team->slice_from, 4 * KIB + 1) : 0;
}
