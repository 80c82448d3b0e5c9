/*
 * Fails each allocation and system call of set-up in turn, on each rank. Either all ranks join and
 * work, or all get an error, and none keeps a descriptor.
 */
#include "support/faulty.h"
#include "support/footprint.h"
#include "support/ranks.h"

static long failing_call;
static int failing_rank;
static struct {
    bool reached, joined[2];
} *outcome;

static void join_with_fault(const char *name, int rank, int size)
{
    long before = 0, after = 0;
    shmcoll_comm *world;
    shared_bytes(&before);
    usleep(rank ? 40000 : 0); /* so that the number of calls does not depend on who is first */
    calls_until_fault = rank == failing_rank ? failing_call : -1;
    const shmcoll_status status = shmcoll_join(name, rank, size, &world);
    calls_until_fault = -1;
    outcome->joined[rank] = !status;
    if (fault_was_reached)
        outcome->reached = true;
    if (status) {
        EXPECT(!world && strlen(shmcoll_last_error()) > 10);
    } else {
        OK(shmcoll_barrier(world));
        OK(shmcoll_finalize(&world));
    }
    EXPECT(shared_bytes(&after) == 0 && after == before);
}

int main(void)
{
    int refusals = 0;
    setenv("SHMCOLL_JOIN_TIMEOUT", "500ms", 1);
    outcome = map_shared(sizeof *outcome);
    for (failing_rank = 0; failing_rank < 2; failing_rank++)
        for (failing_call = 0, outcome->reached = true; outcome->reached; failing_call++) {
            outcome->reached = false;
            run_ranks(2, join_with_fault, 0);
            EXPECT(outcome->joined[0] == outcome->joined[1]);
            refusals += !outcome->joined[0];
        }
    printf("%d injected faults ended in an error on all ranks\n", refusals);
    EXPECT(refusals >= 20);
    return 0;
}
