#include "data/kernels.h"
#include "data/half.h"
#include "data/move.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifndef KERNEL_SET
#define KERNEL_SET baseline
#endif
#define PASTE(a, b) a##b
#define TABLE(set) PASTE(kernels_, set)
#define QUOTE(word) #word
#define NAME(set) QUOTE(set)

/* `out` is an input or apart from it, never shifted against it. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* not every type has vector instructions */
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Keeps gcc from jamming the turns of a loop over inputs together, into scalar code. */
#define ONE_INPUT_AT_A_TIME __asm__ volatile("")

enum { BLOCK = 256 }; /* bytes accumulated at a time: they fit the vector registers */

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */
#define LOOSE(name, type) typedef type __attribute__((aligned(1), may_alias)) name
#define PAIR(name, value_type, index_type) \
    typedef struct __attribute__((packed, may_alias)) { \
        value_type value; \
        index_type index; \
    } name
LOOSE(i8, int8_t);
LOOSE(i16, int16_t);
LOOSE(i32, int32_t);
LOOSE(i64, int64_t);
LOOSE(u8, uint8_t);
LOOSE(u16, uint16_t);
LOOSE(u32, uint32_t);
LOOSE(u64, uint64_t);
LOOSE(f32, float);
LOOSE(f64, double);
LOOSE(f80, long double);
LOOSE(c32, float _Complex);
LOOSE(c64, double _Complex);
LOOSE(c80, long double _Complex);
PAIR(i16_i32, short, int);
PAIR(i32_i32, int, int);
PAIR(i64_i32, long, int);
PAIR(f32_i32, float, int);
PAIR(f64_i32, double, int);
PAIR(f80_i32, long double, int);
PAIR(f32_f32, float, float);
PAIR(f64_f64, double, double);

#define SUM(a, b) ((a) + (b))
#define PROD(a, b) ((a) * (b))
#define WRAP(a, b) (1u * (a) * (b)) /* small unsigned types would multiply as int */
/* A NaN wins, whichever rank it comes from. */
#define IS_NAN(a) ((a) != (a)) /* NOLINT(misc-redundant-expression) */
#define MIN(a, b) (((int)((b) < (a)) | IS_NAN(b)) ? (b) : (a))
#define MAX(a, b) (((int)((b) > (a)) | IS_NAN(b)) ? (b) : (a))
#define LAND(a, b) (((a) != 0) & ((b) != 0))
#define LOR(a, b) (((a) != 0) | ((b) != 0))
#define LXOR(a, b) (((a) != 0) ^ ((b) != 0))
#define BAND(a, b) ((a) & (b))
#define BOR(a, b) ((a) | (b))
#define BXOR(a, b) ((a) ^ (b))
#define WINS_OTHERWISE(a, b) \
    (IS_NAN((b).value) ? !IS_NAN((a).value) || (b).index < (a).index \
                       : (b).value == (a).value && (b).index < (a).index)
#define MINLOC(a, b) ((b).value < (a).value || WINS_OTHERWISE(a, b) ? (b) : (a))
#define MAXLOC(a, b) ((b).value > (a).value || WINS_OTHERWISE(a, b) ? (b) : (a))
#define AS_IS(a) (a)
#define DIVIDED(a) ((a) / divisor)

