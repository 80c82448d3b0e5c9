#include "sim/cores.h"

enum { STACK = 128 * KIB, REORDER_WINDOW = 96 };

struct core cores[MOST_CORES], *self;
static struct core *queue[MOST_CORES]; /* a heap, earliest first */
static int queued, running;
static ucontext_t scheduler;

static void enqueue(struct core *core)
{
    int at = queued++;
    for (; at && queue[(at - 1) / 2]->now > core->now; at = (at - 1) / 2)
        queue[at] = queue[(at - 1) / 2];
    queue[at] = core;
}

static struct core *dequeue(void)
{
    struct core *first = queue[0], *last = queue[--queued];
    int at = 0;
    for (int child; (child = 2 * at + 1) < queued; at = child) {
        child += child + 1 < queued && queue[child + 1]->now < queue[child]->now;
        if (queue[child]->now >= last->now)
            break;
        queue[at] = queue[child];
    }
    queue[at] = last;
    return first;
}

static void give_way(void)
{
    struct core *leaving = self;
    self = queued ? dequeue() : nullptr;
    if (self != leaving)
        swapcontext(&leaving->context, self ? &self->context : &scheduler);
}

/* Others may lag by a fraction of a miss, which saves most of the switches. */
void await_turn(void)
{
    if (queued && queue[0]->now + run.machine->miss[SAME_DIE] / 2 < self->now) {
        enqueue(self);
        give_way();
    }
}

void await_loads(void)
{
    self->now = later(self->now, self->loads_done);
    self->oldest = self->newest;
}

void await_all(void)
{
    await_loads();
    self->now = later(self->now, self->stores_done);
}

void count_access(void)
{
    self->accesses++;
    self->now += ACCESS;
    while (
        self->oldest != self->newest &&
        (self->misses[self->oldest % MISSES_IN_FLIGHT].access + REORDER_WINDOW < self->accesses ||
         self->newest - self->oldest == MISSES_IN_FLIGHT))
        self->now = later(self->now, self->misses[self->oldest++ % MISSES_IN_FLIGHT].done);
}

void wake(struct core *core)
{
    core->disturbed = true;
    if (!core->asleep)
        return;
    core->asleep = false;
    core->now = later(core->now, self->now);
    enqueue(core);
}

void coherence_finish(struct op *op)
{
    struct channel *channel = &op->team->channel;
    for (;;) {
        const uint64_t moves = channel->moves;
        self->disturbed = false;
        if (watched_step(op))
            break;
        EXPECT(!channel->fault);
        await_loads();
        self->now += PAUSE * (channel->awaited_reader != NOBODY ? 1 + READER_PAUSES : 1);
        channel->awaited_reader = NOBODY;
        if (self->disturbed || moves != channel->moves)
            continue;
        const double since = self->now;
        self->asleep = true;
        give_way();
        EXPECT(self);
        op->team->policy.pace.misses += (unsigned)((self->now - since) / PAUSE);
    }
    await_loads();
}

static void live(void)
{
    run.play(self->rank);
    running--;
    give_way();
}

static void launch(struct core *core, double start)
{
    static char stacks[MOST_CORES][STACK];
    getcontext(&core->context);
    core->context.uc_stack = (stack_t){ .ss_sp = stacks[core->rank], .ss_size = STACK };
    makecontext(&core->context, live, 0);
    core->now = start;
    core->counts = (struct counts){};
    enqueue(core);
}

double coherence_run(struct counts counts[MOST_CORES])
{
    const int size = running = run.cluster->size;
    double start = 0, end = 0;
    for (int rank = 0; rank < size; rank++)
        start = later(start, later(cores[rank].now, cores[rank].stores_done) + 1000);
    for (int rank = 0; rank < size; rank++)
        launch(&cores[rank], start);
    self = dequeue();
    swapcontext(&scheduler, &self->context);
    EXPECT(running == 0);
    for (int rank = 0; rank < size; rank++) {
        end = later(end, cores[rank].now);
        counts[rank] = cores[rank].counts;
    }
    return end - start;
}
