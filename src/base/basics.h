/* Small helpers that every layer uses. */
#pragma once

#if defined(__clang__) ? __clang_major__ < 22 : __GNUC__ < 16
#error "shmcoll needs GCC 16 or clang 22: name one with make CC=..."
#endif

#include <assert.h>
#include <stdatomic.h>
#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* What the protocol relies on. The simulator and the sanitized build check it. */
#ifdef CHECK_INVARIANTS
#define INVARIANT(condition) assert(condition)
#else
#define INVARIANT(condition) ((void)sizeof(condition))
#endif

#define load_relaxed(word) atomic_load_explicit(word, memory_order_relaxed)
#define load_acquire(word) atomic_load_explicit(word, memory_order_acquire)
#define store_relaxed(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
#define store_release(word, value) atomic_store_explicit(word, value, memory_order_release)

constexpr size_t KIB = (size_t)1 << 10;
constexpr size_t MIB = (size_t)1 << 20;
constexpr size_t GIB = (size_t)1 << 30;
constexpr uint64_t MICROSECOND = 1000;
constexpr uint64_t MILLISECOND = 1000 * MICROSECOND;
constexpr uint64_t SECOND = 1000 * MILLISECOND;

enum {
    CACHE_LINE = 64,
    LINE_PAIR = 128 /* processors fetch neighbouring lines together */
};

INLINE size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

INLINE size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

INLINE uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

/* Null counts as empty. */
INLINE uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_mix(hash, (unsigned char)*text);
    return hash;
}

/* Pointer arithmetic that is defined for MPI_BOTTOM, which is null. */
INLINE char *displace(const void *base, ptrdiff_t bytes)
{
    return (char *)((uintptr_t)base + (uintptr_t)bytes);
}

INLINE uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

INLINE struct timespec timespec_of(uint64_t nanoseconds)
{
    return (struct timespec){ (time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND) };
}

INLINE void clock_sleep(uint64_t nanoseconds)
{
    const struct timespec duration = timespec_of(nanoseconds);
    nanosleep(&duration, nullptr);
}

/* Later instructions do not begin, even on speculation, until the earlier ones have ended. */
INLINE void cpu_await_earlier(void)
{
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#endif
}

INLINE void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
