#include "base/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_LIMIT (64 * KIB)

/* Cuts `rest` at the first `separator`, and returns what came before it. */
static struct text cut(struct text *rest, char separator)
{
    const char *found = memchr(rest->start, separator, rest->length);
    const struct text head = { rest->start, found ? (size_t)(found - rest->start) : rest->length };
    const size_t taken = head.length + (found != NULL);
    *rest = (struct text){ rest->start + taken, rest->length - taken };
    return head;
}

static shmcoll_status parse_version(struct text line)
{
    uint64_t version;
    if (!text_is(text_next_word(&line), TUNING_FORMAT) || !parse_count(line, &version))
        return refuse("expected \"%s %d\"", TUNING_FORMAT, TUNING_VERSION);
    if (version != TUNING_VERSION)
        return refuse("this release reads version %d only; run `shmcoll tune`", TUNING_VERSION);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_host_rule(struct settings *settings, struct text name,
                                      struct text range)
{
    static const char *const names[] = { COLLECTIVE_NAMES, NULL };
    const int kind = parse_choice(name, names);
    uint64_t first, last;
    if (kind < 0)
        return refuse("\"%.*s\" is not a collective", (int)min_size(name.length, 60), name.start);
    if (!parse_bytes(cut(&range, '-'), &first) || !parse_bytes(range, &last) || first > last)
        return refuse("expected a range of sizes, such as 4k - 64k");
    for (unsigned bit = size_class(first); bit <= size_class(last); bit++)
        settings->host_sizes[kind] |= (uint64_t)1 << bit;
    return SHMCOLL_SUCCESS;
}

static shmcoll_status parse_entry(struct settings *settings, struct text line)
{
    struct text key = cut(&line, '=');
    const struct text name = text_next_word(&key);
    if (text_is(name, "host"))
        return parse_host_rule(settings, text_trim(key), line);
    const enum setting setting = setting_named(name);
    if (setting < SET_TREE || setting > SET_LEADER_PLACEMENT || text_trim(key).length)
        return refuse("expected \"setting = value\" or \"host collective = size - size\"");
    return settings_assign(settings, setting, line, FROM_TUNING);
}

/* Ranks compare this, since equal paths need not be equal files. */
static uint64_t digest_host_rules(const struct settings *settings)
{
    uint64_t digest = 0;
    for (int kind = 0; kind < COLLECTIVES; kind++)
        digest = (digest ^ digest >> 29 ^ settings->host_sizes[kind]) * 0x9e3779b97f4a7c15;
    return digest;
}

shmcoll_status tuning_parse(struct settings *settings, struct text contents)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (contents.length >= 3 && memcmp(contents.start, byte_order_mark, 3) == 0)
        contents = (struct text){ contents.start + 3, contents.length - 3 };
    struct settings tuned = *settings;
    bool versioned = false;
    for (int number = 1; contents.length; number++) {
        struct text line = cut(&contents, '\n');
        line = text_trim(cut(&line, '#'));
        if (line.length == 0)
            continue;
        if (versioned ? parse_entry(&tuned, line) : parse_version(line))
            return refuse("line %d: %s", number, shmcoll_last_error());
        versioned = true;
    }
    if (!versioned)
        return refuse("line 1: expected \"%s %d\"", TUNING_FORMAT, TUNING_VERSION);
    tuned.value[SET_TUNING] = digest_host_rules(&tuned);
    *settings = tuned;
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
    char name[4096];
    snprintf(name, sizeof name, "%.*s", (int)trimmed.length, trimmed.start);
    FILE *file = fopen(name, "re");
    const shmcoll_status status = file ? parse_file(settings, file) : system_failed("open it");
    if (file)
        fclose(file);
    return status ? fail(status, "SHMCOLL_TUNING file %s: %s", name, shmcoll_last_error()) : status;
}
