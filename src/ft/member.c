#include "ft/member.h"
#include "base/futex.h"
#include "shm/board.h"

#include <errno.h>

void member_condemn(const struct segment *segment, int member, enum member_state state)
{
    _Atomic uint32_t *word = &segment_member(segment, member)->state;
    for (uint32_t old = ALIVE; old == ALIVE || (old == EXPELLED && state == DEAD);)
        if (atomic_compare_exchange_strong(word, &old, state)) {
            atomic_fetch_add(&segment->header->alarm, 1);
            return;
        }
}

enum member_state member_probe(const struct segment *segment, int member)
{
    const enum member_state state = member_state(segment, member);
    if (state != ALIVE && state != EXPELLED)
        return state;
    pthread_mutex_t *life = &segment_member(segment, member)->life;
    const int outcome = pthread_mutex_trylock(life);
    if (outcome == EBUSY)
        return state;
    if (load_relaxed(&segment_member(segment, member)->exiting))
        member_leave(segment, member);
    member_condemn(segment, member, DEAD);
    if (outcome == 0 || outcome == EOWNERDEAD)
        pthread_mutex_unlock(life);
    return member_state(segment, member);
}

void member_leave(const struct segment *segment, int member)
{
    uint32_t alive = ALIVE;
    atomic_compare_exchange_strong(&segment_member(segment, member)->state, &alive, LEFT);
}

void member_reclaim(const struct segment *segment, int member)
{
    struct member *record = segment_member(segment, member);
    const struct geometry *geometry = &segment->geometry;
    if (load_relaxed(&record->reclaimed) || atomic_exchange(&record->reclaimed, true))
        return;
    mapping_discard(segment->mapping, heap_offset(segment, member), geometry->heap);
    if (member_state(segment, member) != DEAD)
        return;
    /* First, so that a rank which reads the zeros finds the alarm when its call ends. */
    atomic_fetch_add(&segment->header->alarm, 1);
    mapping_discard(segment->mapping, pool_offset(segment, member), geometry->pool);
    for (uint32_t index = 0; index < load_relaxed(&segment->header->boards); index++) {
        const struct board *board =
            (const struct board *)mapping_at(segment->mapping, board_offset(segment, index));
        if (board && board->owner == member && board->spares_committed)
            mapping_discard(segment->mapping, spare_offset(segment, index, 0),
                            SPARES * geometry->spare);
    }
}

void member_ring(const struct segment *segment, int member)
{
    futex_ring(&segment_member(segment, member)->doorbell);
}
