/* An algorithm is a constant object, and a communicator picks among them from a table. */
#pragma once

#include "base/settings.h"

struct op;

enum algorithm_flag {
    FOLDS_ONE_WAY = 1 << 0, /* its readers are slower than its writers, so lending gains nothing */
    MEETS_ALL = 1 << 1,     /* on a flat tree, a short call posts once and then hears from all */
    TAKES_SHORTER = 1 << 2, /* a receiver can go on with less than it asked for */
    SENDS_TO_EACH = 1 << 4, /* many ranks read from one, or one from many, a message each */
    KEEPS_INPUT = 1 << 3    /* it overwrites what it has sent only after its reader has answered */
};

/* Bytes, as in op->bytes. */
struct sizes {
    size_t from, to;
};

#define NEVER ((struct sizes){ 1, 0 })
#define ALWAYS ((struct sizes){ 0, SIZE_MAX })

/* Its functions may use only what all ranks of a call know, and each may be null but `step`. */
struct algorithm {
    const char *name;
    uint32_t collectives;
    unsigned flags;
    const char *chosen_for; /* `preferred` and `applies` in words */
    /* Where it beats the later ones in its registry, on op's communicator. Asked once. */
    struct sizes (*preferred)(const struct op *op);
    /* Whether it can run this call at all. */
    bool (*applies)(const struct op *op);
    void (*plan)(struct op *op);
    bool (*step)(struct op *op);
};

/* In order of preference, ending with null. A collective's last one takes every call. */
extern const struct algorithm *const node_algorithms[];
const struct algorithm *algorithm_named(const struct algorithm *const *registry,
                                        enum collective kind, const char *name);

struct choice {
    const struct algorithm *algorithm;
    struct sizes sizes;
};

enum { MOST_DEFAULT_CHOICES = 5 }; /* for a collective */

/* A communicator's table. A collective's rows are filled in at its first call. */
struct selection {
    const struct algorithm *const *registry;
    const struct settings *settings;
    int ranks, nodes;
    struct choice *first[COLLECTIVES], *end;
};

size_t selection_storage_bytes(const struct settings *settings);
void selection_init(struct selection *selection, const struct algorithm *const *registry,
                    const struct settings *settings, int ranks, int nodes, void *storage);
COLD const struct choice *selection_fill(struct selection *selection, const struct op *op);
bool rule_fits(const struct rule *rule, enum collective kind, int ranks, int nodes);
