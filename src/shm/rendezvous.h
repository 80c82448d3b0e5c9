/*
 * Hands the segment's descriptor to the user's other processes, over an abstract Unix socket.
 * Each end checks the other's uid. The rendezvous reads nothing, so nothing sent to it can do harm,
 * and its address ends in a random number, so nobody can take it beforehand.
 */
#pragma once

#include "base/status.h"

struct rendezvous_address {
    char text[48];
};

struct rendezvous {
    int fd;
    struct rendezvous_address address;
};

shmcoll_status rendezvous_open(struct rendezvous *rendezvous, const char *job_name);
/* Waits up to `milliseconds` for callers, and gives `fd` to those of our user. */
void rendezvous_serve(const struct rendezvous *rendezvous, int fd, int milliseconds);
void rendezvous_close(struct rendezvous *rendezvous);

/* Both return the descriptor, or -1 if no rendezvous of our user gave one before the deadline. */
int rendezvous_call(const struct rendezvous_address *address, uint64_t deadline);
int rendezvous_search(const char *job_name, uint64_t deadline);
