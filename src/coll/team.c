#include "coll/team.h"

#include <stdlib.h>

struct team *team_new(int capacity)
{
    struct team *team =
        malloc(sizeof *team + (size_t)capacity * (sizeof(struct peer) + 4 * sizeof(uint16_t)));
    if (team) {
        team->scratch = NULL;
        team->scratch_bytes = 0;
    }
    return team;
}

void team_drop_scratch(struct team *team)
{
    free(team->scratch);
    team->scratch = NULL;
    team->scratch_bytes = 0;
}

void team_free(struct team *team)
{
    if (team)
        free(team->scratch);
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
    channel_init(&team->channel, segment, team->peers, rank, size);
    team->crowded = node_is_crowded(segment);
    team->channel.pace.enabled = !team->crowded;
    team->slice_from = settings->value[SET_SLICE_FROM];
    if (size == 2) /* slicing then saves no transfer, only arithmetic */
        team->slice_from *= 16;
    team->lend_from = settings->value[SET_LEND_FROM];
    team->always_lend = settings->source[SET_LEND_FROM] != FROM_DEFAULT;
    team->always_tree = settings->value[SET_TREE] == TREE_BINOMIAL;

    struct place places[SHMCOLL_MAX_RANKS];
    for (int peer = 0; peer < size; peer++)
        places[peer] = segment_member(segment, offer_member(team->peers[peer].offer))->place;
    struct tree_plan plan = tree_plan_for(settings, places, size, team->crowded);
    uint16_t *storage = (uint16_t *)(team->peers + size);
    tree_build(&team->tree, rank, size, plan, storage);
    team->ordered = is_in_rank_order(&team->tree) ? &team->tree : &team->spare_tree;
    plan.places = NULL;
    if (team->ordered != &team->tree)
        tree_build(team->ordered, rank, size, plan, storage + (size_t)2 * (size_t)size);
}
