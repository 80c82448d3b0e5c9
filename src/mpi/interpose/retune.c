/* Lets `shmcoll tune` try settings within one job. It is no part of the API. */
#include "mpi/interposer.h"

EXPORTED int shmcoll_private_retune_world(const char *name, uint64_t value);

/* Collective. Gives MPI_COMM_WORLD a new communicator, built with the changed setting. */
int shmcoll_private_retune_world(const char *name, uint64_t value)
{
    static struct settings changed;
    struct job *job = interposer.job;
    shmcoll_comm *old = job ? map_get(&comm_map, (uintptr_t)host.world) : NULL;
    if (is_outcome(old) || job->settings->value[SET_TUNING] || job->settings->value[SET_DISABLE])
        return 0;
    if (job->settings != &changed)
        changed = *job->settings;
    changed.value[setting_named(text_of(name))] = value;
    job->settings = &changed;
    shmcoll_comm *fresh;
    if (comm_from_host(host.world, false, true, &fresh))
        return 0;
    fresh->host = (uintptr_t)host.world;
    map_set(&comm_map, fresh->host, fresh);
    if (old != job->world)
        comm_release(old);
    return 1;
}
