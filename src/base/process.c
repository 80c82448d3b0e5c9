#include "base/process.h"

#include <errno.h>
#include <link.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* `ulimit -s` is often far larger, and mlockall commits all of it. */
constexpr size_t THREAD_STACK = MIB;
constexpr uint64_t CHECK_EVERY = 20 * MILLISECOND;

unsigned process_generation;
static _Atomic(int (*)(void)) interrupt_check;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void process_lock(void)
{
    pthread_mutex_lock(&lock);
}

void process_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void begin_child(void)
{
    process_generation++;
    process_unlock();
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(process_lock, process_unlock, begin_child);
}

static int add_thread_locals(struct dl_phdr_info *object, size_t, void *total)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz;
    return 0;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    size_t stack = THREAD_STACK; /* glibc takes thread-local variables out of it */
    dl_iterate_phdr(add_thread_locals, &stack);
    sigset_t all, before;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, round_up(stack, 64 * KIB));
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}

void shmcoll_set_interrupt_check(int (*check)(void))
{
    store_release(&interrupt_check, check);
}

bool process_wants_interrupt(uint64_t since, uint64_t *next)
{
    int (*check)(void) = load_acquire(&interrupt_check);
    if (!check || clock_now() < (*next ? *next : since + CHECK_EVERY))
        return false;
    *next = clock_now() + CHECK_EVERY;
    return check();
}

/* Neither look opens a descriptor, whose number the program might be counting on. */
bool process_has_only_threads(int own)
{
    enum { OTHER_LINKS = 2, ENDED_MAIN = 1 };
    char path[1];
    struct stat tasks;
    return readlink("/proc/self/exe", path, sizeof path) < 0 && errno == ENOENT &&
           stat("/proc/self/task", &tasks) == 0 &&
           tasks.st_nlink == (nlink_t)own + OTHER_LINKS + ENDED_MAIN;
}
