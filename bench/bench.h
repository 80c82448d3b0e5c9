/* What the benchmarks share. */
#pragma once

#include "base/basics.h"
#include "shmcoll.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline void must(shmcoll_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", shmcoll_last_error());
        exit(1);
    }
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}
