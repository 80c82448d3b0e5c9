/* When ranks share CPUs, a yield costs a microsecond. It is worth it only if someone can use it. */
#pragma once

#include "shm/channel.h"

/*
 * Publishes what the channel's last step was missing. `meets_all` says that this rank has posted
 * all it has for the call, and needs to hear from every other.
 */
void crowd_note_wait(const struct channel *channel, bool meets_all);
void crowd_end_wait(const struct segment *segment);
/* Whether a rank on this CPU may have something to do. */
bool crowd_wants_cpu(const struct segment *segment);
/* Moves this thread to a less crowded CPU of its binding and NUMA node, and says if it did. */
bool crowd_spread(const struct segment *segment);
