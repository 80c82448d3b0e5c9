#include "base/settings.h"
#include "support/reference.h"
#include "unit/unit.h"

#include <math.h>

enum { INPUTS = 5, MOST = 300, ROOM = MOST * 32 + 64 };

static void check_fold(fold_kernel *kernel, shmcoll_type type, int op, uint64_t seed)
{
    static char packed[INPUTS + 1][ROOM], typed[ROOM], expected[ROOM];
    static struct number totals[MOST];
    const struct shape *shape = &basic_shapes[type];
    const size_t count = draw(&seed, 2) ? draw(&seed, 40) : draw(&seed, MOST);
    const size_t bytes = count * shape->size, extent = reference_extent(type);
    const unsigned inputs = 2 + (unsigned)draw(&seed, INPUTS - 1);
    char *in[INPUTS + 1];
    memset(packed, 0, sizeof packed);
    for (unsigned k = 0; k <= inputs; k++)
        in[k] = packed[k] + draw(&seed, 32);
    for (unsigned k = 0; k < inputs; k++) {
        for (size_t i = 0; i < count; i++) {
            const struct number operand = reference_operand(type, op, (int)k, seed++);
            totals[i] = k ? reference_combine(type, op, totals[i], operand) : operand;
            reference_store(type, operand, typed + i * extent);
        }
        shape_pack(shape, typed, 0, bytes, in[k]);
    }
    char *out = in[draw(&seed, inputs + 1)];
    kernel(out, (const char *const *)in, inputs, bytes, 4);
    EXPECT(out[bytes] == 0);
    memcpy(expected, typed, sizeof typed);
    shape_unpack(shape, typed, 0, bytes, out);
    for (size_t i = 0; i < count; i++) {
        totals[i].real /= op == OP_AVG ? 4 : 1;
        reference_store(type, totals[i], expected + i * extent);
        reference_normalise(type, typed + i * extent, expected + i * extent);
    }
    ck_assert_msg(!memcmp(typed, expected, count * extent), "type %d, op %d", type, op);
}

UNIT_TEST(kernels_match_scalar_code_at_any_count_and_alignment)
{
    const struct kernels *set = kernels_up_to((uint64_t)_i);
    for (shmcoll_type type = SHMCOLL_BYTE; (int)type < TYPES; type++)
        for (int op = OP_SUM; op < BUILTINS; op++) {
            ck_assert_int_eq(set->fold[type][op] != nullptr, reference_applies(type, op));
            for (uint64_t round = 0; set->fold[type][op] && round < 24; round++)
                check_fold(set->fold[type][op], type, op, round << 32);
        }
}

/* Every 16-bit value, and the floats at and around each tie. */
LOOP_TEST(halves_round_to_nearest_even, KERNELS_BASELINE, KERNELS_AVX512 + 1)
{
    const struct kernels *set = kernels_up_to((uint64_t)_i);
    for (shmcoll_type type = SHMCOLL_FLOAT16; type <= SHMCOLL_BFLOAT16; type++)
        for (unsigned bits = 0; bits < 0xffff; bits++) {
            uint16_t halves[9] = { (uint16_t)bits, (uint16_t)(bits + 1) }, expected;
            float floats[9];
            set->widen(type, (char *)floats, (char *)halves, bits % 2 ? 9 : 2);
            const long double exact = reference_load(type, halves).real;
            EXPECT(isnan(exact) ? isnan(floats[0]) : floats[0] == exact);
            const float tie = floats[0] / 2 + floats[1] / 2;
            for (int i = 0; i < 9; i++)
                floats[i] = i % 3 ? nextafterf(tie, i % 3 == 1 ? INFINITY : -INFINITY) : tie;
            set->narrow(type, (char *)halves, (char *)floats, 9);
            for (int i = 0; i < 9; i++) {
                if (!isnan(tie))
                    reference_store(type, (struct number){ .real = floats[i] }, &expected);
                EXPECT(isnan(tie) ? isnan(reference_load(type, &halves[i]).real)
                                  : halves[i] == expected);
            }
        }
}

/* Every 16-bit value against infinity, which also makes NaNs of its own. */
LOOP_TEST(halves_keep_nans_and_infinities, KERNELS_BASELINE, KERNELS_AVX512 + 1)
{
    enum { VALUES = 1 << 16 };
    static uint16_t values[VALUES], infinities[VALUES], results[VALUES];
    const struct kernels *set = kernels_up_to((uint64_t)_i);
    for (shmcoll_type type = SHMCOLL_FLOAT16; type <= SHMCOLL_BFLOAT16; type++)
        for (int op = OP_SUM; op <= OP_PROD; op++) {
            for (unsigned i = 0; i < VALUES; i++) {
                values[i] = (uint16_t)i;
                infinities[i] = type == SHMCOLL_FLOAT16 ? 0x7c00 : 0x7f80;
            }
            const char *in[] = { (char *)values, (char *)infinities };
            set->fold[type][op]((char *)results, in, 2, sizeof results, 1);
            for (unsigned i = 0; i < VALUES; i++) {
                const long double value = reference_load(type, &values[i]).real;
                const long double exact = op == OP_SUM ? value + INFINITY : value * INFINITY;
                const long double result = reference_load(type, &results[i]).real;
                EXPECT(isnan(exact) ? isnan(result) : result == exact);
            }
        }
}

LOOP_TEST(copies_move_exactly_their_bytes, KERNELS_BASELINE, KERNELS_AVX512 + 1)
{
    static alignas(CACHE_LINE) char from[20000], to[20000];
    const struct kernels *set = kernels_up_to((uint64_t)_i);
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)(scramble(i) | 1);
    for (size_t bytes = 0; bytes < 19800; bytes += bytes < 2800 ? 1 : 37)
        for (size_t kind = 0; kind < COPIES; kind++) {
            char *target = to + 64 + bytes % 61;
            memset(to, 0, sizeof to);
            set->copies[kind](target, from + bytes % 67, bytes);
            EXPECT(!memcmp(target, from + bytes % 67, bytes) && !target[-1] && !target[bytes]);
        }
}
