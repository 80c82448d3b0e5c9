#include "shm/board.h"

#include <stdlib.h>

static board_id board_id_of(uint32_t generation, uint32_t index, int member)
{
    return (uint64_t)generation << 32 | (index * SHMCOLL_MAX_RANKS + (uint32_t)member);
}

board_id board_first_id(int member)
{
    return board_id_of(1, (uint32_t)member, member);
}

/* Boards that are made together lie together, so a communicator needs few page tables. */
static shmcoll_status grow(const struct segment *segment, struct board_stock *stock)
{
    const struct geometry *geometry = &segment->geometry;
    if (stock->reserved == geometry->boards)
        return fail(SHMCOLL_ERR_MEMORY,
                    "rank %d holds %u communicators and persistent requests; raise SHMCOLL_MEMORY",
                    segment_member(segment, segment->rank)->world_rank, stock->reserved);
    if (!stock->indexes && !(stock->indexes = malloc(geometry->boards * sizeof(uint32_t))))
        return out_of_memory();
    const uint32_t ordinal = stock->reserved++;
    const uint32_t index =
        ordinal ? atomic_fetch_add(&segment->header->boards, 1) : (uint32_t)segment->rank;
    const size_t offset = board_offset(segment, index);
    struct board *board = (struct board *)mapping_at(segment->mapping, offset);
    if (!board)
        return SHMCOLL_ERR_MEMORY;
    TRY(segment_reserve(segment, board, offset, geometry->board));
    board->owner = segment->rank;
    stock->indexes[stock->count++] = index;
    return SHMCOLL_SUCCESS;
}

/* Maps the boards that the others are about to offer, while a failure can still be announced. */
static shmcoll_status map_likely_boards(const struct segment *segment, struct board_stock *stock)
{
    const uint32_t ranks = (uint32_t)segment->size;
    const size_t end =
        min_size(load_relaxed(&segment->header->boards) + ranks, ranks * segment->geometry.boards);
    for (; stock->mapped < end; stock->mapped++)
        if (!mapping_at(segment->mapping, board_offset(segment, stock->mapped)))
            return SHMCOLL_ERR_MEMORY;
    return SHMCOLL_SUCCESS;
}

shmcoll_status board_open(const struct segment *segment, struct board_stock *stock, board_id *id)
{
    TRY(map_likely_boards(segment, stock));
    if (stock->count == 0)
        TRY(grow(segment, stock));
    const uint32_t index = stock->indexes[--stock->count];
    struct board *board = board_named(segment, board_id_of(0, index, 0));
    store_relaxed(&board->splits, 0);
    store_relaxed(&board->across, 0);
    store_relaxed(&board->consumed, 0);
    store_relaxed(&board->entered, 0);
    store_relaxed(&board->fault, 0);
    store_relaxed(&board->revoked, NOT_REVOKED);
    inbox_reset(&board->inbox);
    store_relaxed(&board->awaited, -1);
    store_relaxed(&board->decision, 0);
    store_relaxed(&board->invitation, 0);
    store_relaxed(&board->ballots[0].round, 0);
    store_relaxed(&board->ballots[1].round, 0);
    const uint32_t generation = load_relaxed(&board->generation) + 1;
    store_release(&board->generation, generation);
    *id = board_id_of(generation, index, segment->rank);
    return SHMCOLL_SUCCESS;
}

void board_close(const struct segment *segment, board_id id)
{
    store_release(&board_named(segment, id)->generation, board_generation(id) + 1);
}

void board_restock(struct board_stock *stock, board_id id)
{
    stock->indexes[stock->count++] = board_index(id);
}
