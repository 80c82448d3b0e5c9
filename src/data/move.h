/* The copying loop of kernels.c, for whichever instruction set that is being compiled for. */
#pragma once

#include "base/basics.h"

#include <string.h>

/*
 * Reading two halves at once keeps two of the processor's prefetchers busy. They lie an odd number
 * of lines apart, so that they do not compete for cache sets.
 */
INLINE size_t first_half(size_t bytes)
{
    return bytes < 2 * KIB ? 0 : (bytes / 2 / CACHE_LINE - 5) * CACHE_LINE;
}

#ifdef __AVX2__
#include <immintrin.h>

enum { VECTOR = sizeof(__m256i) };

INLINE void move_vector(char *to, const char *from, bool streaming)
{
    const __m256i vector = _mm256_loadu_si256((const void *)from);
    if (streaming)
        _mm256_stream_si256((void *)to, vector);
    else
        _mm256_storeu_si256((void *)to, vector);
}

INLINE void move_line(char *to, const char *from, bool streaming)
{
    move_vector(to, from, streaming);
    move_vector(to + VECTOR, from + VECTOR, streaming);
}

INLINE void move(char *to, const char *from, size_t bytes, bool streaming)
{
    if (bytes < CACHE_LINE) {
        memcpy(to, from, bytes);
        return;
    }
    size_t at = -(uintptr_t)to % CACHE_LINE;
    if (at)
        move_line(to, from, false);
    const size_t half = first_half(bytes);
    for (const size_t end = at + half; at < end; at += CACHE_LINE) {
        move_line(to + at, from + at, streaming);
        move_line(to + at + half, from + at + half, streaming);
    }
    for (at += half; at + CACHE_LINE <= bytes; at += CACHE_LINE)
        move_line(to + at, from + at, streaming);
    if (at < bytes)
        move_line(to + bytes - CACHE_LINE, from + bytes - CACHE_LINE, false);
    if (streaming)
        _mm_sfence(); /* a release store does not wait for streaming stores */
}
#else
INLINE void move(char *to, const char *from, size_t bytes, bool streaming)
{
    (void)streaming;
    memcpy(to, from, bytes);
}
#endif
