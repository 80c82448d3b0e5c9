/* A rank's shared heap: few, large blocks, which other ranks read in place. */
#pragma once

#include "shm/segment.h"

struct heap {
    struct heap_block *blocks; /* those in use, by address */
    pthread_mutex_t lock;
};

void heap_init(struct heap *heap);
void heap_destroy(struct heap *heap);
shmcoll_status heap_alloc(struct heap *heap, const struct segment *segment, size_t bytes,
                          void **memory);
shmcoll_status heap_free(struct heap *heap, const struct segment *segment, void *memory);
/* Around a fork: copies the blocks, and then drops the copies or puts them in the blocks' place. */
void heap_snapshot(struct heap *heap);
void heap_end_snapshot(struct heap *heap, bool in_child);

INLINE bool heap_holds(const struct segment *segment, const void *address)
{
    return (uintptr_t)address - (uintptr_t)segment_heap(segment, segment->rank) <
           segment->geometry.heap;
}
