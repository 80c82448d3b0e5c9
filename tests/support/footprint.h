/* What a process holds, as the kernel sees it. */
#pragma once

#include "support/expect.h"

#include <dirent.h>
#include <sys/stat.h>

/* The segment's allocated bytes. Adds the open descriptors to *descriptors. */
static inline size_t shared_bytes(long *descriptors)
{
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    const int fd = dirfd(folder);
    EXPECT(fd >= 0);
    size_t bytes = 0;
    for (struct dirent *entry; (entry = readdir(folder)); ++*descriptors) {
        char target[64] = "";
        struct stat file;
        if (readlinkat(fd, entry->d_name, target, sizeof target - 1) > 0 &&
            strstr(target, "memfd:shmcoll") && fstatat(fd, entry->d_name, &file, 0) == 0)
            bytes = (size_t)file.st_blocks * 512;
    }
    closedir(folder);
    return bytes;
}

/* The number after `key` in a file, or without one its lines. */
static inline long number_in(const char *path, const char *key)
{
    FILE *file = fopen(path, "r");
    long count = 0;
    for (char line[512]; file && fgets(line, sizeof line, file);)
        count += !key ? 1 : strstr(line, key) == line ? strtol(line + strlen(key), nullptr, 10) : 0;
    EXPECT(file && fclose(file) == 0);
    return count;
}
