#include "base/settings.h"
#include "base/tuning.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char prefix[] = "SHMCOLL_";
enum { PREFIX = sizeof prefix - 1 };

static void append(char *out, size_t room, const char *separator, const char *word)
{
    const size_t used = strlen(out);
    snprintf(out + used, room - used, "%s%s", used ? separator : "", word);
}

static uint64_t every_choice(const char *const *choices)
{
    uint64_t set = 0;
    while (*choices++)
        set = set << 1 | 1;
    return set;
}

/* Accepts the usual spellings of on and off. */
static struct text plain_switch(struct text text)
{
    static const char *const on[] = { "1", "yes", "true", nullptr };
    static const char *const off[] = { "0", "no", "false", "none", nullptr };
    if (parse_choice(text, on) >= 0)
        return text_of("on");
    return parse_choice(text, off) >= 0 ? text_of("off") : text;
}

static bool parse_list(struct text text, const char *const *choices, uint64_t *set)
{
    *set = 0;
    if (text_is(text, "all") || text_is(plain_switch(text), "on"))
        *set = every_choice(choices);
    else if (!text_is(plain_switch(text), "off"))
        for (struct text word; (word = text_next_word(&text)).length;) {
            const int choice = parse_choice(word, choices);
            if (choice < 0)
                return false;
            *set |= (uint64_t)1 << choice;
        }
    return true;
}

static bool parse_value(const struct setting_spec *spec, struct text text, uint64_t *value)
{
    bool parsed = false;
    *value = 0;
    if (spec->automatic && text_is(text, "auto"))
        return true;
    switch (spec->kind) {
    case KIND_CHOICE:
        *value = (uint64_t)parse_choice(plain_switch(text), spec->choices);
        return *value != UINT64_MAX;
    case KIND_LIST: return parse_list(text, spec->choices, value);
    case KIND_NODES: return text_is(text, "all") || parse_number_set(text, value);
    case KIND_TEXT: return true;
    case KIND_COUNT: parsed = parse_count(text, value); break;
    case KIND_BYTES: parsed = parse_bytes(text, value); break;
    case KIND_TIME: parsed = parse_duration(text, value); break;
    }
    return parsed && *value >= spec->least && *value <= spec->most;
}

static void format_set(char *out, size_t room, const char *const *names, uint64_t set)
{
    *out = 0;
    for (unsigned bit = 0; bit < 64; bit++) {
        char number[4];
        snprintf(number, sizeof number, "%u", bit);
        if (set >> bit & 1)
            append(out, room, ",", names ? names[bit] : number);
    }
}

void setting_format(char *out, size_t room, enum setting setting, uint64_t value)
{
    const struct setting_spec *spec = &setting_specs[setting];
    if (spec->automatic && !value) {
        snprintf(out, room, "auto");
        return;
    }
    switch (spec->kind) {
    case KIND_CHOICE: snprintf(out, room, "%s", spec->choices[value]); break;
    case KIND_COUNT: snprintf(out, room, "%" PRIu64, value); break;
    case KIND_BYTES: format_bytes(out, room, value); break;
    case KIND_TIME: format_duration(out, room, value); break;
    case KIND_TEXT:
        snprintf(out, room, value ? "(contents %016" PRIx64 ")" : "unset", value);
        break;
    case KIND_LIST:
    case KIND_NODES:
        format_set(out, room, spec->choices, value);
        if (!value)
            snprintf(out, room, spec->kind == KIND_LIST ? "none" : "all");
    }
}

void setting_describe_values(char *out, size_t room, enum setting setting)
{
    const struct setting_spec *spec = &setting_specs[setting];
    char words[ERROR_TEXT] = "", most[32];
    for (const char *const *choice = spec->choices; choice && *choice; choice++)
        append(words, sizeof words, ", ", *choice);
    switch (spec->kind) {
    case KIND_CHOICE: snprintf(out, room, "one of %s", words); break;
    case KIND_LIST: snprintf(out, room, "all, none or a list of %s", words); break;
    case KIND_NODES: snprintf(out, room, "all or a list such as 0-2,5"); break;
    case KIND_TEXT: snprintf(out, room, "text"); break;
    default:
        setting_format(words, sizeof words, setting, spec->least);
        setting_format(most, sizeof most, setting, spec->most);
        snprintf(out, room, "%sfrom %s to %s", spec->automatic ? "auto, or " : "", words, most);
    }
}

