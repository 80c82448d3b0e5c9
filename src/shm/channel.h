/*
 * One rank's end of a communicator's messages: the protocol alone, as docs/protocol.md explains it.
 * Nothing here waits for another rank. Algorithms use it through shm/policy/messages.h.
 *
 * 1. A message's key is (call, round). The key alone gives its slot on the writer's board, so
 *    ranks need not know how many messages the others send.
 * 2. The writer opens the slot once its previous readers are past it, fills it, and posts it.
 * 3. A reader peeks until the key is there, reads, releases, and publishes how far it has come.
 *
 * An algorithm posts in rising order of round and reads in rising order of round. It must get by
 * with one unread message a rank, since only the board's spare buffers are sure to be available.
 */
#pragma once

#include "shm/pool.h"
#include "shm/signature.h"

#include <string.h>

enum {
    ROUND_BITS = 40,
    MAX_PEERS = 62,
    EVERYONE = UINT16_MAX, /* as a count of peers */
    NOT_LISTED = UINT16_MAX,
    NOBODY = -1,
    SLOTS_A_CALL = 5,     /* so that a call of a few rounds stays clear of the next */
    SCRUB_CALLS = 1 << 21 /* keys keep 24 bits of the call; see channel_scrub */
};
static_assert(SHMCOLL_MAX_RANKS < EVERYONE && SHMCOLL_MAX_RANKS <= READERS, "ranks fit 16 bits");
static_assert(SHMCOLL_MAX_RANKS * RING < SCRUB_CALLS / 2, "no rank lags beyond the horizon");
static_assert(4 * SCRUB_CALLS <= 1 << (64 - ROUND_BITS), "an old key never passes for a new one");
static_assert(SLOTS_A_CALL % 2 && (1ull << ROUND_BITS) % RING == 0, "calls visit every slot");

struct peers {
    uint16_t count;
    uint16_t self; /* this rank's index in the list, or NOT_LISTED */
    uint16_t rank[MAX_PEERS];
};

struct peer {
    struct board *board;
    uint64_t consumed; /* a lower bound on board->consumed */
    board_id board_id;
};

/* What a slot of ours last carried. */
struct sent {
    uint64_t key;
    struct claim claim;
    uint8_t spares; /* the bit of the spare buffer that it took, if any */
    struct peers readers;
};

struct channel {
    struct board *board;
    struct peer *peers;
    const struct segment *segment;
    char *base;
    size_t slot_bytes, slot_pitch, chunk;
    int rank, size;

    uint64_t calls, call_key, signature;
    uint64_t moves;     /* messages posted or read, so that a waiter can tell progress */
    uint64_t last_move; /* attempts fail beyond it, so that a background step ends soon */
    const _Atomic uint32_t *alarm;
    uint32_t alarm_seen;
    shmcoll_status fault; /* it stays, unless it is local; the text is on the board */
    /* Under MPI a mismatch fails one call on the ranks that meet it, and later calls work. */
    bool forgiving, fault_is_local;
    bool sizes_may_differ; /* in this call, as far as a waiter can tell */
    bool exposed;          /* in this call, peers may write into the caller's memory */
    uint8_t spares;        /* how many it may use */

    /* Left by an attempt that could not proceed. */
    int awaited_writer, awaited_reader;
    uint64_t awaited_message, awaited_receipt;
    /* The last mismatch, since some are only a sender with less to send. */
    int mismatched_peer;
    uint64_t mismatched_signature;

    uint64_t last_posted; /* for the invariants */
    struct sent *sent;    /* by slot */
};

/* A message being written. Until it is given another place, its bytes go in the slot. */
struct outgoing {
    char *bytes;
    size_t length, offset; /* of the bytes, in the segment */
    struct slot *slot;
    uint64_t key;
    enum payload_mode mode;
    struct claim claim;
    uint8_t spares;
    bool may_stream, streams; /* its bytes are written past the caches */
};

/* `peers` holds the board ids, by rank, and `sent` has room for RING. */
void channel_init(struct channel *channel, const struct segment *segment, struct peer *peers,
                  struct sent *sent, int rank, int size);
