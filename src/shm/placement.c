#include "shm/placement.h"

#include <errno.h>
#include <numaif.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Containers that refuse mbind and nodes without memory keep the default policy. */
bool placement_apply(const struct placement *placement, void *start, size_t bytes)
{
    if (placement->huge_pages)
        madvise(start, bytes, MADV_HUGEPAGE);
    return placement->mode < 0 ||
           mbind(start, bytes, placement->mode, &placement->nodes, MAX_NUMA_NODES + 1, 0) == 0 ||
           errno != EINVAL;
}

/* The kernel refuses a mask that names a node beyond those it was built for, which may be 16. */
static unsigned long allowed_nodes(void)
{
    enum { KERNELS_MOST = 1024 };
    unsigned long allowed[KERNELS_MOST / 64] = {};
    return get_mempolicy(nullptr, allowed, KERNELS_MOST, nullptr, MPOL_F_MEMS_ALLOWED) == 0
               ? allowed[0]
               : ~0ul;
}

void placement_choose(struct segment *segment, const struct settings *settings, int own_node)
{
    struct placement *placement = &segment->placement;
    const unsigned long listed = settings->value[SET_NUMA_NODES];
    *placement = (struct placement){ -1, listed, settings->value[SET_HUGE_PAGES] };
    switch (settings->value[SET_NUMA]) {
    case NUMA_LOCAL: /* an unbound owner reserves its pages, so they land where it runs */
        if (own_node != NOWHERE && own_node < MAX_NUMA_NODES) {
            placement->mode = MPOL_PREFERRED;
            placement->nodes = 1ul << own_node;
        }
        return;
    case NUMA_INTERLEAVE:
        placement->mode = MPOL_INTERLEAVE;
        placement->nodes = listed ? listed : ~0ul;
        break;
    case NUMA_BIND: placement->mode = MPOL_BIND; break;
    default: return;
    }
    placement->nodes &= allowed_nodes();
    if (!placement_apply(placement, segment_pool(segment, segment->rank), segment->geometry.pool) &&
        listed)
        say("SHMCOLL_NUMA_NODES names no node whose memory rank %d may use (ignored)",
            segment_member(segment, segment->rank)->world_rank);
}

bool placement_count(const struct segment *segment, int rank, unsigned pages[MAX_NUMA_NODES])
{
    const size_t page_bytes = (size_t)getpagesize();
    memset(pages, 0, MAX_NUMA_NODES * sizeof *pages);
    for (size_t at = 0; at < segment->geometry.pool; at += page_bytes) {
        void *page = segment_pool(segment, rank) + at;
        int node;
        if (get_mempolicy(&node, nullptr, 0, page, MPOL_F_NODE | MPOL_F_ADDR) != 0)
            return false;
        if (node >= 0 && node < MAX_NUMA_NODES)
            pages[node]++;
    }
    return true;
}
