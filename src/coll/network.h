/*
 * Collectives across nodes: a node stage towards a leader, a stage among leaders, and a node stage
 * away from it, in a pipeline of segments. With several leaders a node, each has a lane of its own
 * to its counterparts, and consecutive segments travel in different lanes at once.
 */
#pragma once

#include "coll/select.h"

/* Bytes of a buffer, one range for each node. */
struct ranges {
    char *base;
    int *bytes, *start;
};

/* A call among one lane's leaders, which are numbered by node. */
struct wire_call {
    /* BARRIER; BCAST and ALLGATHERV, in place on `recv`; or ALLTOALLV, which skips empty ranges. */
    enum collective kind;
    int root;
    struct ranges send, recv;
};

/* Bytes between any two ranks of the communicator. They arrive in the order they were posted. */
struct wire_message {
    int rank;
    char *bytes;
    size_t count;
};

enum { WIRE_BATCH = 32 };

/* One call, or a batch of messages, is under way at a time. */
struct transport {
    /* With `may_wait`, the same on all leaders, it is free to finish the call before returning. */
    shmcoll_status (*start)(struct transport *transport, const struct wire_call *call,
                            bool may_wait);
    shmcoll_status (*post)(struct transport *transport, struct wire_message message, bool sends);
    shmcoll_status (*test)(struct transport *transport, bool *done);
    /* Makes sure that no other node waits for this one, which has failed with the last error. */
    void (*abandon)(struct transport *transport);
    void (*destroy)(struct transport *transport);
};

/* The state of stages.c. A wave is one segment for each lane. */
struct pipeline {
    size_t waves, waves_in, waves_across, waves_out; /* in all, and through each stage */
    int node_turn, wire_turn;
};

struct fan_message {
    struct wire_message wire;
    int node; /* whose bundle it is, where the root has to pack or unpack that; or NOBODY */
    struct view block;
    size_t start;
};

/* The state of stages_fan.c. */
struct fan {
    int phase, node, turn, posted;
    size_t bundle, start, staged, batches_done;
    bool goes_on, wire_done;
    struct fan_message batch[WIRE_BATCH];
};

struct network {
    int rank, size, node, nodes;
    int *line;        /* all ranks, node by node */
    int *node_start;  /* in the line; one more entry than there are nodes */
    int *position;    /* in the line, by rank */
    int *world_ranks; /* by rank */
    bool consecutive; /* the line is in rank order */
    int lanes, lane;  /* ours may be NOBODY */
    bool spread;
    struct transport *transport;

    /* The running call. */
    bool may_wait, in_node, on_wire;
    int root_node;
    size_t segments, piece, lane_bytes;
    size_t *sizes; /* of blocks, as far as this rank needs them */
    struct pipeline pipeline;
    struct fan fan;
    struct op inner;
    struct view *views; /* the inner call's */
    struct wire_call wire;
    char *staging;
    size_t staging_bytes;
};

/* `node_names` holds, for each rank, any number that tells its node from the others. */
struct network *network_new(const int *node_names, int rank, int size,
                            const struct settings *settings);
void network_free(struct network *network);
int network_node_of(const struct network *network, int rank);
/* The rank within this node of a lane's leader. */
int network_leader(const struct network *network, int lane);
/* In place of op_begin. */
void network_begin(struct network *network, struct op *op, bool may_wait);

INLINE bool network_handles(enum collective kind)
{
    return kind <= ALLGATHERV || kind == REDUCE || kind == ALLREDUCE;
}

INLINE int network_node_size(const struct network *network, int node)
{
    return network->node_start[node + 1] - network->node_start[node];
}
