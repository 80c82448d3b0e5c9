/*
 * Rebuilds a derived datatype as a shape, from its constructor's arguments. MPI_Pack would not do:
 * it cannot stop inside an element, and the background thread may not call it.
 */
#include "mpi/types/datatypes.h"

#include <stdlib.h>

/* A constructor's arguments in the order of its int form, whichever form was called. */
struct recipe {
    int combiner;
    ptrdiff_t extent;
    bool none_is_whole; /* see build_darray */
    size_t type_count;
    int64_t *numbers;
    const struct shape **children;
};

struct envelope {
    MPI_Count integers, addresses, counts, types;
    int combiner;
};

static struct envelope envelope_of(MPI_Datatype type)
{
    struct envelope envelope = {};
    if (host.Type_get_envelope_c) {
        host.Type_get_envelope_c(type, &envelope.integers, &envelope.addresses, &envelope.counts,
                                 &envelope.types, &envelope.combiner);
        return envelope;
    }
    int integers, addresses, types;
    host.Type_get_envelope(type, &integers, &addresses, &types, &envelope.combiner);
    return (struct envelope){ integers, addresses, 0, types, envelope.combiner };
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static void merge_numbers(struct envelope size, const int *integers, const MPI_Aint *addresses,
                          const MPI_Count *counts, int64_t *out)
{
    const MPI_Count leading = size.combiner == MPI_COMBINER_SUBARRAY ? 1
                              : size.combiner == MPI_COMBINER_DARRAY ? 3
                                                                     : size.integers;
    for (MPI_Count i = 0; i < size.integers; i++)
        out[i < leading ? i : i + size.counts] = integers[i];
    for (MPI_Count i = 0; i < size.counts; i++)
        out[leading + i] = counts[i];
    for (MPI_Count i = 0; i < size.addresses; i++)
        out[size.integers + size.counts + i] = addresses[i];
}

static bool read_recipe(MPI_Datatype type, struct envelope size, struct recipe *recipe)
{
    const size_t total = (size_t)(size.integers + size.addresses + size.counts + size.types) + 1;
    recipe->numbers = calloc(2 * total, sizeof(int64_t));
    recipe->children = calloc((size_t)size.types + 1, sizeof(void *));
    if (!recipe->numbers || !recipe->children)
        return false;
    MPI_Aint *addresses = (MPI_Aint *)(recipe->numbers + total);
    MPI_Count *counts = (MPI_Count *)(addresses + size.addresses);
    MPI_Datatype *types = (MPI_Datatype *)(counts + size.counts);
    int *integers = (int *)(types + size.types);
    bool read = host.Type_get_contents_c
                    ? !host.Type_get_contents_c(type, size.integers, size.addresses, size.counts,
                                                size.types, integers, addresses, counts, types)
                    : !host.Type_get_contents(type, (int)size.integers, (int)size.addresses,
                                              (int)size.types, integers, addresses, types);
    merge_numbers(size, integers, addresses, counts, recipe->numbers);
    recipe->type_count = read ? (size_t)size.types : 0;
    for (size_t i = 0; i < recipe->type_count; i++) {
        read &= (recipe->children[i] = datatype_decode(types[i])) != nullptr;
        if (!is_predefined(envelope_of(types[i]).combiner))
            host.Type_free(&types[i]);
    }
    return read;
}

static struct shape_part part_of(int64_t offset, int64_t blocks, int64_t length, int64_t stride,
                                 const struct shape *child)
{
    return (struct shape_part){ offset, stride, (size_t)blocks, (size_t)length, child, 0 };
}

static const struct shape *single_part(struct shape_part part, ptrdiff_t extent)
{
    return shape_create(&part, 1, extent, 0);
}

/* The indexed family and structs: a count, one length or a list of them, displacements. */
static const struct shape *build_list(const struct recipe *recipe, bool one_length, bool in_bytes)
{
    const int64_t count = recipe->numbers[0], *lengths = recipe->numbers + 1;
    const int64_t *places = lengths + (one_length ? 1 : count);
    struct shape_part *parts = calloc((size_t)count + 1, sizeof *parts);
    if (!parts)
        return nullptr;
    for (int64_t i = 0; i < count; i++) {
        const struct shape *child =
            recipe->children[recipe->combiner == MPI_COMBINER_STRUCT ? i : 0];
        parts[i] = part_of(places[i] * (in_bytes ? 1 : child->extent), 1,
                           lengths[one_length ? 0 : i], 0, child);
    }
    const struct shape *shape = shape_create(parts, (size_t)count, recipe->extent, 0);
    free(parts);
    return shape;
}

/* Of `size` indexes, `block` at a time from `start`, every `period`. */
struct axis {
    int64_t size, start, block, period;
};

static struct axis subarray_axis(const struct recipe *recipe, int64_t dimension)
{
    const int64_t *numbers = recipe->numbers;
    const int64_t count = numbers[0], *sizes = numbers + 1 + dimension;
    return (struct axis){ sizes[0], sizes[2 * count], sizes[count], sizes[0] + 1 };
}

static struct axis darray_axis(const struct recipe *recipe, int64_t dimension)
{
    const int64_t *numbers = recipe->numbers;
    const int64_t count = numbers[2], *sizes = numbers + 3, *grid = sizes + 3 * count;
    const int64_t size = sizes[dimension], distribution = sizes[count + dimension];
    const int64_t argument = sizes[2 * count + dimension], processes = grid[dimension];
    if (distribution == MPI_DISTRIBUTE_NONE && recipe->none_is_whole)
        return (struct axis){ size, 0, size, size };
    int64_t coordinate = numbers[1]; /* the process grid is row-major in either order */
    for (int64_t later = dimension + 1; later < count; later++)
        coordinate /= grid[later];
    int64_t block = (size + processes - 1) / processes;
    if (distribution != MPI_DISTRIBUTE_NONE && argument != MPI_DISTRIBUTE_DFLT_DARG)
        block = argument;
    else if (distribution == MPI_DISTRIBUTE_CYCLIC)
        block = 1;
    return (struct axis){ size, coordinate % processes * block, block, block * processes };
}

static const struct shape *build_axis(struct axis axis, const struct shape *row)
{
    const int64_t room = axis.size > axis.start ? axis.size - axis.start : 0;
    const int64_t whole = room < axis.block ? 0 : (room - axis.block) / axis.period + 1;
    const int64_t rest = room > whole * axis.period ? room - whole * axis.period : 0;
    const struct shape_part parts[] = {
        part_of(axis.start * row->extent, whole, axis.block, axis.period * row->extent, row),
        part_of((axis.start + whole * axis.period) * row->extent, 1, rest, 0, row),
    };
    return shape_create(parts, LENGTH(parts), axis.size * row->extent, 0);
}

static const struct shape *build_array(const struct recipe *recipe, bool distributed)
{
    const int64_t *numbers = recipe->numbers, count = numbers[distributed ? 2 : 0];
    const bool row_major = numbers[distributed ? 3 + 4 * count : 1 + 3 * count] == MPI_ORDER_C;
    const struct shape *shape = recipe->children[0];
    shape_retain(shape);
    for (int64_t i = 0; shape && i < count; i++) {
        const struct shape *row = shape;
        shape = build_axis(
            (distributed ? darray_axis : subarray_axis)(recipe, row_major ? count - 1 - i : i),
            row);
        shape_release(row);
    }
    return shape;
}

static bool has_hosts_size(MPI_Datatype type, const struct shape *shape)
{
    MPI_Count bytes;
    return !host.Type_size_x(type, &bytes) && (size_t)bytes == shape->size;
}

/* Given several processes along an undistributed axis, hosts take it whole or cut it in blocks. */
static const struct shape *build_darray(MPI_Datatype type, struct recipe recipe)
{
    recipe.none_is_whole = true;
    const struct shape *shape = build_array(&recipe, true);
    if (!shape || has_hosts_size(type, shape))
        return shape;
    shape_release(shape);
    recipe.none_is_whole = false;
    return build_array(&recipe, true);
}

/* What MPI_Type_get_value_index makes. */
static const struct shape *build_pair(MPI_Datatype type, const struct recipe *recipe)
{
    MPI_Aint lower, span;
    if (recipe->type_count != 2 || host.Type_get_true_extent(type, &lower, &span))
        return nullptr;
    const struct shape *index = recipe->children[1];
    const struct shape_part parts[] = { part_of(0, 1, 1, 0, recipe->children[0]),
                                        part_of(span - (MPI_Aint)index->size, 1, 1, 0, index) };
    return shape_create(parts, LENGTH(parts), recipe->extent, 0);
}

static const struct shape *build(MPI_Datatype type, const struct recipe *recipe)
{
    const int64_t *n = recipe->numbers;
    const struct shape *child = recipe->children[0];
    const ptrdiff_t extent = recipe->extent;
    if (!child) /* an empty struct */
        return shape_create(nullptr, 0, extent, 0);
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP: shape_retain(child); return child;
    case MPI_COMBINER_RESIZED: return single_part(part_of(0, 1, 1, 0, child), extent);
    case MPI_COMBINER_CONTIGUOUS: return single_part(part_of(0, 1, n[0], 0, child), extent);
    case MPI_COMBINER_VECTOR:
        return single_part(part_of(0, n[0], n[1], n[2] * child->extent, child), extent);
    case MPI_COMBINER_HVECTOR: return single_part(part_of(0, n[0], n[1], n[2], child), extent);
    case MPI_COMBINER_INDEXED: return build_list(recipe, false, false);
    case MPI_COMBINER_INDEXED_BLOCK: return build_list(recipe, true, false);
    case MPI_COMBINER_HINDEXED_BLOCK: return build_list(recipe, true, true);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_STRUCT: return build_list(recipe, false, true);
    case MPI_COMBINER_SUBARRAY: return build_array(recipe, false);
    case MPI_COMBINER_DARRAY: return build_darray(type, *recipe);
    default: return build_pair(type, recipe);
    }
}

