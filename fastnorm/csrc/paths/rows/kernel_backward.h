/* The backward row kernel. With g = dy * weight and z = (x - mean) * rstd,
 *
 *   dx = rstd * (g - variance_factor * (sum(g) + z * sum(g * z))).
 *
 * It is a software pipeline over groups of rows. Each iteration runs a sweep (see
 * kernels/sweeps/backward.h) that takes those two sums for one group and stores dx for the one
 * before. A row out of range is not stored, but flagged for the driver to retry. dweight and dbias
 * use Kahan summation over subtotals of 8 rows, so that their error does not grow with the
 * batch. */
#pragma once

#include "../../kernels/sweeps/backward_variants.h"
#include "../../kernels/transforms.h"

/* Adding this many rows plainly uses at most half of the error bound of dweight and dbias. */
enum { ROWS_PER_SUBTOTAL = 8 };

/* ---- The coefficients of a few rows ---------------------------------------------------------- */

/* Sets the coefficients that turn x into z, for up to ROWS_PER_VECTOR rows of the summed group from
 * row i on. The centre is the mean rounded to a real, and the shift makes up for that rounding. */
INLINE void set_z_coefficients(row_variant v, backward_state *b, int i, int count) {
    const fn_row_stats *stats = &b->rows->stats;
    const int64_t row = b->layout.summed + i;
    const doubles rstd = gather_row_doubles(stats->rstd + row, 1, count);
    store_row_reals(b->of_summed.gain + i, to_reals(is_centred(v) ? -rstd : rstd));
    if (!is_centred(v)) return;
    const doubles mean = gather_row_doubles(stats->mean + row, 1, count);
    const reals centre = to_reals(mean);
    doubles error = to_doubles(centre) - mean;
    if (stats->mean_low) error -= gather_row_doubles(stats->mean_low + row, 1, count);
    store_row_doubles(b->centre_error + i, error, ROWS_PER_VECTOR);
    store_row_reals(b->of_summed.centre + i, centre);
    store_row_reals(b->of_summed.shift + i, to_reals(error * rstd));
}

/* Turns the sums of the same rows into the coefficients of dx. Returns a mask in which bit n is set
 * if row n of the group must be retried. */
INLINE unsigned finalize_gradient_rows(row_variant v, backward_state *b, int i, int count) {
    const fn_rows *r = b->rows;
    const int sums_per_row = gradient_sums_of_a_row(v);
    const int64_t row = b->layout.summed + i;
    const double *sums = &b->sums.reduced[i * sums_per_row];
    const doubles rstd = gather_row_doubles(r->stats.rstd + row, 1, count);
    const doubles dot = gather_row_doubles(sums + DOT_SUM, sums_per_row, count);
    const doubles scale = times_row_weights(v, r, rstd, row, count);
    const doubles each = -r->variance_factor * scale;
    const doubles direction = dot * each;
    const doubles slope = v.moments == FN_MAGNITUDES ? direction : direction * rstd;
    doubles terms = abs_of(direction);
    store_row_reals(b->scale + i, to_reals(scale));
    store_row_reals(b->slope + i, to_reals(is_centred(v) ? -slope : slope));
    store_row_reals(b->of_stored.gain + i, load_row_reals(b->of_summed.gain + i));
    if (is_centred(v)) {
        const doubles intercept =
            gather_row_doubles(sums + GRADIENT_SUM, sums_per_row, count) * each +
            gather_row_doubles(b->centre_error + i, 1, ROWS_PER_VECTOR) * slope;
        terms += abs_of(intercept);
        store_row_reals(b->intercept + i, to_reals(intercept));
        store_row_reals(b->of_stored.centre + i, load_row_reals(b->of_summed.centre + i));
        store_row_reals(b->of_stored.shift + i, load_row_reals(b->of_summed.shift + i));
    } else if (r->row_weight_gradients) {
        store_row_doubles(r->row_weight_gradients + row, dot, count);
    }
    flags ordinary = product_fits(slope, dot, scale);
    if (!is_centred(v)) ordinary &= product_fits(scale, rstd, factors_of(v, r, row, count));
    /* Beyond these limits, a term of dx may overflow though dx itself does not. In float64 that
     * needs a standard deviation so large that x - mean may overflow. */
    if (REAL_BITS == 32)
        ordinary &= (terms <= abs_of(scale) * 0x1p90) & (terms <= FLT_MAX) & fits_single(rstd);
    else
        ordinary &= ~(rstd < 0x1p-960) | (rstd == 0);
    unsigned to_retry = 0;
    /* The 1-norm's gradient takes only the signs of x, which rescaling could lose. */
    const bool can_rescale = REAL_BITS == 64 && !r->is_last_try && v.moments != FN_MAGNITUDES;
    if (UNLIKELY(!all_of(ordinary)) && (REAL_BITS == 32 || can_rescale))
        for (int k = 0; k < ROWS_PER_VECTOR && k < count; k++)
            to_retry |= (unsigned)!ordinary[k] << (i + k);
    return to_retry;
}

