/* What SHMCOLL_REPORT counts on every rank, and rank 0 adds up at the end. */
#pragma once

#include "mpi/interposer.h"

#include <stdio.h>

enum { MOST_ALGORITHMS = 48 };

/* A collective call counts once, on the first rank of its communicator. */
enum seat { SEAT_FIRST, SEAT_OTHER, SEAT_ALONE };

INLINE enum seat seat_in(const shmcoll_comm *comm)
{
    return comm->size == 1 ? SEAT_ALONE : comm->rank ? SEAT_OTHER : SEAT_FIRST;
}

struct call_record {
    enum collective kind;
    enum form form;
    enum outcome outcome;
    enum seat seat;
    size_t bytes;
    uint64_t nanoseconds, waited; /* in all, and for ranks that had not come yet */
    int late_rank;                /* in the world, if it waited */
};

/* Only counters, so that ranks can add them up as an array. Times are of all ranks together. */
struct totals {
    struct tally {
        _Atomic uint64_t calls[OUTCOMES], uses[MOST_ALGORITHMS], bytes, nanoseconds, waited;
    } tallies[COLLECTIVES][FORMS];
    _Atomic uint64_t calls_alone, wall_nanoseconds, ranks;
};

struct report {
    const struct totals *totals;
    const struct job *job; /* may be null */
    int late_rank;         /* that others waited for longest, or NOBODY */
    uint64_t late_by;
};

void report_begin(void);
void report_count(struct call_record record);
/* Counts the algorithm of a call that has ended. */
void report_algorithm(const shmcoll_comm *comm, const struct op *op, enum form form);
/* Collective over the world. `job` may be null. */
void report_end(const struct job *job);

/* Null past the last. */
const struct algorithm *algorithm_numbered(size_t number);
void report_write_text(FILE *out, const struct report *report, bool in_full);
void report_write_json(FILE *out, const struct report *report);

/* Bracket a blocking call, and fill in the record's times. */
void lateness_begin(shmcoll_comm *comm, const struct op *op, struct call_record *record);
void lateness_end(shmcoll_comm *comm, struct call_record *record);
