/* Lets `shmcoll tune` try settings within one job. It is no part of the API. */
#pragma once

#include "base/collective.h"

struct tuner {
    /* Collective. Gives MPI_COMM_WORLD a new communicator, as if `tuning` had been its file. */
    bool (*retune_world)(const char *tuning);
    int (*nodes)(void);
    /* The names among which the world chooses, and then null. */
    const char *(*algorithm)(enum collective kind, size_t index);
};
