#include "coll/op.h"

extern const struct algorithm allgather_direct, allreduce_tree, bcast_tree, blocks_tree,
    gather_direct, scatter_direct, alltoall_pairwise, rabenseifner, reduce_scatter_direct,
    reduce_tree, scan_doubling, scan_chain, alltoall_bruck, blocks_bundle, kernel_copy, two_level,
    neighbours_direct;

const struct algorithm *const node_algorithms[] = {
    &bcast_tree,        &reduce_scatter_direct, &scan_chain,    &two_level,      &rabenseifner,
    &reduce_tree,       &allreduce_tree,        &scan_doubling, &blocks_bundle,  &alltoall_bruck,
    &blocks_tree,       &kernel_copy,           &gather_direct, &scatter_direct, &allgather_direct,
    &alltoall_pairwise, &neighbours_direct,     nullptr,
};

const struct algorithm *algorithm_named(const struct algorithm *const *registry,
                                        enum collective kind, const char *name)
{
    while (*registry && !((*registry)->collectives & BIT(kind) && !strcmp((*registry)->name, name)))
        registry++;
    return *registry;
}

bool rule_fits(const struct rule *rule, enum collective kind, int ranks, int nodes)
{
    return rule->kind == kind && (!rule->ranks || (rule->ranks == ranks && rule->nodes == nodes));
}

size_t selection_storage_bytes(const struct settings *settings)
{
    return ((size_t)COLLECTIVES * MOST_DEFAULT_CHOICES + settings->rule_count) *
           sizeof(struct choice);
}

void selection_init(struct selection *selection, const struct algorithm *const *registry,
                    const struct settings *settings, int ranks, int nodes, void *storage)
{
    *selection = (struct selection){ registry, settings, ranks, nodes, { nullptr }, storage };
}

const struct choice *selection_fill(struct selection *selection, const struct op *op)
{
    const struct settings *settings = selection->settings;
    selection->first[op->kind] = selection->end;
    for (const struct rule *rule = settings->rules; rule < settings->rules + settings->rule_count;
         rule++) {
        const struct algorithm *named =
            algorithm_named(selection->registry, op->kind, rule->algorithm);
        if (named && rule_fits(rule, op->kind, selection->ranks, selection->nodes))
            *selection->end++ = (struct choice){ named, { rule->from, rule->to } };
    }
    int defaults = 0;
    for (const struct algorithm *const *each = selection->registry; *each; each++) {
        if (!((*each)->collectives & BIT(op->kind)))
            continue;
        const struct sizes sizes = (*each)->preferred ? (*each)->preferred(op) : ALWAYS;
        defaults++;
        INVARIANT(defaults <= MOST_DEFAULT_CHOICES);
        if (sizes.from <= sizes.to)
            *selection->end++ = (struct choice){ *each, sizes };
    }
    return selection->first[op->kind];
}
