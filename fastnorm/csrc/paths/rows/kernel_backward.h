/* The backward row kernel. With g = dy * weight and z = (x - mean) * rstd,
 *
 *   dx = rstd * (g - variance_factor * (sum(g) + z * sum(g * z))).
 *
 * It takes those two sums for a group of rows, and then stores their dx. A row out of range is not
 * stored, but flagged for the driver to retry. dweight and dbias use Kahan summation over subtotals
 * of 8 rows, so that their error does not grow with the batch. */
#pragma once

#include "../../kernels/rows/backward.h"
#include "../../kernels/transforms.h"

/* Adding this many rows plainly uses at most half of the error bound of dweight and dbias. */
enum { ROWS_PER_SUBTOTAL = 8 };

/* ---- The coefficients of ROWS_PER_VECTOR rows, from row i on --------------------------------- */

INLINE doubles stat_of_rows(const row_group *g, const double *stat, int i) {
    return gather_row_doubles(stat + g->first + i, g->count - i);
}

/* Sets the coefficients that turn x into z. The centre is the mean rounded to a real, and the shift
 * makes up for that rounding. Returns centre - mean. */
INLINE doubles set_z_coefficients(row_variant v, row_group *g, int i) {
    const fn_row_stats *stats = &g->rows->stats;
    const doubles rstd = stat_of_rows(g, stats->rstd, i);
    store_row_reals(g->gain + i, to_reals(is_centred(v) ? -rstd : rstd));
    if (!is_centred(v)) return (doubles){0};
    const doubles mean = stat_of_rows(g, stats->mean, i);
    const reals centre = to_reals(mean);
    doubles error = to_doubles(centre) - mean;
    if (stats->mean_low) error -= stat_of_rows(g, stats->mean_low, i);
    store_row_reals(g->centre + i, centre);
    store_row_reals(g->shift + i, to_reals(error * rstd));
    return error;
}

/* Turns the sums into the coefficients of dx. Returns a bit for each row of the group that must be
 * retried. */
INLINE unsigned set_dx_coefficients(row_variant v, row_group *g, int i, doubles centre_error) {
    const fn_rows *r = g->rows;
    const bool has_weights = !is_centred(v) && r->row_weights;
    const doubles weights = has_weights ? stat_of_rows(g, r->row_weights, i) : 1 + (doubles){0};
    const doubles rstd = stat_of_rows(g, r->stats.rstd, i);
    const doubles dot = load_row_doubles(g->sums[PRODUCT_SUM] + i);
    const doubles scale = rstd * weights;
    const doubles each = -r->variance_factor * scale;
    const doubles direction = dot * each;
    const doubles slope = v.moments == FN_MAGNITUDES ? direction : direction * rstd;
    doubles terms = abs_of(direction);
    store_row_reals(g->scale + i, to_reals(scale));
    store_row_reals(g->slope + i, to_reals(is_centred(v) ? -slope : slope));
    if (is_centred(v)) {
        const doubles intercept =
            load_row_doubles(g->sums[PLAIN_SUM] + i) * each + centre_error * slope;
        terms += abs_of(intercept);
        store_row_reals(g->intercept + i, to_reals(intercept));
    } else if (r->row_weight_gradients) {
        store_row_doubles(r->row_weight_gradients + g->first + i, dot, g->count - i);
    }
    flags ordinary = product_fits(slope, dot, scale);
    if (!is_centred(v)) ordinary &= product_fits(scale, rstd, weights);
    /* Beyond these limits, a term of dx may overflow though dx itself does not. In float64 that
     * needs a standard deviation so large that x - mean may overflow. */
    if (REAL_BITS == 32)
        ordinary &= (terms <= abs_of(scale) * 0x1p90) & (terms <= FLT_MAX) & fits_single(rstd);
    else
        ordinary &= ~(rstd < 0x1p-960) | (rstd == 0);

    unsigned to_retry = 0;
    if (UNLIKELY(!all_of(ordinary)) && (REAL_BITS == 32 || !r->is_last_try))
        for (int k = 0; k < ROWS_PER_VECTOR && i + k < g->count; k++)
            to_retry |= (unsigned)!ordinary[k] << (i + k);
    return to_retry;
}

/* ---- The kernels ----------------------------------------------------------------------------- */

/* Adds the subtotals of dweight and dbias to their totals. As in Kahan summation, each addition's
 * rounding error is kept: it becomes the start of the next subtotal. */
void KERNEL(accumulate_row_gradients)(fn_row_gradients *g, int64_t width) {
    for (int k = 0; k < 2; k++) {
        real *subtotal = g->subtotals[k];
        real *total = g->totals[k];
        for (int64_t i = 0; total && i < width; i += LANES) {
            const vec before = vload(total + i);
            const vec term = vload(subtotal + i);
            const vec sum = before + term;
            const vec lost = term - (sum - before);
            vstore(total + i, sum);
            vstore(subtotal + i, REAL_BITS == 32 ? lost : zero_unless(is_finite(sum), lost));
        }
    }
    g->pending_rows = 0;
}

/* Notes that rows have been added to the optional subtotals, and accumulates those once full. */
INLINE void count_stored_rows(const fn_rows *r, int count) {
    if (!r->gradients) return;
    r->gradients->pending_rows += count;
    if (r->gradients->pending_rows == ROWS_PER_SUBTOTAL)
        KERNEL(accumulate_row_gradients)(r->gradients, r->width);
}

