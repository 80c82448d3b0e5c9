/*
 * A rank's shared heap: few, large blocks, which other ranks read in place. Each is a mapping of
 * its own, since an MPI's registration cache learns of a free only from munmap.
 */
#pragma once

#include "shm/segment.h"

struct heap {
    struct heap_block *blocks; /* those in use, by offset */
    void *by_address;          /* the same, for tsearch */
    size_t count;
    pthread_mutex_t lock;
};

void heap_init(struct heap *heap);
/* Unmaps the blocks. Their pages go with the member's; see member_reclaim. */
void heap_destroy(struct heap *heap);
shmcoll_status heap_alloc(const struct segment *segment, size_t bytes, void **memory);
shmcoll_status heap_free(const struct segment *segment, void *memory);
/* Where in the segment other ranks can read an address of ours, or 0 if they cannot. */
size_t heap_locate(const struct segment *segment, const void *address);
