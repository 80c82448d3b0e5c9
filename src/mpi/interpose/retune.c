#include "mpi/interpose/retune.h"
#include "base/tuning.h"
#include "hier/network.h"
#include "mpi/interposer.h"

static shmcoll_comm *world(void)
{
    return interposer.job ? map_get(&comm_map, (uintptr_t)host.world) : nullptr;
}

static bool retune_world(const char *tuning)
{
    static const struct settings *original;
    static struct settings changed;
    struct job *job = interposer.job;
    shmcoll_comm *old = world(), *fresh;
    if (is_outcome(old))
        return false;
    original = original ? original : job->settings;
    if (original->value[SET_TUNING] || original->value[SET_DISABLE] || original->rule_count)
        return false;
    changed = *original;
    job->settings = &changed;
    if (tuning_parse(&changed, text_of(tuning)) || comm_from_host(host.world, false, true, &fresh))
        return false;
    fresh->host = (uintptr_t)host.world;
    map_set(&comm_map, fresh->host, fresh);
    if (old != job->world)
        comm_release(old);
    return true;
}

static int nodes(void)
{
    return comm_position(world()).nodes;
}

static const char *algorithm(enum collective kind, size_t index)
{
    for (const struct algorithm *const *each = nodes() > 1 ? network_algorithms : node_algorithms;
         *each; each++)
        if ((*each)->collectives & BIT(kind) && index-- == 0)
            return (*each)->name;
    return nullptr;
}

EXPORTED const struct tuner shmcoll_private_tuner = { retune_world, nodes, algorithm };
