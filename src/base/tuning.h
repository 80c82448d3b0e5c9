/* The file that `shmcoll tune` writes; docs/settings.md gives its format. */
#pragma once

#include "base/settings.h"

#define TUNING_FORMAT "shmcoll-tuning"
enum { TUNING_VERSION = 2 };

/* Each applies the whole text or, on an error, nothing. */
shmcoll_status tuning_load(struct settings *settings, const char *path);
shmcoll_status tuning_parse(struct settings *settings, struct text contents);
/* Takes the value of SHMCOLL_ALGORITHM. */
shmcoll_status tuning_force(struct settings *settings, struct text list);

/* The bit of settings.host_sizes that stands for a size. */
INLINE unsigned size_class(size_t bytes)
{
    return bytes ? (unsigned)min_size(63, 64 - (size_t)__builtin_clzll(bytes)) : 0;
}
