/* The 16-bit floating types. Rounding is to nearest, ties to even. */
#pragma once

#include "base/basics.h"

#include <string.h>

INLINE float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float float_of_bfloat16(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}

INLINE float low_bfloat16(uint32_t word)
{
    return float_of_bits(word << 16);
}

INLINE float high_bfloat16(uint32_t word)
{
    return float_of_bits(word & 0xffff0000);
}

/*
 * The result is in the upper half. A NaN stays one only if its lower half is zero, as in any that
 * arithmetic makes from bfloat16 values.
 */
INLINE uint32_t rounded_for_bfloat16(float value)
{
    const uint32_t bits = bits_of_float(value);
    return bits + 0x7fff + (bits >> 16 & 1);
}

INLINE uint16_t bfloat16_of_float(float value)
{
    const uint32_t bits = bits_of_float(value);
    const bool is_nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
    return (uint16_t)((is_nan ? bits | 0x400000 : rounded_for_bfloat16(value)) >> 16);
}

INLINE float float_of_float16(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fffu;
    if (magnitude < 0x400)
        return float_of_bits(sign | bits_of_float((float)magnitude * 0x1p-24f));
    const uint32_t rebias = magnitude >= 0x7c00 ? 0x70000000 : 0x38000000;
    return float_of_bits(sign | ((magnitude << 13) + rebias));
}

INLINE uint16_t float16_of_float(float value)
{
    const uint32_t sign = bits_of_float(value) >> 16 & 0x8000;
    const uint32_t magnitude = bits_of_float(value) & 0x7fffffff;
    uint32_t half;
    if (magnitude > 0x7f800000)
        half = 0x7e00 | (magnitude >> 13 & 0x3ff);
    else if (magnitude >= 0x47800000)
        half = 0x7c00;
    else if (magnitude < 0x38800000) /* adding 0.5 rounds to a multiple of the least subnormal */
        half = bits_of_float(float_of_bits(magnitude) + 0.5f) - bits_of_float(0.5f);
    else
        half = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    return (uint16_t)(sign | half);
}
