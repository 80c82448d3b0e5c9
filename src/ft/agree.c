#include "ft/agree.h"

enum { PROPOSER_BITS = 16 };

static struct ballot *ballot_of(const struct agreement *agreement, int rank)
{
    return &agreement->channel->peers[rank].board->ballots[agreement->round % 2];
}

static bool has_voted(const struct agreement *agreement, int rank)
{
    return load_acquire(&ballot_of(agreement, rank)->round) >= agreement->round;
}

static void cast(const struct agreement *agreement)
{
    struct ballot *ballot = ballot_of(agreement, agreement->channel->rank);
    ballot->flag = agreement->flag;
    ballot->value = agreement->value;
    store_release(&ballot->round, agreement->round);
}

static bool collect(struct agreement *agreement)
{
    const struct channel *channel = agreement->channel;
    for (; agreement->awaited < channel->size; agreement->awaited++)
        if (!has_voted(agreement, agreement->awaited) && !peer_is_gone(channel, agreement->awaited))
            return false;

    struct ballot *own = ballot_of(agreement, channel->rank);
    own->proposed_flag = UINT32_MAX;
    memset(own->proposed_failed, 0, sizeof own->proposed_failed);
    for (int rank = 0; rank < channel->size; rank++)
        if (!has_voted(agreement, rank) ||
            state_is_failed(member_state(channel->segment, peer_member(channel, rank))))
            bitmap_add(own->proposed_failed, (size_t)rank);
        else
            own->proposed_flag &= ballot_of(agreement, rank)->flag;
    return true;
}

/* A board outlives its owner, so rank 0's death does not take the word with it. */
static _Atomic uint64_t *decision_word(const struct agreement *agreement)
{
    return &agreement->channel->peers[0].board->decision;
}

static void propose(const struct agreement *agreement)
{
    uint64_t decision = load_acquire(decision_word(agreement));
    const uint64_t ours = agreement->round << PROPOSER_BITS | (uint64_t)agreement->channel->rank;
    if (decision >> PROPOSER_BITS < agreement->round)
        atomic_compare_exchange_strong(decision_word(agreement), &decision, ours);
}

static void adopt(struct agreement *agreement)
{
    const uint64_t decision = load_acquire(decision_word(agreement));
    const struct ballot *chosen = ballot_of(agreement, (int)(decision % (1 << PROPOSER_BITS)));
    agreement->flag = chosen->proposed_flag;
    memcpy(agreement->failed, chosen->proposed_failed, sizeof agreement->failed);
}

bool agreement_step(struct agreement *agreement)
{
    switch (agreement->phase) {
    case CASTING: cast(agreement); break;
    case COLLECTING:
        if (!collect(agreement))
            return false;
        break;
    case PROPOSING: propose(agreement); break;
    case ADOPTING: adopt(agreement); return true;
    }
    agreement->phase++;
    return false;
}

uint64_t agreement_value(const struct agreement *agreement, int rank)
{
    return ballot_of(agreement, rank)->value;
}