/* Empties the slots and frees their buffers, once no rank can read them. */
void channel_clear(struct channel *channel);
void channel_scrub(struct channel *channel);
/* Fails every present and future call, on all ranks, with this thread's last error. */
COLD void channel_break(struct channel *channel, shmcoll_status status);
/* Likewise on this rank alone, which is leaving. What it has posted stays valid. */
COLD void channel_give_up(struct channel *channel, shmcoll_status status);
/* Like channel_break, but on a forgiving channel it fails only this call, on this rank. */
COLD void channel_disagree(struct channel *channel);
COLD void channel_mismatch(struct channel *channel, int peer, uint64_t theirs, uint64_t ours);
bool channel_ask_readers(struct channel *channel, const struct sent *sent);
/* Whether every message posted so far has been read. */
bool channel_drained(struct channel *channel);
/* Places a message in a spare buffer. Only this channel's own readers can hold those up. */
bool channel_take_spare(struct channel *channel, struct outgoing *outgoing);
/* Maps what a message IN_WINDOW points to, or breaks the channel. */
bool channel_map_message(struct channel *channel, const struct slot *slot);
/* Breaks the channel if what we just read IN_WINDOW may have been given back to the kernel. */
void channel_check_window(struct channel *channel, int peer, const struct slot *slot);

#ifdef OBSERVE_MESSAGES /* the simulator counts them, and lets ranks die at them */
void observe_post(const struct channel *channel, size_t bytes);
void observe_read(const struct channel *channel, int peer);
#else
#define observe_post(channel, bytes) ((void)(bytes))
#define observe_read(channel, peer) ((void)(peer))
#endif

INLINE bool key_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

/* Never 0, which marks an empty slot. */
INLINE uint64_t channel_key(const struct channel *channel, uint64_t round)
{
    INVARIANT(round + 2 < (uint64_t)1 << ROUND_BITS);
    return channel->call_key + round + 1;
}

INLINE uint64_t calls_later(uint64_t key, uint64_t calls)
{
    return key + (calls << ROUND_BITS);
}

INLINE unsigned slot_index(uint64_t key)
{
    return (unsigned)((key >> ROUND_BITS) * SLOTS_A_CALL + key) % RING;
}

INLINE struct slot *channel_slot(const struct channel *channel, struct board *board, uint64_t key)
{
    return (struct slot *)((char *)(board + 1) + slot_index(key) * channel->slot_pitch);
}

INLINE void channel_begin(struct channel *channel, uint64_t signature)
{
    const uint64_t call = ++channel->calls;
    channel->call_key = call << ROUND_BITS;
    channel->signature = signature;
#ifdef CHECK_INVARIANTS
    channel->last_posted = channel->call_key;
#endif
    /* For read_signature, which must never pair a call's number with another call's signature. */
    store_release(&channel->board->signatures[call % SIGNATURE_HISTORY], signature);
    store_release(&channel->board->entered, call);
    if (unlikely(call % SCRUB_CALLS == 0))
        channel_scrub(channel);
}

/* A receipt. Our reads stay before it, or a writer in channel_ask_readers would overwrite them. */
INLINE void channel_give_receipt(struct channel *channel, uint64_t key)
{
    INVARIANT(!key_before(key, load_relaxed(&channel->board->consumed)));
    store_release(&channel->board->consumed, key);
}

INLINE void channel_end(struct channel *channel)
{
    channel_give_receipt(channel, calls_later(channel->call_key, 1));
}

/* Publishes that we have released all our messages up to and including `round`. */
INLINE void channel_consumed(struct channel *channel, uint64_t round)
{
    channel_give_receipt(channel, channel_key(channel, round) + 1);
}

/* Fills only the part of `peers` that is read. */
INLINE const struct peers *one_peer(struct peers *peers, int rank)
{
    peers->count = 1;
    peers->self = NOT_LISTED;
    peers->rank[0] = (uint16_t)rank;
    return peers;
}

INLINE unsigned count_others(const struct channel *channel, const struct peers *peers)
{
    INVARIANT(peers->count == EVERYONE || peers->count <= MAX_PEERS);
    return peers->count == EVERYONE ? (unsigned)channel->size - 1
                                    : peers->count - (unsigned)(peers->self != NOT_LISTED);
}

/* Most slots have one reader, whose progress we know from its own messages. */
INLINE bool channel_was_read(struct channel *channel, const struct sent *sent)
{
    return (sent->readers.count == 1 &&
            key_before(sent->key, channel->peers[sent->readers.rank[0]].consumed)) ||
           channel_ask_readers(channel, sent);
}

/* Whether the slot for `round` is free. Nothing is changed until the message is posted. */
INLINE bool channel_open(struct channel *channel, uint64_t round, size_t bytes,
                         struct outgoing *outgoing)
{
    const uint64_t key = channel_key(channel, round);
    if (!channel_was_read(channel, &channel->sent[slot_index(key)]) ||
        unlikely(channel->moves > channel->last_move))
        return false;
    struct slot *slot = channel_slot(channel, channel->board, key);
    *outgoing = (struct outgoing){ slot->payload,     bytes, 0,     slot, key, IN_SLOT,
                                   { nullptr, 0, 0 }, 0,     false, false };
    return true;
}

