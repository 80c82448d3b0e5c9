#include "shm/crowd.h"

enum { MOST_SCANNED = 64 }; /* among more ranks, one always has */

void crowd_note_wait(const struct channel *channel)
{
    struct member *self = segment_member(channel->segment, channel->segment->rank);
    const _Atomic uint64_t *word = NULL;
    uint64_t value = 0;
    if (channel->awaited_writer != NOBODY && channel->awaited_reader == NOBODY) {
        struct board *board = channel->peers[channel->awaited_writer].board;
        word = &channel_slot(channel, board, channel->awaited_message)->key;
        value = load_relaxed(word);
        word = value == channel->awaited_message ? NULL : word;
    } else if (channel->awaited_reader != NOBODY) {
        word = &channel->peers[channel->awaited_reader].board->consumed;
        value = channel->peers[channel->awaited_reader].consumed;
    }
    store_relaxed(&self->awaited_value, value);
    store_relaxed(&self->awaited_offset, word ? (uint64_t)((const char *)word - channel->base) : 0);
}

/* A rank that has gone on since it waited finds its word changed, so no hint needs clearing. */
static bool can_proceed(const struct segment *segment, const struct member *member)
{
    const uint64_t offset = load_relaxed(&member->awaited_offset);
    const _Atomic uint64_t *word = (const _Atomic uint64_t *)((char *)segment->header + offset);
    return !offset || load_relaxed(word) != load_relaxed(&member->awaited_value);
}

bool crowd_wants_cpu(const struct segment *segment)
{
    const int cpu = sched_getcpu();
    struct member *self = segment_member(segment, segment->rank);
    if (load_relaxed(&self->cpu) != cpu)
        store_relaxed(&self->cpu, cpu);
    for (int rank = 0; rank < segment->size && segment->size <= MOST_SCANNED; rank++) {
        const struct member *member = segment_member(segment, rank);
        if (member != self && load_relaxed(&member->cpu) == cpu && can_proceed(segment, member))
            return true;
    }
    return segment->size > MOST_SCANNED;
}
