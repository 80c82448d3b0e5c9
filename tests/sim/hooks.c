/* What the watched code calls in place of memory accesses and the clock. */
#include "sim/cores.h"
#include "sim/watched.h"

void *model_memcpy(void *to, const void *from, size_t bytes)
{
    touch_range(from, bytes, LOAD);
    touch_range(to, bytes, STORE);
    return memcpy(to, from, bytes);
}

void model_prefetch(const void *address, int for_writing)
{
    touch(address, for_writing ? PREFETCH_TO_WRITE : PREFETCH);
}

void model_await_loads(void)
{
    if (self)
        await_loads();
}

void model_pause(void)
{
    if (self)
        self->now += PAUSE;
}

int model_clock(clockid_t, struct timespec *now)
{
    model_await_loads();
    model_pause();
    *now = timespec_of(self ? (uint64_t)self->now : 0);
    return 0;
}

void observe_post(const struct channel *, size_t)
{
    self->counts.posts++;
}

void observe_read(const struct channel *, int)
{
    self->counts.reads++;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the compiler's names */
#define HOOK(type, name, parameters) \
    type __tsan_##name parameters; \
    type __tsan_##name parameters
#define PLAIN_HOOKS(bytes) \
    HOOK(void, read##bytes, (void *at)) \
    { \
        touch(at, LOAD); \
    } \
    HOOK(void, write##bytes, (void *at)) \
    { \
        touch(at, STORE); \
    }
#define UPDATE_HOOK(T, name, result) \
    HOOK(T, name, (T * at, T value)) \
    { \
        touch(at, UPDATE); \
        const T old = *at; \
        *at = (T)(result); \
        return old; \
    }
#define ATOMIC_HOOKS(bits, T) \
    HOOK(T, atomic##bits##_load, (T * at)) \
    { \
        touch(at, LOAD); \
        return *at; \
    } \
    HOOK(void, atomic##bits##_store, (T * at, T value)) \
    { \
        touch(at, STORE); \
        *at = value; \
    } \
    UPDATE_HOOK(T, atomic##bits##_exchange, value) \
    UPDATE_HOOK(T, atomic##bits##_fetch_add, old + value) \
    UPDATE_HOOK(T, atomic##bits##_fetch_sub, old - value) \
    HOOK(int, atomic##bits##_compare_exchange_strong, (T * at, T * expected, T value)) \
    { \
        touch(at, UPDATE); \
        if (*at != *expected) \
            return *expected = *at, 0; \
        return *at = value, 1; \
    }

/* clang-format off */
PLAIN_HOOKS(1) PLAIN_HOOKS(2) PLAIN_HOOKS(4) PLAIN_HOOKS(8) PLAIN_HOOKS(16)
ATOMIC_HOOKS(8, uint8_t) ATOMIC_HOOKS(32, uint32_t) ATOMIC_HOOKS(64, uint64_t)
HOOK(void, init, (void)) {}
HOOK(void, read_range, (void *at, size_t bytes)) { touch_range(at, bytes, LOAD); }
HOOK(void, write_range, (void *at, size_t bytes)) { touch_range(at, bytes, STORE); }
HOOK(void, atomic_thread_fence, (int order)) { if (self && order == __ATOMIC_SEQ_CST) await_all(); }
/* clang-format on */
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
