#include "mpi/host/handle_map.h"

#include "base/status.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static struct map_entry *entry_for(map_bucket *bucket, uintptr_t handle, size_t *entries)
{
    struct map_entry *unused = nullptr;
    for (struct map_entry *entry = load_relaxed(bucket); entry; entry = entry->next) {
        if (load_relaxed(&entry->handle) == handle)
            return entry;
        if (!load_relaxed(&entry->value))
            unused = entry;
    }
    if (!unused && (unused = calloc(1, sizeof *unused))) {
        unused->next = load_relaxed(bucket);
        store_release(bucket, unused);
        ++*entries;
    }
    if (unused)
        store_release(&unused->handle, handle);
    return unused;
}

static map_bucket *buckets_of(struct handle_map *map, size_t *count)
{
    struct map_table *table = load_acquire(&map->grown);
    *count = (size_t)1 << (table ? table->bits : FIRST_BITS);
    return table ? table->buckets : map->first;
}

static void grow(struct handle_map *map)
{
    size_t count;
    map_bucket *old = buckets_of(map, &count);
    struct map_table *table =
        map->entries > count ? calloc(1, sizeof *table + 4 * count * sizeof *old) : nullptr;
    if (!table)
        return;
    table->smaller = load_relaxed(&map->grown);
    table->bits = (unsigned)__builtin_ctzll(4 * count);
    map->entries = 0;
    for (size_t i = 0; i < count; i++)
        for (struct map_entry *entry = load_relaxed(&old[i]); entry; entry = entry->next) {
            const uintptr_t handle = load_relaxed(&entry->handle);
            if (!load_relaxed(&entry->value))
                continue;
            struct map_entry *copy =
                or_abort(entry_for(bucket_in(map, table, handle), handle, &map->entries));
            store_relaxed(&copy->value, load_relaxed(&entry->value));
        }
    store_release(&map->grown, table);
}

bool map_set(struct handle_map *map, uintptr_t handle, const void *value)
{
    pthread_mutex_lock(&writing);
    grow(map);
    struct map_entry *entry =
        entry_for(bucket_in(map, load_relaxed(&map->grown), handle), handle, &map->entries);
    if (entry)
        store_release(&entry->value, (void *)value);
    pthread_mutex_unlock(&writing);
    return entry;
}

void map_clear(struct handle_map *map, void (*visit)(void *value))
{
    size_t count;
    map_bucket *buckets = buckets_of(map, &count);
    for (size_t i = 0; i < count; i++)
        for (struct map_entry *entry = load_acquire(&buckets[i]); entry; entry = entry->next) {
            void *value = atomic_exchange(&entry->value, nullptr);
            if (value && visit)
                visit(value);
        }
}
