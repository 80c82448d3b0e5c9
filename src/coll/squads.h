/*
 * Ranks in the tree's order, cut into squads of neighbours that share a cache. A vector is cut into
 * one share for each position. Within a squad, each member holds a slice of consecutive shares, so
 * every share has one holder in each squad, whatever their sizes.
 */
#pragma once

#include "coll/tree.h"

struct squads {
    int count, own; /* 0 squads if there would be too many */
    uint16_t start[MAX_PEERS + 1];
};

/* `places` is by rank, or null. */
void squads_form(struct squads *squads, const struct tree *tree, const struct place *places);

INLINE int squad_size(const struct squads *squads, int squad)
{
    return squads->start[squad + 1] - squads->start[squad];
}

/* The first share of a member's slice. */
INLINE int slice_start(const struct squads *squads, int squad, int member)
{
    const int members = squad_size(squads, squad);
    return (member * squads->start[squads->count] + members - 1) / members;
}

/* The member whose slice holds a share. */
INLINE int holder_of_share(const struct squads *squads, int squad, int share)
{
    return share * squad_size(squads, squad) / squads->start[squads->count];
}
