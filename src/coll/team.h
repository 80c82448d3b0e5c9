/* The ranks of one communicator on one node, and what their collectives have in common. */
#pragma once

#include "coll/algorithm.h"
#include "coll/neighbourhood.h"
#include "coll/tree.h"
#include "data/crew.h"
#include "shm/policy/messages.h"

enum { ALGORITHM_STATE_BYTES = 1024 };

/* One exchange of a sliced reduction. A team runs one call at a time, so it lives here. */
struct stage {
    struct peers peers;
    struct view slices[MAX_RADIX];
};

struct span {
    size_t start, bytes;
};

struct team {
    struct channel channel;
    struct policy policy;
    struct sent sent[RING];
    struct tree *ordered; /* in rank order, for operations that do not commute */
    size_t slice_from, lend_from;
    size_t inline_below; /* plain reductions shorter than this skip the table */
    bool always_tree, always_lend;
    bool kernel_copies_refused; /* a try has failed */
    bool peers_may_write;       /* no rank can be expelled, and then wake up to do it */
    struct neighbourhood *neighbourhood;
    bool crowded;      /* the node's ranks outnumber its CPUs */
    struct crew *crew; /* Null unless the rank has threads to spare */
    char *scratch;
    size_t scratch_bytes;
    struct tree tree, spare_tree;
    struct stage stage;
    struct selection selection;
    void *state;         /* the running algorithm's own, ALGORITHM_STATE_BYTES long */
    struct peer peers[]; /* followed by the state, the table and the trees' storage */
};

static_assert(offsetof(struct team, policy) == sizeof(struct channel), "see policy_of");

/* Room for up to `capacity` ranks, or null. */
struct team *team_new(int capacity, const struct settings *settings);
/* Call after putting the ranks' board ids in team->peers. It cannot fail. */
void team_connect(struct team *team, const struct segment *segment, const struct settings *settings,
                  int rank, int size);
/* Makes team->scratch that long, or breaks the channel. */
bool team_reserve_scratch(struct team *team, size_t bytes);
void team_drop_scratch(struct team *team);
void team_free(struct team *team);
/* Whether the node's ranks outnumber the CPUs they are bound to. */
bool node_is_crowded(const struct segment *segment);
