/*
 * One rank's end of a communicator's messages. Nothing here waits for another rank.
 *
 * 1. A message's key is (call, round). The key alone gives its slot on the writer's board, so
 *    ranks need not know how many messages the others send.
 * 2. The writer opens a letter once the slot's previous readers are past it, fills it, posts it.
 * 3. A reader peeks until the key is there, reads, releases, and publishes how far it has come.
 *
 * An algorithm posts in rising order of round and reads in rising order of round. It must get by
 * with one unread message a rank, since only the board's spare buffer is sure to be available.
 */
#pragma once

#include "data/copy.h"
#include "shm/board.h"
#include "shm/pace.h"
#include "shm/signature.h"

enum {
    ROUND_BITS = 40,
    MAX_PEERS = 62,
    EVERYONE = UINT16_MAX, /* as a count of peers */
    NOT_LISTED = UINT16_MAX,
    NOBODY = -1,
    WRITE_AHEAD = 2,      /* calls */
    WINDOW = 16,          /* buffers that a writer may be ahead by */
    SCRUB_CALLS = 1 << 21 /* keys keep 24 bits of the call; see channel_scrub */
};

struct peers {
    uint16_t count;
    uint16_t self; /* this rank's index in the list, or NOT_LISTED */
    uint16_t rank[MAX_PEERS];
};

struct peer {
    struct board *board;
    uint64_t consumed; /* a lower bound on board->consumed */
    board_offer offer;
};

struct claim {
    struct buffer *buffer;
    uint64_t stamp;
    size_t skip; /* as in the parcel */
};

/* What a slot of ours last carried. */
struct sent {
    uint64_t key;
    struct claim claim;
    bool holds_spare;
    struct peers readers;
};

/* Pool buffers that are written in turn, each with the slot that it last went through. */
struct rotation {
    struct claim claims[WINDOW];
    uint8_t slots[WINDOW];
    unsigned next;
};

/* The buffers that a channel writes next. */
struct supply {
    /* Buffers we last read: their lines are here already, so writing them costs no transfer. */
    struct claim warm[WINDOW];
    unsigned warm_top, warm_count;
    /* Streaming stores are slow on lines that any cache holds dirty, so the two keep apart. */
    struct rotation cached, streamed;
    int unanswered;   /* rises as we send buffers, and falls faster as we receive them */
    unsigned farness; /* rises as probes find a reader on another die */
    unsigned until_probe;
    bool probe_failed; /* the last one found its line in our own cache */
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
    /* Messages in a row that we posted without reading one, or read without having to wait. */
    unsigned posts_in_a_row, reads_in_a_row;
    uint64_t last_post, last_lead_check; /* calls */
    const _Atomic uint32_t *alarm;
    uint32_t alarm_seen;
    shmcoll_status fault; /* it stays, unless forgiven; the text is on the board */
    /* Under MPI a mismatch fails one call on the ranks that meet it, and later calls work. */
    bool forgiving, fault_is_local;
    bool sizes_may_differ; /* in this call, as far as a waiter can tell */
    /* The last mismatch, since some are only a sender with less to send. */
    int mismatched_peer;
    uint64_t mismatched_signature;

    /* Left by an attempt that could not proceed. */
    int awaited_writer, awaited_reader;
    uint64_t awaited_message, awaited_receipt;

    struct pace pace;
    struct supply supply;
    struct sent sent[RING];
};

/* What the writer knows of a message's surroundings. */
enum flow {
    FLOW_COMPUTED, /* folded or packed into place, so it cannot stream */
    FLOW_COPIED,
    FLOW_ONE_WAY /* a long run of copies, with nothing coming back */
};

/* A message being written. */
struct letter {
    char *bytes;
    size_t length, offset; /* of the bytes, in the segment */
    struct slot *slot;
    uint64_t key;
    enum carriage carriage;
    struct claim claim;
    bool streams; /* its bytes should be written past the caches */
};

/* `peers` holds the offers, by rank. */
void channel_init(struct channel *channel, const struct segment *segment, struct peer *peers,
                  int rank, int size);
