/* The network of a simulated cluster: a transport in memory, which counts what it carries. */
#pragma once

#include "hier/transport.h"

struct wires {
    int ranks;
    size_t eager_bytes; /* a longer send ends only once it has been matched */
    bool revoked;       /* as under ULFM: all that has not ended fails */
    bool blank;         /* bytes are counted, but only those that steer a call are moved */
    uint64_t events;
    struct mailbox *mailboxes;
};

struct wire_counts {
    size_t messages, bytes; /* sent and received */
};

void wires_create(struct wires *wires, int ranks);
void wires_destroy(struct wires *wires);
struct transport *wires_transport(struct wires *wires, int rank);
struct wire_counts wires_counts(const struct wires *wires, int rank);
/* Whether every message has met its other end. */
bool wires_are_idle(const struct wires *wires);
