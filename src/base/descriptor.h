/* Descriptors that outlive a call. The program may close any of them and reuse its number. */
#pragma once

#include "base/basics.h"

#include <sys/types.h>

struct descriptor {
    int fd;
    dev_t device;
    ino_t inode;
};

#define NO_DESCRIPTOR ((struct descriptor){ .fd = -1 })

/* Takes over `fd`, and moves it above the standard streams. On failure the result's fd is -1. */
struct descriptor descriptor_keep(int fd);
bool descriptor_is_ours(const struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);
