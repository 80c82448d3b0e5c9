#include "sim/cores.h"
#include "sim/watched.h"

enum { PAGE_LINES = 64, PAGE_BUCKETS = 1 << 20 };
#define SYSTEM_CALL 1500.0
#define KERNEL_SLOWDOWN 2.5
#define LINE_BY_LINE 640 /* bytes; a longer copy is priced from a sample of its lines */
constexpr size_t SAMPLED_EVERY = 2 * KIB;

struct line {
    uint64_t holders[WORDS];
    double busy_until, die_traffic; /* the latter as it stood at its last use */
    int die;
};

struct page {
    struct page *next;
    uintptr_t number;
    struct line lines[PAGE_LINES];
};

struct run run;
static struct page *pages[PAGE_BUCKETS];
static double die_free[MOST_CORES], socket_free[MOST_CORES], memory_free[MOST_CORES];
static double die_traffic[MOST_CORES];

/* ---- Lines ---- */

static struct page *page_at(uintptr_t address)
{
    const uintptr_t number = address / CACHE_LINE / PAGE_LINES;
    struct page **link = &pages[hash_mix(1, number) % PAGE_BUCKETS];
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    if (!*link) {
        *link = zeroed(1, sizeof **link);
        (*link)->number = number;
    }
    return *link;
}

static struct line *line_at(const void *address)
{
    return &page_at((uintptr_t)address)->lines[(uintptr_t)address / CACHE_LINE % PAGE_LINES];
}

static struct range {
    uintptr_t start, bytes;
} shared[64];
static size_t shared_count;

static bool is_shared(const void *address)
{
    for (size_t i = 0; i < shared_count; i++)
        if ((uintptr_t)address - shared[i].start < shared[i].bytes)
            return true;
    return false;
}

static bool overlap(const uint64_t *holders, const uint64_t *cores_set, bool outside)
{
    uint64_t any = 0;
    for (int i = 0; i < WORDS; i++)
        any |= holders[i] & (outside ? ~cores_set[i] : cores_set[i]);
    return any;
}

static bool is_held(const struct line *line)
{
    static const uint64_t nobody[WORDS];
    return overlap(line->holders, nobody, true);
}

static void note_use(struct line *line)
{
    if (die_traffic[line->die] - line->die_traffic > (double)run.machine->die_cache)
        memset(line->holders, 0, sizeof line->holders);
    line->die = self->die;
    line->die_traffic = die_traffic[self->die];
}

/* Where a copy comes from. Memory is as far as another die. */
static enum distance share_line(struct line *line, bool *from_memory)
{
    note_use(line);
    *from_memory = !is_held(line);
    const enum distance distance =
        bitmap_has(line->holders, (size_t)self->rank)                       ? OWN
        : overlap(line->holders, self->die_mates, false)                    ? SAME_DIE
        : *from_memory || overlap(line->holders, self->socket_mates, false) ? OTHER_DIE
                                                                            : OTHER_SOCKET;
    bitmap_add(line->holders, (size_t)self->rank);
    return distance;
}

/* The farthest copy that has to go. */
static enum distance own_line(struct line *line, bool wakes)
{
    if (wakes) /* a sleeper's line stays in its cache, since it keeps looking */
        line->die_traffic = die_traffic[line->die];
    note_use(line);
    const bool had = bitmap_has(line->holders, (size_t)self->rank);
    line->holders[self->rank / 64] &= ~(1ull << self->rank % 64);
    const enum distance distance = overlap(line->holders, self->socket_mates, true) ? OTHER_SOCKET
                                   : overlap(line->holders, self->die_mates, true)  ? OTHER_DIE
                                   : is_held(line)                                  ? SAME_DIE
                                   : had                                            ? OWN
                                                                                    : OTHER_DIE;
    for (int word = 0; word < WORDS; word++) {
        for (uint64_t left = wakes ? line->holders[word] : 0; left; left &= left - 1)
            wake(&cores[word * 64 + __builtin_ctzll(left)]);
        line->holders[word] = 0;
    }
    bitmap_add(line->holders, (size_t)self->rank);
    return distance;
}

