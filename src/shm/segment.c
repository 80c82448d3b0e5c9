#include "shm/segment.h"
#include "shm/placement.h"
#include "shm/pool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAYOUT 0x73686d636f6c0005 /* "shmcol", then the version of all that ranks share */
constexpr size_t HUGE_PAGE = 2 * MIB;
#define SLOT_GAP 256
constexpr size_t POOL_BYTES = 2560 * KIB;
constexpr size_t LEAST_AUTOMATIC_CHUNK = 32 * KIB;
constexpr size_t BOARD_ALLOWANCE = 60 * KIB;
constexpr size_t ALL_HEAPS = 256 * GIB;

static bool is_limited(int resource, size_t bytes)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < bytes;
}

bool address_space_is_limited(void)
{
    return is_limited(RLIMIT_AS, RLIM_INFINITY);
}

static size_t header_bytes(int size)
{
    return sizeof(struct segment_header) + (size_t)size * sizeof(struct member);
}

/*
 * A fold's inputs and output should all stay in a core's own cache. Many ranks need many buffers
 * more than long ones.
 */
size_t chunk_for(int size, const struct settings *settings, struct caches caches)
{
    if (settings->value[SET_CHUNK])
        return round_up(settings->value[SET_CHUNK], LINE_PAIR);
    const size_t pool = min_size(POOL_BYTES, settings->value[SET_MEMORY] / 2);
    const size_t wanted =
        min_size(caches.own_bytes / 8, pool / (size_t)(size > 16 ? 2 * size : 18));
    return max_size(LEAST_AUTOMATIC_CHUNK, wanted & -LEAST_AUTOMATIC_CHUNK);
}

static size_t cache_share_of(int size, struct caches caches)
{
    return caches.last_count
               ? caches.own_bytes + caches.last_bytes / (size_t)((size - 1) / caches.last_count + 1)
               : max_size(caches.own_bytes, POOL_BYTES);
}

static struct geometry plan_geometry(int size, const struct settings *settings, size_t heap,
                                     struct caches caches)
{
    const size_t memory = settings->value[SET_MEMORY], ranks = (size_t)size;
    const size_t page = (size_t)getpagesize();
    struct geometry plan = {
        .slot = round_up(settings->value[SET_SLOT], CACHE_LINE),
        .chunk = chunk_for(size, settings, caches),
        .cache_share = cache_share_of(size, caches),
        .pool = min_size(POOL_BYTES, round_up(memory / 2, 64 * KIB)),
        .heap = round_up(heap, HUGE_PAGE),
        .pools_start = round_up(header_bytes(size), 64 * KIB),
    };
    /* Prefetchers run past a slot's end. An odd number of lines uses all of the cache's sets. */
    plan.slot_pitch = (plan.slot + SLOT_GAP) | CACHE_LINE;
    plan.buffer = sizeof(struct buffer) + plan.chunk;
    plan.buffers = (uint32_t)(plan.pool / plan.buffer);
    plan.board = round_up(sizeof(struct board) + RING * plan.slot_pitch, page);
    plan.spare = round_up(plan.chunk, page);
    /* The allowance covers the spares, which few communicators ever commit. */
    plan.boards = (uint32_t)min_size((memory - plan.pool) / max_size(plan.board, BOARD_ALLOWANCE),
                                     MAX_BOARDS / ranks);
    plan.boards_start = plan.pools_start + ranks * plan.pool;
    plan.spares_start = round_up(plan.boards_start + ranks * plan.boards * plan.board, HUGE_PAGE);
    plan.heaps_start =
        round_up(plan.spares_start + ranks * plan.boards * SPARES * plan.spare, HUGE_PAGE);
    plan.total = plan.heaps_start + ranks * plan.heap;
    return plan;
}

