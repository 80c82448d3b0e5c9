/*
 * Finds ranks without the preload on any node. Each of ours leaves a mark with the launcher before
 * MPI_Init, whose own exchange spreads it. Afterwards a rank looks for the marks of its neighbours
 * in a binary tree, and talks only to those that have one: they are still in MPI_Init, so no
 * receive of the program's can take the message. Each part of a broken tree finds the gap itself.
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
static bool has_sessions;

/* ---- Hydra, in PMI's version 1: a line each way ---- */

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
    if (!ask_hydra(line) || !strstr(line, " kvsname=") ||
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

/* ---- PMIx, with the layouts that its standard ABI fixes ---- */

enum { PMIX_INT = 6, PMIX_GLOBAL = 3 };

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
    int (*Init)(struct pmix_process *, struct pmix_info *, size_t);
    int (*Put)(uint8_t scope, const char *key, struct pmix_value *);
    int (*Commit)(void);
    int (*Get)(const struct pmix_process *, const char *key, const struct pmix_info *, size_t,
               struct pmix_value **);
    int (*Finalize)(const struct pmix_info *, size_t);
    const char *(*Get_version)(void);
    struct pmix_process self;
} pmix;

#define FIND(name) \
    (*(void **)&pmix.name = \
         library ? find_quietly(library, "PMIx_" #name) : host_find("PMIx_" #name))

/* Open MPI 4 loads its PMIx only in MPI_Init. That is the system's if its launcher's is. */
static bool find_pmix(void)
{
    const char *version = getenv("PMIX_VERSION");
    const bool is_linked = host_find("PMIx_Init");
    void *library = is_linked || !host_find("opal_pmix") ? NULL : dlopen("libpmix.so.2", RTLD_LAZY);
    dlerror();
    return FIND(Init) && FIND(Put) && FIND(Commit) && FIND(Get) && FIND(Finalize) &&
           FIND(Get_version) && (is_linked || (version && strstr(pmix.Get_version(), version)));
}

static bool mark_with_pmix(void)
{
    if (!getenv("PMIX_RANK") || !find_pmix() || pmix.Init(&pmix.self, NULL, 0) != 0)
        return false;
    pmix.Put(PMIX_GLOBAL, "shmcoll", &(struct pmix_value){ PMIX_INT, { 1 } });
    pmix.Commit();
    return true;
}

static bool pmix_has_mark(int rank)
{
    const int seconds = (int)(settings_get()->value[SET_JOIN_TIMEOUT] / SECOND / 4) + 1;
    struct pmix_process process = pmix.self;
    struct pmix_value *value = NULL;
    process.rank = (uint32_t)rank;
    const int status =
        pmix.Get(&process, "shmcoll",
                 &(struct pmix_info){ "pmix.timeout", 0, { PMIX_INT, { seconds } } }, 1, &value);
    free(value);
    return status == 0;
}

/* ---- The count ---- */

/* After a session, MPI_Init may exchange nothing. */
INTERPOSE(Session_init, (MPI_Info info, MPI_Errhandler handler, void *session),
          (info, handler, session))
{
    has_sessions = true;
    return HOST(Session_init)(info, handler, session);
}

void census_answer(void)
{
    if (!has_sessions)
        store = launcher_hydra_socket() >= 0 ? (mark_with_hydra() ? HYDRA : NO_STORE)
                : mark_with_pmix()           ? PMIX
                                             : NO_STORE;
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
    if (absent != NONE_ABSENT && (rank == 0 || (rank == 1 && !has_parent)))
        say("rank %d runs without shmcoll; all calls go to the host MPI. Give every rank the "
            "preload, on every node",
            absent);
    return absent;
}

enum attendance census_take(int world_size)
{
    const int rank = interposer.world_rank;
    const bool counts = store != NO_STORE && world_size > 1 && rank == launcher_world_rank();
    const enum attendance attendance = !counts ? NOBODY_KNOWS
                                       : find_absent(rank, world_size) == NONE_ABSENT
                                           ? ALL_CAME
                                           : ONE_IS_MISSING;
    if (store == PMIX)
        pmix.Finalize(NULL, 0); /* it counts its users */
    return attendance;
}
