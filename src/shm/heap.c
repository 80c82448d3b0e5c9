#include "shm/heap.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_BLOCKS = 16384 }; /* a quarter of the mappings that Linux allows a process */

struct heap_block {
    char *start;
    size_t bytes, offset;
    struct heap_block *next;
};

/* Blocks that overlap are equal. */
static int by_address(const void *a, const void *b)
{
    const struct heap_block *left = a, *right = b;
    return ((uintptr_t)left->start >= (uintptr_t)right->start + right->bytes) -
           ((uintptr_t)right->start >= (uintptr_t)left->start + left->bytes);
}

static struct heap_block *block_holding(const struct heap *heap, const void *address)
{
    struct heap_block **found = tfind(&(struct heap_block){ .start = (char *)address, .bytes = 1 },
                                      &heap->by_address, by_address);
    return found ? *found : nullptr;
}

static void unmap_block(void *block)
{
    munmap(((struct heap_block *)block)->start, ((struct heap_block *)block)->bytes);
    free(block);
}

void heap_init(struct heap *heap)
{
    *heap = (struct heap){};
    pthread_mutex_init(&heap->lock, nullptr);
}

void heap_destroy(struct heap *heap)
{
    tdestroy(heap->by_address, unmap_block);
    pthread_mutex_destroy(&heap->lock);
}

/* Sets the block's offset, and returns where it belongs in the list, or null. */
static struct heap_block **first_fit(const struct segment *segment, struct heap_block *block)
{
    const size_t start = heap_offset(segment, segment->rank), end = start + segment->geometry.heap;
    struct heap_block **link = &segment->heap->blocks;
    for (block->offset = start; *link && (*link)->offset - block->offset < block->bytes;
         link = &(*link)->next)
        block->offset = (*link)->offset + (*link)->bytes;
    return end - block->offset < block->bytes ? nullptr : link;
}

static shmcoll_status add_block(const struct segment *segment, struct heap_block *block,
                                size_t wanted)
{
    struct heap *heap = segment->heap;
    struct heap_block **link =
        wanted <= segment->geometry.heap ? first_fit(segment, block) : nullptr;
    if (!link)
        return fail(SHMCOLL_ERR_MEMORY, "no room for %zu bytes in a heap of %zu MiB (SHMCOLL_HEAP)",
                    wanted, segment->geometry.heap / MIB);
    if (heap->count == MAX_BLOCKS)
        return fail(SHMCOLL_ERR_MEMORY, "the heap holds its limit of %d blocks", MAX_BLOCKS);
    if (!(block->start = mapping_map(segment->mapping, block->offset, block->bytes)))
        return SHMCOLL_ERR_MEMORY;
    shmcoll_status status = segment_reserve(segment, block->start, block->offset, block->bytes);
    if (!status && !tsearch(block, &heap->by_address, by_address))
        status = out_of_memory();
    if (status) {
        munmap(block->start, block->bytes);
        mapping_discard(segment->mapping, block->offset, block->bytes);
        return status;
    }
    block->next = *link;
    *link = block;
    heap->count++;
    return SHMCOLL_SUCCESS;
}

shmcoll_status heap_alloc(const struct segment *segment, size_t bytes, void **memory)
{
    struct heap_block *block = malloc(sizeof *block);
    if (!block)
        return out_of_memory();
    block->bytes = round_up(max_size(bytes, 1), (size_t)getpagesize());
    pthread_mutex_lock(&segment->heap->lock);
    const shmcoll_status status = add_block(segment, block, bytes);
    pthread_mutex_unlock(&segment->heap->lock);
    if (status)
        free(block);
    else
        *memory = block->start;
    return status;
}

static void remove_block(const struct segment *segment, struct heap_block *block)
{
    struct heap *heap = segment->heap;
    struct heap_block **link = &heap->blocks;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    heap->count--;
    tdelete(block, &heap->by_address, by_address);
    mapping_discard(segment->mapping, block->offset, block->bytes);
    unmap_block(block);
}

shmcoll_status heap_free(const struct segment *segment, void *memory)
{
    pthread_mutex_lock(&segment->heap->lock);
    struct heap_block *block = block_holding(segment->heap, memory);
    const bool is_block = block && block->start == memory;
    if (is_block)
        remove_block(segment, block);
    pthread_mutex_unlock(&segment->heap->lock);
    return is_block ? SHMCOLL_SUCCESS : refuse("%p is not a block of this job's heap", memory);
}

size_t heap_locate(const struct segment *segment, const void *address)
{
    if (load_relaxed(&segment->header->address_space_limited))
        return 0;
    pthread_mutex_lock(&segment->heap->lock);
    const struct heap_block *block = block_holding(segment->heap, address);
    const size_t offset = block ? block->offset + (size_t)((char *)address - block->start) : 0;
    pthread_mutex_unlock(&segment->heap->lock);
    return offset;
}
