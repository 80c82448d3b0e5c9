/*
 * The one mapping that a node's ranks share: a sealed memfd, so that nothing outlives them.
 *
 *   header, members | rank 0: pool, boards, heap | rank 1: pool, boards, heap | ...
 *
 * It is sparse. A rank reserves its own pages before use, so a shortage is never a SIGBUS.
 */
#pragma once

#include "base/settings.h"
#include "topo/topology.h"

#include <pthread.h>

#define SEGMENT_NAME "shmcoll"

enum member_state { ABSENT, JOINING, ALIVE, LEFT, DEAD, EXPELLED };

/* A rank's record, which no collective touches unless it waits long. */
struct member {
    /* The owner moves it up to LEFT. Any rank may swap in DEAD or EXPELLED. */
    _Alignas(LINE_PAIR) _Atomic uint32_t state;
    _Atomic bool warned_about, reclaimed; /* won by the one rank that does it */
    _Atomic uint32_t boards;              /* how many the owner has ever reserved */
    int pid, world_rank;                  /* the rest is written before ALIVE */
    struct place place;
    pthread_mutex_t life; /* robust, held by the heartbeat thread */
    /* Hints for ranks that share a CPU: where the owner ran, and which word must change for it. */
    _Alignas(LINE_PAIR) _Atomic int cpu_plus_one;
    _Alignas(LINE_PAIR) _Atomic uint64_t awaited_offset, awaited_value, meeting;
    /* Stored by the heartbeat thread. */
    _Alignas(LINE_PAIR) _Atomic uint64_t beats, beat_time;
    _Atomic uint32_t doorbell; /* a futex; any rank increments it */
};

/* Sizes in bytes, the same on every rank. */
struct geometry {
    size_t header, region, total;
    size_t slot, slot_pitch, chunk, buffer, pool, board, heap_start, heap;
    uint32_t buffers, boards;
};

struct segment_header {
    uint64_t layout; /* all of this is written by rank 0 before anyone else can map it */
    int size, cpu_quota;
    struct geometry geometry;
    uint64_t settings[SETTINGS];
    struct topology topology;

    _Atomic uint64_t cpus[MAX_CPUS / 64]; /* the union of the ranks' bindings */
    _Atomic uint32_t arrived, enrolled;   /* these four serve joining by name */
    _Atomic uint32_t verdict;
    _Atomic bool explained;
    char explanation[ERROR_TEXT];

    /* Incremented after any failure or revocation. Calls look no further while it stands still. */
    _Alignas(LINE_PAIR) _Atomic uint32_t alarm;
    struct member members[];
};

/* One rank's view. */
struct segment {
    struct segment_header *header;
    struct geometry geometry;
    int fd, rank, size;
};

shmcoll_status segment_create(struct segment *segment, int size, const struct settings *settings);
/* Takes over `fd`, also on failure. */
shmcoll_status segment_attach(struct segment *segment, int fd, int rank);
void segment_detach(struct segment *segment);
bool segment_layout_matches(const struct segment_header *header);

shmcoll_status segment_reserve(const struct segment *segment, const void *start, size_t bytes);
/* Gives the pages back to the kernel; they then read as zeros. */
void segment_discard(const struct segment *segment, const void *start, size_t bytes);

INLINE char *segment_region(const struct segment *segment, int rank)
{
    return (char *)segment->header + segment->geometry.header +
           (size_t)rank * segment->geometry.region;
}

INLINE char *segment_heap(const struct segment *segment, int rank)
{
    return segment_region(segment, rank) + segment->geometry.heap_start;
}

INLINE struct member *segment_member(const struct segment *segment, int rank)
{
    return &segment->header->members[rank];
}
