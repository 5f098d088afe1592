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
        const vec two[] = {vload(from + i), vload(from + i + LANES)};
        if (fn_is_unsigned_result(type))
            EACH_OF(2, k)
                store_unsigned(type, to + (i + k * LANES) * fn_type_size(type), two[k], LANES);
        else
            store_two_floats(type, to + i * fn_type_size(type), two);
    }
    return count & -(2 * LANES);
}

/* These two make the type a constant, so that each case compiles to its own loop. They return 0 for
 * a type that has no such loop. */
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

INLINE int64_t scatter_adjacent(fastnorm_type type, char *to, const real *from, int64_t count) {
    switch (type) {
    case FASTNORM_U8: return scatter_vectors(FASTNORM_U8, to, from, count);
    case FASTNORM_U16: return scatter_vectors(FASTNORM_U16, to, from, count);
    default: return WITH_CONSTANT_TYPE(scatter_vectors, type, to, from, count);
    }
}

NOINLINE void convert_from(fastnorm_type type, real *to, const char *from, int64_t count) {
    for (int64_t i = gather_adjacent(type, to, from, count); i < count; i += LANES)
        vstore(to + i,
               load_any(type, from + i * fn_type_size(type), (int)at_most(count - i, LANES)));
}

NOINLINE void convert_to(fastnorm_type type, char *to, const real *from, int64_t count) {
    for (int64_t i = scatter_adjacent(type, to, from, count); i < count; i += LANES) {
        const int lanes = (int)at_most(count - i, LANES);
        const vec a = load_float(REAL_TYPE, (const char *)(from + i), lanes);
        store_any(type, to + i * fn_type_size(type), a, lanes);
    }
}

/* Elements that lie apart go through a buffer of this many, where they are converted in vectors. */
enum { BUFFERED_ELEMENTS = 128 };

INLINE void move_spaced(int size, char *to, int64_t to_stride, const char *from,
                        int64_t from_stride, int64_t count) {
    UNROLL for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

static void gather(void *to, const char *from, int64_t stride, fastnorm_type type, int64_t count) {
    const int64_t size = fn_type_size(type);
    if (stride == size || count == 1) {
        convert_from(type, to, from, count);
    } else if (stride == 0) {
        const vec value = splat(load_any(type, from, 1)[0]);
        for (int64_t i = 0; i < count; i += LANES) vstore((real *)to + i, value);
    } else {
        char buffer[BUFFERED_ELEMENTS * sizeof(double)];
        for (int64_t i = 0; i < count; i += BUFFERED_ELEMENTS) {
            const int64_t run = at_most(count - i, BUFFERED_ELEMENTS);
            WITH_CONSTANT_SIZE(size, move_spaced, buffer, size, from + i * stride, stride, run);
            convert_from(type, (real *)to + i, buffer, run);
        }
    }
}

static void scatter(char *to, int64_t stride, fastnorm_type type, const void *from, int64_t count) {
    FN_ASSERT(fn_is_float(type) || fn_is_unsigned_result(type));
    FN_ASSERT(REAL_BITS == 64 || type != FASTNORM_F64);
    const int64_t size = fn_type_size(type);
    if (stride == size) {
        convert_to(type, to, from, count);
        return;
    }
    char buffer[BUFFERED_ELEMENTS * sizeof(double)];
    for (int64_t i = 0; i < count; i += BUFFERED_ELEMENTS) {
        const int64_t run = at_most(count - i, BUFFERED_ELEMENTS);
        convert_to(type, buffer, (const real *)from + i, run);
        WITH_CONSTANT_SIZE(size, move_spaced, to + i * stride, stride, buffer, size, run);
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
