/* Plays a scenario's part through the direct API. */
#pragma once

#include "support/scenario.h"

enum play { PLAY_BLOCKING, PLAY_NONBLOCKING, PLAY_PERSISTENT };

shmcoll_status play_direct(const struct part *part, shmcoll_comm *comm, enum play form,
                           shmcoll_request **request);
/* Builds, plays and, on success, checks one blocking call. */
shmcoll_status play_checked(shmcoll_comm *comm, uint64_t seed, size_t largest);
