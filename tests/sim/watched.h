/*
 * Forced into the library's sources for the model. They are also compiled with -fsanitize=thread,
 * whose hooks coherence.c supplies, so the model sees every load, store, atomic and prefetch.
 */
#pragma once

#include <string.h>
#include <sys/uio.h>
#include <time.h>

void model_prefetch(const void *address, int for_writing);
void model_await_loads(void);
void model_pause(void);
void *model_memcpy(void *to, const void *from, size_t bytes);
int model_clock(clockid_t clock, struct timespec *now);
ssize_t model_kernel_copy(pid_t pid, const struct iovec *local, unsigned long locals,
                          const struct iovec *remote, unsigned long remotes, unsigned long flags);

#ifdef WATCHED
#define MODEL_PREFETCH(address, for_writing, ...) model_prefetch(address, for_writing)
#define __builtin_prefetch(...) MODEL_PREFETCH(__VA_ARGS__, 0, 0)
#define __builtin_ia32_lfence model_await_loads
#define __builtin_ia32_pause model_pause
#define memcpy model_memcpy
#define clock_gettime model_clock
#define process_vm_readv model_kernel_copy
#define process_vm_writev model_kernel_copy
#endif
