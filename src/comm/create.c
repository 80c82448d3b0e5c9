/*
 * A communicator made by a group's members alone. Each posts an invitation on its board of the
 * parent, reads the others', and stays until they have read its own.
 */
#include "comm/wait.h"
#include "group/group.h"

#include <stdlib.h>

struct party {
    int rank, size;
    int *peers; /* their ranks in the parent */
    uint64_t invitation;
};

static shmcoll_status find_party(const shmcoll_comm *comm, const shmcoll_group *group,
                                 struct party *party)
{
    shmcoll_group *parent;
    TRY(comm_group_of(comm, nullptr, &parent));
    int outsider = SHMCOLL_UNDEFINED;
    party->rank = group_find(group, group_world_rank(parent, comm->rank));
    party->size = group->size;
    for (int rank = 0; rank < group->size && outsider == SHMCOLL_UNDEFINED; rank++) {
        const int peer = group_find(parent, group_world_rank(group, rank));
        if (peer == SHMCOLL_UNDEFINED)
            outsider = group_world_rank(group, rank);
        else
            party->peers[rank] = peer;
    }
    shmcoll_group_free(&parent);
    if (outsider != SHMCOLL_UNDEFINED)
        return refuse("world rank %d is in the group but not in the communicator", outsider);
    if (party->rank == SHMCOLL_UNDEFINED)
        return refuse("rank %d is not in the group, so it takes no part", comm->rank);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status number_invitation(shmcoll_comm *comm, struct party *party)
{
    uint64_t hash = 1;
    for (int rank = 0; rank < party->size; rank++)
        hash = hash_mix(hash, (uint64_t)party->peers[rank]);
    struct creations *entry = comm->creations;
    while (entry && entry->group_hash != hash)
        entry = entry->next;
    if (!entry) {
        if (!(entry = malloc(sizeof *entry)))
            return out_of_memory();
        *entry = (struct creations){ comm->creations, hash, 0 };
        comm->creations = entry;
    }
    party->invitation = hash_mix(hash, ++entry->count) | 1;
    return SHMCOLL_SUCCESS;
}

/* A member that ends its part takes down its invitation, so one that is gone without has quit. */
static bool has_quit(const struct channel *channel, const struct party *party, int peer)
{
    const enum member_state state = member_state(channel->segment, peer_member(channel, peer));
    return state_is_failed(state) ||
           (state == LEFT &&
            load_acquire(&channel->peers[peer].board->invitation) == party->invitation);
}

/* One pause of a wait for the party, which fails once any of its members has. */
static shmcoll_status pause_for(const shmcoll_comm *comm, const struct party *party,
                                struct waiter *waiter, int awaited)
{
    const struct channel *channel = comm_channel(comm);
    if (waiter_pause(waiter, comm->job, (uint64_t)awaited) == POLL_HOT)
        return SHMCOLL_SUCCESS;
    const int probed =
        awaited == party->rank ? (int)(waiter->pauses % (unsigned)party->size) : awaited;
    member_probe(channel->segment, peer_member(channel, party->peers[probed]));
    for (const int *peer = party->peers; peer < party->peers + party->size; peer++)
        if (has_quit(channel, party, *peer))
            return peer_failure(channel, *peer);
    for (int peer = 0; peer < channel->size; peer++)
        TRY(peer_revocation(channel, peer));
    return SHMCOLL_SUCCESS;
}

/* No member leaves before all have read its offer, so one that is gone sooner never came. */
static shmcoll_status read_offers(const shmcoll_comm *comm, const struct party *party,
                                  shmcoll_comm *fresh)
{
    const struct channel *channel = comm_channel(comm);
    struct waiter waiter = {};
    for (int rank = 0; rank < party->size; rank++) {
        const struct board *board = channel->peers[party->peers[rank]].board;
        while (load_acquire(&board->invitation) != party->invitation) {
            if (peer_is_gone(channel, party->peers[rank]))
                return peer_failure(channel, party->peers[rank]);
            TRY(pause_for(comm, party, &waiter, rank));
        }
        if (fresh)
            fresh->team->peers[rank].board_id = load_acquire(&board->board_id);
        if (load_acquire(&board->invitation) != party->invitation)
            return fail(SHMCOLL_ERR_PROC_FAILED, "a member of the group failed");
    }
    return SHMCOLL_SUCCESS;
}

/* The low bits of an invitation's `unread` count down; the high ones say which it is. */
static uint64_t unread_of(const struct party *party, int count)
{
    return party->invitation << 16 | (uint64_t)count;
}

static void invite(struct board *board, const struct party *party, board_id own)
{
    store_release(&board->invitation, 0);
    store_release(&board->board_id, own);
    store_release(&board->unread, unread_of(party, party->size));
    store_release(&board->invitation, party->invitation);
}

static shmcoll_status acknowledge_offers(const shmcoll_comm *comm, const struct party *party)
{
    const struct channel *channel = comm_channel(comm);
    for (int rank = 0; rank < party->size; rank++) {
        _Atomic uint64_t *unread = &channel->peers[party->peers[rank]].board->unread;
        uint64_t seen = load_relaxed(unread);
        while (seen >> 16 == unread_of(party, 0) >> 16 &&
               !atomic_compare_exchange_weak(unread, &seen, seen - 1))
            continue;
    }
    struct waiter waiter = {};
    while (load_acquire(&channel->board->unread) != unread_of(party, 0))
        TRY(pause_for(comm, party, &waiter, party->rank));
    store_release(&channel->board->invitation, 0);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status create_in_node(shmcoll_comm *comm, struct party *party, shmcoll_comm **result)
{
    TRY(number_invitation(comm, party));
    shmcoll_comm *fresh = nullptr;
    comm_new(comm->job, party->size, &fresh);
    invite(comm_channel(comm)->board, party, fresh ? fresh->board_id : 0);
    shmcoll_status status = read_offers(comm, party, fresh);
    if (status) { /* nobody can succeed without our acknowledgement */
        comm_abandon(fresh, true);
        return status;
    }
    status = acknowledge_offers(comm, party);
    if (!status)
        return comm_complete(fresh, party->rank, party->size, result);
    int offered = 0;
    while (fresh && offered < party->size && fresh->team->peers[offered].board_id)
        offered++;
    if (offered == party->size)
        comm_orphan(fresh, offered);
    else
        comm_abandon(fresh, true);
    return status;
}

/* Bruck's allgather, on a wire beside the parent's. `all` begins with this rank, and goes round. */
static shmcoll_status exchange_across(shmcoll_comm *comm, const struct party *party,
                                      struct applicant *all)
{
    const struct wire *own = &comm->network->wire;
    struct wire wire = { own->transport, own->map, own->contexts, own->rank, .on_side = true };
    for (int held = 1, size = party->size; held < size; held *= 2) {
        const size_t bytes = min_size((size_t)held, (size_t)(size - held)) * sizeof *all;
        wire_receive(&wire, party->peers[(party->rank + held) % size], (char *)(all + held), bytes);
        wire_send(&wire, party->peers[(party->rank + size - held) % size], (char *)all, bytes);
        wire_await(&wire);
    }
    for (struct waiter waiter = {}; !wire_advance(&wire) && !wire.status;)
        waiter_pause(&waiter, comm->job, wire.moves);
    if (wire.status)
        comm->job->host.abandon(comm);
    wire_destroy(&wire);
    return wire.status;
}

static shmcoll_status create_across(shmcoll_comm *comm, const struct party *party,
                                    shmcoll_comm **result)
{
    const int size = party->size;
    shmcoll_comm *fresh = nullptr;
    comm_new(comm->job, size, &fresh);
    struct applicant *all = or_abort(malloc(2 * (size_t)size * sizeof *all));
    all[party->rank] = comm_applicant(comm->job, fresh);
    shmcoll_status status = exchange_across(comm, party, all + party->rank);
    memcpy(all, all + size, (size_t)party->rank * sizeof *all);
    if (!status)
        status =
            comm_assemble(fresh, all, party->rank, size, comm->network->wire.transport, result);
    free(all);
    return status;
}

shmcoll_status comm_create(shmcoll_comm *comm, const shmcoll_group *group, shmcoll_comm **result)
{
    struct party party = { .peers = calloc((size_t)group->size + 1, sizeof(int)) };
    shmcoll_status status = party.peers ? find_party(comm, group, &party) : out_of_memory();
    if (!status)
        status = comm_recovery(comm)
                     ? comm_recovery(comm)->create(comm, party.peers, party.size, result)
                 : comm_spans_nodes(comm) ? create_across(comm, &party, result)
                                          : create_in_node(comm, &party, result);
    free(party.peers);
    return status;
}
