/*
 * What one rank shows the others on one communicator:
 *
 *   struct board | RING slots
 *
 * Only the owner writes here, except where a field says otherwise.
 */
#pragma once

#include "group/bitmap.h"
#include "shm/inbox.h"
#include "shm/segment.h"

enum { RING = 32, SIGNATURE_HISTORY = 4, SPARES = 2, MAX_BOARDS = 1 << 22 /* on a node */ };

/* A small message travels with the key that announces it; a larger one leaves a buffer_ref here. */
struct slot {
    /* Stored with release after the rest; readers load it with acquire. */
    _Atomic uint64_t key;
    uint64_t signature; /* the call that sent it, and in the low bits an enum payload_mode */
    char payload[];
};

enum payload_mode {
    IN_SLOT,
    HANDED_OVER, /* in a pool buffer that its only reader may write next */
    SHARED_OUT,  /* in a pool buffer that stays with the sender */
    IN_WINDOW    /* in a spare buffer or its heap, which the receipt alone gives back */
};

struct buffer_ref {
    uint64_t offset;   /* of the bytes, in the segment */
    uint64_t stamp;    /* the buffer's state as posted */
    uint64_t skip;     /* where in the buffer the bytes begin */
    uint64_t streamed; /* so they are in no cache */
};

/* A rank's part in an agreement. Two alternate, so that a slow reader is never overtaken. */
struct ballot {
    _Atomic uint64_t round; /* stored with release after flag and value */
    uint32_t flag;
    uint64_t value;
    uint32_t proposed_flag; /* these two are published by a CAS on `decision` */
    uint64_t proposed_failed[BITMAP_WORDS(SHMCOLL_MAX_RANKS)];
};

enum revocation { NOT_REVOKED, ON_REQUEST, BY_INTERRUPT, BY_TIMEOUT };

struct board { /* NOLINT(clang-analyzer-optin.performance.Padding): lines are kept apart */
    /* Stored with release: the owner has read all messages for it whose key is below this. */
    alignas(LINE_PAIR) _Atomic uint64_t consumed;
    _Atomic uint64_t entered; /* calls begun; stored with release after the signature */
    _Atomic uint64_t signatures[SIGNATURE_HISTORY];
    _Atomic bool queued; /* the owner has requests, so ringing its doorbell may help */

    alignas(LINE_PAIR) _Atomic uint32_t generation; /* odd while the communicator is open */
    _Atomic uint32_t fault;                         /* stored with release after its text */
    _Atomic uint8_t revoked;                        /* an enum revocation */
    _Atomic uint32_t slept_on; /* a futex; set by any rank that sleeps until the owner moves */
    _Atomic int awaited; /* for `shmcoll status`: a world rank or -1, in which call, since when */
    _Atomic uint64_t awaited_call, awaited_since;
    _Atomic uint64_t across;   /* likewise: the signature of the running call across nodes, or 0 */
    _Atomic uint64_t decision; /* on rank 0's board, by any rank: round << 16 | proposer */
    /* Creation from a group: `invitation` publishes `board_id`, and readers count themselves off.
     */
    _Atomic uint64_t invitation, board_id, unread;
    _Atomic uint64_t splits, split_offers[2]; /* see split.c */
    int owner;
    uint8_t spares_committed; /* a bit each; they serve when the pool cannot, or should not */
    _Atomic bool writing;     /* into a peer's own memory; see kernel_copy.c */
    struct arrival { /* for the full report: when the owner came to its latest blocking calls */
        _Atomic uint64_t call, time;
    } arrivals[SIGNATURE_HISTORY];
    struct ballot ballots[2];
    char fault_text[ERROR_TEXT];
    struct inbox inbox;
};

/* Names an open board to other ranks: generation << 32 | index << 10 | member. Never 0. */
typedef uint64_t board_id;

INLINE int board_member(board_id id)
{
    return (int)(id % SHMCOLL_MAX_RANKS);
}

INLINE uint32_t board_generation(board_id id)
{
    return (uint32_t)(id >> 32);
}

INLINE uint32_t board_index(board_id id)
{
    return (uint32_t)id / SHMCOLL_MAX_RANKS;
}

INLINE size_t board_offset(const struct segment *segment, uint32_t index)
{
    return segment->geometry.boards_start + index * segment->geometry.board;
}

INLINE size_t spare_offset(const struct segment *segment, uint32_t index, unsigned spare)
{
    return segment->geometry.spares_start +
           ((size_t)index * SPARES + spare) * segment->geometry.spare;
}

/* Null if it cannot be mapped. */
INLINE struct board *board_named(const struct segment *segment, board_id id)
{
    return (struct board *)mapping_at(segment->mapping, board_offset(segment, board_index(id)));
}

/* This rank's boards that are free for reuse. The caller serialises access. */
struct board_stock {
    uint32_t *indexes;
    uint32_t count, reserved, mapped;
};

shmcoll_status board_open(const struct segment *segment, struct board_stock *stock, board_id *id);
/* Tells the other ranks that the owner will touch the communicator no more. */
void board_close(const struct segment *segment, board_id id);
/* For a closed board with empty slots, that no rank can still read. */
void board_restock(struct board_stock *stock, board_id id);
/* What a rank's first board_open returns, so that the world needs no exchange. */
board_id board_first_id(int member);
