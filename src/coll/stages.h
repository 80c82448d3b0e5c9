/* What the stages of a call across nodes are built from. */
#pragma once

#include "coll/network.h"

#define SEGMENT_BYTES (512 * KIB)

/* One segment of a call: the same piece of every block. */
struct leg {
    struct network *network;
    struct op *op;
    size_t start; /* in a block */
    char *buffer; /* its lane's staging */
    int leader;   /* within this node */
    bool leads, on_root_node;
};

/* Each starts at most one call, in the node or on the wire, which ends before the leg's next. */
struct stages {
    void (*to_leader)(const struct leg *leg);
    void (*among_leaders)(const struct leg *leg);
    void (*among_leaders_again)(const struct leg *leg);
    void (*from_leader)(const struct leg *leg);
    void (*deliver)(const struct leg *leg);
    /* Sets piece, segments and lane_bytes. */
    void (*plan)(struct network *network, struct op *op);
};

extern const struct stages barrier_stages, bcast_stages, reduction_stages, allgather_stages;
void fan_begin(struct network *network, struct op *op);

/*
 * Steps a call in the node and one on the wire side by side. When either has ended, its function
 * starts the next, and returns whether it got any further. True once nothing is left.
 */
bool network_drive(struct op *op, bool (*advance_in_node)(struct network *, struct op *),
                   bool (*advance_on_wire)(struct network *, struct op *));
/* Provides network->staging, or breaks the channel. */
void network_reserve(struct network *network, const struct op *op, size_t bytes);

/* Clears network->inner, for the caller to fill in and start. */
struct op *inner_call(struct network *network, const struct op *op, enum collective kind, int root);
void inner_start(struct network *network);
void node_bcast(const struct leg *leg, int root, char *buffer, size_t bytes);
/* Moves bytes from one rank of the node to another. */
void node_hand_over(const struct leg *leg, int from, int to, char *buffer, size_t bytes);
/* Clears network->wire likewise. */
struct wire_call *wire_call(const struct leg *leg, enum collective kind, char *from, char *to);
void wire_start(const struct leg *leg);
void wire_started(struct network *network, const struct op *op, shmcoll_status status);

/* Gathers this node's pieces, which lie with all others' from `buffer` on, at its leader. */
void node_gather_pieces(const struct leg *leg, char *buffer);
/* Brings each node's pieces to all leaders, or to the root's. */
void wire_gather_pieces(const struct leg *leg, bool to_all, char *buffer);

INLINE size_t piece_bytes(const struct leg *leg, size_t block)
{
    return block > leg->start ? min_size(block - leg->start, leg->network->piece) : 0;
}

INLINE int node_rank_of(const struct network *network, int rank)
{
    return network->position[rank] - network->node_start[network->node];
}

INLINE size_t count_segments(size_t bytes, size_t piece)
{
    return max_size(1, (bytes + piece - 1) / piece);
}

/* Where the piece of the rank at a place in the line lies. */
size_t piece_offset(const struct leg *leg, int position);
