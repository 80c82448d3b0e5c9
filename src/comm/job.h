/* A rank's membership of a node's job: the segment, its threads, and its communicators. */
#pragma once

#include "comm/progress.h"
#include "ft/heartbeat.h"
#include "hier/node_map.h"
#include "shm/board.h"
#include "shm/heap.h"

/* What only an MPI with ULFM can do across nodes. Bitmaps are by rank, and only added to. */
struct recovery_calls {
    shmcoll_status (*split)(shmcoll_comm *comm, int colour, int key, shmcoll_comm **result);
    shmcoll_status (*create)(shmcoll_comm *comm, const int *ranks, int size, shmcoll_comm **result);
    shmcoll_status (*revoke)(shmcoll_comm *comm);
    shmcoll_status (*agree)(shmcoll_comm *comm, uint32_t *flag);
    shmcoll_status (*mark_known_failed)(shmcoll_comm *comm, uint64_t *failed);
    shmcoll_status (*mark_agreed_failed)(shmcoll_comm *comm, uint64_t *failed);
    shmcoll_status (*shrink)(shmcoll_comm *comm, shmcoll_comm **survivors);
};

/* What a waiting rank owes the MPI underneath it. All null in the direct API. */
struct host_hooks {
    void (*progress)(void);
    /* An error if the host knows of a revocation of `comm`, or of a death on another node. */
    shmcoll_status (*find_fault)(const shmcoll_comm *comm);
    /* Makes sure that no other node waits for `comm`, which has failed with the last error. */
    void (*abandon)(const shmcoll_comm *comm);
    const struct recovery_calls *recovery;
};

struct job {
    struct segment segment;
    const struct settings *settings;
    struct host_hooks host;
    struct site site;
    unsigned generation;
    unsigned spins;          /* polls before a waiter takes the cold path */
    bool crowded, throttled; /* ranks outnumber the CPUs, or the cgroup's quota */
    _Atomic unsigned yields;
    _Atomic uint64_t next_sweep, last_spread, spread_pause;
    struct heartbeat heartbeat;
    struct progress_thread progress;
    struct crew *crew;
    struct cpus helper_cpus;
    struct settings *own_settings; /* to free, if options have made it its own */
    struct heap heap;
    shmcoll_comm *world; /* of this node */

    pthread_mutex_t lock; /* guards the rest; recursive, since a sweep runs the host's callbacks */
    struct board_stock stock;
    shmcoll_comm *open, *retired;
    shmcoll_comm *queuing; /* those that have had requests */
    shmcoll_request *spare_requests;
};

/*
 * Rank 0 creates the job, and the others attach to its descriptor. Each then enrols. Once all
 * have, each opens it. After any error, and at the end, a rank calls job_leave.
 */
shmcoll_status job_create(int size, const struct settings *settings, struct job **job);
shmcoll_status job_attach(int fd, int rank, const struct settings *settings, struct job **job);
shmcoll_status job_enrol(struct job *job, int size, int world_rank, struct host_hooks host);
void job_open(struct job *job);
void job_leave(struct job *job);
/* Moves the calling thread to where the job's helpers run. */
void job_settle_helper(void *job);
