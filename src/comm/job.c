#include "comm/request.h"
#include "hier/catalogue.h"
#include "hier/staging.h"
#include "shm/placement.h"

#include <stdlib.h>
#include <unistd.h>

enum { SPINS = 128, SPINS_UNDER_MPI = 48 }; /* the host's traffic waits that long */

static shmcoll_status allocate_job(struct segment *segment, const struct settings *settings,
                                   struct job **result)
{
    struct job *job = *result = calloc(1, sizeof *job);
    if (!job) {
        segment_detach(segment);
        return out_of_memory();
    }
    kernels_choose();
    job->segment = *segment;
    job->settings = settings;
    job->generation = process_generation;
    job->segment.heap = &job->heap;
    heap_init(&job->heap);
    job->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    return SHMCOLL_SUCCESS;
}

shmcoll_status job_create(int size, const struct settings *settings, struct job **job)
{
    struct segment segment;
    *job = nullptr;
    struct topology *topology = malloc(sizeof *topology);
    if (!topology)
        return out_of_memory();
    topology_discover(topology, settings->text[SET_TOPOLOGY]);
    const shmcoll_status status = segment_create(&segment, size, settings, topology->caches);
    if (!status)
        segment.header->topology = *topology;
    free(topology);
    TRY(status);
    return allocate_job(&segment, settings, job);
}

shmcoll_status job_attach(int fd, int rank, const struct settings *settings, struct job **job)
{
    struct segment segment;
    *job = nullptr;
    TRY(segment_attach(&segment, fd, rank));
    return allocate_job(&segment, settings, job);
}

static void describe_self(struct job *job, struct member *self, int world_rank)
{
    const struct segment *segment = &job->segment;
    struct cpus cpus;
    cpus_of_this_thread(&cpus);
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpus_have(&cpus, cpu))
            atomic_fetch_or(&segment->header->cpus[cpu / 64], (uint64_t)1 << cpu % 64);
    const struct topology *topology = &segment->header->topology;
    self->place =
        topology->is_synthetic ? topology->cpu[segment->rank] : topology_locate(topology, &cpus);
    cpus_for_helpers(topology, &cpus, &job->helper_cpus);
    self->pid = getpid();
    self->world_rank = world_rank;
}

static bool answer_doorbell(void *job)
{
    return !progress_takes_over(job) && job_sweep(job, POLL_BACKGROUND);
}

void job_settle_helper(void *job)
{
    const struct cpus *cpus = &((const struct job *)job)->helper_cpus;
    sched_setaffinity(0, sizeof *cpus, cpus->part);
}

static shmcoll_status start_helpers(struct job *job)
{
    const int helpers = (int)job->settings->value[SET_THREADS] - 1;
    if (helpers && !(job->crew = crew_new(helpers, job_settle_helper, job)))
        return system_failed("start the threads of SHMCOLL_THREADS");
    job->heartbeat.companions = helpers;
    job->progress.advances_all = job->settings->value[SET_OVERLAP] && !job->host.progress;
    return job->progress.advances_all ? progress_start(job) : SHMCOLL_SUCCESS;
}

shmcoll_status job_enrol(struct job *job, int size, int world_rank, struct host_hooks host)
{
    const struct segment *segment = &job->segment;
    const uint64_t *setting = job->settings->value;
    if (size != segment->size)
        return fail(SHMCOLL_ERR_MISMATCH, "rank %d joins a job of %d, but rank 0 one of %d",
                    world_rank, size, segment->size);
    TRY(settings_compare(setting, world_rank, segment->header->settings));
    struct member *self = segment_member(segment, segment->rank);
    if (!atomic_compare_exchange_strong(&self->state, &(uint32_t){ ABSENT }, JOINING))
        return fail(SHMCOLL_ERR_MISMATCH, "two ranks joined as rank %d", world_rank);

    describe_self(job, self, world_rank);
    job->site.world_rank = world_rank;
    if (address_space_is_limited())
        store_relaxed(&segment->header->address_space_limited, true);
    if (world_rank == 0)
        catalogue_check(job->settings);
    placement_choose(&job->segment, job->settings,
                     segment->header->topology.is_synthetic ? NOWHERE
                                                            : self->place.in[SHMCOLL_DOMAIN_NUMA]);
    TRY(segment_reserve(segment, segment_pool(segment, segment->rank),
                        pool_offset(segment, segment->rank), segment->geometry.pool));
    TRY(comm_new(job, size, &job->world));
    job->host = host;
    job->heartbeat = (struct heartbeat){
        .segment = segment,
        .period = host.progress ? SECOND : SECOND / 10, /* a simulation feels every wake-up */
        .stall_timeout = setting[SET_STALL_TIMEOUT],
        .expel = setting[SET_ON_STALL] == ON_STALL_AUTO ? !host.progress
                                                        : setting[SET_ON_STALL] == ON_STALL_EXPEL,
        .answer = answer_doorbell,
        .context = job,
    };
    TRY(start_helpers(job));
    return heartbeat_start(&job->heartbeat);
}

void job_open(struct job *job)
{
    const struct segment *segment = &job->segment;
    const int numa_node = segment_member(segment, segment->rank)->place.in[SHMCOLL_DOMAIN_NUMA];
    job->site.near_network =
        (unsigned)numa_node < 64 && segment->header->topology.network_nodes >> numa_node & 1;
    job->site.crowded = job->crowded = node_is_crowded(segment);
    job->throttled = !job->crowded && segment->header->cpu_quota < segment->size;
    job->spins = job->crowded ? 0 : job->host.progress ? SPINS_UNDER_MPI : SPINS;
    for (int rank = 0; rank < segment->size; rank++)
        job->world->team->peers[rank].board_id = board_first_id(rank);
    comm_complete(job->world, segment->rank, segment->size, &job->world); /* all are mapped */
}

void job_leave(struct job *job)
{
    if (!job)
        return;
    const bool was_enrolled = job->heartbeat.sightings;
    progress_stop(job);
    heartbeat_stop(&job->heartbeat);
    progress_conclude(job);
    crew_free(job->crew);
    comm_destroy_all(job);
    request_destroy_spares(job);
    free(job->stock.indexes);
    staging_drop_kept();
    heap_destroy(&job->heap);
    if (was_enrolled)
        member_reclaim(&job->segment, job->segment.rank);
    segment_detach(&job->segment);
    pthread_mutex_destroy(&job->lock);
    free(job->own_settings);
    free(job);
}

shmcoll_status shmcoll_alloc(shmcoll_comm *comm, size_t bytes, void **memory)
{
    REQUIRE_USABLE(comm);
    REQUIRE(memory);
    return heap_alloc(&comm->job->segment, bytes, memory);
}

shmcoll_status shmcoll_free(shmcoll_comm *comm, void *memory)
{
    REQUIRE(comm);
    return memory && !is_inherited(comm->generation) ? heap_free(&comm->job->segment, memory)
                                                     : SHMCOLL_SUCCESS;
}
