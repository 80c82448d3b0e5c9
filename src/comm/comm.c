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
    mailbox_free(comm->mailbox);
    for (struct creations *entry; (entry = comm->creations); free(entry))
        comm->creations = entry->next;
    network_free(comm->network);
    team_free(comm->team);
    free(comm->views.each);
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
    board_close(&comm->job->segment, comm->board_id);
    return true;
}

static void reap(struct job *job)
{
    for (shmcoll_comm *comm = job->retired, *next; comm; comm = next) {
        next = comm->next;
        if (!close_if_idle(comm) || has_readers(comm_channel(comm)))
            continue;
        channel_clear(comm_channel(comm));
        mailbox_abandon_buffers(comm->mailbox);
        board_restock(&job->stock, comm->board_id);
        destroy(comm);
    }
}

shmcoll_status comm_new(struct job *job, int capacity, shmcoll_comm **result)
{
    pthread_mutex_lock(&job->lock);
    if (job->stock.count == 0)
        reap(job);
    shmcoll_comm *comm = malloc(sizeof *comm);
    struct team *team =
        team_new(capacity < job->segment.size ? capacity : job->segment.size, job->settings);
    board_id id;
    const shmcoll_status status =
        comm && team ? board_open(&job->segment, &job->stock, &id) : out_of_memory();
    if (status) {
        free(comm);
        team_free(team);
    } else {
        *comm = (shmcoll_comm){
            .team = team, .job = job, .generation = job->generation, .board_id = id
        };
        enlist(&job->open, comm);
    }
    pthread_mutex_unlock(&job->lock);
    *result = status ? nullptr : comm;
    return status;
}

static void connect_team(shmcoll_comm *comm, int rank, int size)
{
    team_connect(comm->team, &comm->job->segment, comm->job->settings, rank, size);
    comm->team->peers_may_write = !comm->job->heartbeat.expel;
    comm->team->crew = comm->job->crew;
    comm->rank = rank;
    comm->size = size;
    store_release(&comm->connected, true); /* for a sweep that looks for mail */
}

static bool map_boards(const shmcoll_comm *comm, int ranks)
{
    for (int peer = 0; peer < ranks; peer++)
        if (!board_named(&comm->job->segment, comm->team->peers[peer].board_id))
            return false;
    return true;
}

static shmcoll_status lacks_memory(shmcoll_comm *fresh, int rank)
{
    comm_abandon(fresh, true);
    return fail(SHMCOLL_ERR_MEMORY, "rank %d of the new communicator has no memory for it", rank);
}

shmcoll_status comm_complete(shmcoll_comm *fresh, int rank, int size, shmcoll_comm **result)
{
    if (!fresh)
        return SHMCOLL_ERR_MEMORY; /* the cause is our own last error */
    for (int peer = 0; peer < size; peer++)
        if (!fresh->team->peers[peer].board_id)
            return lacks_memory(fresh, peer);
    if (!map_boards(fresh, size)) { /* the others will find that we have freed it */
        comm_abandon(fresh, false);
        return SHMCOLL_ERR_MEMORY;
    }
    connect_team(fresh, rank, size);
    *result = fresh;
    return SHMCOLL_SUCCESS;
}

struct applicant comm_applicant(const struct job *job, const shmcoll_comm *fresh)
{
    struct applicant own;
    memset(&own, 0, sizeof own); /* its padding travels too */
    own.board_id = fresh ? fresh->board_id : 0;
    own.site = job->site;
    return own;
}

void comm_span(shmcoll_comm *comm, struct node_map *map, int rank, struct transport *transport)
{
    comm->network = or_abort(network_new(map, rank, transport, comm->job->settings));
    comm->rank = rank;
    comm->size = map->size;
    node_map_release(map);
}

static void span_applicants(shmcoll_comm *comm, const struct applicant *all, int rank, int size,
                            struct transport *transport)
{
    struct site *sites = or_abort(malloc((size_t)size * sizeof *sites));
    for (int peer = 0; peer < size; peer++)
        sites[peer] = all[peer].site;
    struct node_map *map = or_abort(node_map_new(sites, size, comm->job->settings));
    free(sites);
    comm_span(comm, map, rank, transport);
    for (int node = 0; node < map->nodes; node++)
        comm->network->wire.contexts[node] =
            (int)board_index(all[map->order[map->start[node]]].board_id);
}

shmcoll_status comm_assemble(shmcoll_comm *fresh, const struct applicant *all, int rank, int size,
                             struct transport *transport, shmcoll_comm **result)
{
    int rank_here = 0, ranks_here = 0;
    if (!fresh)
        return SHMCOLL_ERR_MEMORY;
    for (int peer = 0; peer < size; peer++) {
        rank_here = peer == rank ? ranks_here : rank_here;
        if (all[peer].site.node == all[rank].site.node)
            fresh->team->peers[ranks_here++].board_id = all[peer].board_id;
    }
    for (int peer = 0; peer < size; peer++)
        if (!all[peer].board_id ||
            (ranks_here < size &&
             !transport_has_context(transport, board_index(all[peer].board_id))))
            return lacks_memory(fresh, peer);
    TRY(comm_complete(fresh, rank_here, ranks_here, result));
    if (ranks_here < size)
        span_applicants(fresh, all, rank, size, transport);
    return SHMCOLL_SUCCESS;
}

