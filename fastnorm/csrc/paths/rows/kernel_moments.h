/* Turns the sums of a few rows into their statistics, and into the coefficients that normalize
 * them. The sums are of deviations from a pivot (the shifted data algorithm), so
 *
 *   mean = pivot - offset,  var = mean((pivot - x)^2) - offset^2,  offset = mean(pivot - x).
 *
 * A row with a poor pivot is summed again. A row out of range is left for the driver to retry: in
 * float64, or rescaled if this is the float64 kernel. */
#pragma once

#include "../../kernels/rows/forward.h"

/* Below this mean square, the rounding of subnormal squares would affect the result. */
static const double TINY_SQUARE = BY_PRECISION(0x1p-110, 0x1p-1000);

/* A row is summed at most this many times in search of a good pivot. */
enum { MOST_PIVOTS = 4 };

/* Float32 has at least 13 more bits than a half type. So a result of that type needs no centre if
 * the mean is within this many standard deviations of 0. That costs under 1/16 of a unit. */
enum { FAR_CENTRE = 128 };

/* ---- Pivots ---------------------------------------------------------------------------------- */

INLINE void sum_first_step(row_variant v, row_group *g, const row_span *s, int i) {
    const address x = row_of(&s->x, i);
    vec512 sum;
    EACH_IN_512(k)
        sum.part[k] =
            load_at(v.x, x, k * LANES, LANES) + load_at(v.x, x, LANES_512 + k * LANES, LANES);
    g->lanes[PLAIN_SUM][i] = fold(BY_SUM, &sum);
}
ROW_LOOPS(sample, ANY_X, sum_first_step, .moments = FN_DEVIATIONS);

/* A pivot is the mean of the row's first step. That is almost always within half a standard
 * deviation of the row's mean. */
INLINE void set_pivots(row_group *g, int count) {
    reduce_rows(BY_SUM, g->sums[PLAIN_SUM], g->lanes[PLAIN_SUM], 0, count);
    for (int i = 0; i < count; i += ROWS_PER_VECTOR)
        store_row_reals(g->centre + i,
                        to_reals(load_row_doubles(g->sums[PLAIN_SUM] + i) * (1.0 / STEP)));
}

/* ---- Ordinary rows --------------------------------------------------------------------------- */

typedef struct {
    reals pivot;
    doubles squares, offset; /* the sum of squares about the pivot, and pivot - mean */
    doubles var, rstd, gain; /* gain is rstd times the row's optional factor */
    /* The pivot is within half a standard deviation of the mean. Its offset then makes up less than
     * a fifth of the squares, and subtracting it cancels few digits. */
    flags good_pivot;
    flags in_range; /* nothing overflowed, underflowed or was NaN */
} row_moments;

/* The moments of ROWS_PER_VECTOR rows, from row i on. The group's last row stands in for any that
 * are missing. */
INLINE row_moments moments_of_rows(row_variant v, const row_group *g, int i) {
    const fn_rows *r = g->rows;
    row_moments m = {.squares = load_row_doubles(g->sums[PRODUCT_SUM] + i),
                     .good_pivot = ~(flags){0}};
    doubles about_mean = m.squares;
    if (is_centred(v)) {
        const doubles sum = load_row_doubles(g->sums[PLAIN_SUM] + i);
        m.pivot = load_row_reals(g->centre + i);
        m.offset = sum * (1 / (double)r->width);
        m.good_pivot = 5 * (sum * m.offset) < m.squares;
        about_mean -= sum * m.offset;
    }
    m.var = about_mean * r->variance_factor;
    m.rstd = 1 / (v.moments == FN_MAGNITUDES ? m.var : sqrt_of(m.var + r->eps));
    m.gain = m.rstd;
    m.in_range =
        (m.squares >= TINY_SQUARE * (double)r->width) & (m.rstd >= BY_PRECISION(FLT_MIN, DBL_MIN));
    if (!is_centred(v) && r->row_weights) {
        const doubles weights = gather_row_doubles(r->row_weights + g->first + i, g->count - i);
        m.gain *= weights;
        m.in_range &= product_fits(m.gain, m.rstd, weights);
    }
    return m;
}

/* Sums the only row of a group, whose type is a constant. */
INLINE row_moments moments_of_one_row(row_variant v, row_group *g) {
    if (is_centred(v)) {
        sum_first_step(v, g, &g->span, 0);
        set_pivots(g, 1);
    }
    sum_group_row(v, g, &g->span, 0);
    reduce_sums(v, g, 0, 1);
    return moments_of_rows(v, g, 0);
}

