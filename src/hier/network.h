/* A communicator's part across nodes: all that the layers above need to know of it. */
#pragma once

#include "coll/select.h"
#include "hier/wire.h"

enum { LEG_BUFFERS = 8 };

/* One piece of a call, on its way through the schedule. */
struct leg {
    struct network *network;
    struct op *op;
    struct wire *wire;
    const struct node_map *map;
    size_t index;
    int leader; /* its lane's, within this node */
    bool leads, on_root_node;
    char *buffers[LEG_BUFFERS]; /* the steps' own, given back at its end */
    char *data;                 /* what its steps are working on: one of those, or the caller's */
    size_t bytes;
};

struct network {
    struct node_map *map;
    int rank, node;
    bool forgiving; /* as a channel is, but only of a bcast's length */
    struct wire wire;
    struct selection selection;
    struct view *views; /* two for each rank of the node, for calls within it */

    /* The running call. Its plan sets the first four, and its steps may add pieces. */
    size_t pieces, piece_bytes;
    int lanes;
    bool root_leads; /* its node in every piece, and not only in the first */
    int root_node;
    struct progress {
        size_t begun, ready, crossed, ended; /* pieces */
        unsigned node_step, wire_step;
        bool entering, in_node;
    } progress;
    struct op inner;
    struct leg legs[]; /* two for each lane */
};

extern const struct algorithm *const network_algorithms[];

/* Retains the map and the transport. Fill in wire.contexts before the first call. */
struct network *network_new(struct node_map *map, int rank, struct transport *transport,
                            const struct settings *settings);
void network_free(struct network *network);
/* In place of op_begin. */
void network_begin(struct network *network, struct op *op);
/* Ends the running call, after the transport has been abandoned. */
void network_abandon(struct network *network);
