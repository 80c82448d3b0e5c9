#include "mpi/handle_map.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static struct map_entry *entry_for(_Atomic(struct map_entry *) *bucket, uintptr_t handle)
{
    struct map_entry *unused = NULL;
    for (struct map_entry *entry = load_relaxed(bucket); entry; entry = entry->next) {
        if (load_relaxed(&entry->handle) == handle)
            return entry;
        if (!load_relaxed(&entry->value))
            unused = entry;
    }
    if (!unused && (unused = calloc(1, sizeof *unused))) {
        unused->next = load_relaxed(bucket);
        store_release(bucket, unused);
    }
    if (unused)
        store_release(&unused->handle, handle);
    return unused;
}

bool map_set(struct handle_map *map, uintptr_t handle, const void *value)
{
    pthread_mutex_lock(&writing);
    struct map_entry *entry = entry_for(&map->buckets[map_bucket(handle)], handle);
    if (entry)
        store_release(&entry->value, (void *)value);
    pthread_mutex_unlock(&writing);
    return entry;
}

void map_clear(struct handle_map *map, void (*visit)(uintptr_t handle))
{
    for (size_t i = 0; i < LENGTH(map->buckets); i++)
        for (struct map_entry *entry = load_acquire(&map->buckets[i]); entry; entry = entry->next)
            if (atomic_exchange(&entry->value, NULL) && visit)
                visit(load_relaxed(&entry->handle));
}
