#include "base/parse.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
    uint64_t scale;
    const char *names[6]; /* the first is printed */
};

static const struct unit byte_units[] = {
    { GIB * KIB, { "TiB", "t", "tb" } }, { GIB, { "GiB", "g", "gb" } },
    { MIB, { "MiB", "m", "mb" } },       { KIB, { "KiB", "k", "kb" } },
    { 1, { "B", "", "byte", "bytes" } }, { 0, { nullptr } },
};
static const struct unit time_units[] = {
    { 3600 * SECOND, { "h", "hour", "hours" } },
    { 60 * SECOND, { "min", "m", "minute", "minutes" } },
    { SECOND, { "s", "", "sec", "second", "seconds" } },
    { MILLISECOND, { "ms", "msec" } },
    { MICROSECOND, { "us", "usec" } },
    { 1, { "ns" } },
    { 0, { nullptr } },
};

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static void skip(struct text *text, const char *set)
{
    while (text->length && is_one_of(*text->start, set))
        text->start++, text->length--;
}

struct text text_of(const char *string)
{
    return (struct text){ string, strlen(string) };
}

struct text text_trim(struct text text)
{
    static const char padding[] = " \t\r\n\"'";
    skip(&text, padding);
    while (text.length && is_one_of(text.start[text.length - 1], padding))
        text.length--;
    return text;
}

struct text text_next_word(struct text *rest)
{
    static const char separators[] = " \t\r\n,;";
    skip(rest, separators);
    struct text word = { rest->start, 0 };
    for (; rest->length && !is_one_of(*rest->start, separators); word.length++)
        rest->start++, rest->length--;
    return word;
}

bool text_is(struct text text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.start, word, text.length) == 0;
}

int parse_choice(struct text text, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (text_is(text, choices[i]))
            return i;
    return -1;
}

/* Cuts digits off `text`; returns how many, or 0 if they overflow. */
static unsigned take_digits(struct text *text, uint64_t *value)
{
    unsigned digits = 0;
    for (*value = 0; text->length && is_one_of(*text->start, "0123456789"); digits++) {
        if (ckd_mul(value, *value, 10) || ckd_add(value, *value, (uint64_t)(*text->start - '0')))
            return 0;
        text->start++, text->length--;
    }
    return digits;
}

bool parse_count(struct text text, uint64_t *count)
{
    text = text_trim(text);
    return take_digits(&text, count) && text.length == 0;
}

/* By hand, because strtod follows the program's locale. */
static bool parse_quantity(struct text text, const struct unit *units, uint64_t *value)
{
    uint64_t whole, fraction = 0, denominator = 1;
    text = text_trim(text);
    if (!take_digits(&text, &whole))
        return false;
    if (text.length && *text.start == '.') {
        text.start++, text.length--;
        unsigned digits = take_digits(&text, &fraction);
        if (digits == 0 || digits > 6)
            return false;
        while (digits--)
            denominator *= 10;
    }
    for (; units->scale; units++)
        if (parse_choice(text_trim(text), units->names) >= 0)
            return (units->scale > 1 || denominator == 1) && !ckd_mul(value, whole, units->scale) &&
                   !ckd_add(value, *value, fraction * units->scale / denominator);
    return false;
}

bool parse_bytes(struct text text, uint64_t *bytes)
{
    return parse_quantity(text, byte_units, bytes);
}

bool parse_duration(struct text text, uint64_t *nanoseconds)
{
    return parse_quantity(text, time_units, nanoseconds);
}

bool parse_number_set(struct text text, uint64_t *set)
{
    *set = 0;
    for (skip(&text, " \t"); text.length; skip(&text, " \t,;")) {
        uint64_t first, last;
        if (!take_digits(&text, &first))
            return false;
        last = first;
        skip(&text, " \t");
        if (text.length && *text.start == '-') {
            text.start++, text.length--;
            skip(&text, " \t");
            if (!take_digits(&text, &last))
                return false;
        }
        if (first > last || last >= 64)
            return false;
        *set |= (UINT64_MAX << first) & (UINT64_MAX >> (63 - last));
    }
    return *set != 0;
}

static void format_quantity(char *out, size_t room, const struct unit *units, uint64_t value)
{
    while (units->scale > 1 && value % units->scale)
        units++;
    if (value == 0)
        snprintf(out, room, "0");
    else
        snprintf(out, room, "%" PRIu64 " %s", value / units->scale, units->names[0]);
}

void format_bytes(char *out, size_t room, uint64_t bytes)
{
    format_quantity(out, room, byte_units, bytes);
}

void format_duration(char *out, size_t room, uint64_t nanoseconds)
{
    format_quantity(out, room, time_units, nanoseconds);
}
