/* The model's cores: coroutines that take turns in order of virtual time. */
#pragma once

#include "sim/coherence.h"

#include <ucontext.h>

enum { WORDS = MOST_CORES / 64, MISSES_IN_FLIGHT = 12, REMEMBERED_FETCHES = 1024 };
#define ACCESS 0.2 /* nanoseconds for any load or store */
#define PAUSE 20.0

enum access { LOAD, STORE, UPDATE, PREFETCH, PREFETCH_TO_WRITE };

struct core {
    ucontext_t context;
    int rank, die, socket;
    bool asleep, disturbed;
    uint64_t die_mates[WORDS], socket_mates[WORDS];
    double now, loads_done, stores_done;
    uint64_t accesses;
    struct miss {
        uint64_t access;
        double done;
    } misses[MISSES_IN_FLIGHT];
    unsigned oldest, newest;
    struct fetch {
        const struct line *line;
        double done;
    } fetches[REMEMBERED_FETCHES];
    struct counts counts;
};

extern struct core cores[MOST_CORES], *self;
extern struct run run;

static inline double later(double a, double b)
{
    return a > b ? a : b;
}

/* Lets earlier cores catch up. */
void await_turn(void);
void await_loads(void);
void await_all(void);
void count_access(void);
void wake(struct core *core);

/* What an access does to the caches. */
void touch(const void *address, enum access access);
void touch_range(const void *start, size_t bytes, enum access access);
