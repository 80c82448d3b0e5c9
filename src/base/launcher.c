#include "base/launcher.h"
#include "base/parse.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    uint64_t number;
    return text && parse_count(text_of(text), &number) && number <= INT32_MAX ? (int)number : -1;
}

static uint64_t hash_variables(const char *const *variables)
{
    uint64_t hash = 1;
    for (; *variables; variables++)
        hash = hash_text(hash_mix(hash, 1), getenv(*variables));
    return hash;
}

#define HASH_OF(...) hash_variables((const char *const[]){ __VA_ARGS__, nullptr })

/* Hydra names no job, but its proxy holds the other end of PMI_FD. Pids repeat in containers. */
static uint64_t hydra_job(void)
{
    struct ucred proxy = {};
    struct stat space = {};
    getsockopt(number_in("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &(socklen_t){ sizeof proxy });
    if (proxy.pid)
        stat("/proc/self/ns/pid", &space);
    return hash_mix(hash_mix(HASH_OF("PMI_PORT"), (uint64_t)proxy.pid), space.st_ino);
}

/* Slurm lists the tasks of all nodes, as in "2(x3),1". */
static int slurm_tasks_here(void)
{
    char *next = getenv("SLURM_STEP_TASKS_PER_NODE");
    for (long node = number_in("SLURM_NODEID"); next && node >= 0; next += *next == ',') {
        const char *start = next;
        const long tasks = strtol(start, &next, 10);
        if (next == start || tasks > INT32_MAX)
            break;
        const long repeats = strncmp(next, "(x", 2) == 0 ? strtol(next + 2, &next, 10) : 1;
        if (repeats > node)
            return (int)tasks;
        node -= repeats > 0 ? repeats : 1;
        next += *next == ')';
    }
    return -1;
}

/* Innermost first: srun may have started mpirun's daemons, and either may have started torchrun. */
struct launcher launcher_identify(void)
{
    const struct launcher known[] = {
        { "torchrun",
          HASH_OF("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT",
                  "GROUP_RANK"),
          getenv("TORCHELASTIC_RUN_ID") ? number_in("LOCAL_RANK") : -1,
          number_in("LOCAL_WORLD_SIZE"), -1 },
        { "mpirun", HASH_OF("PMIX_NAMESPACE", "PMIX_SERVER_URI2"),
          number_in("OMPI_COMM_WORLD_LOCAL_RANK"), number_in("OMPI_COMM_WORLD_LOCAL_SIZE"),
          number_in("OMPI_COMM_WORLD_SIZE") },
        { "mpiexec", hydra_job(), number_in("MPI_LOCALRANKID"), number_in("MPI_LOCALNRANKS"),
          number_in("PMI_SIZE") },
        { "srun", HASH_OF("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_NODEID"),
          number_in("SLURM_LOCALID"), slurm_tasks_here(), number_in("SLURM_STEP_NUM_TASKS") },
    };
    for (const struct launcher *launcher = known; launcher < known + LENGTH(known); launcher++)
        if (launcher->rank >= 0 && launcher->rank < launcher->size)
            return *launcher;
    return (struct launcher){};
}

int launcher_world_rank(void)
{
    if (launcher_hydra_socket() >= 0) /* it may have been started by one of the others */
        return number_in("PMI_RANK");
    static const char *const ranks[] = { "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID" };
    for (size_t i = 0; i < LENGTH(ranks); i++)
        if (number_in(ranks[i]) >= 0)
            return number_in(ranks[i]);
    return -1;
}

int launcher_hydra_socket(void)
{
    return getenv("MPI_LOCALNRANKS") ? number_in("PMI_FD") : -1;
}

const char *launcher_unknown_sign(void)
{
    static const char *const sizes[] = { "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "WORLD_SIZE",
                                         "LOCAL_WORLD_SIZE", "SLURM_STEP_NUM_TASKS" };
    for (size_t i = 0; i < LENGTH(sizes); i++)
        if (number_in(sizes[i]) > 1)
            return sizes[i];
    if (number_in("SLURM_PROCID") > 0)
        return "SLURM_PROCID";
    return getenv("PMIX_RANK") ? "PMIX_RANK" : nullptr;
}
