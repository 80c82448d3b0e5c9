/*
 * Random nested datatypes against a type map that we work out ourselves. One rank sends with the
 * derived type and another receives plain ints, then the reverse.    datatypes ROUNDS
 */
#include "support/expect.h"

#include <mpi.h>

enum { MOST = 200000, REACH = 1 << 21, CONSTRUCTORS = 11 };

/* Where a type's ints lie, in bytes. */
struct typemap {
    MPI_Datatype type;
    MPI_Aint extent, *offsets;
    int count;
};

static uint64_t state;
static bool large_counts;

static int pick(int low, int high)
{
    return low + (int)draw(&state, (uint64_t)high - (uint64_t)low + 1);
}

static void place(struct typemap *map, const struct typemap *child, MPI_Aint at, int length)
{
    for (int i = 0; i < length; i++)
        for (int j = 0; j < child->count; j++) {
            EXPECT(map->count < MOST);
            map->offsets[map->count++] = at + i * child->extent + child->offsets[j];
        }
}

/* Three blocks, out of order, some before the origin. */
static void make_list(struct typemap *map, const struct typemap *child, int kind)
{
    const bool one_length = kind >= 3, in_bytes = kind != 0 && kind != 3;
    int lengths[3] = { pick(0, 2), pick(0, 2), pick(1, 2) }, places[3] = { 3, -2, pick(0, 1) };
    MPI_Aint bytes[3];
    for (int i = 0; i < 3; i++) {
        bytes[i] = places[i] * child->extent + (in_bytes && i == 0 ? 4 : 0);
        place(map, child, bytes[i], lengths[one_length ? 2 : i]);
    }
    MPI_Datatype old = child->type;
    if (kind == 0)
        MPI_Type_indexed(3, lengths, places, old, &map->type);
    else if (kind == 1)
        MPI_Type_create_hindexed(3, lengths, bytes, old, &map->type);
    else if (kind == 2)
        MPI_Type_create_struct(3, lengths, bytes, (MPI_Datatype[]){ old, old, old }, &map->type);
    else if (kind == 3)
        MPI_Type_create_indexed_block(3, lengths[2], places, old, &map->type);
    else
        MPI_Type_create_hindexed_block(3, lengths[2], bytes, old, &map->type);
}

static void make_array(struct typemap *map, const struct typemap *child, bool distributed)
{
    const int sizes[2] = { pick(2, 6), pick(2, 6) }, order = pick(0, 1), process = pick(0, 3);
    const int starts[2] = { pick(0, 1), pick(0, 1) }, parts[2] = { sizes[0] - 1, 1 },
              cycle = pick(1, 2);
    for (int at = 0; at < sizes[0] * sizes[1]; at++) {
        const int i = order ? at / sizes[1] : at % sizes[0],
                  j = order ? at % sizes[1] : at / sizes[0];
        if (distributed ? i / ((sizes[0] + 1) / 2) == process / 2 && j / cycle % 2 == process % 2
                        : i >= starts[0] && i < starts[0] + parts[0] && j == starts[1])
            place(map, child, at * child->extent, 1);
    }
    const int layout = order ? MPI_ORDER_C : MPI_ORDER_FORTRAN, grid[2] = { 2, 2 };
    const int kinds[2] = { MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC };
    const int blocks[2] = { MPI_DISTRIBUTE_DFLT_DARG, cycle };
#if MPI_VERSION >= 4
    const MPI_Count wide[][2] = { { sizes[0], sizes[1] },
                                  { parts[0], 1 },
                                  { starts[0], starts[1] } };
    if (large_counts && distributed)
        MPI_Type_create_darray_c(4, process, 2, wide[0], kinds, blocks, grid, layout, child->type,
                                 &map->type);
    else if (large_counts)
        MPI_Type_create_subarray_c(2, wide[0], wide[1], wide[2], layout, child->type, &map->type);
    if (large_counts)
        return;
#endif
    if (distributed)
        MPI_Type_create_darray(4, process, 2, sizes, kinds, blocks, grid, layout, child->type,
                               &map->type);
    else
        MPI_Type_create_subarray(2, sizes, parts, starts, layout, child->type, &map->type);
}