static void store_gradient_rows(row_group *g, int first, int end) {
    const fn_rows *r = g->rows;
    row_loop *const store = choose_backward_loops(r->moments, r).store;
    for (int count; first < end; first += count) {
        count = end - first;
        if (r->gradients)
            count = (int)at_most(count, ROWS_PER_SUBTOTAL - r->gradients->pending_rows);
        store(g, first, first + count);
        count_stored_rows(r, count);
    }
}

/* Sums each row, and sets its coefficients. Meanwhile it stores the optional row that is `waiting`.
 * Returns a bit for each row that must be retried. */
INLINE unsigned measure_gradients(row_variant v, row_group *g, row_group *waiting) {
    const row_loops loops = choose_backward_loops(v.moments, g->rows);
    doubles centre_errors[FN_MOST_GROUP_ROWS / ROWS_PER_VECTOR];
    for (int i = 0; i < g->count; i += ROWS_PER_VECTOR)
        centre_errors[i / ROWS_PER_VECTOR] = set_z_coefficients(v, g, i);
    g->has_huge_dy = 0;
    store_and_sum(loops, waiting, g);
    if (waiting) count_stored_rows(g->rows, 1);
    reduce_sums(v, g, 0, g->count);
    unsigned to_retry = g->has_huge_dy;
    for (int i = 0; i < g->count; i += ROWS_PER_VECTOR)
        to_retry |= set_dx_coefficients(v, g, i, centre_errors[i / ROWS_PER_VECTOR]);
    for (int i = 0; i < g->count; i++)
        to_retry |= (unsigned)g->rows->needs_retry[g->first + i] << i;
    return to_retry;
}

INLINE bool differentiate_rows(row_variant v, const fn_rows *r) {
    row_group groups[2];
    row_group *g = groups;
    row_group *waiting = NULL;
    start_groups(g, r, &r->dy, 2 * r->width * fn_type_size(r->x.type));
    const bool may_wait = should_overlap(g);
    if (may_wait) groups[1] = groups[0];
    bool any_needs_retry = false;
    for (int64_t first = 0; first < r->count; first += g->most_rows) {
        move_group(g, first);
        const unsigned to_retry = measure_gradients(v, g, waiting);
        any_needs_retry |= flag_rows(g, to_retry);
        waiting = may_wait && !to_retry && first + 1 < r->count ? g : NULL;
        if (waiting)
            g = &groups[g == groups];
        else
            run_unless_skipped(store_gradient_rows, g, to_retry);
    }
    return any_needs_retry;
}

bool KERNEL(rows_backward)(const fn_rows *r) {
    FN_ASSERT(r->count > 0 && r->needs_retry && r->parameters.type == REAL_TYPE);
    FN_ASSERT(is_native(r->x.type) && r->dy.type == r->x.type && r->y.type == r->x.type);
    FN_ASSERT(r->stats.rstd && (r->stats.mean || r->moments != FN_DEVIATIONS));
    FN_ASSERT(!r->gradients || (r->moments != FN_MAGNITUDES && r->gradients->subtotals[0] &&
                                (r->gradients->subtotals[1] || r->moments == FN_SQUARES)));
    if (r->moments == FN_DEVIATIONS)
        return differentiate_rows((row_variant){.moments = FN_DEVIATIONS}, r);
    if (r->moments == FN_SQUARES)
        return differentiate_rows((row_variant){.moments = FN_SQUARES}, r);
    return differentiate_rows((row_variant){.moments = FN_MAGNITUDES}, r);
}

/* ---- Through an activation ------------------------------------------------------------------- */

/* Meanwhile it prefetches the rows of the next call. */
INLINE void store_activation_gradient(row_variant v, const fn_rows *rows, const row *r, int64_t at,
                                      int vectors, int count) {
    vec z[UNROLLED], dy[UNROLLED];
    EACH_CACHE_LINE(vectors *VECTOR_BYTES, i) {
        prefetch_l2(r->x + rows->count * rows->x.stride + at * sizeof(real) + i);
        prefetch_l2(r->other + rows->count * rows->dy.stride + at * sizeof(real) + i);
    }
    EACH_OF(vectors, k) {
        z[k] = vfma(normalized(v, r, deviation(v, r, at + k * LANES, count)),
                    load_parameter(v, r->weight, at, k, count),
                    load_parameter(v, r->bias, at, k, count));
        dy[k] = load_at(REAL_TYPE, r->other, at + k * LANES, count);
    }
    through_activation(rows->transform->function, rows->transform->negative_slope, z, dy, vectors);
    store_results(REAL_TYPE, r->y, at, dy, vectors, count);
}

/* Recomputes the activation's input from x, and backpropagates dy through the activation into
 * scratch. The backward kernel then takes that as its dy. */
INLINE void rows_through_activation(fn_operation moments, const fn_rows *rows) {
    const row_variant v = {moments, REAL_TYPE, REAL_TYPE, REAL_TYPE, .backward = true};
    row_group g;
    start_groups(&g, rows, &rows->dy, FN_GROUP_BYTES);
    for (int64_t first = 0; first < rows->count; first++) {
        move_group(&g, first);
        set_z_coefficients(v, &g, 0);
        const row r = row_in_group(&g, &g.span, 0);
        ALONG_ROW(0, rows->width, 0, UNROLLED, store_activation_gradient, v, rows, &r);
    }
}

void KERNEL(rows_through_activation)(const fn_rows *r) {
    FN_ASSERT(r->x.type == REAL_TYPE && r->dy.type == REAL_TYPE && r->y.type == REAL_TYPE);
    FN_ASSERT(r->parameters.type == REAL_TYPE && r->moments != FN_MAGNITUDES);
    if (r->moments == FN_DEVIATIONS)
        rows_through_activation(FN_DEVIATIONS, r);
    else
        rows_through_activation(FN_SQUARES, r);
}
