#include "shm/board.h"

#include <stdlib.h>

static board_offer offer_of(uint32_t generation, uint32_t index, int member)
{
    return (uint64_t)generation << 32 | (index * SHMCOLL_MAX_RANKS + (uint32_t)member);
}

board_offer board_first_offer(int member)
{
    return offer_of(1, 0, member);
}

static shmcoll_status grow(const struct segment *segment, struct board_stock *stock)
{
    struct member *self = segment_member(segment, segment->rank);
    const uint32_t index = load_relaxed(&self->boards);
    if (index == segment->geometry.boards)
        return fail(SHMCOLL_ERR_MEMORY,
                    "rank %d holds %u communicators and persistent requests; raise SHMCOLL_MEMORY",
                    self->world_rank, index);
    if (!stock->indexes && !(stock->indexes = malloc(segment->geometry.boards * sizeof(uint32_t))))
        return out_of_memory();
    TRY(segment_reserve(segment, board_at(segment, segment->rank, index), segment->geometry.board));
    store_release(&self->boards, index + 1);
    stock->indexes[stock->count++] = index;
    return SHMCOLL_SUCCESS;
}

shmcoll_status board_open(const struct segment *segment, struct board_stock *stock,
                          board_offer *offer)
{
    if (stock->count == 0)
        TRY(grow(segment, stock));
    const uint32_t index = stock->indexes[--stock->count];
    struct board *board = board_at(segment, segment->rank, index);
    store_relaxed(&board->consumed, 0);
    store_relaxed(&board->entered, 0);
    store_relaxed(&board->fault, 0);
    store_relaxed(&board->revoked, false);
    store_relaxed(&board->awaited, -1);
    store_relaxed(&board->decision, 0);
    store_relaxed(&board->invitation, 0);
    store_relaxed(&board->ballots[0].round, 0);
    store_relaxed(&board->ballots[1].round, 0);
    const uint32_t generation = load_relaxed(&board->generation) + 1;
    store_release(&board->generation, generation);
    *offer = offer_of(generation, index, segment->rank);
    return SHMCOLL_SUCCESS;
}

void board_close(const struct segment *segment, board_offer offer)
{
    store_release(&offer_board(segment, offer)->generation, offer_generation(offer) + 1);
}

void board_restock(struct board_stock *stock, board_offer offer)
{
    stock->indexes[stock->count++] = (uint32_t)offer / SHMCOLL_MAX_RANKS;
}
