#include "data/copy.h"

#include <stdio.h>

enum { SIZE_CLASSES = 3, WARMING_TURNS = 3 };

static thread_local struct chooser choosers[ERRANDS][SIZE_CLASSES];

static unsigned size_class_of(size_t bytes)
{
    return (bytes >= 4 * CHOSEN_FROM) + (bytes >= 16 * CHOSEN_FROM);
}

void copy_long(enum errand errand, char *to, const char *from, size_t bytes)
{
    struct chooser *chooser = &choosers[errand][size_class_of(bytes)];
    copy_kernel *copy = kernels->copies[chooser->way];
    if (likely(chooser->resting)) {
        chooser_rest(chooser);
        copy(to, from, bytes);
        return;
    }
    const struct contest contest = { errand == BEYOND_CACHE ? COPIES : COPY_STREAMED,
                                     WARMING_TURNS };
    chooser_score(chooser, contest, copy_timed(copy, to, from, bytes));
}

void copy_print_choices(FILE *out)
{
    static const char *const errands[] = { "outward", "inward", "within a rank", "from memory",
                                           "beyond the cache" };
    static const char *const names[] = { "memcpy", "one run", "two runs", "four runs",
                                         "streaming" };
    for (int errand = 0; errand < ERRANDS; errand++)
        for (int size = 0; size < SIZE_CLASSES; size++) {
            const struct chooser *chooser = &choosers[errand][size];
            if (chooser->costs[COPY_STREAMED - 1] > 0)
                fprintf(out, "shmcoll: copies %s from %d KiB: %s, at %zu GB/s\n", errands[errand],
                        (int)(CHOSEN_FROM / KIB) << 2 * size, names[chooser->best],
                        MIB / max_size(1, chooser->costs[chooser->best]));
        }
}
