/* A user's buffer, seen as a string of packed bytes. */
#pragma once

#include "data/copy.h"
#include "data/shape.h"

struct view {
    char *base;
    size_t bytes;
    const struct shape *shape; /* Null if the bytes lie packed at `base` already */
};

/* One view for each rank: equal and evenly spaced, or listed. */
struct blocks {
    struct view first;
    ptrdiff_t stride;
    const struct view *each;
    size_t total; /* bytes, as a hint for the caches; 0 will do */
    int listed;   /* how many of `each` the caller described, with shapes of their own */
};

INLINE struct view view_of(const void *base, size_t count, const struct shape *shape)
{
    if (likely(shape->dense) || (count <= 1 && shape->one_run))
        return (struct view){ displace(base, shape->offset), count * shape->size, nullptr };
    return (struct view){ (char *)base, count * shape->size, shape };
}

INLINE struct view block_of(const struct blocks *blocks, int rank)
{
    if (blocks->each)
        return blocks->each[rank];
    struct view view = blocks->first;
    view.base = displace(view.base, rank * blocks->stride);
    return view;
}

INLINE void view_read(const struct view *view, size_t start, size_t bytes, char *to)
{
    if (unlikely(view->shape))
        shape_pack(view->shape, view->base, start, bytes, to);
    else
        copy_on(OUTWARD, to, displace(view->base, (ptrdiff_t)start), bytes);
}

INLINE void view_write(const struct view *view, size_t start, size_t bytes, const char *from)
{
    if (unlikely(view->shape))
        shape_unpack(view->shape, view->base, start, bytes, from);
    else
        copy_on(INWARD, displace(view->base, (ptrdiff_t)start), from, bytes);
}

void view_copy_shaped(const struct view *to, const struct view *from, size_t start, size_t bytes);

INLINE void view_copy(const struct view *to, const struct view *from, size_t start, size_t bytes)
{
    if (unlikely(from->shape))
        view_copy_shaped(to, from, start, bytes);
    else if (likely(to->base != from->base) || to->shape)
        view_write(to, start, bytes, displace(from->base, (ptrdiff_t)start));
}