static shmcoll_status map_segment(struct segment *segment, struct descriptor file)
{
    const struct geometry *plan = &segment->geometry;
    segment->placement.mode = -1;
    segment->mapping =
        mapping_open(file, plan->total, plan->boards_start, max_size(plan->board, plan->spare));
    if (!segment->mapping)
        return SHMCOLL_ERR_SYSTEM;
    segment->header = (struct segment_header *)segment->mapping->start;
    return SHMCOLL_SUCCESS;
}

static shmcoll_status create_file(struct segment *segment)
{
    if (is_limited(RLIMIT_FSIZE, segment->geometry.total)) /* ftruncate would raise SIGXFSZ */
        return fail(SHMCOLL_ERR_MEMORY,
                    "the file size limit (ulimit -f) is below the segment's "
                    "%zu MiB; lower SHMCOLL_MEMORY",
                    segment->geometry.total / MIB);
    struct descriptor file =
        descriptor_keep(memfd_create(SEGMENT_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (file.fd < 0 || fchmod(file.fd, S_IRUSR | S_IWUSR) != 0 ||
        ftruncate(file.fd, (off_t)segment->geometry.total) != 0 ||
        fcntl(file.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        set_system_error("create the segment");
        descriptor_close(&file);
        return SHMCOLL_ERR_SYSTEM;
    }
    TRY(map_segment(segment, file));
    return mapping_reserve(segment->mapping, 0, header_bytes(segment->size));
}

shmcoll_status segment_create(struct segment *segment, int size, const struct settings *settings,
                              struct caches caches)
{
    const size_t heap = is_limited(RLIMIT_FSIZE, RLIM_INFINITY)
                            ? 0
                            : min_size(settings->value[SET_HEAP], ALL_HEAPS / (size_t)size);
    *segment =
        (struct segment){ .geometry = plan_geometry(size, settings, heap, caches), .size = size };
    const shmcoll_status status = create_file(segment);
    if (status) {
        segment_detach(segment);
        return status;
    }
    struct segment_header *header = segment->header;
    header->layout = LAYOUT;
    header->size = size;
    header->boards = (uint32_t)size; /* each rank's first one */
    header->cpu_quota = cpu_quota();
    header->geometry = segment->geometry;
    memcpy(header->settings, settings->value, sizeof header->settings);
    return SHMCOLL_SUCCESS;
}

static bool read_field(int fd, void *field, size_t bytes, size_t offset)
{
    return pread(fd, field, bytes, (off_t)offset) == (ssize_t)bytes;
}

#define READ_HEADER(fd, variable, field) \
    read_field(fd, &(variable), sizeof(variable), offsetof(struct segment_header, field))

shmcoll_status segment_describe(struct segment *segment, int fd)
{
    uint64_t layout;
    if (!READ_HEADER(fd, layout, layout) || !READ_HEADER(fd, segment->size, size) ||
        !READ_HEADER(fd, segment->geometry, geometry))
        return fail(SHMCOLL_ERR_MISMATCH, "rank 0 sent something that is not a segment");
    if (layout != LAYOUT)
        return fail(SHMCOLL_ERR_MISMATCH, "ranks 0 and %d run different shmcoll releases",
                    segment->rank);
    return SHMCOLL_SUCCESS;
}

shmcoll_status segment_attach(struct segment *segment, int fd, int rank)
{
    *segment = (struct segment){ .rank = rank };
    struct descriptor file = descriptor_keep(fd);
    const shmcoll_status status =
        file.fd < 0 ? system_failed("inspect the segment") : segment_describe(segment, file.fd);
    if (status)
        descriptor_close(&file);
    return status ? status : map_segment(segment, file);
}

void segment_detach(struct segment *segment)
{
    if (segment->mapping)
        mapping_close(segment->mapping);
    *segment = (struct segment){};
}

shmcoll_status segment_reserve(const struct segment *segment, void *start, size_t offset,
                               size_t bytes)
{
    placement_apply(&segment->placement, start, bytes);
    return mapping_reserve(segment->mapping, offset, bytes);
}
