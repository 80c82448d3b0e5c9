#include "shm/placement.h"

#include <errno.h>
#include <numaif.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void placement_apply(const struct segment *segment, const struct settings *settings, int own_node)
{
    char *region = segment_region(segment, segment->rank);
    const size_t bytes = segment->geometry.region;
    if (settings->value[SET_HUGE_PAGES])
        madvise(segment->header, segment->geometry.total, MADV_HUGEPAGE);

    unsigned long nodes = settings->value[SET_NUMA_NODES];
    const bool chosen = nodes && settings->value[SET_NUMA] != NUMA_LOCAL;
    int mode = MPOL_BIND;
    switch (settings->value[SET_NUMA]) {
    case NUMA_OFF: return;
    case NUMA_LOCAL:
        if (own_node == NOWHERE || own_node >= MAX_NUMA_NODES)
            return; /* the owner reserves its pages, so they land where it runs */
        mode = MPOL_PREFERRED;
        nodes = 1ul << own_node;
        break;
    case NUMA_INTERLEAVE:
        mode = MPOL_INTERLEAVE;
        nodes = nodes ? nodes : ~0ul; /* the kernel drops those we cannot use */
        break;
    default: break;
    }
    /* Containers that refuse mbind and nodes without memory keep the default policy. */
    if (mbind(region, bytes, mode, &nodes, MAX_NUMA_NODES + 1, 0) != 0 && errno == EINVAL && chosen)
        say("SHMCOLL_NUMA_NODES names no node whose memory rank %d may use (ignored)",
            segment_member(segment, segment->rank)->world_rank);
}

bool placement_count(const struct segment *segment, int rank, unsigned pages[MAX_NUMA_NODES])
{
    const size_t page_bytes = (size_t)getpagesize();
    memset(pages, 0, MAX_NUMA_NODES * sizeof *pages);
    for (size_t at = 0; at < segment->geometry.pool; at += page_bytes) {
        void *page = segment_region(segment, rank) + at;
        int node;
        if (get_mempolicy(&node, NULL, 0, page, MPOL_F_NODE | MPOL_F_ADDR) != 0)
            return false;
        if (node >= 0 && node < MAX_NUMA_NODES)
            pages[node]++;
    }
    return true;
}
