/* All algorithms, within a node and across nodes, for those who name them. */
#pragma once

#include "coll/algorithm.h"

/* Says which of the settings' rules name no algorithm. Selection passes over those. */
void catalogue_check(const struct settings *settings);
