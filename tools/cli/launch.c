/* `shmcoll launch`: starts ranks, passes signals on, and reports how they end. */
#include "cli/cli.h"
#include "topo/topology.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr uint64_t GRACE = 2 * SECOND; /* between asking the survivors to end and making them */

struct launch {
    int size, running, succeeded, first_failure;
    bool keep_going, bind, ending;
    uint64_t kill_at;
    pid_t pids[SHMCOLL_MAX_RANKS];
};

static void set_number(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(variable, text, 1);
}

/* Gives each rank an equal run of the allowed CPUs, in the order of the topology. */
static void bind_rank(const struct topology *topology, int rank, int size)
{
    static uint16_t line[MAX_CPUS];
    struct cpus allowed, own = {};
    cpus_of_this_thread(&allowed);
    const int count = topology_order_cpus(topology, &allowed, line);
    if (count < size)
        return;
    for (int i = rank * count / size; i < (rank + 1) * count / size; i++)
        CPU_SET_S(line[i], sizeof own, own.part);
    sched_setaffinity(0, sizeof own, own.part);
}

[[noreturn]] static void become_rank(const struct launch *launch, const struct topology *topology,
                                     int rank, pid_t launcher, const sigset_t *mask, char **program)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        _exit(1);
    sigprocmask(SIG_SETMASK, mask, nullptr);
    if (rank > 0 && !freopen("/dev/null", "r", stdin))
        _exit(1);
    if (launch->bind)
        bind_rank(topology, rank, launch->size);
    set_number("SHMCOLL_RANK", rank);
    _exit(execute(program));
}

static void signal_all(const struct launch *launch, int signal)
{
    for (int rank = 0; rank < launch->size; rank++)
        if (launch->pids[rank] > 0)
            kill(launch->pids[rank], signal);
}

static void end_all(struct launch *launch)
{
    launch->ending = true;
    launch->kill_at = clock_now() + GRACE;
    signal_all(launch, SIGTERM);
}

static void note_exit(struct launch *launch, int rank, int status)
{
    const int pid = launch->pids[rank];
    const int code = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    launch->pids[rank] = 0;
    launch->running--;
    launch->succeeded += code == 0;
    if (code == 0 || launch->ending)
        return;
    if (WIFSIGNALED(status))
        say("rank %d (pid %d) was killed by signal %d (%s)", rank, pid, WTERMSIG(status),
            strsignal(WTERMSIG(status)));
    else
        say("rank %d (pid %d) exited with status %d", rank, pid, code);
    if (!launch->first_failure)
        launch->first_failure = code;
}

/* All that have ended are reported first: the cause may be reaped after its victims. */
static void reap(struct launch *launch)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (int rank = 0; rank < launch->size; rank++)
            if (launch->pids[rank] == pid)
                note_exit(launch, rank, status);
    if (launch->first_failure && !launch->keep_going && !launch->ending)
        end_all(launch);
}

static void supervise(struct launch *launch, const sigset_t *signals)
{
    while (launch->running) {
        siginfo_t info;
        const struct timespec tick = timespec_of(SECOND / 10);
        const int signal = sigtimedwait(signals, &info, launch->ending ? &tick : nullptr);
        if (signal == SIGCHLD)
            reap(launch);
        else if (signal > 0 && info.si_code != SI_KERNEL) /* a terminal signals the ranks itself */
            signal_all(launch, signal);
        if (launch->ending && clock_now() > launch->kill_at)
            signal_all(launch, SIGKILL);
    }
}

/* What the ranks started and left behind has become our children. */
static void kill_orphans(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    for (bool found = true; found;) {
        char text[4096] = "";
        FILE *children = fopen(path, "re");
        struct text rest = text_of(children && fgets(text, sizeof text, children) ? text : "");
        if (children)
            fclose(children);
        uint64_t pid;
        found = parse_count(text_next_word(&rest), &pid);
        if (found)
            found = kill((pid_t)pid, SIGKILL) == 0 && waitpid((pid_t)pid, nullptr, 0) > 0;
    }
}

static int run_ranks(struct launch *launch, char **program)
{
    static const int passed_on[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
    static struct topology topology;
    char name[64];
    snprintf(name, sizeof name, "launch-%d-%" PRIx64, getpid(), clock_now());
    setenv("SHMCOLL_JOB", name, 1);
    set_number("SHMCOLL_SIZE", launch->size);
    if (launch->bind)
        topology_discover(&topology, nullptr);

    sigset_t signals, mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t launcher = getpid();
    for (int rank = 0; rank < launch->size && !launch->ending; rank++) {
        if ((launch->pids[rank] = fork()) == 0)
            become_rank(launch, &topology, rank, launcher, &mask, program);
        launch->running += launch->pids[rank] > 0;
        if (launch->pids[rank] < 0) {
            say("cannot start rank %d: %s", rank, strerror(errno));
            launch->first_failure = 1;
            end_all(launch);
        }
    }
    supervise(launch, &signals);
    kill_orphans();
    return launch->keep_going && launch->succeeded ? 0 : launch->first_failure;
}

int launch_command(int argc, char **argv)
{
    static const struct option options[] = { { "keep-going", no_argument, nullptr, 'k' },
                                             { "no-bind", no_argument, nullptr, 'b' },
                                             { 0 } };
    static struct launch launch = { .bind = true };
    for (int option; (option = getopt_long(argc, argv, "+n:", options, nullptr)) != -1;) {
        uint64_t size;
        if (option == 'k')
            launch.keep_going = true;
        else if (option == 'b')
            launch.bind = false;
        else if (option != 'n')
            return usage_error("launch", "option %s is unknown or lacks its value",
                               argv[optind - 1]);
        else if (parse_count(text_of(optarg), &size) && size >= 1 && size <= SHMCOLL_MAX_RANKS)
            launch.size = (int)size;
        else
            return usage_error("launch", "-n %s is not from 1 to %d", optarg, SHMCOLL_MAX_RANKS);
    }
    if (!launch.size || optind == argc)
        return usage_error("launch", launch.size ? "no program to run" : "-n RANKS is missing");
    return run_ranks(&launch, argv + optind);
}