void touch(const void *address, enum access access)
{
    if (!self)
        return;
    count_access();
    if (!is_shared(address))
        return;
    if (access == UPDATE)
        await_all();
    await_turn();
    struct line *line = line_at(address);
    const bool writes = access != LOAD && access != PREFETCH;
    if (!writes)
        line->die_traffic = die_traffic[line->die];
    const enum distance distance = writes ? own_line(line, true) : share_line(line, &(bool){});
    struct fetch *fetch = &self->fetches[hash_mix(1, (uintptr_t)line) % REMEMBERED_FETCHES];
    double done = fetch->line == line ? later(self->now, fetch->done) : self->now;
    if (distance != OWN) {
        const double start = later(self->now, line->busy_until);
        done = start + run.machine->miss[distance];
        line->busy_until = writes ? done : start + 25 * ACCESS;
        *fetch = (struct fetch){ line, done };
        self->counts.far_bytes += !writes && distance > SAME_DIE ? CACHE_LINE : 0;
        self->counts.contended += access == UPDATE;
    }
    if (access == STORE) {
        self->stores_done = later(self->stores_done, later(done, self->loads_done));
        line->busy_until = later(line->busy_until, self->stores_done);
    } else if (access == UPDATE) {
        self->now = done + 25 * ACCESS;
    } else if (access == LOAD && done > self->now) {
        self->loads_done = later(self->loads_done, done);
        self->misses[self->newest++ % MISSES_IN_FLIGHT] = (struct miss){ self->accesses, done };
    }
}

void touch_range(const void *start, size_t bytes, enum access access)
{
    const uintptr_t first = (uintptr_t)start / CACHE_LINE,
                    last = ((uintptr_t)start + bytes - 1) / CACHE_LINE;
    for (uintptr_t line = first; bytes && line <= last; line++)
        touch((const void *)(line * CACHE_LINE), access);
}

/* ---- Long copies ---- */

struct load {
    double time, far, across, from_memory;
    enum distance worst;
};

static void add_bytes(struct load *load, double bytes, enum distance distance, bool from_memory)
{
    load->time += bytes / run.machine->core_rate[distance];
    load->far += distance > SAME_DIE ? bytes : 0;
    load->across += distance == OTHER_SOCKET ? bytes : 0;
    load->from_memory += from_memory ? bytes : 0;
    load->worst = distance > load->worst ? distance : load->worst;
}

/* The caller's buffers stay in whichever cache holds all that its die's ranks touch. */
static void sweep_private(size_t bytes, struct load *load)
{
    const struct machine *machine = run.machine;
    const size_t sharers = min_size((size_t)machine->die_cores, (size_t)run.cluster->size);
    const bool in_memory =
        run.private_bytes * sharers > machine->die_cache + sharers * machine->core_cache;
    add_bytes(load, (double)bytes,
              in_memory                                 ? OTHER_DIE
              : run.private_bytes > machine->core_cache ? SAME_DIE
                                                        : OWN,
              in_memory);
}

enum way { READ, WRITE, STREAM };

static void sweep(const char *start, size_t bytes, enum way way, struct load *load)
{
    die_traffic[self->die] += way == STREAM ? 0 : (double)bytes;
    if (!is_shared(start)) {
        sweep_private(bytes, load);
        return;
    }
    const size_t step = bytes < 2 * SAMPLED_EVERY ? CACHE_LINE : SAMPLED_EVERY;
    const uintptr_t first = round_up((uintptr_t)start, step), end = (uintptr_t)start + bytes;
    const size_t samples = (end - first + step - 1) / step;
    for (uintptr_t at = first; at < end; at += step) {
        struct line *line = line_at((const void *)at);
        bool from_memory = way == STREAM;
        const bool had = bitmap_has(line->holders, (size_t)self->rank);
        enum distance distance =
            way == READ ? share_line(line, &from_memory) : own_line(line, false);
        if (way == STREAM)
            memset(line->holders, 0, sizeof line->holders);
        if (way != READ) /* an upgrade moves no bytes, and streaming waits for no owner */
            distance = way == STREAM ? SAME_DIE : had ? OWN : distance;
        add_bytes(load, (double)bytes / (double)samples, distance, from_memory);
    }
}

static double through(double *free_at, double bytes, double rate)
{
    return bytes > 0 ? *free_at = later(*free_at, self->now) + bytes / rate : 0;
}

static void spend(struct load read, struct load written, double slowdown)
{
    const struct machine *machine = run.machine;
    double end = self->now + machine->miss[read.worst] + slowdown * later(read.time, written.time);
    end = later(end, through(&die_free[self->die], read.far, machine->die_link));
    end = later(end, through(&socket_free[self->socket], read.across, machine->socket_link));
    end = later(end, through(&memory_free[self->socket], read.from_memory + written.from_memory,
                             machine->memory));
    self->counts.far_bytes += read.far;
    self->now = end;
    self->stores_done = later(self->stores_done, end + machine->miss[written.worst]);
}

