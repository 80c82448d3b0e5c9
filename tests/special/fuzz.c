/* A libFuzzer target for all that we parse: a variable, and a tuning file. */
#include "base/tuning.h"
#include "support/expect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_message(const char *message)
{
    EXPECT(*message);
}

static void check_values(const struct settings *settings)
{
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        const struct setting_spec *spec = &setting_specs[setting];
        const uint64_t value = settings->value[setting];
        char text[ERROR_TEXT];
        setting_format(text, sizeof text, setting, value);
        EXPECT(!spec->most || (spec->automatic && !value) ||
               (value >= spec->least && value <= spec->most));
        struct settings again = *settings;
        if (spec->kind != KIND_TEXT) {
            OK(settings_assign(&again, setting, text_of(text), FROM_ENVIRONMENT));
            EXPECT(again.value[setting] == value);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings settings;
    char variable[256];
    if (size == 0)
        return 0;
    const enum setting chosen = data[0] % SETTINGS;
    snprintf(variable, sizeof variable, "SHMCOLL_%s%s%.*s",
             chosen == SET_TUNING ? "X" : setting_specs[chosen].name,
             chosen == SET_TUNING ? "" : "=", (int)size - 1, (const char *)data + 1);
    settings_read(&settings, (char *[]){ variable, nullptr }, check_message);
    check_values(&settings);

    static const char header[] = TUNING_FORMAT " 1\n";
    char *file = zeroed(sizeof header + size, 1);
    memcpy(file, header, sizeof header - 1);
    memcpy(file + sizeof header - 1, data, size);
    tuning_parse(&settings, (struct text){ (const char *)data, size });
    tuning_parse(&settings, (struct text){ file, sizeof header - 1 + size });
    check_values(&settings);
    free(file);
    return 0;
}