/* A fold_kernel over elements of type T. */
#define FOLD_AS(name, T, OP, FINISH) \
    INLINE T name##_pair(T left, T right, unsigned divisor) \
    { \
        const T result = OP(left, right); \
        (void)divisor; \
        return FINISH(result); \
    } \
    INLINE void name##_block(T *out, const char *const *in, unsigned inputs, size_t at, \
                             size_t count, unsigned divisor) \
    { \
        T sum[BLOCK / sizeof(T)]; \
        (void)divisor; \
        for (size_t i = 0; i < count; i++) { \
            const T first = ((const T *)in[0])[at + i], second = ((const T *)in[1])[at + i]; \
            sum[i] = OP(first, second); \
        } \
        for (unsigned k = 2; k < inputs; k++) { \
            ONE_INPUT_AT_A_TIME; \
            for (size_t i = 0; i < count; i++) { \
                const T next = ((const T *)in[k])[at + i]; \
                sum[i] = OP(sum[i], next); \
            } \
        } \
        for (size_t i = 0; i < count; i++) \
            out[at + i] = FINISH(sum[i]); \
    } \
    static __attribute__((noinline)) void name##_many( \
        T *out, const char *const *in, unsigned inputs, size_t count, unsigned divisor) \
    { \
        size_t at = 0; \
        for (; count - at >= BLOCK / sizeof(T); at += BLOCK / sizeof(T)) \
            name##_block(out, in, inputs, at, BLOCK / sizeof(T), divisor); \
        for (; at < count; at++) \
            name##_block(out, in, inputs, at, 1, divisor); \
    } \
    static void name(char *out, const char *const *in, unsigned inputs, size_t bytes, \
                     unsigned divisor) \
    { \
        if (inputs > 2) { \
            name##_many((T *)out, in, inputs, bytes / sizeof(T), divisor); \
            return; \
        } \
        const T *left = (const T *)in[0], *right = (const T *)in[1]; \
        const size_t count = bytes / sizeof(T), half = part_bytes(bytes, 2) / sizeof(T); \
        INDEPENDENT for (size_t i = 0; i < half; i++) \
        { \
            ((T *)out)[i] = name##_pair(left[i], right[i], divisor); \
            ((T *)out)[half + i] = name##_pair(left[half + i], right[half + i], divisor); \
        } \
        INDEPENDENT for (size_t i = 2 * half; i < count; i++) \
        { \
            ((T *)out)[i] = name##_pair(left[i], right[i], divisor); \
        } \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define FOLD(T, OP) FOLD_AS(OP##_##T, T, OP, AS_IS)
#define ORDERED(T) FOLD(T, MIN) FOLD(T, MAX)
/* Signed types share these: the bits are the same, and unsigned overflow is defined. */
#define UNSIGNED(T) \
    ORDERED(T) \
    FOLD(T, SUM) \
    FOLD(T, WRAP) FOLD(T, LAND) FOLD(T, LOR) FOLD(T, LXOR) FOLD(T, BAND) FOLD(T, BOR) FOLD(T, BXOR)
#define COMPLEX(T) FOLD(T, SUM) FOLD(T, PROD)
#define REAL(T) \
    ORDERED(T) \
    COMPLEX(T) \
    FOLD_AS(AVG_##T, T, SUM, DIVIDED)
#define LOCATED(T) FOLD(T, MINLOC) FOLD(T, MAXLOC)

enum { HALF_BLOCK = 128, FETCH_AHEAD = 1536 }; /* bytes of 16-bit floats */
enum { WORDS = HALF_BLOCK / sizeof(u32) };

/* Conversions leave the processor too few loads in flight to hide another core's latency. */
INLINE void fetch_ahead(const char *const *in, unsigned inputs, size_t at, size_t bytes)
{
    for (unsigned k = 0; k < inputs && at + FETCH_AHEAD < bytes; k++) {
        __builtin_prefetch(in[k] + at + FETCH_AHEAD);
        __builtin_prefetch(in[k] + at + FETCH_AHEAD + CACHE_LINE);
    }
}

/* Two values at a time, as the halves of a 32-bit word: then no vector needs shuffling. */
#define BFLOAT16(name, OP, FINISH) \
    INLINE uint32_t name##_finish(float low, float high, unsigned divisor) \
    { \
        (void)divisor; \
        return rounded_for_bfloat16(FINISH(low)) >> 16 | \
               (rounded_for_bfloat16(FINISH(high)) & 0xffff0000); \
    } \
    INLINE void name##_words(char *out, const char *const *in, unsigned inputs, size_t at, \
                             unsigned divisor) \
    { \
        float low[WORDS], high[WORDS]; \
        const u32 *first = (const u32 *)(in[0] + at), *last = (const u32 *)(in[inputs - 1] + at); \
        INDEPENDENT for (size_t i = 0; i < WORDS; i++) \
        { \
            low[i] = low_bfloat16(first[i]); \
            high[i] = high_bfloat16(first[i]); \
        } \
        for (unsigned k = 1; k + 1 < inputs; k++) { \
            const u32 *next = (const u32 *)(in[k] + at); \
            ONE_INPUT_AT_A_TIME; \
            INDEPENDENT for (size_t i = 0; i < WORDS; i++) \
            { \
                low[i] = OP(low[i], low_bfloat16(next[i])); \
                high[i] = OP(high[i], high_bfloat16(next[i])); \
            } \
        } \
        INDEPENDENT for (size_t i = 0; i < WORDS; i++) \
        { \
            ((u32 *)(out + at))[i] = name##_finish(OP(low[i], low_bfloat16(last[i])), \
                                                   OP(high[i], high_bfloat16(last[i])), divisor); \
        } \
    } \
    static void name(char *out, const char *const *in, unsigned inputs, size_t bytes, \
                     unsigned divisor) \
    { \
        size_t at = 0; \
        for (; at + HALF_BLOCK <= bytes; at += HALF_BLOCK) { \
            fetch_ahead(in, inputs, at, bytes); \
            if (inputs == 2) \
                name##_words(out, in, 2, at, divisor); \
            else \
                name##_words(out, in, inputs, at, divisor); \
        } \
        for (; at < bytes; at += sizeof(u16)) { \
            float sum = float_of_bfloat16(*(const u16 *)(in[0] + at)); \
            for (unsigned k = 1; k < inputs; k++) { \
                const float next = float_of_bfloat16(*(const u16 *)(in[k] + at)); \
                sum = OP(sum, next); \
            } \
            *(u16 *)(out + at) = bfloat16_of_float(FINISH(sum)); \
        } \
    }

INLINE void widen(shmcoll_type type, char *floats, const char *halves, size_t count)
{
    f32 *to = (f32 *)floats;
    const u16 *from = (const u16 *)halves;
    size_t i = 0;
    if (type == SHMCOLL_BFLOAT16)
        for (; i < count; i++)
            to[i] = float_of_bfloat16(from[i]);
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps((void *)(to + i), _mm256_cvtph_ps(_mm_loadu_si128((void *)(from + i))));
#elif defined(__aarch64__)
    for (; i + 4 <= count; i += 4)
        vst1q_u8((void *)(to + i), vreinterpretq_u8_f32(vcvt_f32_f16(
                                       vreinterpret_f16_u8(vld1_u8((const void *)(from + i))))));
#endif
    for (; i < count; i++)
        to[i] = float_of_float16(from[i]);
}

INLINE void narrow(shmcoll_type type, char *halves, const char *floats, size_t count)
{
    u16 *to = (u16 *)halves;
    const f32 *from = (const f32 *)floats;
    size_t i = 0;
    if (type == SHMCOLL_BFLOAT16)
        for (; i < count; i++)
            to[i] = bfloat16_of_float(from[i]);
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps((void *)(from + i)),
                                                           _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    for (; i + 4 <= count; i += 4)
        vst1_u8((void *)(to + i), vreinterpret_u8_f16(vcvt_f16_f32(
                                      vreinterpretq_f32_u8(vld1q_u8((const void *)(from + i))))));
#endif
    for (; i < count; i++)
        to[i] = float16_of_float(from[i]);
}

/* Compilers do not vectorise float16 conversions, so blocks go through widen and narrow. */
#define FLOAT16(name, OP, FINISH) \
    INLINE void name##_block(char *out, const char *const *in, unsigned inputs, size_t at, \
                             size_t count, unsigned divisor) \
    { \
        float sum[2 * WORDS], next[2 * WORDS]; \
        (void)divisor; \
        widen(SHMCOLL_FLOAT16, (char *)sum, in[0] + at, count); \
        for (unsigned k = 1; k < inputs; k++) { \
            ONE_INPUT_AT_A_TIME; \
            widen(SHMCOLL_FLOAT16, (char *)next, in[k] + at, count); \
            for (size_t i = 0; i < count; i++) \
                sum[i] = OP(sum[i], next[i]); \
        } \
        for (size_t i = 0; i < count; i++) \
            sum[i] = FINISH(sum[i]); \
        narrow(SHMCOLL_FLOAT16, out + at, (char *)sum, count); \
    } \
    static void name(char *out, const char *const *in, unsigned inputs, size_t bytes, \
                     unsigned divisor) \
    { \
        size_t at = 0; \
        for (; at + HALF_BLOCK <= bytes; at += HALF_BLOCK) { \
            fetch_ahead(in, inputs, at, bytes); \
            name##_block(out, in, inputs, at, (size_t)2 * WORDS, divisor); \
        } \
        name##_block(out, in, inputs, at, bytes % HALF_BLOCK / sizeof(u16), divisor); \
    }

