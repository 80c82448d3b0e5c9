/*
 * The thread that advances a job's requests while its rank computes, and runs their callbacks. It
 * is not the heartbeat's, since a callback may take any time.
 */
#pragma once

#include "base/futex.h"
#include "base/status.h"

#include <pthread.h>

struct job;

/* A callback, and how its request ended. */
struct notice {
    struct notice *next;
    shmcoll_callback *callback;
    void *context;
    shmcoll_status status;
    char error[ERROR_TEXT];
};

struct progress_thread {
    bool advances_all; /* and not only once a callback asks for it */
    _Atomic bool started, stopping, calling_back;
    _Atomic bool dormant; /* it will not look again unless it is rung */
    _Atomic uint32_t bell;
    _Atomic(struct notice *) notices; /* that are due, newest first */
    struct notice *taken;             /* from there, oldest first */
    pthread_t thread;
};

/* Harmless if it is running. */
shmcoll_status progress_start(struct job *job);
/* A callback may call this too. */
void progress_stop(struct job *job);
/* Rings it, unless it is missing or busy with a callback. */
bool progress_takes_over(struct job *job);
void progress_post(struct job *job, struct notice *notice, shmcoll_status status,
                   const char *error);
/* Once all threads have stopped: ends the active requests, and makes every callback that is owed.
 */
void progress_conclude(struct job *job);

/* Follows the start of a request that is still active. */
INLINE void progress_note_request(struct progress_thread *progress)
{
    if (likely(!progress->advances_all))
        return;
    atomic_thread_fence(
        memory_order_seq_cst); /* it sees the request, or we see it dormant; see rest */
    if (load_relaxed(&progress->dormant))
        futex_ring(&progress->bell);
}
