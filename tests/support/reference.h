/* Plain scalar arithmetic on every type, sharing no code with the library. */
#pragma once

#include "data/kernels.h"
#include "support/expect.h"

enum { OP_MATRIX = BUILTINS }; /* the product of 2x2 matrices of uint32, which does not commute */

struct number {
    uint64_t bits; /* of an integer, sign-extended */
    long double real, imaginary;
    long double index;
};

size_t reference_extent(shmcoll_type type);
bool reference_applies(shmcoll_type type, int op);
/* A value whose reduction is exact in any order. */
struct number reference_operand(shmcoll_type type, int op, int rank, uint64_t seed);
struct number reference_combine(shmcoll_type type, int op, struct number a, struct number b);
/* Leaves padding alone. */
void reference_store(shmcoll_type type, struct number number, void *to);
struct number reference_load(shmcoll_type type, const void *from);
/* Makes bits that carry no value, such as the sign of zero, the same as in `model`. */
void reference_normalise(shmcoll_type type, void *element, const void *model);
void matrix_multiply(const void *left, void *right, size_t count, void *context);
