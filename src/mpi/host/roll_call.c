/*
 * Finds ranks without the preload, using no MPI. Each of ours binds an abstract socket before
 * MPI_Init, which as a rule no rank leaves before all have entered. Where it does not synchronise,
 * ranks may see different things, so the first to finish decides for all. It covers one-node jobs
 * under the usual launchers; census.c covers others.
 */
#include "base/launcher.h"
#include "mpi/interposer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

constexpr uint64_t GRACE = 500 * MILLISECOND;

/* Names beside the ranks' own. */
enum { DECIDER = -1, ALL_PRESENT = -2, SOME_ABSENT = -3 };

static struct launcher launcher;
static struct descriptor held[3]; /* our rank's name, and perhaps the decider's and a verdict */
static size_t held_count;

/* Takes a name, or else looks for it. */
static bool use_name(int name, bool take)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "shmcoll-roll.%u.%" PRIx64 ".%d",
             geteuid(), launcher.job, name);
    const socklen_t length =
        (socklen_t)(sizeof address.sun_family + 1 + strlen(address.sun_path + 1));
    struct descriptor own = descriptor_keep(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const bool done = (take ? bind(own.fd, (struct sockaddr *)&address, length)
                            : connect(own.fd, (struct sockaddr *)&address, length)) == 0;
    if (done && take) {
        shutdown(own.fd, SHUT_RD);
        held[held_count++] = own;
    } else {
        descriptor_close(&own);
    }
    return done;
}

void roll_call_answer(void)
{
    static bool answered; /* a profiler's MPI_Init calls our PMPI_Init */
    if (answered)
        return;
    answered = true;
    launcher = launcher_identify();
    if (launcher.name)
        use_name(launcher.rank, true);
    census_answer();
}

/* The first rank that has not answered within the grace, or -1. */
static int find_absent(void)
{
    const uint64_t deadline = clock_now() + GRACE;
    int rank = 0;
    while (rank < launcher.size)
        if (use_name(rank, false))
            rank++;
        else if (clock_now() < deadline)
            clock_sleep(MILLISECOND);
        else
            return rank;
    return -1;
}

static enum attendance await_verdict(void)
{
    const uint64_t deadline = clock_now() + settings_get()->value[SET_JOIN_TIMEOUT];
    for (; clock_now() < deadline; clock_sleep(100 * MICROSECOND)) {
        if (use_name(ALL_PRESENT, false))
            return ALL_CAME;
        if (use_name(SOME_ABSENT, false))
            return ONE_IS_MISSING;
        if (use_name(DECIDER, true))
            break;
    }
    return NOBODY_KNOWS;
}

/* It goes by what was known before MPI_Init: Intel MPI sets Hydra's variables under any launcher.
 */
enum attendance roll_call_take(int world_size)
{
    if (!launcher.name || launcher.size != world_size || launcher.world_size != world_size)
        return NOBODY_KNOWS;
    const int absent = find_absent();
    const enum attendance verdict = await_verdict();
    if (verdict != NOBODY_KNOWS)
        return verdict;
    const int name = absent < 0 ? ALL_PRESENT : SOME_ABSENT;
    use_name(name, true);
    if (absent >= 0)
        say("rank %d runs without shmcoll, came much later, or is in another network namespace; "
            "all calls go to the host MPI",
            absent);
    return absent < 0 ? ALL_CAME : ONE_IS_MISSING;
}

void roll_call_end(void)
{
    while (held_count)
        descriptor_close(&held[--held_count]);
}
