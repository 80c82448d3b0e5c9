/* A call as all its ranks should see it, in one word: bytes, root, collective, two spare bits. */
#pragma once

#include "base/basics.h"
#include "base/collective.h"

#define MAX_BYTES ((size_t)1 << 45)
enum { CARRIAGE_BITS = 3 };

INLINE uint64_t signature_of(enum collective kind, int root, size_t bytes)
{
    return (uint64_t)bytes << 17 | (uint64_t)root << 7 | (uint64_t)kind << 2;
}

INLINE uint64_t signature_resized(uint64_t signature, size_t bytes)
{
    return (uint64_t)bytes << 17 | (signature & 0x1ffff);
}

INLINE size_t signature_bytes(uint64_t signature)
{
    return signature >> 17;
}

INLINE enum collective signature_kind(uint64_t signature)
{
    return (enum collective)(signature >> 2 & 31);
}

struct signature_text {
    char text[80];
};

/* Such as "bcast (4096 bytes, root 2)". */
struct signature_text signature_describe(uint64_t signature);
