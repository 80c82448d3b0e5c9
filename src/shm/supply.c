/* Chooses the buffer for a message that does not fit its slot. */
#include "shm/channel.h"

enum { STREAM_FROM = 1024, LONG_CIRCUIT_FROM = 2560 }; /* bytes */
enum { PROBE_EVERY = 16, FAR_NANOSECONDS = 75, FARNESS_MOST = 5 };

static bool take(struct claim *claim, struct buffer *buffer, uint64_t state, unsigned readers)
{
    const uint64_t stamp = state + CLAIM + readers;
    if (state & READERS ||
        !atomic_compare_exchange_strong_explicit(&buffer->state, &state, stamp,
                                                 memory_order_acquire, memory_order_relaxed))
        return false;
    *claim = (struct claim){ buffer, stamp, 0 };
    return true;
}

static bool is_unread(struct claim claim, uint64_t state)
{
    return state & READERS && state / CLAIM == claim.stamp / CLAIM;
}

void claim_abandon(struct claim claim)
{
    const uint64_t state = load_relaxed(&claim.buffer->state);
    if (is_unread(claim, state))
        store_release(&claim.buffer->state, state & ~(uint64_t)READERS);
}

static struct buffer *pool_buffer(const struct segment *segment, size_t index)
{
    return (struct buffer *)(segment_pool(segment, segment->rank) +
                             index * segment->geometry.buffer);
}

void pool_recover(const struct segment *segment, board_offer gone)
{
    for (size_t index = 0; index < segment->geometry.buffers; index++) {
        struct buffer *buffer = pool_buffer(segment, index);
        const struct claim claim = { buffer, load_acquire(&buffer->claimant_stamp), 0 };
        if (load_relaxed(&buffer->claimant) == gone)
            claim_abandon(claim);
    }
}

/* The stack only hints: a buffer's home rank may have taken it back. */
static bool take_warm(struct channel *channel, struct letter *letter, unsigned readers)
{
    struct supply *supply = &channel->supply;
    while (supply->warm_count) {
        const struct claim warm = supply->warm[supply->warm_top-- % WINDOW];
        supply->warm_count--;
        if (take(&letter->claim, warm.buffer, warm.stamp, readers)) {
            letter->claim.skip = warm.skip + letter->length <= channel->chunk ? warm.skip : 0;
            return true;
        }
    }
    return false;
}

/* The part of the pool that a rotation goes round. */
struct circuit {
    unsigned first, length;
    unsigned parts; /* of each buffer, which successive laps write */
};

/*
 * A line is several times cheaper to take back once it has dropped out of its reader's own cache,
 * so plain stores take a circuit longer than that. Streamed ones start at the end of the pool.
 */
static struct circuit circuit_for(const struct channel *channel, const struct letter *letter)
{
    const unsigned buffers = channel->segment->geometry.buffers;
    const unsigned few = (unsigned)min_size(WINDOW, (buffers + 1) / 2);
    if (letter->streams)
        return (struct circuit){ buffers - few, few, 1 };
    const bool shares_cpu = !channel->pace.enabled;
    if (letter->length < LONG_CIRCUIT_FROM || shares_cpu || buffers == few)
        return (struct circuit){ 0, few, 1 };
    const size_t parts = channel->chunk / round_up(letter->length, LINE_PAIR);
    return (struct circuit){ 0, buffers - few, (unsigned)parts };
}

/* A small message is written faster than its lines can be fetched, so fetch them ahead. */
static void prefetch_for_writing(const struct buffer *buffer, size_t bytes)
{
    __builtin_prefetch(buffer, 1);
    for (size_t at = 0; bytes < STREAM_FROM && at < bytes; at += CACHE_LINE)
        __builtin_prefetch(buffer->bytes + at, 1);
}

/* Takes the buffer whose turn it is, or else the next free one. */
static bool take_from_pool(struct channel *channel, struct letter *letter, unsigned turn,
                           unsigned readers)
{
    const struct segment *segment = channel->segment;
    const unsigned buffers = segment->geometry.buffers;
    if (buffers == 0)
        return false;
    const struct circuit circuit = circuit_for(channel, letter);
    const unsigned lap = turn / circuit.length, step = turn % circuit.length;
    unsigned index = circuit.first + step;
    for (unsigned tried = 0; tried < buffers; tried++, index = (index + 1) % buffers) {
        struct buffer *buffer = pool_buffer(segment, index);
        if (!take(&letter->claim, buffer, load_relaxed(&buffer->state), readers))
            continue;
        prefetch_for_writing(pool_buffer(segment, circuit.first + (step + 2) % circuit.length),
                             letter->length);
        if (circuit.parts > 1)
            letter->claim.skip = lap % circuit.parts * round_up(letter->length, LINE_PAIR);
        return true;
    }
    return false;
}

