/* Short vectors with one lane for each of ROWS_PER_VECTOR rows. The row kernels use them to turn
 * sums into statistics and coefficients for several rows at once.  `flags` is the mask type of
 * `doubles`, and `lane_flags` is that of `reals`. */
#pragma once

#include "../lanes.h"

enum {
    ROWS_PER_VECTOR = sizeof(quarter) < VECTOR_BYTES ? ROWS_PER_REDUCTION
                                                     : VECTOR_BYTES / sizeof(double)
};
typedef double doubles __attribute__((vector_size(ROWS_PER_VECTOR * sizeof(double))));
typedef int64_t flags __attribute__((vector_size(ROWS_PER_VECTOR * sizeof(double))));
typedef real reals __attribute__((vector_size(ROWS_PER_VECTOR * sizeof(real))));

typedef integer lane_flags __attribute__((vector_size(sizeof(reals))));

/* Loads up to `count` values. The last stands in for those that are missing. */
INLINE doubles gather_row_doubles(const double *from, int count) {
    doubles a;
    UNROLL for (int i = 0; i < ROWS_PER_VECTOR; i++) a[i] = from[at_most(i, count - 1)];
    return a;
}

INLINE doubles load_row_doubles(const double *from) {
    doubles a;
    memcpy(&a, from, sizeof a);
    return a;
}
INLINE reals load_row_reals(const real *from) {
    reals a;
    memcpy(&a, from, sizeof a);
    return a;
}
INLINE void store_row_reals(real *to, reals a) { memcpy(to, &a, sizeof a); }

INLINE void store_row_doubles(double *to, doubles a, int count) {
    if (count >= ROWS_PER_VECTOR)
        memcpy(to, &a, sizeof a);
    else
        UNROLL for (int i = 0; i < ROWS_PER_VECTOR - 1; i++) if (i < count) to[i] = a[i];
}

INLINE reals to_reals(doubles a) { return __builtin_convertvector(a, reals); }

/* The empty asm keeps GCC 12's vectorizer from dropping a rounding to float32 just before this. */
INLINE doubles to_doubles(reals a) {
    if (REAL_BITS == 32) __asm__("" : "+m"(a));
    return __builtin_convertvector(a, doubles);
}

INLINE doubles sqrt_of(doubles a) {
    UNROLL for (int i = 0; i < ROWS_PER_VECTOR; i++) a[i] = __builtin_sqrt(a[i]);
    return a;
}

INLINE doubles abs_of(doubles a) { return (doubles)((flags)a & INT64_MAX); }

/* Whether `a` is 0 or in float32's normal range. */
INLINE flags fits_single(doubles a) {
    return (abs_of(a) <= FLT_MAX) & ((abs_of(a) >= FLT_MIN) | (a == 0));
}

/* Whether a real holds `product`, which is a * b, at full precision. In float64 the product may
 * already have underflowed to 0, so the factors tell whether it is truly 0. */
INLINE flags product_fits(doubles product, doubles a, doubles b) {
    if (REAL_BITS == 32) return fits_single(product);
    return ~((abs_of(product) < 0x1p-1000) | (abs_of(product) > 0x1p1000)) | (a == 0) | (b == 0);
}

/* A vector shorter than a register is tested lane by lane. Padding it would go through the stack,
 * where the load would wait for all earlier stores. */
INLINE bool all_of(flags a) {
    raw whole;
    int64_t all = -1;
    if (sizeof a == sizeof whole) {
        memcpy(&whole, &a, sizeof a);
        return !any_bit(~whole);
    }
    UNROLL for (int i = 0; i < ROWS_PER_VECTOR; i++) all &= a[i];
    return all;
}
