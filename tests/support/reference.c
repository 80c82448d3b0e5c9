#include "support/reference.h"

#include <math.h>

enum family { BITS, TRUTH, SIGNED, UNSIGNED, HALF, BRAIN, REAL };

/* A value, then maybe an imaginary part or an index at `second`. */
static const struct format {
    enum family family;
    unsigned bytes, extent, second;
    bool is_pair, real_index;
} formats[TYPES] = {
    [SHMCOLL_BYTE] = { BITS, 1, 1, 0, false, false },
    [SHMCOLL_BOOL] = { TRUTH, 1, 1, 0, false, false },
    [SHMCOLL_INT8] = { SIGNED, 1, 1, 0, false, false },
    [SHMCOLL_INT16] = { SIGNED, 2, 2, 0, false, false },
    [SHMCOLL_INT32] = { SIGNED, 4, 4, 0, false, false },
    [SHMCOLL_INT64] = { SIGNED, 8, 8, 0, false, false },
    [SHMCOLL_UINT8] = { UNSIGNED, 1, 1, 0, false, false },
    [SHMCOLL_UINT16] = { UNSIGNED, 2, 2, 0, false, false },
    [SHMCOLL_UINT32] = { UNSIGNED, 4, 4, 0, false, false },
    [SHMCOLL_UINT64] = { UNSIGNED, 8, 8, 0, false, false },
    [SHMCOLL_FLOAT16] = { HALF, 2, 2, 0, false, false },
    [SHMCOLL_BFLOAT16] = { BRAIN, 2, 2, 0, false, false },
    [SHMCOLL_FLOAT] = { REAL, 4, 4, 0, false, false },
    [SHMCOLL_DOUBLE] = { REAL, 8, 8, 0, false, false },
    [SHMCOLL_LONG_DOUBLE] = { REAL, 16, 16, 0, false, false },
    [SHMCOLL_FLOAT_COMPLEX] = { REAL, 4, 8, 4, false, false },
    [SHMCOLL_DOUBLE_COMPLEX] = { REAL, 8, 16, 8, false, false },
    [SHMCOLL_LONG_DOUBLE_COMPLEX] = { REAL, 16, 32, 16, false, false },
    [SHMCOLL_SHORT_INT] = { SIGNED, 2, 8, 4, true, false },
    [SHMCOLL_INT_INT] = { SIGNED, 4, 8, 4, true, false },
    [SHMCOLL_LONG_INT] = { SIGNED, 8, 16, 8, true, false },
    [SHMCOLL_FLOAT_INT] = { REAL, 4, 8, 4, true, false },
    [SHMCOLL_DOUBLE_INT] = { REAL, 8, 16, 8, true, false },
    [SHMCOLL_LONG_DOUBLE_INT] = { REAL, 16, 32, 16, true, false },
    [SHMCOLL_FLOAT_FLOAT] = { REAL, 4, 8, 4, true, true },
    [SHMCOLL_DOUBLE_DOUBLE] = { REAL, 8, 16, 8, true, true },
};

size_t reference_extent(shmcoll_type type)
{
    return formats[type].extent;
}

bool reference_applies(shmcoll_type type, int op)
{
    const struct format *format = &formats[type];
    if (op == OP_MATRIX)
        return type == SHMCOLL_UINT32;
    if (format->is_pair || op == OP_MINLOC || op == OP_MAXLOC)
        return format->is_pair && (op == OP_MINLOC || op == OP_MAXLOC);
    switch (format->family) {
    case BITS: return op >= OP_BAND && op <= OP_BXOR;
    case TRUTH: return op >= OP_LAND && op <= OP_LXOR;
    case SIGNED:
    case UNSIGNED: return op <= OP_BXOR;
    default: return format->second ? op <= OP_PROD : op <= OP_MAX || op == OP_AVG;
    }
}

static uint64_t truncated(const struct format *format, uint64_t bits)
{
    const unsigned spare = 64 - 8 * format->bytes;
    return format->family == SIGNED ? (uint64_t)((int64_t)(bits << spare) >> spare)
                                    : bits << spare >> spare;
}

struct number reference_operand(shmcoll_type type, int op, int rank, uint64_t seed)
{
    const struct format *format = &formats[type];
    const uint64_t random = scramble(seed);
    struct number number = {};
    if (format->is_pair) {
        number.bits = random % 5 - 2; /* few values, so that there are ties */
        number.real = (long double)(int64_t)number.bits;
        number.index = (long double)(random >> 8 & 63);
    } else if (format->family == TRUTH) {
        number.bits = random & 1;
    } else if (format->family <= UNSIGNED) {
        number.bits = op >= OP_LAND && op <= OP_LXOR && random % 3 == 0 ? 0 : random;
        number.bits = truncated(format, number.bits);
    } else if (op == OP_PROD) {
        number.real = (random & 1 ? 1 : -1) * (rank < 5 ? (long double)(1 + (random >> 1) % 7) : 1);
        number.imaginary = format->second && rank < 5 ? (long double)((random >> 8) % 3) : 0;
    } else {
        number.real = (long double)(random % 251) - 60;
        number.imaginary = (long double)(random >> 8 & 127);
    }
    return number;
}

