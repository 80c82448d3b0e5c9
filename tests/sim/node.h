/* A node whose ranks are all stepped by one thread, running the library's real algorithms. */
#pragma once

#include "comm/call.h"
#include "support/scenario.h"

struct simulated_rank {
    struct segment segment;
    struct board_stock stock;
    shmcoll_comm comm;
    struct op op;
    struct part part;
};

struct node {
    int size;
    struct settings settings;
    struct simulated_rank *ranks;
};

/* `variables` are SHMCOLL_ settings, ending with NULL. `places` is by rank, or NULL. */
void node_create(struct node *node, int size, char *const *variables, const struct place *places);
void node_destroy(struct node *node);
/* Builds the rank's buffers and starts its call. */
void node_begin(struct node *node, int rank, struct scenario scenario);
