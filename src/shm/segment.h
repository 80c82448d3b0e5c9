/*
 * The one file that a node's ranks share: a sealed memfd, so that nothing outlives them.
 *
 *   header, members | a pool for each rank | all boards | their spares | a heap for each rank
 *
 * It is sparse, and only the header and the pools are always mapped.
 */
#pragma once

#include "base/settings.h"
#include "shm/mapping.h"
#include "topo/topology.h"

#include <pthread.h>

#define SEGMENT_NAME "shmcoll"

enum member_state { ABSENT, JOINING, ALIVE, LEFT, DEAD, EXPELLED };

/* A rank's record, which no collective touches unless it waits long. */
struct member {
    /* The owner moves it up to LEFT. Any rank may swap in DEAD or EXPELLED. */
    alignas(LINE_PAIR) _Atomic uint32_t state;
    _Atomic bool warned_about, reclaimed; /* won by the one rank that does it */
    _Atomic bool exiting;                 /* so the end of its process is no death */
    int pid, world_rank;                  /* the rest is written before ALIVE */
    struct place place;
    pthread_mutex_t life; /* robust, held by the heartbeat thread */
    /* Hints for ranks that share a CPU: where the owner ran, and which word must change for it. */
    alignas(LINE_PAIR) _Atomic int cpu_plus_one;
    alignas(LINE_PAIR) _Atomic uint64_t awaited_offset, awaited_value, meeting;
    /* Stored by the heartbeat thread. */
    alignas(LINE_PAIR) _Atomic uint64_t beats, beat_time;
    _Atomic uint32_t doorbell; /* a futex; any rank increments it */
    _Atomic bool mail_waits;   /* set by a sender that is held up by one of the owner's inboxes */
};

/* Sizes in bytes, the same on every rank. */
struct geometry {
    size_t cache_share; /* bytes that a rank can expect its caches to keep */
    size_t slot, slot_pitch, chunk, buffer, board, spare; /* of one */
    size_t pool, heap;                                    /* of a rank */
    size_t pools_start, boards_start, spares_start, heaps_start, total;
    uint32_t buffers, boards; /* the most that a rank has */
};

struct segment_header {
    uint64_t layout; /* all of this is written by rank 0 before anyone else can map it */
    int size, cpu_quota;
    struct geometry geometry;
    uint64_t settings[SETTINGS];
    struct topology topology;

    _Atomic uint64_t cpus[MAX_CPUS / 64]; /* the union of the ranks' bindings */
    _Atomic uint32_t boards;              /* how many have been handed out */
    _Atomic bool address_space_limited;   /* for some rank, so none maps another's heap */
    _Atomic uint32_t arrived, enrolled;   /* these four serve joining by name */
    _Atomic uint32_t verdict;
    _Atomic bool explained;
    char explanation[ERROR_TEXT];

    /* Incremented after any failure or revocation. Calls look no further while it stands still. */
    alignas(LINE_PAIR) _Atomic uint32_t alarm;
    struct member members[];
};

/* One rank's view. */
struct segment {
    struct segment_header *header;
    struct geometry geometry;
    int rank, size;
    struct mapping *mapping;
    struct heap *heap;
    struct placement {
        int mode; /* as in mbind, or -1 */
        unsigned long nodes;
        bool huge_pages;
    } placement;
};

shmcoll_status segment_create(struct segment *segment, int size, const struct settings *settings,
                              struct caches caches);
/* The largest piece of a message, for a node of `size` ranks. */
size_t chunk_for(int size, const struct settings *settings, struct caches caches);
/* Takes over `fd`, also on failure. */
shmcoll_status segment_attach(struct segment *segment, int fd, int rank);
void segment_detach(struct segment *segment);
/* Reads the size and the geometry from a segment's file. */
shmcoll_status segment_describe(struct segment *segment, int fd);

/* Places and commits this rank's pages at `offset`, which are mapped at `start`. */
shmcoll_status segment_reserve(const struct segment *segment, void *start, size_t offset,
                               size_t bytes);
bool address_space_is_limited(void);

INLINE size_t pool_offset(const struct segment *segment, int rank)
{
    return segment->geometry.pools_start + (size_t)rank * segment->geometry.pool;
}

INLINE char *segment_pool(const struct segment *segment, int rank)
{
    return (char *)segment->header + pool_offset(segment, rank);
}

INLINE size_t heap_offset(const struct segment *segment, int rank)
{
    return segment->geometry.heaps_start + (size_t)rank * segment->geometry.heap;
}

INLINE struct member *segment_member(const struct segment *segment, int rank)
{
    return &segment->header->members[rank];
}
