#include "data/reducer.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t BATCH_BYTES = 16 * KIB;

struct interval {
    ptrdiff_t low, high;
};

static struct interval repeat(struct interval one, size_t count, ptrdiff_t stride)
{
    const ptrdiff_t last = (ptrdiff_t)(count - 1) * stride;
    *(last < 0 ? &one.low : &one.high) += last;
    return one;
}

/* The bytes that one element touches; the extent says nothing about them. */
static struct interval footprint(const struct shape *shape)
{
    if (shape->one_run)
        return (struct interval){ shape->offset, shape->offset + (ptrdiff_t)shape->size };
    struct interval all = { PTRDIFF_MAX, PTRDIFF_MIN };
    for (size_t i = 0; i < shape->part_count; i++) {
        const struct shape_part *part = &shape->parts[i];
        const struct interval block =
            repeat(footprint(part->child), part->length, part->child->extent);
        const struct interval whole = repeat(block, part->blocks, part->stride);
        if (whole.low + part->offset < all.low)
            all.low = whole.low + part->offset;
        if (whole.high + part->offset > all.high)
            all.high = whole.high + part->offset;
    }
    return all;
}

size_t reducer_plan(struct reducer *reducer)
{
    struct user_op *user = &reducer->user;
    const size_t extent = (size_t)labs(user->shape->extent);
    user->batch = max_size(1, BATCH_BYTES / max_size(reducer->unit, extent * user->width));
    const struct interval used =
        repeat(footprint(user->shape), user->batch * user->width, user->shape->extent);
    user->origin = -(used.low & ~(ptrdiff_t)(CACHE_LINE - 1)); /* keeps fields aligned */
    /* The slack is for functions that copy whole structs, trailing padding included. */
    user->span = round_up((size_t)(used.high + user->origin) + CACHE_LINE, CACHE_LINE);
    return 2 * user->span;
}

/* The function overwrites its right operand, so the fold runs from the last input. */
void reducer_fold_user(const struct reducer *reducer, char *out, const char *const *in,
                       unsigned inputs, size_t bytes, char *scratch)
{
    const struct user_op *user = &reducer->user;
    const struct shape *shape = user->shape;
    char *right = displace(scratch, user->origin), *left = displace(right, (ptrdiff_t)user->span);
    for (size_t at = 0; at < bytes; at += user->batch * reducer->unit) {
        const size_t piece = min_size(bytes - at, user->batch * reducer->unit);
        shape_unpack(shape, right, 0, piece, in[inputs - 1] + at);
        for (unsigned k = inputs - 1; k--;) {
            if (!shape->dense)
                shape_unpack(shape, left, 0, piece, in[k] + at);
            user->function(shape->dense ? displace(in[k] + at, -shape->offset) : left, right,
                           piece / reducer->unit, user->context);
        }
        shape_pack(shape, right, 0, piece, out + at);
    }
}