static void copy_by_libc(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

#define COPY(name, runs, streams) \
    static void name(char *to, const char *from, size_t bytes) \
    { \
        move(to, from, bytes, runs, streams); \
    }

/* clang-format off */
COPY(one_run, 1, false) COPY(two_runs, 2, false) COPY(four_runs, 4, false) COPY(stream, 2, true)
UNSIGNED(u8) UNSIGNED(u16) UNSIGNED(u32) UNSIGNED(u64)
ORDERED(i8) ORDERED(i16) ORDERED(i32) ORDERED(i64)
REAL(f32) REAL(f64) REAL(f80)
COMPLEX(c32) COMPLEX(c64) COMPLEX(c80)
LOCATED(i16_i32) LOCATED(i32_i32) LOCATED(i64_i32) LOCATED(f32_i32)
LOCATED(f64_i32) LOCATED(f80_i32) LOCATED(f32_f32) LOCATED(f64_f64)
BFLOAT16(SUM_b16, SUM, AS_IS) BFLOAT16(PROD_b16, PROD, AS_IS) BFLOAT16(AVG_b16, SUM, DIVIDED)
BFLOAT16(MIN_b16, MIN, AS_IS) BFLOAT16(MAX_b16, MAX, AS_IS)
FLOAT16(SUM_f16, SUM, AS_IS) FLOAT16(PROD_f16, PROD, AS_IS) FLOAT16(AVG_f16, SUM, DIVIDED)
FLOAT16(MIN_f16, MIN, AS_IS) FLOAT16(MAX_f16, MAX, AS_IS)
/* clang-format on */

#define USE(OP, T) [OP_##OP] = OP##_##T
#define LOGICAL_ROW(U) USE(LAND, U), USE(LOR, U), USE(LXOR, U)
#define BITWISE_ROW(U) USE(BAND, U), USE(BOR, U), USE(BXOR, U)
#define INTEGER_ROW(T, U) \
    USE(SUM, U), [OP_PROD] = WRAP_##U, [OP_MIN] = MIN_##T, [OP_MAX] = MAX_##T, LOGICAL_ROW(U), \
                 BITWISE_ROW(U)
#define COMPLEX_ROW(T) USE(SUM, T), USE(PROD, T)
#define REAL_ROW(T) COMPLEX_ROW(T), USE(MIN, T), USE(MAX, T), USE(AVG, T)
#define PAIR_ROW(T) USE(MINLOC, T), USE(MAXLOC, T)

const struct kernels TABLE(KERNEL_SET) = {
    .name = NAME(KERNEL_SET),
    .fold = {
        [SHMCOLL_BYTE] = { BITWISE_ROW(u8) },
        [SHMCOLL_BOOL] = { LOGICAL_ROW(u8) },
        [SHMCOLL_INT8] = { INTEGER_ROW(i8, u8) },
        [SHMCOLL_INT16] = { INTEGER_ROW(i16, u16) },
        [SHMCOLL_INT32] = { INTEGER_ROW(i32, u32) },
        [SHMCOLL_INT64] = { INTEGER_ROW(i64, u64) },
        [SHMCOLL_UINT8] = { INTEGER_ROW(u8, u8) },
        [SHMCOLL_UINT16] = { INTEGER_ROW(u16, u16) },
        [SHMCOLL_UINT32] = { INTEGER_ROW(u32, u32) },
        [SHMCOLL_UINT64] = { INTEGER_ROW(u64, u64) },
        [SHMCOLL_FLOAT16] = { REAL_ROW(f16) },
        [SHMCOLL_BFLOAT16] = { REAL_ROW(b16) },
        [SHMCOLL_FLOAT] = { REAL_ROW(f32) },
        [SHMCOLL_DOUBLE] = { REAL_ROW(f64) },
        [SHMCOLL_LONG_DOUBLE] = { REAL_ROW(f80) },
        [SHMCOLL_FLOAT_COMPLEX] = { COMPLEX_ROW(c32) },
        [SHMCOLL_DOUBLE_COMPLEX] = { COMPLEX_ROW(c64) },
        [SHMCOLL_LONG_DOUBLE_COMPLEX] = { COMPLEX_ROW(c80) },
        [SHMCOLL_SHORT_INT] = { PAIR_ROW(i16_i32) },
        [SHMCOLL_INT_INT] = { PAIR_ROW(i32_i32) },
        [SHMCOLL_LONG_INT] = { PAIR_ROW(i64_i32) },
        [SHMCOLL_FLOAT_INT] = { PAIR_ROW(f32_i32) },
        [SHMCOLL_DOUBLE_INT] = { PAIR_ROW(f64_i32) },
        [SHMCOLL_LONG_DOUBLE_INT] = { PAIR_ROW(f80_i32) },
        [SHMCOLL_FLOAT_FLOAT] = { PAIR_ROW(f32_f32) },
        [SHMCOLL_DOUBLE_DOUBLE] = { PAIR_ROW(f64_f64) },
    },
    .widen = widen,
    .narrow = narrow,
    .copies = { copy_by_libc, one_run, two_runs, four_runs, stream },
};