/* Returns a bit for each row of the summed group with a dy large enough to overflow dweight or
 * dbias. The sweep's check_overflow sums many values in each lane, so its verdict depends on the
 * vector width, which must not affect results. It therefore only triggers this exact test, whose
 * threshold is high enough to be sure of tripping it. */
NOINLINE unsigned find_huge_gradients(const backward_state *b, int rows) {
    const fn_matrix *dy = &b->rows->dy;
    unsigned huge = 0;
    for (int i = 0; i < rows; i++)
        for (int64_t column = 0; column < b->rows->width; column += LANES) {
            const address at = advanced(dy->type, row_of(dy, b->layout.summed + i), column);
            const int count = (int)at_most(b->rows->width - column, LANES);
            const vec size = vabs(load_any(dy->type, (const char *)at, count));
            huge |= (unsigned)any(size >= (real)0x1p81) << i;
        }
    return huge;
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

/* Runs a sweep that stores the rows from `first` to `end`, and pauses it to accumulate the
 * subtotals whenever they hold ROWS_PER_SUBTOTAL rows. */
INLINE void store_and_accumulate(backward_sweep *sweep, backward_state *b, int first, int end) {
    fn_row_gradients *g = b->rows->gradients;
    for (int count; first < end; first += count) {
        count = g ? (int)at_most(end - first, ROWS_PER_SUBTOTAL - g->pending_rows) : end - first;
        sweep(b, first, first + count);
        if (g && (g->pending_rows += count) == ROWS_PER_SUBTOTAL)
            KERNEL(accumulate_row_gradients)(g, b->rows->width);
    }
}

INLINE bool differentiate_rows(row_variant v, const fn_rows *r) {
    const backward_sweeps sweeps = choose_backward_sweeps(v, r);
    backward_state b;
    b.rows = r;
    b.layout.stored = 0;
    lay_out_sweep(&b.layout, r, 2);
    clear_boundary_line(&b.boundary_line);
    clear_padding_sums(&b.sums,
                       (int)at_most(r->count, b.layout.group_rows) * gradient_sums_of_a_row(v));
    bool any_needs_retry = false;
    unsigned skipped = 0; /* a bit for each row of the stored group that is left for a retry */
    int stored = 0;
    /* Each iteration sums one group, and stores the group that the previous iteration summed. */
    for (b.layout.summed = 0;;
         b.layout.stored = b.layout.summed, b.layout.summed += b.layout.group_rows) {
        const int summed = (int)at_most(r->count - b.layout.summed, b.layout.group_rows);
        for (int i = 0; i < summed; i += ROWS_PER_VECTOR) set_z_coefficients(v, &b, i, summed - i);
        b.overflow = splat(0);
        const int overlapped = sweeps.overlap && stored && !skipped && summed > 0 ? summed : 0;
        store_and_accumulate(sweeps.overlap, &b, 0, overlapped);
        /* Stores what the overlapping sweep did not, in runs between the skipped rows. */
        for (int i = overlapped, end; i < stored; i = end + 1) {
            end = __builtin_ctz((skipped | 1u << stored) >> i) + i;
            store_and_accumulate(sweeps.store, &b, i, end);
        }
        if (summed <= 0) break;
        if (!overlapped) sweeps.sum(&b, 0, summed);
        reduce_sums(&b.sums, 0, summed * gradient_sums_of_a_row(v));
        skipped = 0;
        stored = summed;
        for (int i = 0; i < summed; i += ROWS_PER_VECTOR)
            skipped |= finalize_gradient_rows(v, &b, i, summed - i);
        if (REAL_BITS == 32 && UNLIKELY(any(b.overflow != 0)))
            skipped |= find_huge_gradients(&b, summed);
        any_needs_retry |= flag_rows(r->needs_retry + b.layout.summed, skipped);
    }
    flush_boundary_line(&b.boundary_line);
    return any_needs_retry;
}

bool KERNEL(rows_backward)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->y.data && r->dy.data && r->dy.type == r->x.type);
    FN_ASSERT(r->stats.rstd && (r->stats.mean || r->moments != FN_DEVIATIONS));
    FN_ASSERT(!r->gradients || (r->moments != FN_MAGNITUDES && r->gradients->subtotals[0] &&
                                (r->gradients->subtotals[1] || r->moments == FN_SQUARES)));
    if (r->moments == FN_DEVIATIONS)
        return differentiate_rows((row_variant){.moments = FN_DEVIATIONS}, r);
    if (r->moments == FN_SQUARES)
        return differentiate_rows((row_variant){.moments = FN_SQUARES}, r);
    return differentiate_rows((row_variant){.moments = FN_MAGNITUDES}, r);
}

