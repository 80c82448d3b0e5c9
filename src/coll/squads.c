#include "coll/squads.h"

static int end_of_domain(const struct tree *tree, const struct place *places, int first)
{
    int end = first + 1;
    while (end < tree->size &&
           (!places || !place_compare(&places[tree->order[first]], &places[tree->order[end]])))
        end++;
    return end;
}

/* A small squad's slices would have many readers, and be the slowest to fold. */
void squads_form(struct squads *squads, const struct tree *tree, const struct place *places)
{
    const int size = tree->size, least = size < 32 ? 2 : (size + MAX_PEERS - 1) / MAX_PEERS + 1;
    const int most = size <= 64 ? 8 : size <= 256 ? 16 : 32;
    squads->count = 0;
    for (int first = 0, end; first < size; first = end) {
        end = first;
        while (end < size && (end - first < least || size - end < least))
            end = end_of_domain(tree, places, end);
        const int parts = (end - first + most - 1) / most;
        if (squads->count + parts > MAX_PEERS) {
            squads->count = 0;
            return;
        }
        for (int part = 0; part < parts; part++)
            squads->start[squads->count++] = (uint16_t)(first + (end - first) * part / parts);
    }
    squads->start[squads->count] = (uint16_t)size;
    for (int squad = 0; squad < squads->count; squad++) {
        if (squads->start[squad] <= tree->position[tree->rank])
            squads->own = squad;
        if (slice_start(squads, squad, 1) > MAX_PEERS)
            squads->count = 0;
    }
}
