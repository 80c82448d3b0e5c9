/* A communicator's life. */
#include "comm/request.h"
#include "group/group.h"

#include <stdlib.h>

static void enlist(shmcoll_comm **list, shmcoll_comm *comm)
{
    comm->next = *list;
    comm->link = list;
    if (*list)
        (*list)->link = &comm->next;
    *list = comm;
}

static void delist(shmcoll_comm *comm)
{
    *comm->link = comm->next;
    if (comm->next)
        comm->next->link = comm->link;
}

static void destroy(shmcoll_comm *comm)
{
    delist(comm);
    request_surrender_all(comm);
    for (struct creations *entry; (entry = comm->creations); free(entry))
        comm->creations = entry->next;
    network_free(comm->network);
    team_free(comm->team);
    free(comm->views);
    free(comm);
}

/* An expelled rank counts as a reader until it closes or dies: it may yet wake up. */
static bool has_readers(const struct channel *channel)
{
    for (int peer = 0; peer < channel->size; peer++) {
        if (peer_has_closed(channel, peer))
            continue;
        const enum member_state state = member_state(channel->segment, peer_member(channel, peer));
        if (state != LEFT && state != DEAD)
            return true;
    }
    return false;
}

static bool close_if_idle(shmcoll_comm *comm)
{
    if (request_any_in_use(comm))
        return false;
    board_close(&comm->job->segment, comm->offer);
    return true;
}

static void reap(struct job *job)
{
    for (shmcoll_comm *comm = job->retired, *next; comm; comm = next) {
        next = comm->next;
        if (!close_if_idle(comm) || has_readers(comm_channel(comm)))
            continue;
        channel_clear(comm_channel(comm));
        board_restock(&job->stock, comm->offer);
        destroy(comm);
    }
}

shmcoll_status comm_new(struct job *job, int capacity, shmcoll_comm **result)
{
    pthread_mutex_lock(&job->lock);
    if (job->stock.count == 0)
        reap(job);
    shmcoll_comm *comm = malloc(sizeof *comm);
    struct team *team = team_new(capacity);
    board_offer offer;
    const shmcoll_status status =
        comm && team ? board_open(&job->segment, &job->stock, &offer) : out_of_memory();
    if (status) {
        free(comm);
        team_free(team);
    } else {
        *comm = (shmcoll_comm){ .team = team, .job = job, .offer = offer };
        enlist(&job->open, comm);
    }
    pthread_mutex_unlock(&job->lock);
    *result = status ? NULL : comm;
    return status;
}

void comm_connect(shmcoll_comm *comm, int rank, int size)
{
    team_connect(comm->team, &comm->job->segment, comm->job->settings, rank, size);
    comm->rank = rank;
    comm->size = size;
}

shmcoll_status comm_complete(shmcoll_comm *fresh, const board_offer *offers, int rank, int size,
                             shmcoll_comm **result)
{
    if (!fresh)
        return SHMCOLL_ERR_MEMORY; /* the cause is our own last error */
    for (int peer = 0; peer < size; peer++)
        if (!offers[peer]) {
            set_error("rank %d of the new communicator has no memory for it", peer);
            comm_abandon(fresh, true);
            return SHMCOLL_ERR_MEMORY;
        }
    for (int peer = 0; peer < size; peer++)
        fresh->team->peers[peer].offer = offers[peer];
    comm_connect(fresh, rank, size);
    *result = fresh;
    return SHMCOLL_SUCCESS;
}

static int world_rank_of(const shmcoll_comm *comm, int rank)
{
    const struct channel *channel = comm_channel(comm);
    return comm->network ? comm->network->world_ranks[rank]
                         : segment_member(channel->segment, peer_member(channel, rank))->world_rank;
}

shmcoll_status comm_group_of(const shmcoll_comm *comm, const uint64_t *chosen,
                             shmcoll_group **group)
{
    int *members = group_new_members((size_t)comm->size), size = 0;
    if (!members)
        return out_of_memory();
    for (int rank = 0; rank < comm->size; rank++)
        if (!chosen || bitmap_has(chosen, (size_t)rank))
            members[size++] = world_rank_of(comm, rank);
    return group_adopt(members, size, group);
}

void comm_abandon(shmcoll_comm *comm, bool known_unused)
{
    if (!comm)
        return;
    struct job *job = comm->job;
    pthread_mutex_lock(&job->lock);
    board_close(&job->segment, comm->offer);
    if (known_unused)
        board_restock(&job->stock, comm->offer);
    destroy(comm);
    pthread_mutex_unlock(&job->lock);
}

void comm_close_and_unlock(shmcoll_comm *comm)
{
    struct network *network = NULL;
    if (close_if_idle(comm)) {
        team_drop_scratch(comm->team);
        network = comm->network;
        comm->network = NULL;
    }
    pthread_mutex_unlock(&comm->job->lock);
    network_free(network);
}

void comm_release(shmcoll_comm *comm)
{
    struct job *job = comm->job;
    pthread_mutex_lock(&job->lock);
    delist(comm);
    enlist(&job->retired, comm);
    for (shmcoll_comm *other = comm->has_duplicates ? job->open : NULL; other; other = other->next)
        if (other->origin == comm)
            other->origin = NULL;
    comm->host = 0;
    store_relaxed(&comm->released, true);
    comm_close_and_unlock(comm);
}

void comm_abandon_network(shmcoll_comm *comm)
{
    if (comm->network)
        comm->network->transport->abandon(comm->network->transport);
}

static void destroy_list(shmcoll_comm *comm)
{
    for (shmcoll_comm *next; comm; comm = next) {
        next = comm->next;
        destroy(comm);
    }
}

void comm_destroy_all(struct job *job)
{
    job->queuing = NULL;
    destroy_list(job->open);
    destroy_list(job->retired);
}

/* Any thread may call this, so it leaves the channel to find out through the alarm. */
void comm_revoke(shmcoll_comm *comm)
{
    struct job *job = comm->job;
    pthread_mutex_lock(&job->lock);
    for (const shmcoll_comm *other = job->open; other; other = other->next)
        if (other == comm || other->origin == comm)
            store_release(&offer_board(&job->segment, other->offer)->revoked, true);
    pthread_mutex_unlock(&job->lock);
    atomic_fetch_add(&job->segment.header->alarm, 1);
}

shmcoll_status shmcoll_comm_rank(const shmcoll_comm *comm, int *rank)
{
    REQUIRE(comm);
    REQUIRE(rank);
    *rank = comm->rank;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_comm_size(const shmcoll_comm *comm, int *size)
{
    REQUIRE(comm);
    REQUIRE(size);
    *size = comm->size;
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_comm_free(shmcoll_comm **comm)
{
    REQUIRE(comm);
    if (*comm && *comm == (*comm)->job->world)
        return refuse("the world is freed by shmcoll_finalize");
    if (*comm)
        comm_release(*comm);
    *comm = NULL;
    return SHMCOLL_SUCCESS;
}
