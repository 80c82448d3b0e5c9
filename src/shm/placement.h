/* Which NUMA nodes hold a rank's pages. */
#pragma once

#include "shm/segment.h"

enum { MAX_NUMA_NODES = 64 };

/* Sets the policy of this rank's region, before any of it is reserved. */
void placement_apply(const struct segment *segment, const struct settings *settings, int own_node);
/* Asks the kernel where `rank`'s pool lies. False if it will not say. */
bool placement_count(const struct segment *segment, int rank, unsigned pages[MAX_NUMA_NODES]);