void comm_orphan(shmcoll_comm *comm, int ranks)
{
    int own = 0;
    while (comm->team->peers[own].board_id != comm->board_id)
        own++;
    if (!map_boards(comm, ranks)) {
        comm_abandon(comm, false);
        return;
    }
    connect_team(comm, own, ranks);
    comm_release(comm);
}

/* Lent bytes could not be taken back from a call that ends early. */
void comm_make_forgiving(shmcoll_comm *comm, bool forgiving)
{
    if (comm->network)
        comm->network->forgiving = forgiving;
    else
        comm_channel(comm)->forgiving = forgiving;
    if (forgiving)
        comm->team->lend_from = SIZE_MAX;
}

const struct recovery_calls *comm_recovery(const shmcoll_comm *comm)
{
    return comm->network && !comm->network->wire.transport->is_common ? comm->job->host.recovery
                                                                      : nullptr;
}

struct position_among_nodes comm_position(const shmcoll_comm *comm)
{
    const struct network *network = comm->network;
    if (!network)
        return (struct position_among_nodes){ 0, 1, 0, nullptr };
    return (
        struct position_among_nodes){ network->node, network->map->nodes,
                                      network->map->leaders[network->node * network->map->lanes],
                                      network->map->order + network->map->start[network->node] };
}

static int world_rank_of(const shmcoll_comm *comm, int rank)
{
    const struct channel *channel = comm_channel(comm);
    return comm->network ? comm->network->map->world_rank[rank]
                         : segment_member(channel->segment, peer_member(channel, rank))->world_rank;
}

int comm_awaited(const shmcoll_comm *comm)
{
    const struct channel *channel = comm_channel(comm);
    const int here =
        channel->awaited_writer != NOBODY ? channel->awaited_writer : channel->awaited_reader;
    if (here != NOBODY)
        return segment_member(channel->segment, peer_member(channel, here))->world_rank;
    const int elsewhere = comm->network ? wire_awaited(&comm->network->wire) : NOBODY;
    return elsewhere == NOBODY ? NOBODY : world_rank_of(comm, elsewhere);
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
    board_close(&job->segment, comm->board_id);
    if (known_unused)
        board_restock(&job->stock, comm->board_id);
    destroy(comm);
    pthread_mutex_unlock(&job->lock);
}

void comm_close_and_unlock(shmcoll_comm *comm)
{
    struct network *network = nullptr;
    if (close_if_idle(comm)) {
        team_drop_scratch(comm->team);
        network = comm->network;
        comm->network = nullptr;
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
    for (shmcoll_comm *other = comm->has_duplicates ? job->open : nullptr; other;
         other = other->next)
        if (other->origin == comm)
            other->origin = nullptr;
    comm->host = 0;
    store_relaxed(&comm->released, true);
    comm_close_and_unlock(comm);
}

/* A peer either sees that the call has ended, or is seen writing; its side is in kernel_copy.c. */
static void await_writers(struct channel *channel)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (int peer = 0; peer < channel->size; peer++)
        while (load_acquire(&channel->peers[peer].board->writing) &&
               member_probe(channel->segment, peer_member(channel, peer)) == ALIVE)
            sched_yield();
    channel->exposed = false;
}

void comm_settle_fault(shmcoll_comm *comm)
{
    struct channel *channel = comm_channel(comm);
    if (comm->network) {
        comm->job->host.abandon(comm);
        network_abandon(comm->network);
    } else if (channel->fault_is_local) {
        channel->fault = SHMCOLL_SUCCESS;
        channel->fault_is_local = false;
        channel_end(channel);
    }
    if (channel->exposed)
        await_writers(channel);
}

void comm_skip_call(shmcoll_comm *comm, uint64_t signature)
{
    comm_drain(comm);
    channel_begin(comm_channel(comm), signature);
    channel_disagree(comm_channel(comm));
}

shmcoll_status comm_meet(shmcoll_comm *comm, uint64_t signature)
{
    struct op op = { .team = comm->team, .kind = BARRIER };
    comm_drain(comm);
    TRY(comm_status(comm));
    op_begin_signed(&op, BARRIER, signature);
    return comm_finish(comm, &op);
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
    job->queuing = nullptr;
    destroy_list(job->open);
    destroy_list(job->retired);
}

/* Any thread may call this, so it leaves the channel to find out through the alarm. */
void comm_revoke(shmcoll_comm *comm, enum revocation cause)
{
    struct job *job = comm->job;
    pthread_mutex_lock(&job->lock);
    for (const shmcoll_comm *other = job->open; other; other = other->next)
        if (other == comm || other->origin == comm)
            store_release(&board_named(&job->segment, other->board_id)->revoked, cause);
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
    if (*comm && !is_inherited((*comm)->generation))
        comm_release(*comm);
    *comm = nullptr;
    return SHMCOLL_SUCCESS;
}
