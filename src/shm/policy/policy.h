/* What a channel has learnt about moving its bytes. It may change speed, but never a result. */
#pragma once

#include "base/chooser.h"
#include "shm/channel.h"
#include "shm/policy/pace.h"

enum { WINDOW = 16 }; /* buffers that a writer may be ahead by */

/* Beyond so many ranks, no buffer has a count that they all write, and none wanders among them. */
enum { FEW_RANKS = 16 };

/* Pool buffers that are written in turn, each with the slot that it last went through. */
struct rotation {
    struct claim claims[WINDOW];
    uint8_t slots[WINDOW];
    unsigned next;
};

/* The buffers that a channel writes next. */
struct buffer_choice {
    /* Buffers we last read: their lines are here already, so writing them costs no transfer. */
    struct claim warm[WINDOW];
    unsigned warm_top, warm_count;
    /* Streaming stores are slow on lines that any cache holds dirty, so the two keep apart. */
    struct rotation cached, streamed;
    struct chooser streaming; /* way 1 streams */
    int unanswered;           /* rises as we send buffers, and falls faster as we receive them */
    unsigned farness;         /* rises as probes find a reader on another die */
    unsigned until_probe;
    bool probe_failed; /* the last one found its line in our own cache */
};

struct policy {
    /* Messages in a row that we posted without reading one, or read without having to wait. */
    unsigned posts_in_a_row, reads_in_a_row;
    uint64_t last_post, last_lead_check; /* calls */
    struct pace pace;
    struct buffer_choice buffers;
};

/* Whoever holds a channel holds its policy right after it. */
INLINE struct policy *policy_of(const struct channel *channel)
{
    return (struct policy *)(channel + 1);
}

/* What the writer knows of a message's surroundings. */
enum flow {
    FLOW_COMPUTED, /* folded or packed into place, so it cannot stream */
    FLOW_COPIED,
    FLOW_ONE_WAY, /* a long run of copies, with nothing coming back */
    FLOW_TO_EACH  /* one of many, each for another reader */
};

/* Finds a buffer for a message that does not fit its slot, or returns false. */
bool choose_buffer(struct channel *channel, struct outgoing *outgoing, const struct peers *readers,
                   enum flow flow);
/* Fills a message that may_stream, and learns from the time that takes. */
void write_one_way(struct channel *channel, const struct outgoing *outgoing, const char *from);
/* Whether lines seem to cross between dies. */
bool readers_are_far(struct channel *channel, const struct peers *readers);

/* A sleep that is over once `word` reaches `value`. Whoever moves the word looks at `slept_on`. */
struct wakeup {
    _Atomic uint32_t *slept_on; /* Null to sleep by the clock */
    const _Atomic uint64_t *word;
    uint64_t value;
};

/* For what the last attempt awaited. */
struct wakeup channel_wakeup(const struct channel *channel);
void sleep_until(struct wakeup wakeup, uint64_t nanoseconds);
COLD void wake_sleepers(_Atomic uint32_t *slept_on);
/* In a run of one-way calls, starts fetching the lines that later calls will need. */
void read_ahead(struct channel *channel, int peer, const struct slot *slot, size_t bytes);
