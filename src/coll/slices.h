/* A stage of a sliced reduction: each rank of team->stage ends up with one slice, folded. */
#pragma once

#include "coll/fold.h"

/*
 * Sends the others their slices and folds ours into `result`, in rounds from `first_round`.
 * With `staged`, each piece goes through scratch. Resets cursor.in and cursor.out when done.
 */
bool fold_slices(struct op *op, uint64_t first_round, const struct view *result, bool staged,
                 bool final);

INLINE size_t piece_at(const struct view *view, size_t start, size_t piece)
{
    return start < view->bytes ? min_size(view->bytes - start, piece) : 0;
}

INLINE size_t longest_slice(const struct stage *stage)
{
    size_t longest = 0;
    for (unsigned i = 0; i < stage->peers.count; i++)
        longest = max_size(longest, stage->slices[i].bytes);
    return longest;
}
