/*
 * A process's view of the segment's file. Only its start is mapped for good. The rest is large and
 * sparse, and is mapped a window at a time on first use, so that address space follows use.
 */
#pragma once

#include "base/descriptor.h"
#include "base/status.h"

/* Threads that are ranks share one, so that race detectors see their accesses meet. */
struct mapping {
    struct mapping *next;
    struct descriptor file;
    int users;
    char *start;
    size_t start_bytes;
    size_t overlap; /* of windows: no object that begins in one is longer */
    unsigned window_bits;
    size_t window_count;
    _Atomic(char *) windows[]; /* stored with release once mapped */
};

/* Takes over `file`, also on failure, when it sets the last error and returns null. */
struct mapping *mapping_open(struct descriptor file, size_t total, size_t start_bytes,
                             size_t overlap);
void mapping_close(struct mapping *mapping);
COLD char *mapping_add_window(struct mapping *mapping, size_t offset);

/* Maps a range apart from the windows, for the caller to munmap. Null sets the last error. */
char *mapping_map(const struct mapping *mapping, size_t offset, size_t bytes);
/* Commits pages, so that a shortage is an error now and not a SIGBUS later. */
shmcoll_status mapping_reserve(const struct mapping *mapping, size_t offset, size_t bytes);
/* Gives whole pages back to the kernel; they then read as zeros. */
void mapping_discard(const struct mapping *mapping, size_t offset, size_t bytes);

/* The address of an offset. Null, with the last error set, if its window cannot be mapped. */
INLINE char *mapping_at(struct mapping *mapping, size_t offset)
{
    if (likely(offset < mapping->start_bytes))
        return mapping->start + offset;
    char *window = load_acquire(&mapping->windows[offset >> mapping->window_bits]);
    if (unlikely(!window) && !(window = mapping_add_window(mapping, offset)))
        return nullptr;
    return window + (offset & (((size_t)1 << mapping->window_bits) - 1));
}
