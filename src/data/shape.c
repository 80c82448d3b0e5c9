#include "data/shape.h"

#include <stdlib.h>

#define PLAIN(id, bytes) \
    [id] = { .size = (bytes), .extent = (bytes), .one_run = true, .dense = true, .type = (id) }
#define BYTES_AT(at, bytes, start) { (at), 0, 1, (bytes), &basic_shapes[SHMCOLL_BYTE], (start) }
/* struct { value; int index; }, whose padding belongs to the user. */
#define PADDED_PAIR(id, bytes) \
    [id] = { .size = (bytes) + sizeof(int), \
             .extent = 2 * ((bytes) > sizeof(int) ? (bytes) : sizeof(int)), \
             .one_run = (bytes) > sizeof(int), \
             .type = (id), \
             .part_count = 2, \
             .parts = (const struct shape_part[]){ BYTES_AT(0, bytes, 0), \
                                                   BYTES_AT(sizeof(int), sizeof(int), bytes) } }

const struct shape basic_shapes[TYPES] = {
    PLAIN(SHMCOLL_BYTE, 1),
    PLAIN(SHMCOLL_BOOL, 1),
    PLAIN(SHMCOLL_INT8, 1),
    PLAIN(SHMCOLL_INT16, 2),
    PLAIN(SHMCOLL_INT32, 4),
    PLAIN(SHMCOLL_INT64, 8),
    PLAIN(SHMCOLL_UINT8, 1),
    PLAIN(SHMCOLL_UINT16, 2),
    PLAIN(SHMCOLL_UINT32, 4),
    PLAIN(SHMCOLL_UINT64, 8),
    PLAIN(SHMCOLL_FLOAT16, 2),
    PLAIN(SHMCOLL_BFLOAT16, 2),
    PLAIN(SHMCOLL_FLOAT, 4),
    PLAIN(SHMCOLL_DOUBLE, 8),
    PLAIN(SHMCOLL_LONG_DOUBLE, sizeof(long double)),
    PLAIN(SHMCOLL_FLOAT_COMPLEX, 8),
    PLAIN(SHMCOLL_DOUBLE_COMPLEX, 16),
    PLAIN(SHMCOLL_LONG_DOUBLE_COMPLEX, 2 * sizeof(long double)),
    PADDED_PAIR(SHMCOLL_SHORT_INT, sizeof(short)),
    PLAIN(SHMCOLL_INT_INT, 8),
    PADDED_PAIR(SHMCOLL_LONG_INT, sizeof(long)),
    PLAIN(SHMCOLL_FLOAT_INT, 8),
    PADDED_PAIR(SHMCOLL_DOUBLE_INT, sizeof(double)),
    PADDED_PAIR(SHMCOLL_LONG_DOUBLE_INT, sizeof(long double)),
    PLAIN(SHMCOLL_FLOAT_FLOAT, 8),
    PLAIN(SHMCOLL_DOUBLE_DOUBLE, 16),
};
static_assert(sizeof(long) == 8, "shmcoll needs a 64-bit machine");

const struct shape *shape_widened(shmcoll_type narrow)
{
    static const struct shape widened[] = {
        { .size = 4, .extent = 2, .type = SHMCOLL_FLOAT, .narrow = SHMCOLL_FLOAT16 },
        { .size = 4, .extent = 2, .type = SHMCOLL_FLOAT, .narrow = SHMCOLL_BFLOAT16 },
    };
    return &widened[narrow == SHMCOLL_BFLOAT16];
}

static bool is_one_run(const struct shape_part *part)
{
    const struct shape *child = part->child;
    return (part->length == 1 ? child->one_run : child->dense) &&
           (part->blocks == 1 || part->stride == (ptrdiff_t)(part->length * child->size));
}

const struct shape *shape_create(const struct shape_part *parts, size_t count, ptrdiff_t extent,
                                 shmcoll_type type)
{
    struct shape *shape = malloc(sizeof *shape + count * sizeof *parts);
    if (!shape)
        return nullptr;
    struct shape_part *kept = (struct shape_part *)(shape + 1);
    *shape = (struct shape){
        .extent = extent,
        .one_run = true,
        .counted = true,
        .type = type,
        .parts = kept,
        .references = 1,
    };
    for (const struct shape_part *part = parts; part < parts + count; part++) {
        const size_t bytes = part->blocks * part->length * part->child->size;
        if (bytes == 0)
            continue;
        const ptrdiff_t start = part->offset + part->child->offset;
        if (shape->size == 0)
            shape->offset = start;
        shape->one_run &= is_one_run(part) && start == shape->offset + (ptrdiff_t)shape->size;
        kept[shape->part_count] = *part;
        kept[shape->part_count++].packed_start = shape->size;
        shape->size += bytes;
        shape_retain(part->child);
    }
    shape->dense = shape->one_run && extent == (ptrdiff_t)shape->size;
    return shape;
}

void shape_retain(const struct shape *shape)
{
    if (shape && shape->counted)
        atomic_fetch_add(&((struct shape *)shape)->references, 1);
}

void shape_release(const struct shape *shape)
{
    if (!shape || !shape->counted || atomic_fetch_sub(&((struct shape *)shape)->references, 1) > 1)
        return;
    for (size_t i = 0; i < shape->part_count; i++)
        shape_release(shape->parts[i].child);
    free((struct shape *)shape);
}
