/* Values as people type them: any letter case, stray spaces, units. */
#pragma once

#include "base/basics.h"

/* A piece of a longer string. */
struct text {
    const char *start;
    size_t length;
};

struct text text_of(const char *string);
/* Cuts the next word off `rest`. Spaces and commas separate words. Empty at the end. */
struct text text_next_word(struct text *rest);
/* Without the spaces and quotes around it. */
struct text text_trim(struct text text);
bool text_is(struct text text, const char *word);
/* The index of `text` in a list that ends with null, or -1. */
int parse_choice(struct text text, const char *const *choices);

bool parse_count(struct text text, uint64_t *count);
/* "4096", "64k", "1.5 MiB": every unit is a power of 1024. */
bool parse_bytes(struct text text, uint64_t *bytes);
/* "30", "250 ms", "2min": seconds unless stated. */
bool parse_duration(struct text text, uint64_t *nanoseconds);
/* "0-3,8": a set of numbers below 64. */
bool parse_number_set(struct text text, uint64_t *set);

/* The largest unit that divides the value. */
void format_bytes(char *out, size_t room, uint64_t bytes);
void format_duration(char *out, size_t room, uint64_t nanoseconds);
