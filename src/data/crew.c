#include "data/crew.h"
#include "base/futex.h"
#include "base/process.h"

#include <errno.h>
#include <fenv.h>
#include <sched.h>
#include <stdlib.h>

/* A call's pieces follow each other sooner than this. */
constexpr uint64_t LINGER = 200 * MICROSECOND;

enum { MOST_INPUTS = 64, SPINS = 256 };

struct chore {
    void (*work)(const struct chore *chore, size_t at, size_t bytes);
    size_t bytes, part;
    struct view view;
    size_t start;
    char *out;
    const char *const *in;
    unsigned inputs, divisor;
    enum errand errand;
    fold_kernel *kernel;
    femode_t mode;
};

struct crew {
    /* Stored with release after `chore`, which stays until `unfinished` is 0. Taken by CAS. */
    alignas(LINE_PAIR) _Atomic unsigned unclaimed;
    const struct chore *chore;
    alignas(LINE_PAIR) _Atomic unsigned unfinished; /* publishes each part's bytes to the caller */
    alignas(LINE_PAIR) _Atomic bool in_use;
    _Atomic bool stopping, has_sleepers;
    _Atomic uint32_t bell;
    void (*settle)(void *context);
    void *context;
    int helpers;
    pthread_t threads[];
};

static bool do_one_part(struct crew *crew)
{
    unsigned left = load_relaxed(&crew->unclaimed);
    while (left && !atomic_compare_exchange_weak(&crew->unclaimed, &left, left - 1))
        continue;
    if (!left)
        return false;
    const struct chore *chore = crew->chore;
    const size_t at = (left - 1) * chore->part;
    fesetmode(&chore->mode);
    chore->work(chore, at, min_size(chore->part, chore->bytes - at));
    atomic_fetch_sub_explicit(&crew->unfinished, 1, memory_order_release);
    return true;
}

static void pause_turn(unsigned turn)
{
    if (turn % SPINS)
        cpu_relax();
    else
        sched_yield();
}

/* A helper that sleeps through a chore does no harm: the caller takes its part. */
static void *help(void *argument)
{
    struct crew *crew = argument;
    crew->settle(crew->context);
    for (uint32_t rings; rings = load_acquire(&crew->bell), !load_acquire(&crew->stopping);) {
        const uint64_t until = clock_now() + LINGER;
        unsigned turn = 1;
        bool worked;
        while (!(worked = do_one_part(crew)) && (turn % SPINS || clock_now() < until))
            pause_turn(turn++);
        if (!worked) {
            store_relaxed(&crew->has_sleepers, true);
            futex_wait(&crew->bell, rings, FOREVER);
        }
    }
    return nullptr;
}

struct crew *crew_new(int helpers, void (*settle)(void *context), void *context)
{
    const size_t bytes = sizeof(struct crew) + (size_t)helpers * sizeof(pthread_t);
    struct crew *crew = aligned_alloc(LINE_PAIR, round_up(bytes, LINE_PAIR));
    if (!crew)
        return nullptr;
    *crew = (struct crew){ .settle = settle, .context = context };
    for (; crew->helpers < helpers; crew->helpers++) {
        const int error = thread_start(&crew->threads[crew->helpers], "shmcoll-crew", help, crew);
        if (error) {
            crew_free(crew);
            errno = error;
            return nullptr;
        }
    }
    return crew;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    store_release(&crew->stopping, true);
    futex_ring(&crew->bell);
    while (crew->helpers)
        pthread_join(crew->threads[--crew->helpers], nullptr);
    free(crew);
}

static void share(struct crew *crew, struct chore *chore, size_t unit)
{
    if (atomic_exchange_explicit(&crew->in_use, true, memory_order_acquire)) {
        chore->work(chore, 0, chore->bytes); /* another communicator's call has the helpers */
        return;
    }
    const size_t even = chore->bytes / (size_t)(crew->helpers + 1) + 1;
    chore->part = round_up(max_size(even, CREW_LEAST_PART), unit * CACHE_LINE);
    const unsigned parts = (unsigned)((chore->bytes + chore->part - 1) / chore->part);
    fegetmode(&chore->mode);
    crew->chore = chore;
    store_relaxed(&crew->unfinished, parts);
    store_release(&crew->unclaimed, parts);
    if (load_relaxed(&crew->has_sleepers) && atomic_exchange(&crew->has_sleepers, false))
        futex_ring(&crew->bell);
    while (do_one_part(crew))
        continue;
    for (unsigned turn = 1; load_acquire(&crew->unfinished); turn++)
        pause_turn(turn);
    store_release(&crew->in_use, false);
}

static void read_part(const struct chore *chore, size_t at, size_t bytes)
{
    view_read(&chore->view, chore->start + at, bytes, chore->out + at);
}

static void write_part(const struct chore *chore, size_t at, size_t bytes)
{
    if (chore->view.shape)
        view_write(&chore->view, chore->start + at, bytes, *chore->in + at);
    else
        copy_on(chore->errand, chore->view.base + chore->start + at, *chore->in + at, bytes);
}

static void fold_part(const struct chore *chore, size_t at, size_t bytes)
{
    const char *in[MOST_INPUTS];
    for (unsigned i = 0; i < chore->inputs; i++)
        in[i] = chore->in[i] + at;
    chore->kernel(chore->out + at, in, chore->inputs, bytes, chore->divisor);
}

void crew_read(struct crew *crew, const struct view *view, size_t start, size_t bytes, char *to)
{
    struct chore chore = { read_part, bytes, .view = *view, .start = start, .out = to };
    share(crew, &chore, 1);
}

void crew_write(struct crew *crew, const struct view *view, size_t start, size_t bytes,
                const char *from, enum errand errand)
{
    struct chore chore = { write_part,     bytes,       .view = *view,
                           .start = start, .in = &from, .errand = errand };
    share(crew, &chore, 1);
}

void crew_fold(struct crew *crew, const struct reducer *reducer, char *out, const char *const *in,
               unsigned inputs, size_t bytes, unsigned divisor)
{
    struct chore chore = { fold_part,
                           bytes,
                           .out = out,
                           .in = in,
                           .inputs = inputs,
                           .divisor = divisor,
                           .kernel = reducer->kernel };
    INVARIANT(inputs <= MOST_INPUTS);
    share(crew, &chore, reducer->unit);
}