static const struct shape *decode_predefined(MPI_Datatype type, int combiner, ptrdiff_t extent)
{
    int bytes = 0;
    host.Type_size(type, &bytes);
    const struct shape *kind = nullptr;
    if (combiner != MPI_COMBINER_NAMED)
        kind = datatype_of_kind(combiner == MPI_COMBINER_F90_INTEGER ? SHMCOLL_INT8
                                : combiner == MPI_COMBINER_F90_REAL  ? SHMCOLL_FLOAT
                                                                     : SHMCOLL_FLOAT_COMPLEX,
                                bytes);
    return kind && kind->extent == extent
               ? kind
               : single_part(part_of(0, 1, bytes, 0, &basic_shapes[SHMCOLL_BYTE]), extent);
}

const struct shape *datatype_decode(MPI_Datatype type)
{
    const struct shape *shape = map_get(&type_map, (uintptr_t)type);
    if (shape) {
        shape_retain(shape);
        return shape;
    }
    MPI_Aint lower, extent;
    host.Type_get_extent(type, &lower, &extent);
    const struct envelope envelope = envelope_of(type);
    if (is_predefined(envelope.combiner))
        return decode_predefined(type, envelope.combiner, extent);
    struct recipe recipe = { .combiner = envelope.combiner, .extent = extent };
    if (read_recipe(type, envelope, &recipe))
        shape = build(type, &recipe);
    if (shape && !has_hosts_size(type, shape)) {
        shape_release(shape);
        shape = nullptr;
    }
    for (size_t i = 0; i < recipe.type_count; i++)
        shape_release(recipe.children[i]);
    free(recipe.children);
    free(recipe.numbers);
    return shape;
}