INLINE bool fits_slot(const struct channel *channel, size_t bytes)
{
    return bytes <= channel->slot_bytes - sizeof(struct slot);
}

/* Notes who must read the message, once its bytes have their place. */
INLINE void channel_address(struct channel *channel, const struct outgoing *outgoing,
                            const struct peers *readers)
{
    struct sent *sent = &channel->sent[slot_index(outgoing->key)];
    const unsigned others = count_others(channel, readers);
    INVARIANT(outgoing->length <= channel->chunk);
    sent->key = outgoing->key;
    sent->spares = outgoing->spares;
    sent->claim.buffer = outgoing->claim.buffer;
    if (outgoing->claim.buffer)
        sent->claim.stamp = outgoing->claim.stamp;
    if (others == 1 && readers->count == EVERYONE)
        one_peer(&sent->readers, !channel->rank);
    else if (others == 1)
        one_peer(&sent->readers, readers->rank[readers->self == 0]);
    else
        sent->readers = *readers;
}

INLINE void channel_post(struct channel *channel, const struct outgoing *outgoing,
                         uint64_t signature)
{
    struct slot *slot = outgoing->slot;
#ifdef CHECK_INVARIANTS
    INVARIANT(key_before(channel->last_posted, outgoing->key));
    channel->last_posted = outgoing->key;
#endif
    if (outgoing->mode != IN_SLOT) {
        /* Field by field: a copy made on the stack would stall until the payload has landed. */
        volatile struct buffer_ref *ref = (struct buffer_ref *)slot->payload;
        ref->offset = outgoing->offset;
        ref->stamp = outgoing->claim.stamp;
        ref->skip = outgoing->claim.skip;
        ref->streamed = outgoing->streams;
    }
    observe_post(channel, outgoing->length);
    slot->signature = signature | outgoing->mode;
    store_release(&slot->key, outgoing->key); /* publishes the bytes to channel_peek */
    channel->moves++;
}

INLINE enum payload_mode slot_mode(const struct slot *slot)
{
    return (enum payload_mode)(slot->signature & MODE_BITS);
}

INLINE struct buffer_ref slot_ref(const struct slot *slot)
{
    struct buffer_ref ref;
    memcpy(&ref, slot->payload, sizeof ref);
    return ref;
}

INLINE struct buffer *ref_buffer(const struct channel *channel, struct buffer_ref ref)
{
    return (struct buffer *)(channel->base + ref.offset - ref.skip) - 1;
}

/* The message of `round` from `peer`. Null if it has not come, or mismatches. */
INLINE const struct slot *channel_peek(struct channel *channel, int peer, uint64_t round,
                                       uint64_t signature)
{
    const uint64_t key = channel_key(channel, round);
    struct peer *from = &channel->peers[peer];
    const struct slot *slot = channel_slot(channel, from->board, key);
    INVARIANT(!key_before(key, load_relaxed(&channel->board->consumed)));
    if (load_acquire(&slot->key) != key) { /* keeps our reads after channel_post's stores */
        channel->awaited_writer = peer;
        channel->awaited_message = key;
        return nullptr;
    }
    if (unlikely(channel->moves > channel->last_move))
        return nullptr;
    if (unlikely((slot->signature ^ signature) > MODE_BITS)) {
        channel_mismatch(channel, peer, slot->signature, signature);
        return nullptr;
    }
    if (unlikely(slot_mode(slot) == IN_WINDOW) && !channel_map_message(channel, slot))
        return nullptr;
    if (key_before(from->consumed, channel->call_key))
        from->consumed = channel->call_key; /* it has finished all earlier calls */
    return slot;
}

INLINE const char *channel_bytes(const struct channel *channel, const struct slot *slot)
{
    if (slot_mode(slot) == IN_SLOT)
        return slot->payload;
    return likely(slot_mode(slot) != IN_WINDOW)
               ? channel->base + slot_ref(slot).offset
               : mapping_at(channel->segment->mapping, slot_ref(slot).offset);
}

/* Ends our reading of a message. */
INLINE void channel_release(struct channel *channel, int peer, const struct slot *slot)
{
    observe_read(channel, peer);
    channel->moves++;
    if (unlikely(slot_mode(slot) == IN_WINDOW))
        channel_check_window(channel, peer, slot);
    else if (slot_mode(slot) != IN_SLOT)
        buffer_release(ref_buffer(channel, slot_ref(slot)), slot_ref(slot).stamp);
}
