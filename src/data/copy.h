/* Copies, tuned for the two cases where memcpy loses. */
#pragma once

#include "base/basics.h"

#include <string.h>

INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

/* Spares a small message the call. */
INLINE void copy_bytes(char *to, const char *from, size_t bytes)
{
    if (bytes > 32)
        memcpy(to, from, bytes);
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
