/* What the environment says about the job that another launcher has started on this host. */
#pragma once

#include "base/status.h"

struct launcher {
    const char *name; /* Null if none is known */
    uint64_t job;     /* tells the job from others that run at once */
    int rank, size;   /* on this host */
    int world_size;   /* on all hosts, or -1 */
};

struct launcher launcher_identify(void);
/* A variable that says that some other launcher has started several ranks, or null. */
const char *launcher_unknown_sign(void);
/* This process's rank among all hosts', or -1. */
int launcher_world_rank(void);
/* The descriptor on which Hydra's proxy answers, or -1. */
int launcher_hydra_socket(void);