/* Stores dy times the activation's derivative for 1 or UNROLLED vectors, and advances past them. */
INLINE void store_activation_gradient(row_variant v, const fn_rows *r, row_inputs *in,
                                      row_parameter *bias, real **to, int vectors, int count) {
    vec z[UNROLLED], dy[UNROLLED];
    EACH_OF(vectors, i) {
        const row_terms t = terms_at(v, in, i * LANES, count);
        z[i] = vfma(t.z, load_at(REAL_TYPE, in->weight.at, i * LANES, count),
                    load_at(REAL_TYPE, bias->at, i * LANES, count));
        dy[i] = t.dy;
    }
    through_activation(r->activation, r->negative_slope, z, dy, vectors);
    EACH_OF(vectors, i) vstore(*to + i * LANES, dy[i]);
    move_inputs(v, in, vectors * LANES);
    bias->at += vectors * LANES * bias->stride;
    *to += vectors * LANES;
}

/* Recomputes the activation's input from x, and backpropagates dy through the activation into
 * scratch. The sweeps then take that as their dy. Meanwhile it prefetches the next call's rows. */
INLINE void rows_through_activation(row_variant v, const fn_rows *r) {
    backward_state b;
    b.rows = r;
    lay_out_sweep(&b.layout, r, 2);
    for (int64_t row = 0; row < r->count; row++) {
        b.layout.summed = row;
        set_z_coefficients(v, &b, 0, 1);
        row_inputs in = inputs_of(&b, &b.of_summed, 0, row);
        row_parameter bias = b.layout.bias;
        real *to = (real *)row_of(&r->y, row);
        int64_t left = r->width;
        for (; left >= UNROLLED * LANES; left -= UNROLLED * LANES) {
            UNROLL for (int i = 0; i < UNROLLED * VECTOR_BYTES; i += 64) {
                prefetch_l2(in.dy + r->count * r->dy.stride + i);
                prefetch_l2(in.x + r->count * r->x.stride + i);
            }
            store_activation_gradient(v, r, &in, &bias, &to, UNROLLED, LANES);
        }
        for (; left > 0; left -= LANES) {
            prefetch_l2(in.dy + r->count * r->dy.stride);
            prefetch_l2(in.x + r->count * r->x.stride);
            store_activation_gradient(v, r, &in, &bias, &to, 1, (int)at_most(left, LANES));
        }
    }
}

void KERNEL(rows_through_activation)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->x.type == REAL_TYPE && r->dy.type == REAL_TYPE && r->moments != FN_MAGNITUDES);
    FN_ASSERT(r->y.stride % VECTOR_BYTES == 0 && r->y.stride >= r->width * (int64_t)sizeof(real));
    if (r->moments == FN_DEVIATIONS)
        rows_through_activation((row_variant){.moments = FN_DEVIATIONS, .type = REAL_TYPE}, r);
    else
        rows_through_activation((row_variant){.moments = FN_SQUARES, .type = REAL_TYPE}, r);
}
