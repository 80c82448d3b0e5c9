/* Which NUMA nodes hold a rank's pages. */
#pragma once

#include "shm/segment.h"

enum { MAX_NUMA_NODES = 64 };

/* Decides where this rank's pages go, before any is reserved. */
void placement_choose(struct segment *segment, const struct settings *settings, int own_node);
/* False if the kernel finds none of the nodes usable. */
bool placement_apply(const struct placement *placement, void *start, size_t bytes);
/* Asks the kernel where `rank`'s pool lies. False if it will not say. */
bool placement_count(const struct segment *segment, int rank, unsigned pages[MAX_NUMA_NODES]);
