/*
 * How much of a blocking call went by before the last rank came. A node's ranks share a clock, so
 * they compare the times at which they came. Across nodes, a call in which all wait for all anyway
 * is given a barrier in front.
 */
#include "mpi/interpose/report.h"

#define LOOK_AT_A_RANK 200 /* nanoseconds; a call shorter than looking at all counts as moving */

static bool meets_all(const struct op *op)
{
    return !collective_has_root(op->kind) && !is_scan(op->kind) && op->bytes;
}

void lateness_begin(shmcoll_comm *comm, const struct op *op, struct call_record *record)
{
    comm_drain(comm);
    struct arrival *arrival =
        &comm_channel(comm)->board->arrivals[++comm->timed_calls % SIGNATURE_HISTORY];
    record->nanoseconds = clock_now();
    store_relaxed(&arrival->time, record->nanoseconds);
    store_release(&arrival->call, comm->timed_calls);
    if (comm_spans_nodes(comm) && meets_all(op) && !shmcoll_barrier(comm))
        record->waited = clock_now() - record->nanoseconds;
}

void lateness_end(shmcoll_comm *comm, struct call_record *record)
{
    const struct channel *channel = comm_channel(comm);
    const uint64_t came = record->nanoseconds, left = clock_now();
    uint64_t latest = came;
    record->nanoseconds = left - came;
    record->late_rank = NOBODY;
    for (int peer = 0;
         peer < channel->size && left - came > (uint64_t)channel->size * LOOK_AT_A_RANK; peer++) {
        const struct arrival *arrival =
            &channel->peers[peer].board->arrivals[comm->timed_calls % SIGNATURE_HISTORY];
        const uint64_t time =
            load_acquire(&arrival->call) == comm->timed_calls ? load_relaxed(&arrival->time) : 0;
        if (time > latest && time <= left) {
            latest = time;
            record->late_rank =
                segment_member(channel->segment, peer_member(channel, peer))->world_rank;
        }
    }
    if (comm_spans_nodes(comm) && record->kind == BARRIER)
        record->waited = record->nanoseconds;
    if (record->waited > 2 * (latest - came))
        record->late_rank = NOBODY; /* it was on another node */
    record->waited = max_size(record->waited, latest - came);
}
