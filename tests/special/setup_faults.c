/*
 * Fails each allocation and system call of set-up in turn, on each rank. Either all ranks join and
 * work, or all get an error, and none keeps a descriptor. The Makefile wraps the functions.
 */
#include "support/footprint.h"
#include "support/ranks.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

static _Thread_local long countdown = -1;
static long failing_call;
static int failing_rank;
static struct {
    bool reached, joined[2];
} * outcome;

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, failure, parameters, arguments) \
    type __real_##name parameters; \
    type __wrap_##name parameters; \
    type __wrap_##name parameters \
    { \
        if (countdown-- != 0) \
            return __real_##name arguments; \
        outcome->reached = true; \
        errno = ENOMEM; \
        return failure; \
    }

/* clang-format off */
WRAP(void *, malloc, NULL, (size_t a), (a))
WRAP(void *, calloc, NULL, (size_t a, size_t b), (a, b))
WRAP(void *, mmap, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
WRAP(FILE *, fopen, NULL, (const char *a, const char *b), (a, b))
WRAP(void *, dlopen, NULL, (const char *a, int b), (a, b))
WRAP(int, memfd_create, -1, (const char *a, unsigned b), (a, b))
WRAP(int, fchmod, -1, (int a, mode_t b), (a, b))
WRAP(int, fstat, -1, (int a, struct stat *b), (a, b))
WRAP(int, ftruncate, -1, (int a, off_t b), (a, b))
WRAP(int, fallocate, -1, (int a, int b, off_t c, off_t d), (a, b, c, d))
WRAP(int, socket, -1, (int a, int b, int c), (a, b, c))
WRAP(int, bind, -1, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(int, connect, -1, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(int, listen, -1, (int a, int b), (a, b))
WRAP(int, getsockopt, -1, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
WRAP(ssize_t, sendmsg, -1, (int a, const struct msghdr *b, int c), (a, b, c))
WRAP(ssize_t, recvmsg, -1, (int a, struct msghdr *b, int c), (a, b, c))
WRAP(ssize_t, getrandom, -1, (void *a, size_t b, unsigned c), (a, b, c))
WRAP(long, mbind, -1, (void *a, long b, int c, void *d, long e, unsigned f), (a, b, c, d, e, f))
WRAP(int, pthread_create, EAGAIN, (pthread_t *a, void *b, void *(*c)(void *), void *d), (a, b, c, d))
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */

static void join_with_fault(const char *name, int rank, int size)
/* clang-format on */
{
    long before = 0, after = 0;
    shmcoll_comm *world;
    shared_bytes(&before);
    usleep(rank ? 40000 : 0); /* so that the number of calls does not depend on who is first */
    countdown = rank == failing_rank ? failing_call : -1;
    const shmcoll_status status = shmcoll_join(name, rank, size, &world);
    countdown = -1;
    outcome->joined[rank] = !status;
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