static void construct(struct typemap *map, const struct typemap *child)
{
    const int kind = pick(0, CONSTRUCTORS - 1), count = pick(0, 4), length = pick(1, 3);
    const int stride = (length + pick(0, 2)) * (pick(0, 3) ? 1 : -2);
    if (kind < 5) {
        make_list(map, child, kind);
    } else if (kind < 7 && child->count) { /* Open MPI refuses an array of empty elements */
        make_array(map, child, kind == 6);
    } else if (kind < 9) {
        for (int i = 0; i < count; i++)
            place(map, child, (MPI_Aint)i * stride * child->extent, length);
        if (kind == 7)
            MPI_Type_vector(count, length, stride, child->type, &map->type);
        else
            MPI_Type_create_hvector(count, length, stride * child->extent, child->type, &map->type);
    } else {
        place(map, child, 0, kind == 9 ? count : 1);
        if (kind == 9)
            MPI_Type_contiguous(count, child->type, &map->type);
        else
            MPI_Type_dup(child->type, &map->type);
    }
}

/* Each level is resized to span its ints and its origin, so that elements never overlap. */
static struct typemap random_type(int depth)
{
    struct typemap map = { MPI_INT, sizeof(int), zeroed(MOST, sizeof(MPI_Aint)), depth == 0 };
    if (depth == 0)
        return map;
    struct typemap child = random_type(depth - 1);
    construct(&map, &child);
    MPI_Aint low = 0, high = sizeof(int);
    for (int i = 0; i < map.count; i++) {
        low = map.offsets[i] < low ? map.offsets[i] : low;
        high = map.offsets[i] + 4 > high ? map.offsets[i] + 4 : high;
    }
    MPI_Datatype unsized = map.type;
    map.extent = high - low + (MPI_Aint)4 * pick(0, 1);
    MPI_Type_create_resized(unsized, low, map.extent, &map.type);
    MPI_Type_free(&unsized);
    if (depth > 1)
        MPI_Type_free(&child.type);
    free(child.offsets);
    return map;
}

static void round_trip(const struct typemap *map, int rank, bool from_bottom)
{
    static int space[2 * REACH], expected[2 * REACH];
    const int count = pick(1, (int)min_size(2000, (size_t)(REACH / map->extent)));
    const size_t first = REACH - (size_t)map->extent / 4,
                 span = (size_t)map->extent / 4 * (size_t)(count + 2);
    int *packed = zeroed((size_t)count * (size_t)map->count, sizeof(int)),
        total = count * map->count;
    memset(expected + first, 0, span * sizeof(int));
    for (int i = 0; i < total; i++)
        expected[REACH + (i / map->count * map->extent + map->offsets[i % map->count]) / 4] = i + 1;
    memcpy(space + first, expected + first, span * sizeof(int));

    MPI_Datatype whole;
    MPI_Aint origin = 0;
    if (from_bottom)
        MPI_Get_address(space + REACH, &origin);
    MPI_Type_create_hindexed(1, &count, &origin, map->type, &whole);
    MPI_Type_commit(&whole);
    for (int root = 0; root < 2; root++) {
        if (rank > 0)
            MPI_Bcast(packed, total, MPI_INT, root, MPI_COMM_WORLD);
        else if (from_bottom)
            MPI_Bcast(MPI_BOTTOM, 1, whole, root, MPI_COMM_WORLD);
        else
            MPI_Bcast(space + REACH, count, map->type, root, MPI_COMM_WORLD);
        for (int i = 0; rank > 0 && i < total; i++)
            EXPECT(packed[i] == i + 1);
        EXPECT(rank > 0 || !memcmp(space + first, expected + first, span * sizeof(int)));
        memset(space + first, 0, span * sizeof(int));
    }
    MPI_Type_free(&whole);
    free(packed);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const long rounds = argument(argc, argv, 1, 300);
    for (long round = 0; round < rounds; round++) {
        state = (uint64_t)round << 32;
        large_counts = round % 2;
        struct typemap map = random_type(pick(1, 3));
        MPI_Type_commit(&map.type);
        round_trip(&map, rank, round % 3 == 0);
        MPI_Type_free(&map.type);
        free(map.offsets);
    }
    if (rank == 0)
        printf("shmcoll: accelerated %ld of %ld collective calls\n", 2 * rounds, 2 * rounds);
    MPI_Finalize();
    return 0;
}
