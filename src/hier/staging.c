#include "hier/staging.h"
#include "base/process.h"

#include <stdlib.h>

/* malloc hands larger ones back to the kernel, and a network card would have to pin them anew. */
constexpr size_t KEPT_FROM = 64 * KIB;
constexpr size_t MOST_KEPT = 64 * MIB;

struct block {
    struct block *next;
    size_t bytes;
    max_align_t start[];
};

static struct block *kept; /* under process_lock, most recent first */

static struct block *take_kept(size_t bytes)
{
    process_lock();
    struct block **link = &kept;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes > 2 * bytes))
        link = &(*link)->next;
    struct block *block = *link;
    if (block)
        *link = block->next;
    process_unlock();
    return block;
}

char *staging_take(size_t bytes)
{
    struct block *block = bytes >= KEPT_FROM ? take_kept(bytes) : nullptr;
    if (!block && (block = malloc(sizeof *block + bytes)))
        block->bytes = bytes;
    return block ? (char *)block->start : nullptr;
}

/* Puts `newest`, if any, in front, and frees the oldest beyond `limit` bytes. */
static void keep(struct block *newest, size_t limit)
{
    process_lock();
    if (newest) {
        newest->next = kept;
        kept = newest;
    }
    struct block **link = &kept;
    for (; *link && (*link)->bytes <= limit; link = &(*link)->next)
        limit -= (*link)->bytes;
    struct block *excess = *link;
    *link = nullptr;
    process_unlock();
    for (struct block *block; (block = excess); free(block))
        excess = block->next;
}

void staging_give_back(char *buffer)
{
    struct block *block =
        buffer ? (struct block *)(buffer - offsetof(struct block, start)) : nullptr;
    if (block && block->bytes >= KEPT_FROM && block->bytes <= MOST_KEPT)
        keep(block, MOST_KEPT);
    else
        free(block);
}

void staging_drop_kept(void)
{
    keep(nullptr, 0);
}
