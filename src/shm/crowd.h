/* When ranks share CPUs, a yield costs a microsecond. It is worth it only if someone can use it. */
#pragma once

#include "shm/channel.h"

/* Publishes what the channel's last step was missing. */
void crowd_note_wait(const struct channel *channel);
/* Whether a rank on this CPU may have something to do. */
bool crowd_wants_cpu(const struct segment *segment);
