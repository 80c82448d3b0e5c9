#include "shm/segment.h"
#include "shm/board.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAYOUT 0x73686d636f6c0003 /* "shmcol", then the version of all that ranks share */
#define HUGE_PAGE (2 * MIB)
#define SLOT_GAP 256
#define POOL_BYTES (2560 * KIB)
#define ADDRESS_SPACE (256 * GIB) /* fits the smallest 64-bit page tables */

/* Threads that are ranks share one mapping, so that race detectors see their accesses meet. */
static struct mapping {
    struct mapping *next;
    ino_t inode;
    void *base;
    int users;
} * mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_limited(int resource, size_t bytes)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < bytes;
}

static struct geometry plan_geometry(int size, const struct settings *settings, size_t heap)
{
    const size_t memory = settings->value[SET_MEMORY];
    struct geometry plan = {
        .header = round_up(sizeof(struct segment_header) + (size_t)size * sizeof(struct member),
                           HUGE_PAGE),
        .slot = round_up(settings->value[SET_SLOT], CACHE_LINE),
        .chunk = round_up(settings->value[SET_CHUNK], LINE_PAIR),
        .pool = min_size(POOL_BYTES, round_up(memory / 2, 64 * KIB)),
        .heap_start = round_up(memory, HUGE_PAGE),
        .heap = round_up(heap, HUGE_PAGE),
    };
    /* Prefetchers run past a slot's end. An odd number of lines uses all of the cache's sets. */
    plan.slot_pitch = (plan.slot + SLOT_GAP) | CACHE_LINE;
    plan.buffer = sizeof(struct buffer) + plan.chunk;
    plan.buffers = (uint32_t)(plan.pool / plan.buffer);
    plan.board = round_up(sizeof(struct board) + RING * plan.slot_pitch + plan.buffer, 4 * KIB);
    plan.boards = (uint32_t)((memory - plan.pool) / plan.board);
    plan.region = plan.heap_start + plan.heap;
    plan.total = plan.header + (size_t)size * plan.region;
    return plan;
}

static void *map_once(int fd, ino_t inode, size_t bytes)
{
    for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        if (mapping->inode == inode) {
            mapping->users++;
            return mapping->base;
        }
    struct mapping *mapping = malloc(sizeof *mapping);
    void *base =
        mapping ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (base == MAP_FAILED) {
        free(mapping);
        return NULL;
    }
    madvise(base, bytes, MADV_DONTDUMP); /* a core dump would fill in every hole */
    *mapping = (struct mapping){ mappings, inode, base, 1 };
    mappings = mapping;
    return base;
}

static shmcoll_status map_segment(struct segment *segment)
{
    struct stat file;
    if (fstat(segment->fd, &file) != 0)
        return system_failed("inspect the segment");
    if ((size_t)file.st_size < sizeof(struct segment_header))
        return fail(SHMCOLL_ERR_MISMATCH, "rank 0 sent something that is not a segment");
    segment->geometry.total = (size_t)file.st_size;
    pthread_mutex_lock(&mappings_lock);
    segment->header = map_once(segment->fd, file.st_ino, segment->geometry.total);
    pthread_mutex_unlock(&mappings_lock);
    return segment->header ? SHMCOLL_SUCCESS : system_failed("map the segment");
}

static shmcoll_status create_file(struct segment *segment)
{
    if (is_limited(RLIMIT_FSIZE, segment->geometry.total)) /* ftruncate would raise SIGXFSZ */
        return fail(SHMCOLL_ERR_MEMORY,
                    "the file size limit (ulimit -f) is below the segment's "
                    "%zu MiB; lower SHMCOLL_MEMORY",
                    segment->geometry.total / MIB);
    segment->fd = memfd_create(SEGMENT_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (segment->fd < 0 || fchmod(segment->fd, S_IRUSR | S_IWUSR) != 0 ||
        ftruncate(segment->fd, (off_t)segment->geometry.total) != 0 ||
        fcntl(segment->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return system_failed("create the segment");
    TRY(map_segment(segment));
    return segment_reserve(segment, segment->header,
                           sizeof(struct segment_header) +
                               (size_t)segment->size * sizeof(struct member));
}

shmcoll_status segment_create(struct segment *segment, int size, const struct settings *settings)
{
    size_t heap = min_size(settings->value[SET_HEAP], ADDRESS_SPACE / (size_t)size);
    if (is_limited(RLIMIT_AS, RLIM_INFINITY) || is_limited(RLIMIT_FSIZE, RLIM_INFINITY))
        heap = 0; /* leave a limited address space to the program */
    *segment =
        (struct segment){ .geometry = plan_geometry(size, settings, heap), .fd = -1, .size = size };
    const shmcoll_status status = create_file(segment);
    if (status) {
        segment_detach(segment);
        return status;
    }
    struct segment_header *header = segment->header;
    header->layout = LAYOUT;
    header->size = size;
    header->cpu_quota = cpu_quota();
    header->geometry = segment->geometry;
    memcpy(header->settings, settings->value, sizeof header->settings);
    return SHMCOLL_SUCCESS;
}

bool segment_layout_matches(const struct segment_header *header)
{
    return header->layout == LAYOUT;
}

shmcoll_status segment_attach(struct segment *segment, int fd, int rank)
{
    *segment = (struct segment){ .fd = fd, .rank = rank };
    shmcoll_status status = map_segment(segment);
    if (!status && !segment_layout_matches(segment->header))
        status = fail(SHMCOLL_ERR_MISMATCH, "ranks 0 and %d run different shmcoll releases", rank);
    if (status) {
        segment_detach(segment);
        return status;
    }
    segment->geometry = segment->header->geometry;
    segment->size = segment->header->size;
    return SHMCOLL_SUCCESS;
}

void segment_detach(struct segment *segment)
{
    pthread_mutex_lock(&mappings_lock);
    struct mapping **link = &mappings;
    while (*link && (*link)->base != segment->header)
        link = &(*link)->next;
    struct mapping *mapping = *link;
    if (mapping && --mapping->users == 0) {
        *link = mapping->next;
        munmap(mapping->base, segment->geometry.total);
        free(mapping);
    }
    pthread_mutex_unlock(&mappings_lock);
    if (segment->fd >= 0)
        close(segment->fd);
    *segment = (struct segment){ .fd = -1 };
}

static int allocate(const struct segment *segment, int mode, const void *start, size_t bytes)
{
    const off_t offset = (const char *)start - (const char *)segment->header;
    return (int)TEMP_FAILURE_RETRY(fallocate(segment->fd, mode, offset, (off_t)bytes));
}

shmcoll_status segment_reserve(const struct segment *segment, const void *start, size_t bytes)
{
    /* In pieces, since a signal undoes the whole call and a profiler's timer would starve it. */
    for (size_t done = 0; done < bytes; done += HUGE_PAGE)
        if (allocate(segment, 0, (const char *)start + done, min_size(bytes - done, HUGE_PAGE)))
            return fail(SHMCOLL_ERR_MEMORY, "cannot reserve %zu KiB of shared memory: %s",
                        bytes / KIB, strerror(errno));
    return SHMCOLL_SUCCESS;
}

void segment_discard(const struct segment *segment, const void *start, size_t bytes)
{
    if (bytes)
        allocate(segment, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, bytes);
}