static uint64_t combine_integers(bool is_signed, int op, uint64_t a, uint64_t b)
{
    const bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (op) {
    case OP_SUM: return a + b;
    case OP_PROD: return a * b;
    case OP_MIN: return less ? a : b;
    case OP_MAX: return less ? b : a;
    case OP_LAND: return a && b;
    case OP_LOR: return a || b;
    case OP_LXOR: return !a != !b;
    case OP_BAND: return a & b;
    case OP_BOR: return a | b;
    default: return a ^ b;
    }
}

struct number reference_combine(shmcoll_type type, int op, struct number a, struct number b)
{
    const struct format *format = &formats[type];
    struct number result = a;
    if (format->is_pair && a.real == b.real)
        return a.index < b.index ? a : b;
    if (op == OP_MINLOC || (op == OP_MIN && format->family >= HALF))
        return a.real < b.real ? a : b;
    if (op == OP_MAXLOC || (op == OP_MAX && format->family >= HALF))
        return a.real > b.real ? a : b;
    if (format->family <= UNSIGNED) {
        result.bits =
            truncated(format, combine_integers(format->family == SIGNED, op, a.bits, b.bits));
    } else if (op == OP_PROD) {
        result.real = a.real * b.real - a.imaginary * b.imaginary;
        result.imaginary = a.real * b.imaginary + a.imaginary * b.real;
    } else {
        result.real += b.real;
        result.imaginary += b.imaginary;
    }
    return result;
}

static uint16_t encode_half(long double value, int fraction_bits)
{
    const int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits;
    const int sign = signbit(value) ? 0x8000 : 0;
    if (value == 0 || isinf(value))
        return (uint16_t)(sign | (value == 0 ? 0 : infinity));
    const int exponent = ilogbl(value) < 1 - bias ? 1 - bias : ilogbl(value);
    const int steps = (int)nearbyintl(ldexpl(fabsl(value), fraction_bits - exponent));
    const int bits = ((exponent + bias - 1) << fraction_bits) + steps;
    return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

static long double decode_half(uint16_t bits, int fraction_bits)
{
    const int bias = (1 << (14 - fraction_bits)) - 1, exponent = (bits & 0x7fff) >> fraction_bits;
    const int steps = (bits & ((1 << fraction_bits) - 1)) + (exponent ? 1 << fraction_bits : 0);
    const long double size = exponent > 2 * bias
                                 ? (steps == 1 << fraction_bits ? INFINITY : NAN)
                                 : ldexpl(steps, (exponent ? exponent : 1) - bias - fraction_bits);
    return bits & 0x8000 ? -size : size;
}

union real {
    uint16_t half;
    float single;
    double twice;
    long double extended;
};

static void store_real(const struct format *format, long double value, char *to)
{
    union real real;
    memset(&real, 0, sizeof real);
    if (format->bytes == 2)
        real.half = encode_half((float)value, format->family == HALF ? 10 : 7);
    else if (format->bytes == 4)
        real.single = (float)value;
    else if (format->bytes == 8)
        real.twice = (double)value;
    else
        real.extended = value;
    memcpy(to, &real, format->bytes);
}

static long double load_real(const struct format *format, const char *from)
{
    union real real = {};
    memcpy(&real, from, format->bytes);
    if (format->bytes == 2)
        return decode_half(real.half, format->family == HALF ? 10 : 7);
    return format->bytes == 4 ? real.single : format->bytes == 8 ? real.twice : real.extended;
}

void reference_store(shmcoll_type type, struct number number, void *to)
{
    const struct format *format = &formats[type];
    const int index = (int)number.index;
    if (format->family <= UNSIGNED)
        memcpy(to, &number.bits, format->bytes);
    else
        store_real(format, number.real, to);
    if (format->is_pair && !format->real_index)
        memcpy((char *)to + format->second, &index, sizeof index);
    else if (format->second)
        store_real(format, format->is_pair ? number.index : number.imaginary,
                   (char *)to + format->second);
}

struct number reference_load(shmcoll_type type, const void *from)
{
    const struct format *format = &formats[type];
    struct number number = {};
    if (format->family <= UNSIGNED)
        memcpy(&number.bits, from, format->bytes);
    else
        number.real = load_real(format, from);
    return number;
}

void reference_normalise(shmcoll_type type, void *element, const void *model)
{
    const struct format *format = &formats[type];
    const unsigned parts = format->second && !format->is_pair ? 2 : 1;
    for (size_t part = 0; format->family >= HALF && part < parts; part++) {
        char *ours = (char *)element + part * format->second;
        const char *theirs = (const char *)model + part * format->second;
        if (load_real(format, ours) == load_real(format, theirs))
            memcpy(ours, theirs, format->bytes);
    }
}

void matrix_multiply(const void *left, void *right, size_t count, void *)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t a[4], b[4];
        memcpy(a, (const char *)left + i * sizeof a, sizeof a);
        memcpy(b, (char *)right + i * sizeof b, sizeof b);
        const uint32_t product[4] = { a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3],
                                      a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3] };
        memcpy((char *)right + i * sizeof b, product, sizeof product);
    }
}
