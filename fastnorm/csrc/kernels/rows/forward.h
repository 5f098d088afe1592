/* The loops of a forward pass over rows, for each mix of types: y = transform(z * weight + bias),
 * with an optional residual or gate. */
#pragma once

#include "../transforms.h"
#include "overlap.h"

/* ---- Summing --------------------------------------------------------------------------------- */

ROW_LOOPS(sum_deviations, ANY_X, sum_group_row, .moments = FN_DEVIATIONS);
ROW_LOOPS(sum_squares, ANY_X, sum_group_row, .moments = FN_SQUARES);
ROW_LOOPS(sum_magnitudes, ANY_X, sum_group_row, .moments = FN_MAGNITUDES);

INLINE row_loop *summing_loop(fn_operation moments, fastnorm_type x) {
    row_loop *const *loops = moments == FN_DEVIATIONS ? sum_deviations
                             : moments == FN_SQUARES  ? sum_squares
                                                      : sum_magnitudes;
    return loops[MIX(x, REAL_TYPE, REAL_TYPE)];
}

/* Whether any element differs from `value`. Where a sum of squares is 0, this tells a constant row
 * from one whose squares underflowed. */
INLINE bool differs_from(fastnorm_type type, address x, int64_t width, real value) {
    mask differs = {0};
    int64_t at = 0;
    for (; at + LANES <= width; at += LANES) differs |= load_at(type, x, at, LANES) != value;
    if (at < width) {
        /* Masking the comparison instead crashes GCC 12 for SSE2. */
        const vec last = load_at(type, x, at, width & (LANES - 1));
        differs |= vselect(first_lanes(width - at), last, splat(value)) != value;
    }
    return any(differs);
}

/* ---- Storing --------------------------------------------------------------------------------- */

INLINE void transform_results(row_variant v, const row *r, const fn_transform *f, vec *y,
                              int vectors) {
    if (v.moments == FN_EXTREMES) {
        EACH_OF(vectors, k) y[k] = transform_by_extremes(f, y[k], r->gain, r->shift);
    } else if (f->function == FASTNORM_RELU) {
        EACH_OF(vectors, k) y[k] = vmax(splat(0), y[k]);
    } else if (f->function == FASTNORM_LEAKY_RELU) {
        EACH_OF(vectors, k) y[k] = leaky(y[k], f->negative_slope);
    } else if (f->function == FN_CLIP) {
        EACH_OF(vectors, k) y[k] = clipped(f, y[k]);
    } else if (f->function == FASTNORM_SILU) {
        apply_silu(y, vectors);
    } else {
        EACH_OF(vectors, k) y[k] = apply_transform(f, y[k], y[k], y[k]);
    }
}

/* A vector of the result, before any transform or term. */
INLINE vec affine_in_row(row_variant v, const row *r, int64_t at, int k, int count) {
    if (v.moments == FN_EXTREMES) return load_at(v.x, r->x, at + k * LANES, count) - r->centre;
    const vec z = normalized(v, r, deviation(v, r, at + k * LANES, count));
    if (v.unweighted) return z;
    const vec weight = load_parameter(v, r->weight, at, k, count);
    return is_centred(v) ? vfma(z, weight, load_parameter(v, r->bias, at, k, count)) : z * weight;
}

/* What follows the weight and the bias. */
typedef struct {
    fn_transform transform;
    int32_t gate_function;
} epilogue;

INLINE void store_vectors(row_variant v, const row *r, const row_span *s, const epilogue *e,
                          int64_t at, int vectors, int count) {
    vec y[MAX_INTERLEAVED], other[MAX_INTERLEAVED];
    if (v.term)
        EACH_OF(vectors, k) other[k] = load_at(v.x, r->other, at + k * LANES, count);
    if (v.term == FN_GATE_LAST) apply_gate_function(e->gate_function, other, vectors);
    EACH_OF(vectors, k) y[k] = affine_in_row(v, r, at, k, count);
    if (v.term == FN_GATE_LAST)
        EACH_OF(vectors, k) y[k] *= other[k];
    if (v.term == FN_RESIDUAL_LAST)
        EACH_OF(vectors, k) y[k] += other[k];
    if (v.transformed) transform_results(v, r, &e->transform, y, vectors);
    put_results(v, r, s, at, y, vectors, count);
}

