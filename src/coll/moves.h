/* The moves that algorithms are made of. Each either happens whole or returns false. */
#pragma once

#include "coll/select.h"
#include "shm/heap.h"

INLINE struct channel *op_channel(const struct op *op)
{
    return &op->team->channel;
}

static const struct peers everyone = { EVERYONE, NOT_LISTED, { 0 } };

INLINE struct view plain_view(const char *base, size_t bytes)
{
    return (struct view){ (char *)base, bytes, nullptr };
}

/* In v forms a message is signed with the size of its block, which only its two ends know. */
INLINE uint64_t block_signature(const struct op *op, const struct view *block)
{
    return signature_resized(op_channel(op)->signature, block->bytes);
}

/* This rank's share of the last cache. */
INLINE size_t cache_share(const struct op *op)
{
    return op_channel(op)->segment->geometry.cache_share;
}

/* Whether this rank deals out so much that its cache has lost the start by the time it ends. */
INLINE bool deals_beyond_cache(const struct op *op)
{
    if (is_reduce_scatter(op->kind))
        return op->bytes >= 2 * cache_share(op);
    return (is_scatter(op->kind) || is_alltoall(op->kind)) && op->send.total >= 2 * cache_share(op);
}

/*
 * The offset at which readers should fetch a view that stays unchanged meanwhile, or 0 to copy it.
 * From another die's cache, the caller would pay more to take its lines back than the copy costs.
 * In a one-way fold the copy is free, since the reader is the slower of the two.
 */
INLINE size_t lendable_at(const struct op *op, const struct view *view, const struct peers *readers)
{
    const size_t bytes = max_size(view->bytes, op->bytes);
    if (likely(bytes < op->team->lend_from) || view->shape)
        return 0;
    const size_t offset = heap_locate(op_channel(op)->segment, view->base);
    const bool folds_one_way = op->algorithm->flags & FOLDS_ONE_WAY;
    const bool pays =
        offset && (op->team->always_lend || deals_beyond_cache(op) ||
                   (bytes <= cache_share(op) / 2 && !folds_one_way && readers->count != EVERYONE &&
                    !readers_are_far(op_channel(op), readers)));
    return pays ? offset : 0;
}

INLINE enum flow flow_of(const struct op *op, const struct view *view)
{
    if (op->algorithm->flags & SENDS_TO_EACH && op_channel(op)->size > FEW_RANKS)
        return FLOW_TO_EACH;
    if (view->shape)
        return FLOW_COMPUTED;
    const bool is_long = view->bytes > WINDOW * op_channel(op)->chunk;
    return is_long && (collective_has_root(op->kind) || is_scan(op->kind)) ? FLOW_ONE_WAY
                                                                           : FLOW_COPIED;
}

INLINE bool uses_crew(const struct op *op, size_t piece)
{
    return piece >= 2 * CREW_LEAST_PART && unlikely(op->team->crew) &&
           max_size(op->bytes, max_size(op->send.total, op->recv.total)) >= CREW_LEAST_CALL;
}

INLINE void read_piece(const struct op *op, const struct view *view, size_t start, size_t bytes,
                       char *to)
{
    if (uses_crew(op, bytes))
        crew_read(op->team->crew, view, start, bytes, to);
    else
        view_read(view, start, bytes, to);
}

INLINE bool send_piece(struct op *op, uint64_t round, const struct peers *readers,
                       const struct view *view, size_t start, size_t bytes, uint64_t signature,
                       bool unchanging)
{
    struct channel *channel = op_channel(op);
    const size_t lent = unchanging && bytes ? lendable_at(op, view, readers) : 0;
    struct outgoing outgoing;
    if (!message_open_for(channel, round, bytes, lent ? lent + start : 0, flow_of(op, view),
                          readers, &outgoing))
        return false;
    if (lent)
        op->cursor.lent = true;
    else if (outgoing.may_stream && !uses_crew(op, bytes))
        write_one_way(channel, &outgoing, view->base + start);
    else
        read_piece(op, view, start, bytes, outgoing.bytes);
    message_post(channel, &outgoing, signature);
    return true;
}

INLINE bool send_bytes(struct op *op, uint64_t round, const struct peers *readers, const char *from,
                       size_t bytes)
{
    const struct view view = plain_view(from, bytes);
    return send_piece(op, round, readers, &view, 0, bytes, op_channel(op)->signature, false);
}

INLINE void deliver_piece(const struct op *op, const struct view *to, size_t start, size_t bytes,
                          const char *from, enum errand errand)
{
    if (likely(bytes < CHOSEN_FROM)) {
        view_write(to, start, bytes, from);
        return;
    }
    /* If the call delivers that much, fetching the lines before writing them may be a waste. */
    errand = op->recv.total >= 2 * cache_share(op) ? BEYOND_CACHE : errand;
    if (uses_crew(op, bytes))
        crew_write(op->team->crew, to, start, bytes, from, errand);
    else if (to->shape)
        view_write(to, start, bytes, from);
    else
        copy_long(errand, to->base + start, from, bytes);
}

/* The caller publishes the round as consumed. */
INLINE bool receive_piece(struct op *op, uint64_t round, int peer, const struct view *view,
                          size_t start, size_t bytes, uint64_t signature)
{
    struct channel *channel = op_channel(op);
    const struct slot *slot = message_peek(channel, peer, round, signature, bytes);
    if (!slot)
        return false;
    deliver_piece(op, view, start, bytes, channel_bytes(channel, slot), errand_from(slot));
    message_release(channel, peer, slot, bytes);
    return true;
}

/* Finds the messages of `round` from all listed ranks but this one. */
INLINE bool all_arrived(struct op *op, uint64_t round, const struct peers *peers, size_t bytes,
                        const struct slot **slots)
{
    struct channel *channel = op_channel(op);
    bool arrived = true; /* no early exit, so that the cache misses overlap */
    for (unsigned i = 0; i < peers->count; i++)
        if (i != peers->self) {
            slots[i] = message_peek(channel, peers->rank[i], round, channel->signature, bytes);
            arrived &= slots[i] != nullptr;
        }
    return arrived;
}

INLINE void release_all(struct op *op, uint64_t round, const struct peers *peers,
                        const struct slot *const *slots, size_t bytes)
{
    for (unsigned i = 0; i < peers->count; i++)
        if (i != peers->self)
            message_release(op_channel(op), peers->rank[i], slots[i], bytes);
    channel_consumed(op_channel(op), round);
}

/* Copies the next chunk of this rank's own block. False if there was none left. */
INLINE bool copy_own_chunk(struct op *op, const struct view *to, const struct view *from)
{
    const size_t bytes = min_size(from->bytes - op->cursor.copied, op_channel(op)->chunk);
    if (bytes == 0)
        return false;
    if (from->shape || from->base == to->base)
        view_copy(to, from, op->cursor.copied, bytes);
    else
        deliver_piece(op, to, op->cursor.copied, bytes, from->base + op->cursor.copied,
                      WITHIN_RANK);
    op->cursor.copied += bytes;
    return true;
}
