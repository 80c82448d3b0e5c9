/* A rank's background thread: it beats, watches the others, and answers the doorbell. */
#pragma once

#include "ft/member.h"

#include <semaphore.h>

struct heartbeat {
    /* Set by the caller. */
    const struct segment *segment;
    uint64_t period;               /* unless the timeout needs a shorter one */
    uint64_t stall_timeout;        /* 0 for none */
    bool expel;                    /* or only warn */
    bool (*answer)(void *context); /* returns whether it made progress */
    void *context;
    _Atomic int companions; /* the job's other threads */

    struct heartbeat *next; /* among this process's */
    unsigned generation;
    struct sighting *sightings;
    pthread_t thread;
    sem_t started;
    _Atomic bool stopping;
};

/* On success the rank is ALIVE. */
shmcoll_status heartbeat_start(struct heartbeat *heartbeat);
/* The rank has then LEFT. Harmless if it never started. */
void heartbeat_stop(struct heartbeat *heartbeat);
