/* The ranks of one communicator on one node, and what their collectives have in common. */
#pragma once

#include "coll/tree.h"
#include "data/view.h"

enum { MAX_STAGES = 12 };

/* One exchange of a sliced reduction. A team runs one call at a time, so it lives here. */
struct stage {
    struct peers peers;
    struct view slices[MAX_RADIX];
};

struct span {
    size_t start, bytes;
};

/* The plan and state of butterfly.c. */
struct butterfly {
    int stages, paired, radix[MAX_STAGES];
    struct span range[MAX_STAGES + 1]; /* what this rank holds of the segment as a stage begins */
    const char *source;
    bool takes_part; /* in the present phase */
    int collector;
};

struct team {
    struct channel channel;
    struct tree *ordered; /* in rank order, for operations that do not commute */
    size_t slice_from, lend_from;
    bool always_tree, always_lend;
    bool crowded; /* the node's ranks outnumber its CPUs */
    char *scratch;
    size_t scratch_bytes;
    struct tree tree, spare_tree;
    struct stage stage;
    struct butterfly butterfly;
    struct peer peers[]; /* followed by the trees' storage */
};

/* Room for up to `capacity` ranks, or NULL. */
struct team *team_new(int capacity);
/* Call after putting the ranks' offers in team->peers. It cannot fail. */
void team_connect(struct team *team, const struct segment *segment, const struct settings *settings,
                  int rank, int size);
void team_drop_scratch(struct team *team);
void team_free(struct team *team);
/* Whether the node's ranks outnumber the CPUs they are bound to. */
bool node_is_crowded(const struct segment *segment);
