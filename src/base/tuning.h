/* The file that `shmcoll tune` writes; docs/settings.md gives its format. */
#pragma once

#include "base/settings.h"

#define TUNING_FORMAT "shmcoll-tuning"
enum { TUNING_VERSION = 1 };

/* Both apply the whole file or, on an error, nothing. */
shmcoll_status tuning_load(struct settings *settings, const char *path);
shmcoll_status tuning_parse(struct settings *settings, struct text contents);

/* The bit of settings.host_sizes that stands for a size. */
INLINE unsigned size_class(size_t bytes)
{
    return bytes ? (unsigned)min_size(63, 64 - (size_t)__builtin_clzll(bytes)) : 0;
}
