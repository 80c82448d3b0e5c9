#include "shm/mapping.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEAST_WINDOW_BITS = 22, MOST_WINDOWS = 1 << 14 }; /* a process gets 65,530 mappings */
constexpr size_t RESERVED_AT_ONCE = 2 * MIB;

static struct mapping *mappings;

/* The program has closed our descriptor, but any mapping of the file leads to the rest of it. */
static void *map_without_descriptor(const struct mapping *mapping, size_t offset, size_t bytes)
{
    void *copy = (void *)syscall(SYS_mremap, mapping->start, 0, bytes, MREMAP_MAYMOVE);
    if (copy == MAP_FAILED ||
        remap_file_pages(copy, bytes, 0, offset / (size_t)getpagesize(), 0) == 0)
        return copy;
    munmap(copy, bytes);
    return MAP_FAILED;
}

char *mapping_map(const struct mapping *mapping, size_t offset, size_t bytes)
{
    void *start = descriptor_is_ours(&mapping->file)
                      ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, mapping->file.fd,
                             (off_t)offset)
                      : map_without_descriptor(mapping, offset, bytes);
    if (start != MAP_FAILED)
        return start;
    set_system_error("map the segment");
    return nullptr;
}

/* A core dump would fill in every hole. */
static char *map_undumped(const struct mapping *mapping, size_t offset, size_t bytes)
{
    char *start = mapping_map(mapping, offset, bytes);
    if (start)
        madvise(start, bytes, MADV_DONTDUMP);
    return start;
}

static size_t window_bytes(const struct mapping *mapping)
{
    return ((size_t)1 << mapping->window_bits) + mapping->overlap;
}

char *mapping_add_window(struct mapping *mapping, size_t offset)
{
    const size_t index = offset >> mapping->window_bits;
    char *window = map_undumped(mapping, index << mapping->window_bits, window_bytes(mapping));
    char *first = nullptr;
    if (!window || atomic_compare_exchange_strong(&mapping->windows[index], &first, window))
        return window;
    munmap(window, window_bytes(mapping));
    return first;
}

static struct mapping *map_start(struct descriptor file, size_t total, size_t start_bytes,
                                 size_t overlap)
{
    unsigned bits = LEAST_WINDOW_BITS;
    while (total >> bits >= MOST_WINDOWS)
        bits++;
    const size_t windows = (total >> bits) + 1;
    struct mapping *mapping = calloc(1, sizeof *mapping + windows * sizeof *mapping->windows);
    if (!mapping) {
        set_error("out of memory");
        return nullptr;
    }
    *mapping = (struct mapping){ .file = file,
                                 .start_bytes = start_bytes,
                                 .overlap = overlap,
                                 .window_bits = bits,
                                 .window_count = windows };
    if (!(mapping->start = map_undumped(mapping, 0, start_bytes))) {
        free(mapping);
        return nullptr;
    }
    mapping->next = mappings;
    return mappings = mapping;
}

struct mapping *mapping_open(struct descriptor file, size_t total, size_t start_bytes,
                             size_t overlap)
{
    process_lock();
    struct mapping *mapping = mappings;
    while (mapping && mapping->file.inode != file.inode)
        mapping = mapping->next;
    if (mapping || !(mapping = map_start(file, total, start_bytes, overlap)))
        descriptor_close(&file);
    if (mapping)
        mapping->users++;
    process_unlock();
    return mapping;
}

void mapping_close(struct mapping *mapping)
{
    process_lock();
    const bool is_last = --mapping->users == 0;
    for (struct mapping **link = &mappings; is_last && *link; link = &(*link)->next)
        if (*link == mapping) {
            *link = mapping->next;
            break;
        }
    process_unlock();
    if (!is_last)
        return;
    for (size_t i = 0; i < mapping->window_count; i++)
        if (mapping->windows[i])
            munmap(mapping->windows[i], window_bytes(mapping));
    munmap(mapping->start, mapping->start_bytes);
    descriptor_close(&mapping->file);
    free(mapping);
}

static int allocate(const struct mapping *mapping, int mode, size_t offset, size_t bytes)
{
    return (int)TEMP_FAILURE_RETRY(fallocate(mapping->file.fd, mode, (off_t)offset, (off_t)bytes));
}

/* In pieces, since a signal undoes the whole call and a profiler's timer would starve it. */
shmcoll_status mapping_reserve(const struct mapping *mapping, size_t offset, size_t bytes)
{
    for (size_t at = 0; at < bytes && descriptor_is_ours(&mapping->file); at += RESERVED_AT_ONCE)
        if (allocate(mapping, 0, offset + at, min_size(bytes - at, RESERVED_AT_ONCE)))
            return fail(SHMCOLL_ERR_MEMORY, "cannot reserve %zu KiB of shared memory: %s",
                        bytes / KIB, strerror(errno));
    return SHMCOLL_SUCCESS;
}

void mapping_discard(const struct mapping *mapping, size_t offset, size_t bytes)
{
    if (bytes == 0)
        return;
    if (descriptor_is_ours(&mapping->file)) {
        allocate(mapping, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
        return;
    }
    void *range = map_without_descriptor(mapping, offset, bytes);
    if (range != MAP_FAILED) {
        madvise(range, bytes, MADV_REMOVE);
        munmap(range, bytes);
    }
}
