#include "base/tuning.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t FILE_LIMIT = 64 * KIB;

/* Cuts `rest` at the first `separator`, and returns what came before it. */
static struct text cut(struct text *rest, char separator)
{
    const char *found = memchr(rest->start, separator, rest->length);
    const struct text head = { rest->start, found ? (size_t)(found - rest->start) : rest->length };
    const size_t taken = head.length + (found != nullptr);
    *rest = (struct text){ rest->start + taken, rest->length - taken };
    return head;
}

/* A file being read. */
struct reading {
    struct settings settings;
    uint64_t version;
    int ranks, nodes; /* from the latest "shape" line */
};

static shmcoll_status parse_version(struct reading *reading, struct text line)
{
    if (!text_is(text_next_word(&line), TUNING_FORMAT) || !parse_count(line, &reading->version))
        return refuse("expected \"%s %d\"", TUNING_FORMAT, TUNING_VERSION);
    if (reading->version < 1 || reading->version > TUNING_VERSION)
        return refuse("this release reads versions 1 to %d; run `shmcoll tune`", TUNING_VERSION);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_collective(struct text name, struct rule *rule)
{
    static const char *const names[] = { COLLECTIVE_NAMES };
    const int kind = parse_choice(name, names);
    if (kind < 0)
        return refuse("\"%.*s\" is not a collective", (int)min_size(name.length, 60), name.start);
    rule->kind = (enum collective)kind;
    return SHMCOLL_SUCCESS;
}

/* Reads "allreduce:tree". Only the layers above know which names exist. */
static shmcoll_status parse_algorithm(struct text pair, struct rule *rule)
{
    TRY(parse_collective(text_trim(cut(&pair, ':')), rule));
    const struct text name = text_trim(pair);
    if (name.length == 0 || name.length >= ALGORITHM_NAME)
        return refuse("expected an algorithm after \"%s:\"; `shmcoll info --algorithms` lists them",
                      collective_name(rule->kind));
    for (size_t i = 0; i < name.length; i++)
        rule->algorithm[i] =
            name.start[i] == '-' ? '_' : (char)tolower((unsigned char)name.start[i]);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status add_rule(struct settings *settings, struct rule rule)
{
    if (settings->rule_count == MAX_RULES)
        return refuse("there are more than %d rules", MAX_RULES);
    settings->rules[settings->rule_count++] = rule;
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_rule(struct reading *reading, struct text subject, bool is_host,
                                 struct text range)
{
    struct rule rule = { .ranks = reading->ranks, .nodes = reading->nodes };
    uint64_t first, last;
    TRY(is_host ? parse_collective(subject, &rule) : parse_algorithm(subject, &rule));
    if (!parse_bytes(cut(&range, '-'), &first) || !parse_bytes(range, &last) || first > last)
        return refuse("expected a range of sizes, such as 4k - 64k");
    rule.from = first;
    rule.to = last;
    if (!is_host || rule.ranks)
        return add_rule(&reading->settings, rule);
    for (unsigned bit = size_class(first); bit <= size_class(last); bit++)
        reading->settings.host_sizes[rule.kind] |= (uint64_t)1 << bit;
    return SHMCOLL_SUCCESS;
}

static bool take_quantity(struct text *line, const char *one, const char *many, int *quantity)
{
    uint64_t count;
    const bool counted = parse_count(text_next_word(line), &count) && count && count <= INT32_MAX;
    const struct text unit = text_next_word(line);
    *quantity = counted ? (int)count : 0;
    return counted && (text_is(unit, one) || text_is(unit, many));
}

static shmcoll_status parse_shape(struct reading *reading, struct text line)
{
    reading->ranks = reading->nodes = 0;
    if (text_is(text_trim(line), "any") ||
        (take_quantity(&line, "rank", "ranks", &reading->ranks) &&
         text_is(text_next_word(&line), "on") &&
         take_quantity(&line, "node", "nodes", &reading->nodes) && !text_trim(line).length))
        return SHMCOLL_SUCCESS;
    return refuse("expected \"any\" or a shape such as \"128 ranks on 2 nodes\"");
}

static shmcoll_status parse_entry(struct reading *reading, struct text line)
{
    struct text key = cut(&line, '=');
    const struct text name = text_next_word(&key);
    key = text_trim(key);
    if (text_is(name, "host") || text_is(name, "algorithm"))
        return parse_rule(reading, key, text_is(name, "host"), line);
    if (text_is(name, "shape") && !key.length)
        return parse_shape(reading, line);
    const enum setting setting = setting_named(name);
    if (setting == SETTINGS || !setting_specs[setting].tunable || key.length)
        return refuse("expected \"setting = value\", \"host collective = size - size\" or "
                      "\"algorithm collective:name = size - size\"");
    return settings_assign(&reading->settings, setting, line, FROM_TUNING);
}

/* Ranks compare these, since equal paths need not be equal files. */
static uint64_t digest_rules(const struct settings *settings, size_t first)
{
    uint64_t digest = 0;
    for (int kind = 0; kind < COLLECTIVES; kind++)
        digest = hash_mix(digest, settings->host_sizes[kind]);
    for (const struct rule *rule = settings->rules + first;
         rule < settings->rules + settings->rule_count; rule++) {
        const uint64_t fields[] = { rule->kind + 1u, rule->from, rule->to, (uint64_t)rule->ranks,
                                    (uint64_t)rule->nodes };
        for (size_t i = 0; i < LENGTH(fields); i++)
            digest = hash_mix(digest, fields[i]);
        digest = hash_text(digest, rule->algorithm);
    }
    return digest;
}

static shmcoll_status parse_lines(struct reading *reading, struct text contents)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (contents.length >= 3 && memcmp(contents.start, byte_order_mark, 3) == 0)
        contents = (struct text){ contents.start + 3, contents.length - 3 };
    for (int number = 1; contents.length; number++) {
        struct text line = cut(&contents, '\n');
        line = text_trim(cut(&line, '#'));
        if (line.length && (reading->version ? parse_entry : parse_version)(reading, line))
            return refuse("line %d: %s", number, shmcoll_last_error());
    }
    if (!reading->version)
        return refuse("line 1: expected \"%s %d\"", TUNING_FORMAT, TUNING_VERSION);
    return SHMCOLL_SUCCESS;
}

shmcoll_status tuning_parse(struct settings *settings, struct text contents)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return out_of_memory();
    reading->settings = *settings;
    const shmcoll_status status = parse_lines(reading, contents);
    reading->settings.value[SET_TUNING] = digest_rules(&reading->settings, settings->rule_count);
    if (!status)
        *settings = reading->settings;
    free(reading);
    return status;
}

shmcoll_status tuning_force(struct settings *settings, struct text list)
{
    const size_t before = settings->rule_count;
    for (list = text_trim(list); list.length;) {
        struct rule rule = { .to = SIZE_MAX };
        const struct text pair = text_trim(cut(&list, ','));
        if (pair.length && (parse_algorithm(pair, &rule) || add_rule(settings, rule))) {
            settings->rule_count = before;
            return refuse("SHMCOLL_ALGORITHM: %s", shmcoll_last_error());
        }
    }
    settings->value[SET_ALGORITHM] = digest_rules(settings, before);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_file(struct settings *settings, FILE *file)
{
    char *contents = malloc(FILE_LIMIT + 1);
    if (!contents)
        return out_of_memory();
    const size_t length = fread(contents, 1, FILE_LIMIT + 1, file);
    shmcoll_status status;
    if (ferror(file))
        status = system_failed("read it");
    else if (length > FILE_LIMIT)
        status = refuse("it is longer than 64 KiB");
    else
        status = tuning_parse(settings, (struct text){ contents, length });
    free(contents);
    return status;
}

shmcoll_status tuning_load(struct settings *settings, const char *path)
{
    const struct text trimmed = text_trim(text_of(path));
    char *name = strndup(trimmed.start, trimmed.length);
    if (!name)
        return out_of_memory();
    FILE *file = fopen(name, "re");
    const shmcoll_status status = file ? parse_file(settings, file) : system_failed("open it");
    if (file)
        fclose(file);
    if (status)
        set_error("SHMCOLL_TUNING file %s: %s", name, shmcoll_last_error());
    free(name);
    return status;
}
