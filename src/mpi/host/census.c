/*
 * Finds ranks without the preload on any node. Each of ours leaves a mark with the launcher, and
 * looks for the marks of its neighbours in a binary tree. It talks only to those that have one:
 * they are still in MPI_Init, so no receive of the program's can take the message. Each part of a
 * broken tree finds the gap itself.
 */
#include "base/launcher.h"
#include "mpi/front/objects.h"
#include "mpi/interposer.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

enum { CENSUS_TAG = 32702, NONE_ABSENT = INT32_MAX, LINE = 512 };

static enum { NO_STORE, HYDRA, PMIX } store;

/* ---- Hydra, a line each way. Marks go in before MPI_Init, whose own exchange spreads them. ----
 */

static char space[LINE / 2];

static bool ask_hydra(char line[LINE])
{
    const int fd = launcher_hydra_socket();
    if (send(fd, line, strlen(line), MSG_NOSIGNAL) < 0)
        return false;
    for (size_t length = 0; length < LINE - 1;) {
        poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1);
        const ssize_t got = recv(fd, line + length, LINE - 1 - length, 0);
        if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
            break;
        line[length += (size_t)(got > 0 ? got : 0)] = 0;
        if (length && line[length - 1] == '\n')
            return !strstr(line, " rc=") || strstr(line, " rc=0");
    }
    return false;
}

static bool mark_with_hydra(void)
{
    char line[LINE] = "cmd=get_my_kvsname\n";
    /* A proxy forgets what it was given before its first greeting. */
    if (!ask_hydra((char[LINE]){ "cmd=init pmi_version=1 pmi_subversion=1\n" }) ||
        !ask_hydra(line) || !strstr(line, " kvsname=") ||
        sscanf(strstr(line, " kvsname="), " kvsname=%255s", space) != 1)
        return false;
    snprintf(line, sizeof line, "cmd=put kvsname=%s key=shmcoll-%d value=1\n", space,
             launcher_world_rank());
    return ask_hydra(line);
}

static bool hydra_has_mark(int rank)
{
    char line[LINE];
    snprintf(line, sizeof line, "cmd=get kvsname=%s key=shmcoll-%d\n", space, rank);
    return ask_hydra(line);
}

/* ---- PMIx, in its standard ABI. Open MPI must start it, so marks go in after MPI_Init. ---- */

enum { PMIX_BOOL = 1, PMIX_INT = 6, PMIX_GLOBAL = 3 };

struct pmix_process {
    char space[256];
    uint32_t rank;
};

struct pmix_value {
    uint16_t type;
    union {
        int integer;
        uint64_t room[3];
    } data;
};

struct pmix_info {
    char key[512];
    uint32_t flags;
    struct pmix_value value;
};

static struct {
    int (*Initialized)(void);
    int (*Put)(uint8_t scope, const char *key, struct pmix_value *);
    int (*Commit)(void);
    int (*Get)(const struct pmix_process *, const char *key, const struct pmix_info *, size_t,
               struct pmix_value **);
    uint64_t deadline;
} pmix;

#define FIND(name) (*(void **)&pmix.name = find_quietly(library, "PMIx_" #name))

/* Before release 4, it does not fetch what was put after the host's exchange. */
static bool mark_with_pmix(void)
{
    const char *version = getenv("PMIX_VERSION");
    void *library = object_pin((struct object){ .path = "libpmix.so.2" });
    pmix.deadline = clock_now() + settings_get()->value[SET_JOIN_TIMEOUT] / 2;
    return version && strtol(version, nullptr, 10) >= 4 && getenv("PMIX_NAMESPACE") && library &&
           find_quietly(library, "PMIx_Group_construct") && FIND(Initialized) && FIND(Put) &&
           FIND(Commit) && FIND(Get) && pmix.Initialized() &&
           pmix.Put(PMIX_GLOBAL, "shmcoll", &(struct pmix_value){ PMIX_INT, { 1 } }) == 0 &&
           pmix.Commit() == 0;
}

