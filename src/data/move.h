/* The copying loop of kernels.c, for whichever instruction set that is being compiled for. */
#pragma once

#include "base/basics.h"

#include <string.h>

/*
 * The length of each of several parts that are read side by side, to keep as many of the
 * processor's prefetchers busy. It is a few lines short, so that they do not compete for cache
 * sets.
 */
INLINE size_t part_bytes(size_t bytes, size_t parts)
{
    return bytes < 2 * KIB ? 0 : (bytes / parts / CACHE_LINE - 5) * CACHE_LINE;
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

/* Moves all but a few lines of about `bytes`, and returns how much that was. */
INLINE size_t move_parts(char *to, const char *from, size_t bytes, size_t parts, bool streaming)
{
    const size_t part = part_bytes(bytes, parts);
    for (size_t at = 0; at < part; at += CACHE_LINE)
        for (size_t i = 0; i < parts; i++)
            move_line(to + at + i * part, from + at + i * part, streaming);
    return parts * part;
}

INLINE void move(char *to, const char *from, size_t bytes, size_t parts, bool streaming)
{
    if (bytes < CACHE_LINE) {
        memcpy(to, from, bytes);
        return;
    }
    size_t at = -(uintptr_t)to % CACHE_LINE;
    if (at)
        move_line(to, from, false);
    at += move_parts(to + at, from + at, bytes, parts, streaming);
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE)
        move_line(to + at, from + at, streaming);
    if (at < bytes)
        move_line(to + bytes - CACHE_LINE, from + bytes - CACHE_LINE, false);
    if (streaming)
        _mm_sfence(); /* a release store does not wait for streaming stores */
}
#else
INLINE void move(char *to, const char *from, size_t bytes, size_t, bool)
{
    memcpy(to, from, bytes);
}
#endif
