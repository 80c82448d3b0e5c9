/* Assertions and seeded randomness for test programs that run as several ranks. */
#pragma once

#include "base/basics.h"
#include "shmcoll.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
            _exit(1); \
        } \
    } while (0)

/* A direct call must end with this status, and its error must hold `text`. */
#define EXPECT_STATUS(call, status, text) \
    do { \
        const shmcoll_status returned = (call); \
        if (returned != (status) || !strstr(shmcoll_last_error(), text)) { \
            fprintf(stderr, "%s:%d: %s gave %s: %s\n", __FILE__, __LINE__, #call, \
                    shmcoll_status_name(returned), shmcoll_last_error()); \
            _exit(1); \
        } \
    } while (0)
#define OK(call) EXPECT_STATUS(call, SHMCOLL_SUCCESS, "")

static inline uint64_t scramble(uint64_t x)
{
    x = (x + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 31) * 0x94d049bb133111eb;
    return x ^ x >> 29;
}

/* A number below `bound`. */
static inline uint64_t draw(uint64_t *state, uint64_t bound)
{
    return scramble(++*state) % bound;
}

static inline long argument(int argc, char **argv, int index, long otherwise)
{
    return index < argc ? strtol(argv[index], nullptr, 10) : otherwise;
}

static inline void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    EXPECT(memory);
    return memory;
}
