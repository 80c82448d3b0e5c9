/* Blocks straight from their owner to their one reader, for algorithms that moved others first. */
#pragma once

#include "coll/moves.h"

enum {
    DENSE_EVERY = 1024
}; /* calls: so often even a sparse one links all ranks, for channel_scrub */
enum { PAIRWISE_FIRST_ROUND = 128 }; /* the rounds below it are the caller's */

/* Odd, so that successive turns use different slots. */
#define TURN_ROUNDS (((uint64_t)1 << 30) - 29)
static_assert(TURN_ROUNDS % 2 &&
                  SHMCOLL_MAX_RANKS * TURN_ROUNDS + PAIRWISE_FIRST_ROUND + 2 < 1ull << ROUND_BITS,
              "all turns fit a call");

INLINE uint64_t first_round_of(int turn)
{
    return PAIRWISE_FIRST_ROUND + (uint64_t)turn * TURN_ROUNDS;
}

/* These move only blocks from `least` bytes. cursor.in and cursor.out must start at zero. */
bool exchange_long_blocks(struct op *op, size_t least);
/* Of a gather or scatter. At the root, `moved` may say by rank which blocks need no moving. */
bool fan_long_blocks(struct op *op, size_t least, const bool *moved);
