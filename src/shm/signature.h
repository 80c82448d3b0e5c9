/*
 * A call as all its ranks should see it, in one word: bytes, root, collective, two spare bits.
 * A reduction gives the top bits of its size to the type and the operation.
 */
#pragma once

#include "base/basics.h"
#include "base/collective.h"

constexpr size_t MAX_BYTES = (size_t)1 << 45;
static_assert(COLLECTIVES <= 32, "a signature has five bits for the collective");
enum { MODE_BITS = 3, OPERANDS_SHIFT = 55, TYPE_BITS = 5 };

INLINE uint64_t signature_of(enum collective kind, int root, size_t bytes)
{
    return (uint64_t)bytes << 17 | (uint64_t)(root & 1023) << 7 | (uint64_t)kind << 2;
}

/* Names a reduction's type, and its built-in operation or 0. */
INLINE unsigned operands_of(unsigned type, unsigned builtin)
{
    return builtin << TYPE_BITS | type;
}

INLINE uint64_t signature_of_reduction(enum collective kind, int root, size_t bytes,
                                       unsigned operands)
{
    return signature_of(kind, root, bytes) % ((uint64_t)1 << OPERANDS_SHIFT) |
           (uint64_t)operands << OPERANDS_SHIFT;
}

/* Of the barrier at which ranks make sure that all of them are handing a call to the host MPI. */
INLINE uint64_t signature_of_handing_over(enum collective kind)
{
    return signature_of(BARRIER, 0, (size_t)kind + 1);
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
    char text[112];
};

/* Such as "bcast (4096 bytes, root 2)". */
struct signature_text signature_describe(uint64_t signature);
