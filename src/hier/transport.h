/* Messages between ranks on different nodes: MPI in a real job, and memory in the simulator. */
#pragma once

#include "base/status.h"

constexpr size_t LONGEST_MESSAGE = GIB;

enum direction { RECEIVE, SEND, SEND_UNTIL_MATCHED };

/* Those with the same two ends and context arrive in the order in which they were posted. */
struct message {
    enum direction direction;
    int address, context;
    char *bytes;
    size_t count; /* a receive may get fewer */
};

typedef uintptr_t ticket;

struct transport {
    shmcoll_status (*post)(struct transport *self, const struct message *message, ticket *posted);
    /* The ticket ends once it is done. `count` is null for a send. */
    shmcoll_status (*test)(struct transport *self, ticket *posted, bool *done, size_t *count);
    /* Ends a ticket early: an empty send is left to finish, and any other has been abandoned. */
    void (*drop)(struct transport *self, ticket *posted, bool abandoned);
    void (*destroy)(struct transport *self);
    _Atomic int references;
    size_t contexts; /* how many it can tell apart */
    /* It serves all communicators, and addresses are world ranks. Otherwise it serves one. */
    bool is_common;
};

/* A communicator takes two, from twice its number on the receiving node. */
INLINE bool transport_has_context(const struct transport *transport, size_t number)
{
    return 2 * number + 1 < transport->contexts;
}

INLINE struct transport *transport_retain(struct transport *transport)
{
    atomic_fetch_add(&transport->references, 1);
    return transport;
}

INLINE void transport_release(struct transport *transport)
{
    if (transport && atomic_fetch_sub(&transport->references, 1) == 1)
        transport->destroy(transport);
}
