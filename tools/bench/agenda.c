#include "bench/trial.h"

#include <limits.h>
#include <string.h>

static shmcoll_status parse_cases(struct text list, struct agenda *agenda)
{
    static const char *const names[] = { COLLECTIVE_NAMES };
    agenda->case_count = 0;
    for (struct text word; (word = text_next_word(&list)).length;) {
        const bool nonblocking = *word.start == 'i' || *word.start == 'I';
        const int kind = parse_choice(
            (struct text){ word.start + nonblocking, word.length - nonblocking }, names);
        if (agenda->case_count == MAX_CASES)
            return refuse("-c: more than %d collectives", MAX_CASES);
        if (kind < 0 || !can_be_timed(kind))
            return refuse("-c: \"%.*s\" is not a collective that can be timed", (int)word.length,
                          word.start);
        agenda->cases[agenda->case_count++] = (struct bench_case){ kind, nonblocking };
    }
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_sizes(const char *list, struct agenda *agenda)
{
    agenda->size_count = 0;
    for (const char *next = list; *next; next += *next == ',') {
        const struct text word = { next, strcspn(next, ",") };
        uint64_t bytes;
        if (agenda->size_count == MAX_SIZES)
            return refuse("-s: more than %d sizes", MAX_SIZES);
        if (!parse_bytes(word, &bytes) || bytes / sizeof(double) >= (size_t)(INT_MAX / ranks))
            return refuse("-s: \"%.*s\" is not a size that MPI can count", (int)word.length,
                          word.start);
        agenda->sizes[agenda->size_count++] = bytes;
        next += word.length;
    }
    return SHMCOLL_SUCCESS;
}

shmcoll_status agenda_set(struct agenda *agenda, int option, const char *value)
{
    if (option == 'c')
        return parse_cases(text_of(value), agenda);
    if (option == 's')
        return parse_sizes(value, agenda);
    return parse_duration(text_of(value), &agenda->time)
               ? SHMCOLL_SUCCESS
               : refuse("-t %s is not a time, such as 50ms", value);
}
