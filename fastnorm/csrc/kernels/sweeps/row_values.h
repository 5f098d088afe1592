/* A value for each of a few rows, in one short vector. */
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

/* Values that are `step` apart. Lanes beyond `count` repeat an earlier one. */
INLINE doubles gather_row_doubles(const double *from, int step, int count) {
    doubles a = from[0] - (doubles){0};
    if (count == 1) return a;
    if (count >= ROWS_PER_VECTOR) {
        UNROLL for (int i = 1; i < ROWS_PER_VECTOR; i++) a[i] = from[i * step];
    } else {
        UNROLL for (int i = 1; i < ROWS_PER_VECTOR - 1; i++) a[i] =
            from[at_most(i, count - 1) * step];
    }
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

/* The empty statement keeps GCC 12's vectorizer from dropping a rounding that came just before. */
INLINE doubles to_doubles(reals a) {
    if (REAL_BITS == 32) __asm__("" : "+m"(a));
    return __builtin_convertvector(a, doubles);
}

INLINE doubles sqrt_of(doubles a) {
    UNROLL for (int i = 0; i < ROWS_PER_VECTOR; i++) a[i] = __builtin_sqrt(a[i]);
    return a;
}

INLINE doubles abs_of(doubles a) { return (doubles)((flags)a & INT64_MAX); }

/* Whether a float32 holds `a` with all its digits. */
INLINE flags fits_single(doubles a) {
    return (abs_of(a) <= FLT_MAX) & ((abs_of(a) >= FLT_MIN) | (a == 0));
}

/* Whether a real holds the product of a and b with all its digits. In float64 it may have
 * underflowed to 0 already. */
INLINE flags product_fits(doubles product, doubles a, doubles b) {
    if (REAL_BITS == 32) return fits_single(product);
    return ~((abs_of(product) < 0x1p-1000) | (abs_of(product) > 0x1p1000)) | (a == 0) | (b == 0);
}

/* Padding a short vector goes through the stack, where the load waits for all earlier stores. */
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