/* Other communicators can exhaust the pool, but only our own readers can hold up the spare. */
static bool take_spare(struct channel *channel, struct letter *letter)
{
    const struct segment *segment = channel->segment;
    struct board *board = channel->board;
    for (struct sent *sent = channel->sent; sent < channel->sent + RING; sent++)
        if (sent->holds_spare && !channel_was_read(channel, sent))
            return false;
    char *spare = mapping_at(segment->mapping, board->spare);
    if (!spare || (!board->spare_reserved &&
                   segment_reserve(segment, spare, board->spare, segment->geometry.spare))) {
        channel_break(channel, SHMCOLL_ERR_MEMORY);
        return false;
    }
    board->spare_reserved = true;
    letter->carriage = IN_WINDOW;
    letter->offset = board->spare;
    letter->bytes = spare;
    return true;
}

static bool take_next(struct channel *channel, struct letter *letter, unsigned readers)
{
    struct rotation *rotation =
        letter->streams ? &channel->supply.streamed : &channel->supply.cached;
    const unsigned turn = rotation->next % WINDOW;
    const struct claim last = rotation->claims[turn];
    const uint64_t state = last.buffer ? load_relaxed(&last.buffer->state) : 0;
    if (is_unread(last, state)) {
        const struct sent *sent = &channel->sent[rotation->slots[turn]];
        if (sent->claim.buffer == last.buffer && !channel_was_read(channel, sent))
            return false; /* a whole window ahead of the reader */
        claim_abandon(last);
    }
    if (!take_from_pool(channel, letter, rotation->next, readers))
        return take_spare(channel, letter);
    rotation->claims[turn] = letter->claim;
    rotation->slots[turn] = (uint8_t)slot_index(letter->key);
    rotation->next++;
    return true;
}

/*
 * Times one miss on a line that a reader keeps writing. Hypervisors move CPUs between dies at any
 * moment, so the topology cannot say.
 */
static void probe_distance(struct channel *channel, const struct peers *readers)
{
    struct supply *supply = &channel->supply;
    const unsigned pick = (unsigned)(channel->moves / PROBE_EVERY);
    const int rank = readers->count == EVERYONE ? (int)(pick % (unsigned)channel->size)
                                                : readers->rank[pick % readers->count];
    if (rank == channel->rank)
        return;
    struct peer *peer = &channel->peers[rank];
    /* Stores still on their way would pass for the clock's overhead, and hide the miss. */
    atomic_thread_fence(memory_order_seq_cst);
    const uint64_t start = clock_now(), before = clock_now();
    cpu_await_earlier();
    const uint64_t consumed = load_acquire(&peer->board->consumed);
    const uint64_t took = clock_now() - before, overhead = before - start;
    supply->probe_failed = consumed == peer->consumed; /* our own copy of the line answered */
    if (supply->probe_failed)
        return;
    peer->consumed = consumed;
    if (took > overhead + FAR_NANOSECONDS)
        supply->farness += supply->farness < FARNESS_MOST;
    else
        supply->farness -= supply->farness > 0;
}

bool channel_readers_are_far(struct channel *channel, const struct peers *readers)
{
    struct supply *supply = &channel->supply;
    if (supply->until_probe-- == 0) {
        supply->until_probe = PROBE_EVERY;
        probe_distance(channel, readers);
    }
    return 2 * supply->farness > FARNESS_MOST;
}

/* Taking a line back from another die costs more than writing it to memory. */
static bool should_stream(struct channel *channel, const struct peers *readers, size_t bytes,
                          enum flow flow)
{
    struct supply *supply = &channel->supply;
    supply->unanswered += supply->unanswered < 2 * WINDOW;
    const bool gets_no_warm_buffers =
        flow == FLOW_ONE_WAY || count_others(channel, readers) > 1 || supply->unanswered > WINDOW;
    return flow != FLOW_COMPUTED && bytes >= STREAM_FROM && gets_no_warm_buffers &&
           streaming_pays() && channel_readers_are_far(channel, readers);
}

bool channel_claim(struct channel *channel, struct letter *letter, const struct peers *readers,
                   enum flow flow)
{
    const unsigned count = count_others(channel, readers);
    letter->streams = should_stream(channel, readers, letter->length, flow);
    letter->carriage = count == 1 && !letter->streams ? HANDED_OVER : SHARED_OUT;
    if ((letter->streams || !take_warm(channel, letter, count)) &&
        !take_next(channel, letter, count)) {
        /* A waiting writer polls the probed line, so few probes miss. It has time for more. */
        if (channel->supply.probe_failed)
            channel->supply.until_probe = 0;
        return false;
    }
    struct buffer *buffer = letter->claim.buffer;
    if (!buffer)
        return true;
    store_relaxed(&buffer->claimant, channel->peers[channel->rank].offer);
    store_release(&buffer->claimant_stamp, letter->claim.stamp);
    letter->bytes = buffer->bytes + letter->claim.skip;
    letter->offset = (size_t)(letter->bytes - channel->base);
    return true;
}