INLINE void store_row(row_variant v, row_group *g, const row_span *span, int i) {
    const row r = row_in_group(g, span, i);
    const epilogue e = {*g->rows->transform, g->rows->term.gate_function};
    row_span s = *span;
    /* An exponential needs several vectors to interleave, and hides a prefetch at any size. */
    const bool is_slow = v.transformed || v.term == FN_GATE_LAST;
    if (is_slow && s.cache_policy == FN_NO_PREFETCH) s.cache_policy = FN_PREFETCH_INPUTS;
    STORE_ALONG_ROW(v, &r, &s, is_slow ? UNROLLED : STEP_VECTORS, store_vectors, &e);
}

INLINE void overlap_row(row_variant v, row_group *g, const row_span *span, int i) {
    (void)i;
    OVERLAP_ROWS(v, g, span, store_vectors, NULL);
}

ROW_LOOPS(overlap_unweighted, ALL_REAL, overlap_row, .moments = FN_DEVIATIONS, .unweighted = true);
ROW_LOOPS(overlap_centred, ALL_REAL, overlap_row, .moments = FN_DEVIATIONS);
ROW_LOOPS(overlap_scaled, ALL_REAL, overlap_row, .moments = FN_SQUARES);
ROW_LOOPS(overlap_only_scaled, ALL_REAL, overlap_row, .moments = FN_SQUARES, .unweighted = true);
ROW_LOOPS(store_unweighted, ANY_X_AND_Y, store_row, .moments = FN_DEVIATIONS, .unweighted = true);
ROW_LOOPS(store_centred, ANY_MIX, store_row, .moments = FN_DEVIATIONS);
ROW_LOOPS(store_uncentred, Y_LIKE_X, store_row, .moments = FN_DEVIATIONS, .uncentred = true);
ROW_LOOPS(store_scaled, ANY_MIX, store_row, .moments = FN_SQUARES);
ROW_LOOPS(store_only_scaled, ALL_REAL, store_row, .moments = FN_SQUARES, .unweighted = true);
ROW_LOOPS(store_transformed, Y_LIKE_X, store_row, .moments = FN_DEVIATIONS, .transformed = true);
ROW_LOOPS(store_ranged, Y_LIKE_X, store_row, .moments = FN_EXTREMES, .transformed = true);
ROW_LOOPS(store_added, Y_LIKE_X, store_row, .moments = FN_SQUARES, .term = FN_RESIDUAL_LAST);
ROW_LOOPS(store_gated, Y_LIKE_X, store_row, .moments = FN_SQUARES, .term = FN_GATE_LAST);

INLINE row_loop *const *centred_loops(const row_group *g) {
    const fn_row_parameters *p = &g->rows->parameters;
    if (!p->data[0] && !p->data[1]) return store_unweighted;
    bool needs_centres =
        g->span.x.type == REAL_TYPE || g->span.y.type != g->span.x.type || p->type != REAL_TYPE;
    for (int i = 0; i < g->count && !needs_centres; i++) needs_centres = g->centre[i] != 0;
    return needs_centres ? store_centred : store_uncentred;
}

INLINE row_loop *const *scaled_loops(const row_group *g) {
    const bool is_real = g->span.x.type == REAL_TYPE && g->span.y.type == REAL_TYPE;
    return is_real && !g->rows->parameters.data[0] ? store_only_scaled : store_scaled;
}

/* Only the centred form is compiled with an activation. Other rows use it with a centre of 0. */
INLINE row_loop *storing_loop(fn_operation moments, const row_group *g) {
    const fn_rows *r = g->rows;
    row_loop *const *loops = moments == FN_EXTREMES             ? store_ranged
                             : r->transform->function           ? store_transformed
                             : moments == FN_DEVIATIONS         ? centred_loops(g)
                             : r->term.kind == FN_RESIDUAL_LAST ? store_added
                             : r->term.kind == FN_GATE_LAST     ? store_gated
                                                                : scaled_loops(g);
    return loops[MIX(g->span.x.type, g->span.y.type, r->parameters.type)];
}

INLINE row_loop *overlapping_loop(row_loop *sum, row_loop *store) {
    if (sum == sum_squares[0] && store == store_scaled[0]) return overlap_scaled[0];
    if (sum == sum_squares[0] && store == store_only_scaled[0]) return overlap_only_scaled[0];
    if (sum == sum_deviations[0] && store == store_centred[0]) return overlap_centred[0];
    if (sum == sum_deviations[0] && store == store_unweighted[0]) return overlap_unweighted[0];
    return NULL;
}
