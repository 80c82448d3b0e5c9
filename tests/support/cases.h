/* A test program's cases. Each registers itself, and says how tests/run should start it. */
#pragma once

#include "support/expect.h"

struct test_case {
    const char *name;
    void (*run)(void);
    int ranks;
    const char *environment; /* words for env(1) */
    const char *prints;      /* an extended regular expression that its output must match */
    const char *needs;       /* a word that the suite must offer, such as a family or "time" */
    bool fails;
    bool uses_threads;  /* under MPI, it needs MPI_THREAD_MULTIPLE */
    bool starts_itself; /* it joins or initialises by itself */
    bool is_driven;     /* a suite starts it in a way of its own */
    struct test_case *next;
};

static struct test_case *test_cases, **last_case = &test_cases;

#define CASE(function, ...) \
    static void function(void); \
    static __attribute__((constructor)) void register_##function(void) \
    { \
        static struct test_case own = { #function, function, __VA_ARGS__ }; \
        *last_case = &own; \
        last_case = &own.next; \
    } \
    static void function(void)

#define ACCELERATES(counts) .prints = "^shmcoll: accelerated " counts " collective calls"

static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* The case that the last argument names. With "--list" it prints them instead, and exits. */
static inline const struct test_case *chosen_case(int argc, char **argv)
{
    const bool lists = !strcmp(argv[argc - 1], "--list");
    for (const struct test_case *each = test_cases; each; each = each->next) {
        if (!strcmp(each->name, argv[argc - 1]))
            return each;
        if (lists && !each->is_driven)
            printf("%s;%d;%s;%s;%s;%s\n", each->name, each->ranks, or_empty(each->environment),
                   or_empty(each->needs), each->fails ? "fails" : "0", or_empty(each->prints));
    }
    EXPECT(lists);
    exit(0);
}
