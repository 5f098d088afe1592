/* How the row kernels walk: one sweep sums a later row while it stores this one, so that reads
 * overlap writes. Rows go in bundles, whose statistics are worked out together in vectors. */
#pragma once

#include "row_sums.h"
#include "rows.h"
#include "storage.h"

/* Constant wherever a loop is inlined. */
typedef struct {
    fn_operation moments;
    fastnorm_type type, parameter_type;
    bool sums, stores;
    bool curved;    /* forward: with an activation other than ReLU */
    bool gradients; /* backward: of the weight or the bias */
} row_variant;

enum {
    /* Two bundles stay in the first-level cache, and one hides the latency of a root. */
    BUNDLE_BYTES = 8192,
    /* When streaming. Processors stop foreseeing at the end of a page. */
    PREFETCH_BYTES = 2048
};

INLINE bool is_centred(row_variant v) { return v.moments == FN_DEVIATIONS; }

INLINE int bundle_rows(row_variant v, const fn_rows *r) {
    const int64_t bytes = r->width * fn_type_size(v.type);
    int rows = 1;
    while (rows < MOST_BUNDLED && rows < r->count && 2 * rows * bytes <= BUNDLE_BYTES) rows *= 2;
    return rows;
}

/* The whole steps of a sweep. A long row leaves room for any head, so that the order of its sums
 * does not depend on where y lies. */
INLINE int64_t steps_in_row(int64_t width) {
    const bool may_be_long = width * (int64_t)sizeof(real) >= FN_LONG_ROW_BYTES;
    return (uint64_t)(may_be_long ? width - (STEP - 1) : width) / STEP;
}

INLINE place row_of(const fn_matrix *m, int64_t row) { return (place)m->data + row * m->stride; }

/* The vector `offset` elements after `at`, with zeros beyond `count` elements. */
INLINE vec load_at(fastnorm_type type, place at, int64_t offset, int count) {
    return load_float(type, (const char *)at + offset * fn_type_size(type), count);
}

INLINE place after(fastnorm_type type, place at, int64_t elements) {
    return stepped(at, elements * fn_type_size(type));
}

/* An absent parameter is a step's worth of ones or zeros, and its stride is 0. */
typedef struct {
    place at;
    int64_t stride; /* bytes from element to element */
} row_parameter;

INLINE row_parameter weight_of(row_variant v, const fn_rows *r) {
#define EIGHT_ONES 1, 1, 1, 1, 1, 1, 1, 1
    static const _Alignas(64) real ones[32] = {EIGHT_ONES, EIGHT_ONES, EIGHT_ONES, EIGHT_ONES};
    return r->weight ? (row_parameter){(place)r->weight, fn_type_size(v.parameter_type)}
                     : (row_parameter){(place)ones, 0};
}

INLINE row_parameter bias_of(row_variant v, const fn_rows *r) {
    static const _Alignas(64) real zeros[32];
    return r->bias ? (row_parameter){(place)r->bias, fn_type_size(v.parameter_type)}
                   : (row_parameter){(place)zeros, 0};
}

INLINE void prefetch_step(row_variant v, place at) {
    UNROLL for (int i = 0; i < STEP * fn_type_size(v.type); i += 64) prefetch(at + i);
}

/* Streamed stores need whole cache lines. */
INLINE bool streams_row(const fn_rows *r, place aligned_y) {
    return r->stream && aligned_y % 64 == 0;
}

INLINE void store_step_at(fastnorm_type type, place at, const vec *step, bool streams) {
    if (type == REAL_TYPE && __builtin_expect(streams, false)) {
        UNROLL for (int i = 0; i < 2 * PACK_VECTORS; i++)
            stream((char *)at + i * VECTOR_BYTES, (raw)step[i]);
        return;
    }
    UNROLL for (int i = 0; i < 2 * PACK_VECTORS; i += 2)
        store_two_floats(type, (char *)at + i * LANES * fn_type_size(type), step + i);
}

/* What the rounded centre lacks of the mean goes into the shift, where it costs nothing. */
INLINE void set_centre(real *centre, real *shift, f64v mean, f64v mean_low, f64v rstd) {
    set_rounded(shift, ((set_rounded(centre, mean) - mean) - mean_low) * rstd);
}

INLINE void check_rows(const fn_rows *r) {
    FN_ASSERT(r->count > 0 && r->width > 0 && r->x.data && (r->handed_back || REAL_BITS == 64));
    FN_ASSERT(r->x.type == REAL_TYPE ||
              (REAL_BITS == 32 && (r->x.type == FASTNORM_F16 || r->x.type == FASTNORM_BF16)));
    FN_ASSERT(!r->y.data || r->y.type == r->x.type);
    FN_ASSERT(r->moments == FN_DEVIATIONS ? !r->factors : !r->bias);
    FN_ASSERT(fn_is_activation(r->activation));
}

/* These call `loop` with one more member of the variant made constant. */
#define WITH(loop, v, member, constant, ...) (v.member = constant, loop(v, __VA_ARGS__))
#define EACH_MOMENTS(loop, v, actual, ...)                                                         \
    ((actual) == FN_DEVIATIONS ? WITH(loop, v, moments, FN_DEVIATIONS, __VA_ARGS__)                \
     : (actual) == FN_SQUARES  ? WITH(loop, v, moments, FN_SQUARES, __VA_ARGS__)                   \
                               : WITH(loop, v, moments, FN_MAGNITUDES, __VA_ARGS__))
#if REAL_BITS == 32
#define EACH_ROW_TYPE(loop, v, actual, ...)                                                        \
    ((actual) == FASTNORM_F32    ? WITH(loop, v, type, FASTNORM_F32, __VA_ARGS__)                  \
     : (actual) == FASTNORM_BF16 ? WITH(loop, v, type, FASTNORM_BF16, __VA_ARGS__)                 \
                                 : WITH(loop, v, type, FASTNORM_F16, __VA_ARGS__))
#else
#define EACH_ROW_TYPE(loop, v, actual, ...) WITH(loop, v, type, FASTNORM_F64, __VA_ARGS__)
#endif