/* Empties the slots and frees their buffers, once no rank can read them. */
void channel_clear(struct channel *channel);
void channel_scrub(struct channel *channel);
/* Fails every present and future call, on all ranks, with this thread's last error. */
COLD void channel_break(struct channel *channel, shmcoll_status status);
/* Like channel_break, but on a forgiving channel it fails only this call, on this rank. */
COLD void channel_disagree(struct channel *channel);
COLD void channel_mismatch(struct channel *channel, int peer, uint64_t theirs, uint64_t ours);
/* Maps what a message IN_WINDOW points to, or breaks the channel. */
bool channel_map_message(struct channel *channel, const struct slot *slot);
/* Breaks the channel if what we just read IN_WINDOW may have been given back to the kernel. */
void channel_check_window(struct channel *channel, int peer, const struct slot *slot);
bool channel_ask_readers(struct channel *channel, const struct sent *sent);
/* Whether every message posted so far has been read. */
bool channel_drained(struct channel *channel);
/* Whether lines seem to cross between dies. It may change how bytes move, never a result. */
bool channel_readers_are_far(struct channel *channel, const struct peers *readers);
/* Finds a buffer for the letter, or returns false. */
bool channel_claim(struct channel *channel, struct letter *letter, const struct peers *readers,
                   enum flow flow);
/* Frees a buffer that its readers will never release. Harmless if they have. */
void claim_abandon(struct claim claim);
/* Call once no rank can read a board whose owner is gone: frees our buffers that it had claimed. */
void pool_recover(const struct segment *segment, board_offer gone);

/* In a run of one-way calls, starts fetching the lines that later calls will need. */
void channel_read_ahead(struct channel *channel, int peer, const struct slot *slot, size_t bytes);

#ifdef OBSERVE_MESSAGES /* the simulator prices the lines that move */
void observe_post(const struct channel *channel, const struct slot *slot, size_t bytes);
void observe_read(const struct channel *channel, int peer, const struct slot *slot, size_t bytes);
#else
#define observe_post(channel, slot, bytes) ((void)(bytes))
#define observe_read(channel, peer, slot, bytes) ((void)(peer), (void)(bytes))
#endif

INLINE bool key_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

/* Never 0, which marks an empty slot. */
INLINE uint64_t channel_key(const struct channel *channel, uint64_t round)
{
    return channel->call_key + round + 1;
}

INLINE uint64_t calls_later(uint64_t key, uint64_t calls)
{
    return key + (calls << ROUND_BITS);
}

/* Calls lie five slots apart, so that one of a few rounds stays clear of the next. */
INLINE unsigned slot_index(uint64_t key)
{
    return (unsigned)((key >> ROUND_BITS) * 5 + key) % RING;
}

INLINE struct slot *channel_slot(const struct channel *channel, struct board *board, uint64_t key)
{
    return (struct slot *)((char *)(board + 1) + slot_index(key) * channel->slot_pitch);
}

/* Where in a slot the line with a payload's last byte begins. */
INLINE size_t last_line(size_t payload)
{
    return (sizeof(struct slot) + payload - 1) / CACHE_LINE * CACHE_LINE;
}

INLINE void channel_begin(struct channel *channel, uint64_t signature)
{
    const uint64_t call = ++channel->calls;
    channel->call_key = call << ROUND_BITS;
    channel->signature = signature;
    store_release(&channel->board->signatures[call % SIGNATURE_HISTORY], signature);
    store_release(&channel->board->entered, call);
    if (unlikely(call % SCRUB_CALLS == 0))
        channel_scrub(channel);
}

