/* Sets of ranks, one bit each. */
#pragma once

#include "base/basics.h"

#define BITMAP_WORDS(bits) (((size_t)(bits) + 63) / 64)

INLINE bool bitmap_has(const uint64_t *bitmap, size_t bit)
{
    return bitmap[bit / 64] >> bit % 64 & 1;
}

INLINE void bitmap_add(uint64_t *bitmap, size_t bit)
{
    bitmap[bit / 64] |= (uint64_t)1 << bit % 64;
}
