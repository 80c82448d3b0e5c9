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

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static shmcoll_status find_party(const shmcoll_comm *comm, const shmcoll_group *group,
                                 struct party *party)
{
    shmcoll_group *parent;
    TRY(comm_group_of(comm, NULL, &parent));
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
        hash = mix(hash, (uint64_t)party->peers[rank]);
    struct creations *entry = comm->creations;
    while (entry && entry->group_hash != hash)
        entry = entry->next;
    if (!entry) {
        if (!(entry = malloc(sizeof *entry)))
            return out_of_memory();
        *entry = (struct creations){ comm->creations, hash, 0 };
        comm->creations = entry;
    }
    party->invitation = mix(hash, ++entry->count) | 1;
    return SHMCOLL_SUCCESS;
}

/* One pause of a wait for the party, which fails once any of its members has. */
static shmcoll_status pause_for(const shmcoll_comm *comm, const struct party *party,
                                struct waiter *waiter, int awaited)
{
    const struct channel *channel = comm_channel(comm);
    if (waiter_pause(waiter, comm->job, (uint64_t)awaited) == POLL_HOT)
        return SHMCOLL_SUCCESS;
    member_probe(channel->segment, peer_member(channel, party->peers[awaited]));
    for (const int *peer = party->peers; peer < party->peers + party->size; peer++)
        if (state_is_failed(member_state(channel->segment, peer_member(channel, *peer))))
            return peer_failure(channel, *peer);
    for (int peer = 0; peer < channel->size; peer++)
        if (load_acquire(&channel->peers[peer].board->revoked))
            return fail(SHMCOLL_ERR_REVOKED, "rank %d revoked the communicator", peer);
    return SHMCOLL_SUCCESS;
}

/* No member leaves before all have read its offer, so one that is gone sooner never came. */
static shmcoll_status read_offers(const shmcoll_comm *comm, const struct party *party,
                                  board_offer *offers)
{
    const struct channel *channel = comm_channel(comm);
    struct waiter waiter = { 0 };
    for (int rank = 0; rank < party->size; rank++) {
        const struct board *board = channel->peers[party->peers[rank]].board;
        while (load_acquire(&board->invitation) != party->invitation) {
            if (peer_is_gone(channel, party->peers[rank]))
                return peer_failure(channel, party->peers[rank]);
            TRY(pause_for(comm, party, &waiter, rank));
        }
        offers[rank] = load_acquire(&board->offer);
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

static shmcoll_status exchange_offers(const shmcoll_comm *comm, const struct party *party,
                                      board_offer own, board_offer *offers)
{
    const struct channel *channel = comm_channel(comm);
    store_release(&channel->board->invitation, 0);
    store_release(&channel->board->offer, own);
    store_release(&channel->board->unread, unread_of(party, party->size));
    store_release(&channel->board->invitation, party->invitation);
    TRY(read_offers(comm, party, offers));
    for (int rank = 0; rank < party->size; rank++) {
        _Atomic uint64_t *unread = &channel->peers[party->peers[rank]].board->unread;
        uint64_t seen = load_relaxed(unread);
        while (seen >> 16 == unread_of(party, 0) >> 16 &&
               !atomic_compare_exchange_weak(unread, &seen, seen - 1))
            continue;
    }
    struct waiter waiter = { 0 };
    while (load_acquire(&channel->board->unread) != unread_of(party, 0))
        TRY(pause_for(comm, party, &waiter, party->rank));
    return SHMCOLL_SUCCESS;
}

static shmcoll_status create_in_node(shmcoll_comm *comm, struct party *party, shmcoll_comm **result)
{
    TRY(number_invitation(comm, party));
    shmcoll_comm *fresh = NULL;
    comm_new(comm->job, party->size, &fresh);
    board_offer offers[SHMCOLL_MAX_RANKS];
    const shmcoll_status status = exchange_offers(comm, party, fresh ? fresh->offer : 0, offers);
    if (status)
        comm_abandon(fresh, false);
    return status ? status : comm_complete(fresh, offers, party->rank, party->size, result);
}

shmcoll_status shmcoll_comm_create(shmcoll_comm *comm, const shmcoll_group *group,
                                   shmcoll_comm **result)
{
    REQUIRE(comm);
    REQUIRE(group);
    REQUIRE(result);
    *result = NULL;
    struct party party = { .peers = calloc((size_t)group->size + 1, sizeof(int)) };
    shmcoll_status status = party.peers ? find_party(comm, group, &party) : out_of_memory();
    if (!status)
        status = comm->network
                     ? comm->job->host.spanning->create(comm, party.peers, party.size, result)
                     : create_in_node(comm, &party, result);
    free(party.peers);
    return status;
}
