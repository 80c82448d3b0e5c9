/* Chooses the buffer for a message that does not fit its slot. */
#include "data/copy.h"
#include "shm/policy/policy.h"

enum { STREAM_FROM = 1024, LONG_CIRCUIT_FROM = 2560 }; /* bytes */
enum { PROBE_EVERY = 16, FAR_NANOSECONDS = 75, FARNESS_MOST = 5 };

static bool take(const struct channel *channel, struct outgoing *outgoing, struct buffer *buffer,
                 uint64_t state, unsigned readers)
{
    return buffer_claim(&outgoing->claim, buffer, state, readers,
                        channel->peers[channel->rank].board_id);
}

/* The stack only hints: a buffer's home rank may have taken it back. */
static bool take_warm(struct channel *channel, struct outgoing *outgoing, unsigned readers)
{
    struct buffer_choice *choice = &policy_of(channel)->buffers;
    while (choice->warm_count) {
        const struct claim warm = choice->warm[choice->warm_top-- % WINDOW];
        choice->warm_count--;
        if (take(channel, outgoing, warm.buffer, warm.stamp, readers)) {
            outgoing->claim.skip = warm.skip + outgoing->length <= channel->chunk ? warm.skip : 0;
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
static struct circuit circuit_for(const struct channel *channel, const struct outgoing *outgoing)
{
    const unsigned buffers = channel->segment->geometry.buffers;
    const unsigned few = (unsigned)min_size(WINDOW, (buffers + 1) / 2);
    if (outgoing->streams)
        return (struct circuit){ buffers - few, few, 1 };
    const bool shares_cpu = !policy_of(channel)->pace.enabled;
    if (outgoing->length < LONG_CIRCUIT_FROM || shares_cpu || buffers == few)
        return (struct circuit){ 0, few, 1 };
    const size_t parts = channel->chunk / round_up(outgoing->length, LINE_PAIR);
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
static bool take_from_pool(struct channel *channel, struct outgoing *outgoing, unsigned turn,
                           unsigned readers)
{
    const struct segment *segment = channel->segment;
    const unsigned buffers = segment->geometry.buffers;
    if (buffers == 0)
        return false;
    const struct circuit circuit = circuit_for(channel, outgoing);
    const unsigned lap = turn / circuit.length, step = turn % circuit.length;
    unsigned index = circuit.first + step;
    for (unsigned tried = 0; tried < buffers; tried++, index = (index + 1) % buffers) {
        struct buffer *buffer = pool_buffer(segment, index);
        if (!take(channel, outgoing, buffer, load_relaxed(&buffer->state), readers))
            continue;
        prefetch_for_writing(pool_buffer(segment, circuit.first + (step + 2) % circuit.length),
                             outgoing->length);
        if (circuit.parts > 1)
            outgoing->claim.skip = lap % circuit.parts * round_up(outgoing->length, LINE_PAIR);
        return true;
    }
    return false;
}

static bool take_next(struct channel *channel, struct outgoing *outgoing, unsigned readers)
{
    struct rotation *rotation = outgoing->streams ? &policy_of(channel)->buffers.streamed
                                                  : &policy_of(channel)->buffers.cached;
    const unsigned turn = rotation->next % WINDOW;
    const struct claim last = rotation->claims[turn];
    const uint64_t state = last.buffer ? load_relaxed(&last.buffer->state) : 0;
    if (claim_is_unread(last, state)) {
        const struct sent *sent = &channel->sent[rotation->slots[turn]];
        if (sent->claim.buffer == last.buffer && !channel_was_read(channel, sent))
            return false; /* a whole window ahead of the reader */
        claim_abandon(last);
    }
    if (!take_from_pool(channel, outgoing, rotation->next, readers))
        return channel_take_spare(channel, outgoing);
    rotation->claims[turn] = outgoing->claim;
    rotation->slots[turn] = (uint8_t)slot_index(outgoing->key);
    rotation->next++;
    return true;
}

/*
 * Times one miss on a line that a reader keeps writing. Hypervisors move CPUs between dies at any
 * moment, so the topology cannot say.
 */
static void probe_distance(struct channel *channel, const struct peers *readers)
{
    struct buffer_choice *choice = &policy_of(channel)->buffers;
    const unsigned pick = (unsigned)(channel->moves / PROBE_EVERY);
    if (readers->count == 0)
        return;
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
    choice->probe_failed = consumed == peer->consumed; /* our own copy of the line answered */
    if (choice->probe_failed)
        return;
    peer->consumed = consumed;
    if (took > overhead + FAR_NANOSECONDS)
        choice->farness += choice->farness < FARNESS_MOST;
    else
        choice->farness -= choice->farness > 0;
}

bool readers_are_far(struct channel *channel, const struct peers *readers)
{
    struct buffer_choice *choice = &policy_of(channel)->buffers;
    if (choice->until_probe-- == 0) {
        choice->until_probe = PROBE_EVERY;
        probe_distance(channel, readers);
    }
    return 2 * choice->farness > FARNESS_MOST;
}

/* Taking a line back from another die can cost more than writing it to memory. */
static bool may_stream(struct channel *channel, const struct peers *readers, size_t bytes,
                       enum flow flow)
{
    struct buffer_choice *choice = &policy_of(channel)->buffers;
    choice->unanswered += choice->unanswered < 2 * WINDOW;
    const bool gets_no_warm_buffers =
        flow == FLOW_ONE_WAY || count_others(channel, readers) > 1 || choice->unanswered > WINDOW;
    return flow != FLOW_COMPUTED && bytes >= STREAM_FROM && gets_no_warm_buffers &&
           readers_are_far(channel, readers);
}

static void copy_outward(char *to, const char *from, size_t bytes)
{
    copy_on(OUTWARD, to, from, bytes);
}

/* A run must go round its circuit before it counts. */
void write_one_way(struct channel *channel, const struct outgoing *outgoing, const char *from)
{
    struct chooser *chooser = &policy_of(channel)->buffers.streaming;
    copy_kernel *copy = outgoing->streams ? kernels->copies[COPY_STREAMED] : copy_outward;
    if (likely(chooser->resting)) {
        chooser_rest(chooser);
        copy(outgoing->bytes, from, outgoing->length);
        return;
    }
    const uint32_t cost = copy_timed(copy, outgoing->bytes, from, outgoing->length);
    /* Streaming must also make up for its readers going to memory. */
    chooser_score(chooser, (struct contest){ 2, WINDOW },
                  outgoing->streams ? cost + cost / 4 : cost);
}

/* A reader always gets the same buffer, so it maps only a few pages of each rank's pool. */
static bool take_readers_own(struct channel *channel, struct outgoing *outgoing, int reader)
{
    const unsigned buffers = channel->segment->geometry.buffers;
    if (buffers == 0)
        return channel_take_spare(channel, outgoing);
    struct buffer *buffer = pool_buffer(channel->segment, (unsigned)reader % buffers);
    const uint64_t state = load_relaxed(&buffer->state);
    if (take(channel, outgoing, buffer, state, 1))
        return true;
    for (const struct sent *sent = channel->sent; sent < channel->sent + RING; sent++)
        if (sent->claim.buffer == buffer && claim_is_unread(sent->claim, state) &&
            !channel_was_read(channel, sent))
            return false;
    return take(channel, outgoing, buffer, load_relaxed(&buffer->state), 1) ||
           channel_take_spare(channel, outgoing);
}

static bool take_for_few(struct channel *channel, struct outgoing *outgoing,
                         const struct peers *readers, enum flow flow)
{
    const unsigned count = count_others(channel, readers);
    struct buffer_choice *choice = &policy_of(channel)->buffers;
    outgoing->may_stream = may_stream(channel, readers, outgoing->length, flow);
    outgoing->streams = outgoing->may_stream && choice->streaming.way;
    if (count == 1 && !outgoing->streams && channel->size <= FEW_RANKS)
        outgoing->mode = HANDED_OVER;
    if ((!outgoing->streams && take_warm(channel, outgoing, count)) ||
        take_next(channel, outgoing, count))
        return true;
    /* A waiting writer polls the probed line, so few probes miss. It has time for more. */
    if (choice->probe_failed)
        choice->until_probe = 0;
    return false;
}

bool choose_buffer(struct channel *channel, struct outgoing *outgoing, const struct peers *readers,
                   enum flow flow)
{
    if (count_others(channel, readers) > FEW_RANKS)
        return channel_take_spare(channel, outgoing);
    outgoing->mode = SHARED_OUT;
    if (flow == FLOW_TO_EACH && readers->count == 1
            ? !take_readers_own(channel, outgoing, readers->rank[0])
            : !take_for_few(channel, outgoing, readers, flow))
        return false;
    if (outgoing->claim.buffer) {
        outgoing->bytes = outgoing->claim.buffer->bytes + outgoing->claim.skip;
        outgoing->offset = (size_t)(outgoing->bytes - channel->base);
    }
    return true;
}
