/* Walks a shape to move a range of its packed bytes. */
#include "data/copy.h"
#include "data/kernels.h"
#include "data/shape.h"

struct stream {
    char *packed;
    bool unpack;
};

static void move_elements(struct stream *stream, const struct shape *shape, char *base,
                          size_t start, size_t bytes);

INLINE void move_whole_runs(struct stream *stream, char *at, ptrdiff_t stride, size_t run,
                            size_t count)
{
    char *packed = stream->packed;
    stream->packed += run * count;
    if (stream->unpack)
        for (; count--; packed += run, at = displace(at, stride))
            copy_bytes(at, packed, run);
    else
        for (; count--; packed += run, at = displace(at, stride))
            copy_bytes(packed, at, run);
}

/* Runs of `run` bytes, `stride` apart. */
static void move_runs(struct stream *stream, char *at, ptrdiff_t stride, size_t run, size_t start,
                      size_t bytes)
{
    if (start) {
        const size_t skipped = start % run, head = min_size(run - skipped, bytes);
        at = displace(at, (ptrdiff_t)(start / run) * stride);
        move_whole_runs(stream, at + skipped, 0, head, 1);
        at = displace(at, stride);
        bytes -= head;
    }
    const size_t count = bytes == run ? 1 : bytes / run;
    switch (run) { /* a constant size turns each copy into one move */
    case 4: move_whole_runs(stream, at, stride, 4, count); break;
    case 8: move_whole_runs(stream, at, stride, 8, count); break;
    case 16: move_whole_runs(stream, at, stride, 16, count); break;
    default: move_whole_runs(stream, at, stride, run, count);
    }
    move_whole_runs(stream, displace(at, (ptrdiff_t)count * stride), 0, bytes - count * run, 1);
}

static void move_part(struct stream *stream, const struct shape_part *part, char *base,
                      size_t start, size_t bytes)
{
    const struct shape *child = part->child;
    const size_t block = part->length * child->size;
    base = displace(base, part->offset);
    if (part->length == 1 ? child->one_run : child->dense) {
        move_runs(stream, displace(base, child->offset), part->stride, block, start, bytes);
        return;
    }
    base = displace(base, (ptrdiff_t)(start / block) * part->stride);
    for (start %= block; bytes; start = 0, base = displace(base, part->stride)) {
        const size_t moved = min_size(block - start, bytes);
        move_elements(stream, child, base, start, moved);
        bytes -= moved;
    }
}

static const struct shape_part *part_holding(const struct shape *shape, size_t packed_byte)
{
    size_t low = 0, high = shape->part_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(shape->parts[middle].packed_start <= packed_byte ? &low : &high) = middle;
    }
    return &shape->parts[low];
}

static void move_elements(struct stream *stream, const struct shape *shape, char *base,
                          size_t start, size_t bytes)
{
    if (shape->one_run) {
        move_runs(stream, displace(base, shape->offset), shape->extent,
                  shape->dense ? start + bytes : shape->size, start, bytes);
        return;
    }
    base = displace(base, (ptrdiff_t)(start / shape->size) * shape->extent);
    start %= shape->size;
    const struct shape_part *part = part_holding(shape, start);
    for (start -= part->packed_start; bytes; start = 0) {
        const size_t moved =
            min_size(part->blocks * part->length * part->child->size - start, bytes);
        move_part(stream, part, base, start, moved);
        bytes -= moved;
        if (++part == shape->parts + shape->part_count) {
            part = shape->parts;
            base = displace(base, shape->extent);
        }
    }
}

void shape_pack(const struct shape *shape, const char *base, size_t start, size_t bytes, char *to)
{
    if (bytes && shape->narrow)
        kernels->widen(shape->narrow, to, base + start / 2, bytes / sizeof(float));
    else if (bytes)
        move_elements(&(struct stream){ to, false }, shape, (char *)base, start, bytes);
}

void shape_unpack(const struct shape *shape, char *base, size_t start, size_t bytes,
                  const char *from)
{
    if (bytes && shape->narrow)
        kernels->narrow(shape->narrow, base + start / 2, from, bytes / sizeof(float));
    else if (bytes)
        move_elements(&(struct stream){ (char *)from, true }, shape, base, start, bytes);
}