/* The centre is the mean rounded to a real, or 0. The difference goes into the shift, where it
 * costs no extra instruction. The gain is negated for the loops that compute centre - x. */
INLINE void set_coefficients(row_variant v, row_group *g, int i, const row_moments *m) {
    const reals offset = to_reals(m->offset);
    const reals gain = to_reals(m->gain);
    reals centre = m->pivot - offset;
    if (is_centred(v) && g->span.y.type != REAL_TYPE && g->span.y.type == g->span.x.type) {
        /* The limit leaves out eps, so that a constant row keeps its centre and gives zeros. */
        const doubles limit = m->squares * (FAR_CENTRE * FAR_CENTRE * g->rows->variance_factor);
        centre = (reals)((lane_flags)centre & ~(centre * centre < to_reals(limit)));
    }
    store_row_reals(g->centre + i, centre);
    store_row_reals(g->gain + i, is_centred(v) || g->rows->transform->function ? -gain : gain);
    store_row_reals(g->shift + i, ((centre - m->pivot) + offset) * gain);
}

/* Writes the statistics that the caller asked for. `mean_low` is the rounding error of `mean`. */
INLINE void report_rows(const row_group *g, int i, const row_moments *m) {
    const fn_row_stats *to = &g->rows->stats;
    const int64_t row = g->first + i;
    const int count = g->count - i;
    if (to->mean || to->mean_low) {
        const doubles pivot = to_doubles(m->pivot);
        const doubles mean = pivot - m->offset;
        if (to->mean) store_row_doubles(to->mean + row, mean, count);
        if (to->mean_low) store_row_doubles(to->mean_low + row, (pivot - mean) - m->offset, count);
    }
    if (to->var) store_row_doubles(to->var + row, m->var, count);
    if (to->rstd) store_row_doubles(to->rstd + row, m->rstd, count);
}

/* ---- Unusual rows ---------------------------------------------------------------------------- */

/* For a row that is out of range: whether its squares underflowed, but are negligible beside eps.
 * Its results are right, and only its `var` is inaccurate. */
INLINE bool is_negligible(const fn_rows *r, double squares) {
    if (REAL_BITS == 64) return squares < 1 && r->eps > 0x1p-900;
    return squares < TINY_SQUARE * (double)r->width && r->eps > TINY_SQUARE * 0x1p30 && r->eps < 1;
}

/* The variance of a float32 row whose squares underflowed, from deviations that are scaled up. */
NOINLINE double tiny_variance(const row_group *g, int i, real pivot, double offset) {
    const int64_t width = g->rows->width;
    const char *x = (const char *)row_of(&g->span.x, i);
    const double up = 0x1p90;
    compensated_sum sum = {0};
    for (int64_t start = 0; start < width; start += LANES_512) {
        vec512 squares = {0};
        for (int64_t k = 0, at = start; k < VECTORS_IN_512 && at < width; k++, at += LANES) {
            const int count = (int)at_most(width - at, LANES);
            const vec x_at = load_any(g->span.x.type, x + at * fn_type_size(g->span.x.type), count);
            const vec d = (pivot - x_at) * (real)up - (real)(offset * up);
            squares.part[k] = zero_unless(first_lanes(count), d * d);
        }
        add_lanes(&sum, fold(BY_SUM, &squares));
    }
    double squares[ROWS_PER_REDUCTION];
    reduce_rows(BY_SUM, squares, &sum.total, 0, 1);
    return squares[0] * g->rows->variance_factor / (up * up);
}

/* While a row's pivot is poor, sums the row again with the mean just found as its pivot. */
INLINE void improve_pivot(row_variant v, row_group *g, int i, int k, row_moments *m) {
    for (int pivots = 1; pivots < MOST_PIVOTS && !m->good_pivot[k]; pivots++) {
        const real mean = m->pivot[k] - (real)m->offset[k];
        if (!isfinite(mean) || mean == m->pivot[k]) return;
        g->centre[i + k] = mean;
        summing_loop(v.moments, g->span.x.type)(g, i + k, i + k + 1);
        reduce_sums(v, g, i, g->count);
        *m = moments_of_rows(v, g, i);
    }
}

