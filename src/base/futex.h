/* Sleeping on a word, which may lie in shared memory. */
#pragma once

#include "base/basics.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr uint64_t FOREVER = UINT64_MAX;

/* Returns at once unless the word holds `seen`. */
INLINE void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t nanoseconds)
{
    const struct timespec timeout = timespec_of(nanoseconds);
    syscall(SYS_futex, word, FUTEX_WAIT, seen, nanoseconds == FOREVER ? nullptr : &timeout, nullptr,
            0);
}

INLINE void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

/* For a word that counts its rings, so that a sleeper can tell whether it has missed one. */
INLINE void futex_ring(_Atomic uint32_t *bell)
{
    atomic_fetch_add(bell, 1);
    futex_wake(bell);
}
