/* What the environment says about the job that another launcher has started on this host. */
#pragma once

#include "base/status.h"

struct launcher {
    const char *name; /* NULL if none is known */
    uint64_t job;     /* tells the job from others that run at once */
    int rank, size;   /* on this host */
    bool starts_mpi;  /* its ranks are those of MPI_COMM_WORLD */
};

struct launcher launcher_identify(void);
/* A variable that says that some other launcher has started several ranks, or NULL. */
const char *launcher_unknown_sign(void);