shmcoll_status settings_assign(struct settings *settings, enum setting setting, struct text value,
                               enum setting_source source)
{
    uint64_t parsed;
    value = text_trim(value);
    if (!parse_value(&setting_specs[setting], value, &parsed)) {
        char valid[ERROR_TEXT];
        setting_describe_values(valid, sizeof valid, setting);
        return refuse("%s%s=\"%.*s\" is not %s", prefix, setting_specs[setting].name,
                      (int)min_size(value.length, 60), value.start, valid);
    }
    if (source >= settings->source[setting]) {
        settings->value[setting] = parsed;
        settings->source[setting] = source;
    }
    return SHMCOLL_SUCCESS;
}

enum setting setting_named(struct text name)
{
    if (name.length > PREFIX && strncasecmp(name.start, prefix, PREFIX) == 0)
        name = (struct text){ name.start + PREFIX, name.length - PREFIX };
    enum setting setting = 0;
    while (setting < SETTINGS && !text_is(name, setting_specs[setting].name))
        setting++;
    return setting;
}

shmcoll_status settings_apply_option(struct settings *settings, const char *option)
{
    const struct text name = { option, strcspn(option, "=") };
    const enum setting setting = setting_named(text_trim(name));
    if (setting < SETTINGS && option[name.length] &&
        (setting_specs[setting].per_job || setting_specs[setting].tunable))
        return settings_assign(settings, setting, text_of(option + name.length + 1), FROM_OPTION);
    char names[ERROR_TEXT] = "";
    for (const struct setting_spec *spec = setting_specs; spec < setting_specs + SETTINGS; spec++)
        if (spec->per_job || spec->tunable)
            append(names, sizeof names, ", ", spec->name);
    return refuse("option \"%.60s\" is not NAME=VALUE with one of %s", option, names);
}

static shmcoll_status read_variable(struct settings *settings, const char *variable)
{
    const struct text name = { variable, strcspn(variable, "=") };
    const char *value = variable + name.length + (variable[name.length] == '=');
    const enum setting setting = setting_named(text_trim(name));
    if (setting == SETTINGS) {
        char names[ERROR_TEXT] = "";
        for (int i = 0; i < SET_JOB; i++)
            append(names, sizeof names, ", ", setting_specs[i].name);
        return refuse("%.*s is not a setting; after %s come %s", (int)min_size(name.length, 60),
                      name.start, prefix, names);
    }
    if (text_trim(text_of(value)).length == 0)
        return SHMCOLL_SUCCESS;
    settings->text[setting] = value;
    return settings_assign(settings, setting, text_of(value), FROM_ENVIRONMENT);
}

void settings_read(struct settings *settings, char *const *environment,
                   void (*complain)(const char *message))
{
    memset(settings, 0, sizeof *settings);
    for (enum setting setting = 0; setting < SETTINGS; setting++)
        settings_assign(settings, setting, text_of(setting_specs[setting].initial), FROM_DEFAULT);
    for (; environment && *environment; environment++)
        if (strncasecmp(*environment, prefix, PREFIX) == 0 && read_variable(settings, *environment))
            complain(shmcoll_last_error());
    if (settings->text[SET_ALGORITHM] &&
        tuning_force(settings, text_of(settings->text[SET_ALGORITHM])))
        complain(shmcoll_last_error());
    if (settings->text[SET_TUNING] && tuning_load(settings, settings->text[SET_TUNING]))
        complain(shmcoll_last_error());
    if (settings->value[SET_NUMA] == NUMA_BIND && !settings->value[SET_NUMA_NODES]) {
        complain("SHMCOLL_NUMA=bind needs SHMCOLL_NUMA_NODES, a list such as 0-2,5");
        settings->value[SET_NUMA] = NUMA_LOCAL;
    }
}

static struct settings process_settings;

static void complain_aloud(const char *message)
{
    say("%s (ignored)", message);
}

static void read_process_settings(void)
{
    settings_read(&process_settings, environ, complain_aloud);
}

const struct settings *settings_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_process_settings);
    return &process_settings;
}

shmcoll_status settings_compare(const uint64_t *ours, int rank, const uint64_t *first)
{
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        if (!setting_specs[setting].shared || ours[setting] == first[setting])
            continue;
        char here[ERROR_TEXT / 4], there[ERROR_TEXT / 4];
        setting_format(here, sizeof here, setting, ours[setting]);
        setting_format(there, sizeof there, setting, first[setting]);
        return fail(SHMCOLL_ERR_MISMATCH, "%s%s is %s on rank %d but %s on rank 0", prefix,
                    setting_specs[setting].name, here, rank, there);
    }
    return SHMCOLL_SUCCESS;
}