/* With `manner`, an attribute to turn on, or "". */
static bool ask_pmix(int rank, const char *manner)
{
    struct pmix_info how[] = { { "pmix.timeout", 0, { PMIX_INT, { 1 } } },
                               { "", 0, { PMIX_BOOL, { 1 } } } };
    struct pmix_process process = { .rank = (uint32_t)rank };
    struct pmix_value *value = nullptr;
    snprintf(how[1].key, sizeof how[1].key, "%s", manner);
    snprintf(process.space, sizeof process.space, "%s", getenv("PMIX_NAMESPACE"));
    const int status = pmix.Get(&process, "shmcoll", how, *manner ? 2 : 1, &value);
    free(value);
    return status == 0;
}

/*
 * A plain question that comes too soon takes its whole timeout, a second. The two quick kinds serve
 * for a rank on this node and for one elsewhere.
 */
static bool pmix_has_mark(int rank)
{
    const uint64_t longest_pause = SECOND / 8;
    for (uint64_t pause = 100 * MICROSECOND;; pause = min_size(2 * pause, longest_pause)) {
        const bool is_last = clock_now() > pmix.deadline;
        if (ask_pmix(rank, "pmix.immediate") || ask_pmix(rank, "pmix.get.refresh") ||
            (pause == longest_pause && ask_pmix(rank, "")))
            return true;
        if (is_last)
            return false;
        clock_sleep(pause);
    }
}

/* ---- The count ---- */

/* The first session may make the host's only exchange. */
INTERPOSE(Session_init, (MPI_Info info, MPI_Errhandler handler, void *session),
          (info, handler, session))
{
    census_answer();
    return HOST(Session_init)(info, handler, session);
}

void census_answer(void)
{
    static _Atomic bool answered;
    const struct launcher launcher = launcher_identify();
    const bool has_roll_call = launcher.name && launcher.size == launcher.world_size;
    if (!atomic_exchange(&answered, true) && !has_roll_call && launcher_hydra_socket() >= 0 &&
        mark_with_hydra())
        store = HYDRA;
}

static bool has_mark(int rank)
{
    return store == HYDRA ? hydra_has_mark(rank) : pmix_has_mark(rank);
}

/* The lowest rank that this part of the tree knows to be absent. */
static int find_absent(int rank, int size)
{
    const int parent = (rank - 1) / 2, first_child = 2 * rank + 1;
    const bool has_parent = rank > 0 && has_mark(parent);
    bool has_child[2];
    int absent = rank > 0 && !has_parent ? parent : NONE_ABSENT;
    for (int i = 0; i < 2; i++)
        has_child[i] = first_child + i < size && has_mark(first_child + i);
    for (int i = 0; i < 2 && first_child + i < size; i++) {
        int theirs = first_child + i;
        if (has_child[i])
            host.Recv(&theirs, sizeof theirs, host.byte, first_child + i, CENSUS_TAG, host.world,
                      MPI_STATUS_IGNORE);
        absent = theirs < absent ? theirs : absent;
    }
    if (has_parent) {
        host.Send(&absent, sizeof absent, host.byte, parent, CENSUS_TAG, host.world);
        host.Recv(&absent, sizeof absent, host.byte, parent, CENSUS_TAG, host.world,
                  MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 2; i++)
        if (has_child[i])
            host.Send(&absent, sizeof absent, host.byte, first_child + i, CENSUS_TAG, host.world);
    if (absent != NONE_ABSENT &&
        (rank == 0 || (!has_parent && !has_mark(0) && (rank == 1 || !has_mark(rank - 1)))))
        say("rank %d runs without shmcoll; all calls go to the host MPI. Give every rank the "
            "preload, on every node",
            absent);
    return absent;
}

enum attendance census_take(int world_size)
{
    const int rank = interposer.world_rank;
    if (world_size == 1 || rank != launcher_world_rank())
        return NOBODY_KNOWS;
    if (store == NO_STORE && mark_with_pmix())
        store = PMIX;
    if (store == NO_STORE || (store == HYDRA && !hydra_has_mark(rank)))
        return NOBODY_KNOWS;
    return find_absent(rank, world_size) == NONE_ABSENT ? ALL_CAME : ONE_IS_MISSING;
}
