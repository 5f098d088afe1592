/* Small kernels that fill and empty scratch arrays: conversion between reals and any type at any
 * stride, repetition, and scaling. table.h has their contracts. */
#pragma once

#include "load_store.h"

/* These two convert adjacent elements in whole vectors only, and return how many they converted. */
INLINE int64_t gather_vectors(fastnorm_type type, real *to, const char *from, int64_t count) {
    for (int64_t i = 0; i + LANES <= count; i += LANES) {
        prefetch_l2((address)from + i * fn_type_size(type) + FN_FAR_PREFETCH_BYTES);
        vstore(to + i, load_number(type, from + i * fn_type_size(type), LANES));
    }
    return count & -LANES;
}

INLINE int64_t scatter_vectors(fastnorm_type type, char *to, const real *from, int64_t count) {
    for (int64_t i = 0; i + 2 * LANES <= count; i += 2 * LANES) {
        prefetch_l2((address)to + i * fn_type_size(type) + FN_FAR_PREFETCH_BYTES);
        store_two_floats(type, to + i * fn_type_size(type),
                         (vec[]){vload(from + i), vload(from + i + LANES)});
    }
    return count & -(2 * LANES);
}

/* Makes the type a constant, so that each case compiles to its own loop. Returns 0 for a type that
 * has no such loop. */
INLINE int64_t gather_adjacent(fastnorm_type type, real *to, const char *from, int64_t count) {
    switch (type) {
    case FASTNORM_U8: return gather_vectors(FASTNORM_U8, to, from, count);
    case FASTNORM_I8: return gather_vectors(FASTNORM_I8, to, from, count);
    case FASTNORM_BOOL: return gather_vectors(FASTNORM_BOOL, to, from, count);
    case FASTNORM_U16: return gather_vectors(FASTNORM_U16, to, from, count);
    case FASTNORM_I16: return gather_vectors(FASTNORM_I16, to, from, count);
    case FASTNORM_I32: return gather_vectors(FASTNORM_I32, to, from, count);
    case FASTNORM_I64: return gather_vectors(FASTNORM_I64, to, from, count);
    case FASTNORM_F64: return gather_vectors(FASTNORM_F64, to, from, count);
    default: return WITH_CONSTANT_TYPE(gather_vectors, type, to, from, count);
    }
}

static void gather(void *to, const char *from, int64_t stride, fastnorm_type type, int64_t count) {
    const int64_t step = stride == fn_type_size(type) ? LANES : 1;
    if (stride == 0 && count > 1) {
        const vec value = splat(load_any(type, from, 1)[0]);
        for (int64_t i = 0; i < count; i += LANES) vstore((real *)to + i, value);
        return;
    }
    const int64_t done = step == 1 ? 0 : gather_adjacent(type, to, from, count);
    for (int64_t i = done; i < count; i += step)
        vstore((real *)to + i, load_any(type, from + i * stride, (int)at_most(count - i, step)));
}

static void scatter(char *to, int64_t stride, fastnorm_type type, const void *from, int64_t count) {
    const int64_t step = stride == fn_type_size(type) ? LANES : 1;
    FN_ASSERT(fn_is_float(type) && (REAL_BITS == 64 || type != FASTNORM_F64));
    const int64_t done = step == 1 ? 0 : WITH_CONSTANT_TYPE(scatter_vectors, type, to, from, count);
    for (int64_t i = done; i < count; i += step) {
        const int lanes = (int)at_most(count - i, step);
        const vec a = load_float(REAL_TYPE, (const char *)((const real *)from + i), lanes);
        store_any(type, to + i * stride, a, lanes);
    }
}

static void repeat(void *to, const void *from, int64_t count, int64_t repeats,
                   int64_t concatenated) {
    real *segments = to;
    const real *values = from;
    if (repeats == 1)
        memcpy(segments, values, count * sizeof(real));
    else
        for (int64_t i = 0; i < count; i++) {
            const vec value = splat(values[i]);
            for (int64_t j = 0; j < repeats; j += LANES) vstore(segments + i * repeats + j, value);
        }
    /* Each copy doubles the part that is filled. */
    const int64_t total = count * repeats * concatenated;
    for (int64_t done = count * repeats; done < total; done *= 2)
        memcpy(segments + done, segments, at_most(done, total - done) * sizeof(real));
}

INLINE void multiply_vector(char *to, const char *from, const char *factors, int step, int64_t i,
                            int lanes) {
    const int64_t at = i * (int64_t)sizeof(real);
    const vec factor =
        step ? load_float(REAL_TYPE, factors + at, lanes) : splat(*(const real *)factors);
    store_float(REAL_TYPE, to + at, load_float(REAL_TYPE, from + at, lanes) * factor, lanes);
}

static void multiply(void *to, const void *from, const void *factors, int step, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) multiply_vector(to, from, factors, step, i, LANES);
    if (i < count) multiply_vector(to, from, factors, step, i, (int)(count - i));
}
