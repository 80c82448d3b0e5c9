/* A random collective call, the same on all ranks, with each rank's buffers and right answer. */
#pragma once

#include "base/collective.h"
#include "support/reference.h"

struct scenario {
    uint64_t seed;
    enum collective kind;
    int size, root;
    bool in_place;
    shmcoll_type type;
    int op;
    size_t count; /* of a block; the most, where they differ */
};

/* One side of a call. Outside v forms, every count is the same and there are no gaps. */
struct area {
    char *memory, *base; /* `base` is what the call gets; null where it must not be read */
    size_t bytes, count;
    size_t *counts, *displs;
    size_t stride; /* from one element to the next, in bytes */
};

struct part {
    struct scenario scenario;
    struct area send, recv;
    int rank;
    bool send_in_place, recv_in_place;
    char *expected; /* all of recv.memory, gaps and guards too */
};

struct part_options {
    /* Elements lie this many extents apart. Reductions and in-place calls use only the second. */
    size_t send_spread, recv_spread;
    void *(*allocate)(size_t bytes);
    void (*release)(void *memory);
};

/* Blocks have up to `largest` bytes, small ones far more often. */
struct scenario scenario_draw(uint64_t seed, int size, size_t largest);
/* `options` may be null. */
void part_build(struct part *part, struct scenario scenario, int rank,
                const struct part_options *options);
extern void (*on_wrong_result)(void);
/* Ends the process if the call's result is wrong. */
void part_check(struct part *part);
void part_free(struct part *part, const struct part_options *options);
