/*
 * Agreement among a communicator's survivors, with no coordinator to lose.
 *
 * 1. Each rank casts a ballot on its own board.
 * 2. It waits until every rank has cast one or is gone, and writes down what it saw.
 * 3. One compare-and-swap picks whose account counts, and all adopt that one.
 *
 * It uses no slots, so it works on a broken or revoked communicator.
 */
#pragma once

#include "ft/diagnose.h"

struct agreement {
    /* Set by the caller, the rest to zero. Rounds count from 1 on each communicator. */
    const struct channel *channel;
    uint64_t round;
    uint32_t flag; /* becomes the AND of the survivors' flags */
    uint64_t value;

    enum { CASTING, COLLECTING, PROPOSING, ADOPTING } phase;
    int awaited;
    uint64_t failed[BITMAP_WORDS(SHMCOLL_MAX_RANKS)]; /* the result, by rank */
};

/* Does one phase if it can. True once the result is in. */
bool agreement_step(struct agreement *agreement);
/* The value that a survivor cast. */
uint64_t agreement_value(const struct agreement *agreement, int rank);
