/* From MPI handles to our state. Readers take no lock; a zeroed map is empty. */
#pragma once

#include "base/basics.h"

enum { MAP_BITS = 11 };

/* Entries are reused but never freed, so a reader can always follow them. */
struct map_entry {
    _Atomic uintptr_t handle;
    _Atomic(void *) value; /* NULL while the entry is unused */
    struct map_entry *next;
};

struct handle_map {
    _Atomic(struct map_entry *) buckets[1 << MAP_BITS];
};

/* NULL removes the handle. False without memory. */
bool map_set(struct handle_map *map, uintptr_t handle, const void *value);
/* Removes every handle, calling `visit` for each if it is given. */
void map_clear(struct handle_map *map, void (*visit)(uintptr_t handle));

INLINE size_t map_bucket(uintptr_t handle)
{
    return handle * 0x9e3779b97f4a7c15 >> (64 - MAP_BITS);
}

INLINE void *map_get(struct handle_map *map, uintptr_t handle)
{
    for (struct map_entry *entry = load_acquire(&map->buckets[map_bucket(handle)]); entry;
         entry = entry->next)
        if (likely(load_acquire(&entry->handle) == handle)) {
            void *value = load_acquire(&entry->value);
            /* Unless it was taken for another handle meanwhile. */
            return load_relaxed(&entry->handle) == handle ? value : NULL;
        }
    return NULL;
}
