#include "shm/heap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct heap_block {
    struct heap_block *next;
    char *start, *snapshot;
    size_t bytes;
};

void heap_init(struct heap *heap)
{
    heap->blocks = NULL;
    pthread_mutex_init(&heap->lock, NULL);
}

void heap_destroy(struct heap *heap)
{
    for (struct heap_block *block; (block = heap->blocks); free(block))
        heap->blocks = block->next;
    pthread_mutex_destroy(&heap->lock);
}

static bool insert_first_fit(struct heap *heap, const struct segment *segment,
                             struct heap_block *block)
{
    char *start = segment_heap(segment, segment->rank), *end = start + segment->geometry.heap;
    struct heap_block **link = &heap->blocks;
    for (; *link && (size_t)((*link)->start - start) < block->bytes; link = &(*link)->next)
        start = (*link)->start + (*link)->bytes;
    if ((size_t)(end - start) < block->bytes)
        return false;
    block->start = start;
    block->next = *link;
    *link = block;
    return true;
}

shmcoll_status heap_alloc(struct heap *heap, const struct segment *segment, size_t bytes,
                          void **memory)
{
    struct heap_block *block = malloc(sizeof *block);
    if (!block)
        return out_of_memory();
    block->bytes = round_up(max_size(bytes, 1), (size_t)getpagesize());
    pthread_mutex_lock(&heap->lock);
    const bool fits = bytes <= segment->geometry.heap && insert_first_fit(heap, segment, block);
    pthread_mutex_unlock(&heap->lock);
    if (!fits) {
        free(block);
        return fail(SHMCOLL_ERR_MEMORY, "no room for %zu bytes in a heap of %zu MiB (SHMCOLL_HEAP)",
                    bytes, segment->geometry.heap / MIB);
    }
    const shmcoll_status status = segment_reserve(segment, block->start, block->bytes);
    if (status) {
        heap_free(heap, segment, block->start);
        return status;
    }
    madvise(block->start, block->bytes, MADV_DODUMP); /* it is the user's data */
    *memory = block->start;
    return SHMCOLL_SUCCESS;
}

shmcoll_status heap_free(struct heap *heap, const struct segment *segment, void *memory)
{
    pthread_mutex_lock(&heap->lock);
    struct heap_block **link = &heap->blocks;
    while (*link && (*link)->start != memory)
        link = &(*link)->next;
    struct heap_block *block = *link;
    if (block) {
        segment_discard(segment, block->start, block->bytes);
        madvise(block->start, block->bytes, MADV_DONTDUMP);
        *link = block->next;
    }
    pthread_mutex_unlock(&heap->lock);
    if (!block)
        return refuse("%p is not a block of this job's heap", memory);
    free(block);
    return SHMCOLL_SUCCESS;
}

void heap_snapshot(struct heap *heap)
{
    pthread_mutex_lock(&heap->lock);
    for (struct heap_block *block = heap->blocks; block; block = block->next) {
        block->snapshot =
            mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block->snapshot != MAP_FAILED)
            memcpy(block->snapshot, block->start, block->bytes);
    }
}

void heap_end_snapshot(struct heap *heap, bool in_child)
{
    for (const struct heap_block *block = heap->blocks; block; block = block->next) {
        if (in_child) /* without a copy it must fault, not change the parent's data */
            mprotect(block->start, block->bytes, PROT_READ);
        if (block->snapshot == MAP_FAILED)
            continue;
        if (in_child)
            /* not the C library's: UCX hooks that, and loses the last argument */
            syscall(SYS_mremap, block->snapshot, block->bytes, block->bytes,
                    MREMAP_MAYMOVE | MREMAP_FIXED, block->start);
        else
            munmap(block->snapshot, block->bytes);
    }
    pthread_mutex_unlock(&heap->lock);
}