INLINE void channel_end(struct channel *channel)
{
    store_release(&channel->board->consumed, calls_later(channel->call_key, 1));
    pace_end_call(&channel->pace, channel->posts_in_a_row == 1);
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

/* Takes the slot for `round`. With `lent`, an offset, the letter points there instead of holding
 * bytes. */
INLINE bool channel_open_for(struct channel *channel, uint64_t round, size_t bytes, size_t lent,
                             enum flow flow, const struct peers *readers, struct letter *letter)
{
    const uint64_t key = channel_key(channel, round);
    struct sent *sent = &channel->sent[slot_index(key)];
    if (!channel_was_read(channel, sent) || unlikely(channel->moves > channel->last_move))
        return false;
    const unsigned others = count_others(channel, readers);
    struct slot *slot = channel_slot(channel, channel->board, key);
    *letter =
        (struct letter){ slot->payload, bytes, lent, slot, key, IN_SLOT, { NULL, 0, 0 }, false };
    if (lent) {
        letter->carriage = IN_WINDOW;
    } else if (bytes > channel->slot_bytes - sizeof *slot &&
               !channel_claim(channel, letter, readers, flow)) {
        return false;
    }
    sent->key = key;
    sent->holds_spare = letter->carriage == IN_WINDOW && !lent;
    sent->claim.buffer = letter->claim.buffer;
    if (letter->claim.buffer)
        sent->claim.stamp = letter->claim.stamp;
    if (others == 1 && readers->count == EVERYONE)
        one_peer(&sent->readers, !channel->rank);
    else if (others == 1)
        one_peer(&sent->readers, readers->rank[readers->self == 0]);
    else
        sent->readers = *readers;
    return true;
}

INLINE bool channel_open(struct channel *channel, uint64_t round, size_t bytes,
                         const struct peers *readers, struct letter *letter)
{
    return channel_open_for(channel, round, bytes, 0, FLOW_COMPUTED, readers, letter);
}

/*
 * Takes back the lines that a like message will need, so that its stores land at once. In falling
 * order, since a rising run sets off the processor's own prefetcher, which gets in the way.
 */
INLINE void channel_write_ahead(const struct channel *channel, const struct letter *letter)
{
    const uint64_t key = calls_later(letter->key, WRITE_AHEAD);
    const struct sent *sent = &channel->sent[slot_index(key)];
    if (sent->readers.count == 1 &&
        !key_before(sent->key, channel->peers[sent->readers.rank[0]].consumed))
        return; /* its reader may still need them */
    const char *slot = (const char *)channel_slot(channel, channel->board, key);
    for (size_t at = letter->carriage == IN_SLOT ? last_line(letter->length) : 0; at;
         at -= CACHE_LINE)
        __builtin_prefetch(slot + at, 1);
    __builtin_prefetch(slot, 1);
}

INLINE void channel_post(struct channel *channel, const struct letter *letter, uint64_t signature)
{
    struct slot *slot = letter->slot;
    if (letter->carriage != IN_SLOT) {
        /* Field by field: a copy made on the stack would stall until the payload has landed. */
        volatile struct parcel *parcel = (struct parcel *)slot->payload;
        parcel->offset = letter->offset;
        parcel->stamp = letter->claim.stamp;
        parcel->skip = letter->claim.skip;
        parcel->streamed = letter->streams;
    }
    observe_post(channel, slot, letter->length);
    slot->signature = signature | letter->carriage;
    pace_store(&channel->pace, &slot->key, letter->key, channel->posts_in_a_row++ == 0);
    channel->moves++;
    channel->reads_in_a_row = 0;
    channel->last_post = channel->calls;
    channel_write_ahead(channel, letter);
}

INLINE struct parcel slot_parcel(const struct slot *slot)
{
    struct parcel parcel;
    memcpy(&parcel, slot->payload, sizeof parcel);
    return parcel;
}

INLINE struct buffer *parcel_buffer(const struct channel *channel, struct parcel parcel)
{
    return (struct buffer *)(channel->base + parcel.offset - parcel.skip) - 1;
}

/* The message of `round` from `peer`, about `bytes` long. NULL if it has not come or mismatches. */
INLINE const struct slot *channel_peek(struct channel *channel, int peer, uint64_t round,
                                       uint64_t signature, size_t bytes)
{
    const uint64_t key = channel_key(channel, round);
    struct peer *from = &channel->peers[peer];
    const struct slot *slot = channel_slot(channel, from->board, key);
    pace_before_look(&channel->pace);
    /* The lines after the key's travel beside it, not after it. */
    for (size_t at = last_line(bytes); at && at < channel->slot_bytes; at -= CACHE_LINE)
        __builtin_prefetch((const char *)slot + at);
    if (load_acquire(&slot->key) != key) {
        channel->pace.misses++;
        channel->reads_in_a_row = 0;
        channel->awaited_writer = peer;
        channel->awaited_message = key;
        return NULL;
    }
    if (unlikely(channel->moves > channel->last_move))
        return NULL;
    if (unlikely((slot->signature ^ signature) > CARRIAGE_BITS)) {
        channel_mismatch(channel, peer, slot->signature, signature);
        return NULL;
    }
    if (unlikely((slot->signature & CARRIAGE_BITS) == IN_WINDOW) &&
        !channel_map_message(channel, slot))
        return NULL;
    if (key_before(from->consumed, channel->call_key))
        from->consumed = channel->call_key;               /* it has finished all earlier calls */
    if ((slot->signature & CARRIAGE_BITS) == HANDED_OVER) /* for the release, and our own claim */
        __builtin_prefetch(parcel_buffer(channel, slot_parcel(slot)), 1);
    if (bytes >= channel->chunk / 2) /* a next piece is likely */
        __builtin_prefetch(channel_slot(channel, from->board, key + 1));
    return slot;
}

/* Starts fetching a slot, so that the misses on several overlap. */
INLINE void channel_expect(const struct channel *channel, int peer, uint64_t round)
{
    __builtin_prefetch(
        channel_slot(channel, channel->peers[peer].board, channel_key(channel, round)));
}

INLINE const char *channel_bytes(const struct channel *channel, const struct slot *slot)
{
    const enum carriage carriage = (enum carriage)(slot->signature & CARRIAGE_BITS);
    if (carriage == IN_SLOT)
        return slot->payload;
    return likely(carriage != IN_WINDOW)
               ? channel->base + slot_parcel(slot).offset
               : mapping_at(channel->segment->mapping, slot_parcel(slot).offset);
}

INLINE bool slot_was_streamed(const struct slot *slot)
{
    return (slot->signature & CARRIAGE_BITS) == SHARED_OUT && slot_parcel(slot).streamed;
}

/* Ends our reading of a message, `bytes` of which we needed. */
INLINE void channel_release(struct channel *channel, int peer, const struct slot *slot,
                            size_t bytes)
{
    const enum carriage carriage = (enum carriage)(slot->signature & CARRIAGE_BITS);
    observe_read(channel, peer, slot, bytes);
    channel->moves++;
    channel->posts_in_a_row = 0;
    if (unlikely(++channel->reads_in_a_row > 3) && channel->last_post != channel->calls)
        channel_read_ahead(channel, peer, slot, bytes);
    if (carriage == IN_SLOT)
        return;
    if (unlikely(carriage == IN_WINDOW)) {
        channel_check_window(channel, peer, slot);
        return;
    }
    const struct parcel parcel = slot_parcel(slot);
    struct buffer *buffer = parcel_buffer(channel, parcel);
    if ((parcel.stamp & READERS) > 1)
        atomic_fetch_sub_explicit(&buffer->state, 1, memory_order_release);
    else
        store_release(&buffer->state, parcel.stamp - 1);
    struct supply *supply = &channel->supply;
    supply->unanswered = supply->unanswered > 2 ? supply->unanswered - 2 : 0;
    if (carriage != HANDED_OVER)
        return;
    supply->warm[++supply->warm_top % WINDOW] =
        (struct claim){ buffer, parcel.stamp - 1, parcel.skip };
    supply->warm_count += supply->warm_count < WINDOW;
}

/* Publishes that we have released all our messages up to and including `round`. */
INLINE void channel_consumed(struct channel *channel, uint64_t round)
{
    store_release(&channel->board->consumed, channel_key(channel, round) + 1);
}
