#include "shm/policy/crowd.h"

#include <stdlib.h>

enum { MOST_SCANNED = 64 }; /* among more ranks, looking costs more than a yield */

void crowd_note_wait(const struct channel *channel, bool meets_all)
{
    struct member *self = segment_member(channel->segment, channel->segment->rank);
    const _Atomic uint64_t *word = nullptr;
    uint64_t value = 0;
    const struct peer *peer =
        &channel->peers[channel->awaited_reader != NOBODY   ? channel->awaited_reader
                        : channel->awaited_writer != NOBODY ? channel->awaited_writer
                                                            : 0];
    if (channel->awaited_writer != NOBODY && channel->awaited_reader == NOBODY) {
        word = &channel_slot(channel, peer->board, channel->awaited_message)->key;
        value = load_relaxed(word);
        word = value == channel->awaited_message ? nullptr : word;
    } else if (channel->awaited_reader != NOBODY) {
        word = &peer->board->consumed;
        value = peer->consumed;
    }
    const bool is_meeting = meets_all && channel->awaited_reader == NOBODY;
    store_relaxed(&self->meeting, is_meeting ? channel->peers[0].board_id ^ channel->call_key : 0);
    store_relaxed(&self->awaited_value, value);
    store_relaxed(&self->awaited_offset,
                  word ? board_offset(channel->segment, board_index(peer->board_id)) +
                             (uint64_t)((const char *)word - (char *)peer->board)
                       : 0);
}

void crowd_end_wait(const struct segment *segment)
{
    store_relaxed(&segment_member(segment, segment->rank)->meeting, 0);
}

/*
 * A rank that has gone on since it waited finds its word changed, so no hint needs clearing. One in
 * our own meeting lacks whatever we lack.
 */
static bool can_proceed(const struct segment *segment, const struct member *member,
                        uint64_t meeting)
{
    const uint64_t offset = load_relaxed(&member->awaited_offset);
    const _Atomic uint64_t *word = (const _Atomic uint64_t *)mapping_at(segment->mapping, offset);
    if (meeting && load_relaxed(&member->meeting) == meeting)
        return false;
    return !offset || !word || load_relaxed(word) != load_relaxed(&member->awaited_value);
}

static int cpu_of(const struct member *member)
{
    return load_relaxed(&member->cpu_plus_one) - 1;
}

bool crowd_wants_cpu(const struct segment *segment)
{
    const int cpu = sched_getcpu();
    struct member *self = segment_member(segment, segment->rank);
    if (cpu_of(self) != cpu)
        store_relaxed(&self->cpu_plus_one, cpu + 1);
    if (segment->size > MOST_SCANNED)
        return true;
    for (int rank = 0; rank < segment->size; rank++) {
        const struct member *member = segment_member(segment, rank);
        if (member != self && cpu_of(member) == cpu &&
            can_proceed(segment, member, load_relaxed(&self->meeting)))
            return true;
    }
    return false;
}

static int numa_node_of(const struct segment *segment, int cpu)
{
    return segment->header->topology.cpu[cpu].in[SHMCOLL_DOMAIN_NUMA];
}

/*
 * Linux takes tenths of a second to even out ranks that keep yielding, and every call is as slow as
 * the fullest CPU. Only a CPU's highest rank moves, so that they do not all leave at once.
 */
static bool spread(const struct segment *segment, uint16_t *ranks_on)
{
    struct member *self = segment_member(segment, segment->rank);
    const int own = cpu_of(self);
    if (own < 0 || own >= MAX_CPUS)
        return false;
    for (int rank = segment->size - 1; rank >= 0; rank--) {
        const struct member *member = segment_member(segment, rank);
        const int cpu = load_relaxed(&member->state) == ALIVE ? cpu_of(member) : -1;
        if (cpu == own && rank > segment->rank)
            return false;
        if (cpu >= 0 && cpu < MAX_CPUS)
            ranks_on[cpu]++;
    }
    struct cpus allowed;
    cpus_of_this_thread(&allowed);
    int best = own;
    for (int cpu = 0, left = CPU_COUNT_S(sizeof allowed, allowed.part); left; cpu++)
        if (cpus_have(&allowed, (size_t)cpu)) {
            if (ranks_on[cpu] < ranks_on[best] &&
                numa_node_of(segment, cpu) == numa_node_of(segment, own))
                best = cpu;
            left--;
        }
    if (ranks_on[best] + 2 > ranks_on[own])
        return false;
    struct cpus target = {};
    CPU_SET_S((size_t)best, sizeof target, target.part);
    store_relaxed(&self->cpu_plus_one, best + 1);
    if (sched_setaffinity(0, sizeof target, target.part) == 0)
        sched_setaffinity(0, sizeof allowed, allowed.part);
    return true;
}

bool crowd_spread(const struct segment *segment)
{
    uint16_t *ranks_on = calloc(MAX_CPUS, sizeof *ranks_on); /* the caller's stack may be small */
    const bool moved = ranks_on && spread(segment, ranks_on);
    free(ranks_on);
    return moved;
}
