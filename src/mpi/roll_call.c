/*
 * Finds ranks without the preload, using no MPI. Each of ours binds an abstract socket before
 * MPI_Init, which no rank leaves before all have entered. It covers one-node jobs under the usual
 * launchers; elsewhere the handshake's watchdog ends the job with a message.
 */
#include "base/parse.h"
#include "mpi/interposer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define GRACE (500 * MILLISECOND)

static struct {
    char job[64];
    int node_size, socket;
} roll = { .socket = -1 };

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    uint64_t number;
    return text && parse_count(text_of(text), &number) ? (int)number : -1;
}

/* Returns this process's rank, or -1 under a launcher that we do not know. */
static int identify_job(void)
{
    const char *name = getenv("PMIX_NAMESPACE");
    struct ucred proxy;
    socklen_t length = sizeof proxy;
    if (name && (roll.node_size = number_in("OMPI_COMM_WORLD_LOCAL_SIZE")) > 0) {
        snprintf(roll.job, sizeof roll.job, "%s",
                 name + (strlen(name) > 60 ? strlen(name) - 60 : 0));
        return number_in("OMPI_COMM_WORLD_RANK");
    }
    if ((roll.node_size = number_in("MPI_LOCALNRANKS")) > 0 &&
        getsockopt(number_in("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &length) == 0) {
        snprintf(roll.job, sizeof roll.job, "hydra%d", proxy.pid);
        return number_in("PMI_RANK");
    }
    return -1;
}

/* Takes the rank's address, or else looks for it. */
static bool use_address(int fd, int rank, bool take)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "shmcoll-roll.%u.%s.%d", geteuid(),
             roll.job, rank);
    const socklen_t length =
        (socklen_t)(sizeof address.sun_family + 1 + strlen(address.sun_path + 1));
    return (take ? bind(fd, (struct sockaddr *)&address, length)
                 : connect(fd, (struct sockaddr *)&address, length)) == 0;
}

void roll_call_answer(void)
{
    const int rank = *roll.job ? -1 : identify_job();
    if (rank < 0)
        return;
    roll.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    use_address(roll.socket, rank, true); /* if it is taken, we look present all the same */
    shutdown(roll.socket, SHUT_RD);
}

int roll_call_find_absent(int world_size)
{
    /*
     * Only the size known before MPI_Init counts, since Intel MPI sets Hydra's variables under any
     * launcher. A rank that failed to answer finds itself absent, as the others do.
     */
    if (roll.node_size != world_size || (!*roll.job && identify_job() < 0))
        return -1;
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const uint64_t deadline = clock_now() + GRACE;
    int rank = 0;
    while (fd >= 0 && rank < world_size)
        if (use_address(fd, rank, false))
            rank++;
        else if (clock_now() < deadline)
            clock_sleep(MILLISECOND);
        else
            break;
    close(fd);
    return fd >= 0 && rank < world_size ? rank : -1;
}

void roll_call_end(void)
{
    if (roll.socket >= 0)
        close(roll.socket);
    roll.socket = -1;
}