/* It stops at the first NaN or infinity. */
static bool is_all_finite(fastnorm_type type, const char *x, int64_t width) {
    for (int64_t at = 0; at < width; at += LANES)
        if (any(~is_finite(
                load_any(type, x + at * fn_type_size(type), at_most(width - at, LANES)))))
            return false;
    return true;
}

/* Mends lane k of `m`, whose row is constant or out of range. Returns false if the driver must
 * retry the row. */
INLINE bool mend_moments(const row_group *g, int i, int k, row_moments *m) {
    const fn_rows *r = g->rows;
    const address x = row_of(&g->span.x, i + k);
    const bool is_harmless = is_negligible(r, m->squares[k]);
    if (REAL_BITS == 32 && is_harmless && !r->stats.var) return true;
    /* A constant row normalizes to zeros, even where eps is 0. */
    if (m->squares[k] == 0 &&
        !WITH_CONSTANT_TYPE(differs_from, g->span.x.type, x, r->width, m->pivot[k])) {
        if (r->eps == 0) m->rstd[k] = 0;
        if (REAL_BITS == 64 || !is_harmless)
            m->gain[k] = r->row_weights ? 0 * r->row_weights[g->first + i + k] : 0;
        return true;
    }
    if (REAL_BITS == 32 && is_harmless) {
        m->var[k] = tiny_variance(g, i + k, m->pivot[k], m->offset[k]);
        return true;
    }
    /* A retry helps only a row whose values are all finite, or were before a gate in float32. */
    if (REAL_BITS == 32 && r->term.kind == FN_GATE_FIRST) return false;
    const bool may_retry = REAL_BITS == 32 || !r->is_last_try;
    if (!is_harmless && may_retry && is_all_finite(g->span.x.type, (const char *)x, r->width))
        return false;
    if (!isfinite(m->squares[k])) m->var[k] = NAN;
    const double under_root = m->var[k] + r->eps;
    if (!isfinite(under_root) || under_root < 0x1p-1020) m->rstd[k] = m->gain[k] = NAN;
    return true;
}

/* The slow path for ROWS_PER_VECTOR rows, of which some have a poor pivot, are constant or are out
 * of range. Returns a bit for each row of the group that must be retried. */
NOINLINE unsigned finalize_unusual_rows(row_group *g, int i) {
    const row_variant v = {.moments = g->rows->moments};
    const int count = (int)at_most(g->count - i, ROWS_PER_VECTOR);
    row_moments m = moments_of_rows(v, g, i);
    unsigned to_retry = 0;
    for (int k = 0; k < count; k++)
        if (REAL_BITS == 64 || !is_negligible(g->rows, m.squares[k])) improve_pivot(v, g, i, k, &m);
    for (int k = 0; k < count; k++)
        if (!m.in_range[k] && !mend_moments(g, i, k, &m)) to_retry |= 1u << (i + k);
    set_coefficients(v, g, i, &m);
    /* one_group.c leaves a retry to the general path. That may fail to allocate, and an error must
     * leave the caller's statistics unwritten. */
    if (count > 1 || !to_retry) report_rows(g, i, &m);
    return to_retry;
}

/* ---- A group --------------------------------------------------------------------------------- */

/* Sums each row, and sets its coefficients and statistics. Meanwhile it stores the optional row
 * that is `waiting`. Returns a bit for each row that must be retried. */
INLINE unsigned measure_moments(row_variant v, row_group *g, row_group *waiting) {
    row_loop *const sum = summing_loop(v.moments, g->span.x.type);
    const fn_row_stats *stats = &g->rows->stats;
    const bool reports = stats->mean || stats->mean_low || stats->var || stats->rstd;
    unsigned to_retry = 0;
    if (is_centred(v)) {
        sample[MIX(g->span.x.type, REAL_TYPE, REAL_TYPE)](g, 0, g->count);
        set_pivots(g, g->count);
    }
    row_loop *const store = waiting ? storing_loop(v.moments, waiting) : NULL;
    store_and_sum((row_loops){sum, store, overlapping_loop(sum, store)}, waiting, g);
    reduce_sums(v, g, 0, g->count);
    for (int i = 0; i < g->count; i += ROWS_PER_VECTOR) {
        const row_moments m = moments_of_rows(v, g, i);
        if (UNLIKELY(!all_of(m.good_pivot & m.in_range))) {
            to_retry |= finalize_unusual_rows(g, i);
            continue;
        }
        set_coefficients(v, g, i, &m);
        if (reports) report_rows(g, i, &m);
    }
    return to_retry;
}
