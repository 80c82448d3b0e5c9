/* From MPI handles to our state. Readers take no lock; a zeroed map is empty. */
#pragma once

#include "base/basics.h"

enum { FIRST_BITS = 8 };

/* Entries are reused but never freed, so a reader can always follow them. */
struct map_entry {
    _Atomic uintptr_t handle;
    _Atomic(void *) value; /* Null while the entry is unused */
    struct map_entry *next;
};

typedef _Atomic(struct map_entry *) map_bucket;

struct map_table {
    struct map_table *smaller; /* kept for the readers that may still be in it */
    unsigned bits;
    map_bucket buckets[];
};

struct handle_map {
    _Atomic(struct map_table *) grown; /* stored with release once it holds every entry */
    size_t entries;
    map_bucket first[1 << FIRST_BITS];
};

/* Null removes the handle. False without memory. */
bool map_set(struct handle_map *map, uintptr_t handle, const void *value);
/* Removes every handle, calling `visit` for each if it is given. */
void map_clear(struct handle_map *map, void (*visit)(void *value));

INLINE map_bucket *bucket_in(struct handle_map *map, struct map_table *table, uintptr_t handle)
{
    const uint64_t hash = handle * 0x9e3779b97f4a7c15;
    return likely(!table) ? &map->first[hash >> (64 - FIRST_BITS)]
                          : &table->buckets[hash >> (64 - table->bits)];
}

INLINE void *map_get(struct handle_map *map, uintptr_t handle)
{
    for (struct map_entry *entry = load_acquire(bucket_in(map, load_acquire(&map->grown), handle));
         entry; entry = entry->next)
        if (likely(load_acquire(&entry->handle) == handle)) {
            void *value = load_acquire(&entry->value);
            /* Unless it was taken for another handle meanwhile. */
            return load_relaxed(&entry->handle) == handle ? value : nullptr;
        }
    return nullptr;
}