static void move(char *to, const char *const *from, unsigned inputs, size_t bytes, enum way way)
{
    struct load read = {}, written = {};
    if (bytes <= LINE_BY_LINE) {
        for (unsigned i = 0; i < inputs; i++)
            touch_range(from[i], bytes, LOAD);
        touch_range(to, bytes, STORE);
        return;
    }
    await_loads();
    await_turn();
    for (unsigned i = 0; i < inputs; i++)
        sweep(from[i], bytes, READ, &read);
    sweep(to, bytes, way, &written);
    spend(read, written, 1);
}

/* Only short runs can hold the lengths and tables that steer a call. */
static void copy(char *to, const char *from, size_t bytes)
{
    self->counts.copied += (double)bytes;
    move(to, &from, 1, bytes, WRITE);
    if (bytes <= LINE_BY_LINE)
        memcpy(to, from, bytes);
}

static void stream(char *to, const char *from, size_t bytes)
{
    self->counts.copied += (double)bytes;
    move(to, &from, 1, bytes, STREAM);
}

static void fold(char *out, const char *const *in, unsigned inputs, size_t bytes, unsigned)
{
    self->counts.folded += (double)bytes * (inputs - 1);
    move(out, in, inputs, bytes, WRITE);
}

ssize_t model_kernel_copy(pid_t, const struct iovec *local, unsigned long,
                          const struct iovec *remote, unsigned long, unsigned long)
{
    struct load theirs = {}, ours = {};
    await_all();
    await_turn();
    if (local->iov_len == sizeof(uint64_t)) /* the token */
        memcpy(local->iov_base, remote->iov_base, local->iov_len);
    self->counts.copied += (double)local->iov_len;
    add_bytes(&theirs, (double)local->iov_len,
              self->socket ? OTHER_SOCKET
              : self->die  ? OTHER_DIE
                           : SAME_DIE,
              local->iov_len * (size_t)run.cluster->size > run.machine->die_cache);
    spend(theirs, ours, KERNEL_SLOWDOWN);
    self->now += SYSTEM_CALL;
    return (ssize_t)local->iov_len;
}

/* ---- Runs ---- */

static void find_shared_ranges(const struct segment *segment)
{
    const struct mapping *mapping = segment->mapping;
    const size_t spares = (size_t)segment->size * SPARES * segment->geometry.spare;
    for (size_t at = 0; at < spares; at += segment->geometry.spare)
        EXPECT(mapping_at(segment->mapping, segment->geometry.spares_start + at));
    shared[0] = (struct range){ (uintptr_t)segment_pool(segment, 0),
                                mapping->start_bytes - segment->geometry.pools_start };
    shared_count = 1;
    for (size_t i = 0; i < mapping->window_count; i++)
        if (mapping->windows[i]) {
            EXPECT(shared_count < LENGTH(shared));
            shared[shared_count++] =
                (struct range){ (uintptr_t)mapping->windows[i],
                                ((size_t)1 << mapping->window_bits) + mapping->overlap };
        }
}

void coherence_reset(struct run new_run)
{
    static struct kernels priced;
    run = new_run;
    priced = *kernels;
    for (int way = 0; way < COPIES; way++)
        priced.copies[way] = way == COPY_STREAMED ? stream : copy;
    priced.fold[SHMCOLL_DOUBLE][OP_SUM] = fold;
    kernels = &priced;
    for (size_t i = 0; i < PAGE_BUCKETS; i++)
        for (struct page *page; (page = pages[i]); free(page))
            pages[i] = page->next;
    find_shared_ranges(&run.cluster->ranks[0].segment);
    for (int rank = 0; rank < run.cluster->size; rank++) {
        const int die_cores = run.machine->die_cores, socket_cores = run.machine->socket_cores;
        struct core *core = &cores[rank];
        *core = (struct core){ .rank = rank,
                               .die = run.cores[rank] / die_cores,
                               .socket = run.cores[rank] / socket_cores };
        for (int other = 0; other < run.cluster->size; other++) {
            if (run.cores[other] / die_cores == core->die)
                bitmap_add(core->die_mates, (size_t)other);
            if (run.cores[other] / socket_cores == core->socket)
                bitmap_add(core->socket_mates, (size_t)other);
        }
        socket_free[rank] = memory_free[rank] = 0;
    }
    memset(die_free, 0, sizeof die_free);
}
