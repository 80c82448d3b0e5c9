/* The copy that all payloads go through. */
#pragma once

#include "data/kernels.h"

#include <string.h>

/* It is known to pay only between the dies of AMD's processors. */
INLINE bool streaming_pays(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

/* Spares a small message the call. */
INLINE void copy_bytes(char *to, const char *from, size_t bytes)
{
    if (bytes > 64)
        kernels->copy(to, from, bytes);
    else if (bytes > 32)
        copy_ends(to, from, bytes, 32);
    else if (bytes > 16)
        copy_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        copy_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_ends(to, from, bytes, 2);
    else if (bytes)
        *to = *from;
}
