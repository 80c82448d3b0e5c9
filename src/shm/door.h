/*
 * Hands the segment's descriptor to the user's other processes, over an abstract Unix socket.
 * Each end checks the other's uid. The door reads nothing, so nothing sent to it can do harm,
 * and its address ends in a random number, so nobody can take it beforehand.
 */
#pragma once

#include "base/status.h"

struct door_address {
    char text[48];
};

struct door {
    int fd;
    struct door_address address;
};

shmcoll_status door_open(struct door *door, const char *job_name);
/* Waits up to `milliseconds` for callers, and gives `fd` to those of our user. */
void door_serve(const struct door *door, int fd, int milliseconds);
void door_close(struct door *door);

/* Both return the descriptor, or -1 if no door of our user gave one before the deadline. */
int door_knock(const struct door_address *address, uint64_t deadline);
int door_search(const char *job_name, uint64_t deadline);
