/* Errors and messages. */
#pragma once

#include "base/basics.h"
#include "shmcoll.h"

enum { ERROR_TEXT = 384 };

/* Sets the text that shmcoll_last_error returns on this thread. */
COLD PRINTF(1) void set_error(const char *format, ...);
/* Prints one line to standard error. */
COLD PRINTF(1) void say(const char *format, ...);

#define fail(status, ...) (set_error(__VA_ARGS__), (status))
#define refuse(...) fail(SHMCOLL_ERR_ARGUMENT, __VA_ARGS__)
#define out_of_memory() fail(SHMCOLL_ERR_MEMORY, "out of memory")

#define TRY(call) \
    do { \
        const shmcoll_status tried = (call); \
        if (unlikely(tried != SHMCOLL_SUCCESS)) \
            return tried; \
    } while (0)

#define REQUIRE(pointer) \
    do { \
        if (unlikely(!(pointer))) \
            return refuse("%s: %s is null", __func__, #pointer); \
    } while (0)

/* Ends the process if `memory` is null: for small allocations that other ranks are waiting on. */
__attribute__((returns_nonnull)) void *or_abort(void *memory);

/* Records errno as the reason why `action` failed. */
COLD void set_system_error(const char *action);
#define system_failed(action) (set_system_error(action), SHMCOLL_ERR_SYSTEM)
