/* A rank's list of things to do between nodes. A step writes the list, and wire_advance runs it. */
#pragma once

#include "coll/op.h"
#include "hier/node_map.h"
#include "hier/transport.h"

struct wire {
    struct transport *transport;
    const struct node_map *map;
    /* By node. Messages carry their receiver's, which no other live communicator has there. */
    int *contexts;
    int rank;

    /* Of the running call. */
    const struct op *op;
    uint64_t signature, calls;
    char *user_scratch; /* for a user's operation */
    bool on_side;       /* it is no collective, and keeps clear of those under way */

    struct action *actions;
    size_t count, capacity, posted, retired, staged_bytes;
    uint64_t moves;
    shmcoll_status status; /* of the first error, whose cause is this thread's last one */

    ticket *marks; /* see wire_begin_call */
    size_t mark_count, old_marks;
    bool marks_sends;
};

/* A call that may run ahead of its receivers is held to a few hundred calls' lead. */
void wire_begin_call(struct wire *wire, const struct op *op, uint64_t signature, bool one_way);

/* Messages are posted in the list's order, and many are under way at once. */
void wire_send(struct wire *wire, int rank, const char *bytes, size_t count);
void wire_receive(struct wire *wire, int rank, char *bytes, size_t count);
/* These two carry no signature, and the receiver need not know the length. */
void wire_send_unchecked(struct wire *wire, int rank, const char *bytes, size_t count);
void wire_receive_up_to(struct wire *wire, int rank, char *bytes, size_t count);
/* Keeps the message just listed from waiting for room, which the one before it may be taking. */
void wire_pair_last(struct wire *wire);
/* Moves whole blocks of the caller's, either of which may be empty. They may be the same one. */
void wire_swap_blocks(struct wire *wire, int rank, struct view out, struct view in);
/* These two first wait for all before them. `final` says that the inputs cover all ranks. */
void wire_await(struct wire *wire);
void wire_fold(struct wire *wire, char *out, const char *left, const char *right, size_t bytes,
               bool final);

/* Does what is ready. True once the list is finished and empty again; see wire->status. */
bool wire_advance(struct wire *wire);
/* The rank whose message is holding it up, or NOBODY. */
int wire_awaited(const struct wire *wire);
/* Lets go of the messages under way, after the transport has been abandoned. */
void wire_abandon(struct wire *wire);
void wire_destroy(struct wire *wire);
