/* The forward row kernel: y = activation((x - mean) * rstd * weight + bias).
 *
 * It is a software pipeline over groups of rows. Each iteration runs a sweep (see
 * kernels/sweeps/forward.h) that sums one group and stores the one before, and then turns the new
 * sums into coefficients. A row with a poor pivot is summed again. A row out of range is not
 * stored, but flagged for the driver to retry: in float64, or rescaled if this is the float64
 * kernel. */
#pragma once

#include "../../kernels/sweeps/forward_variants.h"
#include "kernel_moments.h"

/* A row is summed at most this many times in search of a good pivot. */
enum { MOST_PIVOTS = 4 };

/* ---- Unusual rows ---------------------------------------------------------------------------- */

/* Corrects the reported `var` of a row whose squares underflowed, by summing them again with the
 * deviations scaled up. */
NOINLINE void report_tiny_variance(const forward_state *f, int i) {
    const fn_rows *r = f->rows;
    const row_variant v = {.moments = r->moments};
    const int64_t row = f->layout.summed + i;
    const double offset = moments_of_rows(v, f, i, 1).offset[0];
    const double up = 0x1p90;
    const real pivot = is_centred(v) ? f->pivot[i] : 0;
    running_sum sum;
    start_sum(&sum);
    /* Adding 0 can change a Kahan sum. So the loop runs to the end of a 512-bit block, and every
     * instruction set adds the same zeros. */
    for (int64_t column = 0; column < r->width || column % LANES_512; column += LANES) {
        const int count = (int)at_most(r->width - column, LANES);
        const int k = column / LANES % VECTORS_IN_512;
        const char *from = (const char *)row_of(&r->x, row);
        vec d = {0};
        if (count > 0) {
            const vec x = load_any(r->x.type, from + column * fn_type_size(r->x.type), count);
            d = zero_unless(first_lanes(count), (pivot - x) * (real)up - (real)(offset * up));
        }
        add_compensated(&sum.total.part[k], &sum.compensation.part[k], d * d);
    }
    const vec512 blocks[ROWS_PER_REDUCTION] = {sum.total};
    double reduced[ROWS_PER_REDUCTION];
    reduce_lanes(BY_SUM, reduced, blocks);
    r->stats.var[row] = reduced[0] * r->variance_factor / (up * up);
}

/* While the row's pivot is poor, sums the row again with the mean just found as its pivot. */
static void improve_pivot(row_variant v, forward_state *f, int i, row_moments *m) {
    for (int pivots = 1;; pivots++) {
        *m = moments_of_rows(v, f, i, 1);
        const real mean = m->pivot[0] - (real)m->offset[0];
        if (m->good_pivot[0] || pivots == MOST_PIVOTS || !isfinite(mean) || mean == m->pivot[0])
            return;
        f->pivot[i] = mean;
        summing_sweep(v, f->rows)(f, i, i + 1);
        reduce_sums(&f->sums, i * sums_of_a_row(v), (i + 1) * sums_of_a_row(v));
    }
}

/* For rows of the float64 kernel. It stops at the first NaN or infinity. */
static bool is_all_finite(const char *x, int64_t width) {
    for (int64_t i = 0; i < width; i += LANES)
        if (any(~is_finite(load_float(REAL_TYPE, x + i * sizeof(real), at_most(width - i, LANES)))))
            return false;
    return true;
}

/* The slow path of finalize_rows, for a row that has a poor pivot, is constant or is out of range.
 * Returns false if the driver must retry the row. */
NOINLINE bool finalize_unusual_row(forward_state *f, int i) {
    const fn_rows *r = f->rows;
    const row_variant v = {.moments = r->moments};
    const int64_t row = f->layout.summed + i;
    row_moments m;
    improve_pivot(v, f, i, &m);
    /* A constant row normalizes to zeros, even where eps is 0. */
    if (m.squares[0] == 0 &&
        !WITH_CONSTANT_TYPE(differs_from, r->x.type, row_of(&r->x, row), r->width, m.pivot[0])) {
        if (r->eps == 0) m.rstd[0] = 0;
        m.gain = times_row_weights(v, r, (doubles){0}, row, 1);
    } else if (REAL_BITS == 32) {
        if (!m.in_range[0]) return false;
    } else {
        /* Rescaling helps only a row whose values are all finite. */
        const bool is_negligible = m.squares[0] < 1 && r->eps > 0x1p-900;
        if (!m.in_range[0] && !is_negligible && !r->is_last_try &&
            is_all_finite((const char *)row_of(&r->x, row), r->width))
            return false;
        if (!isfinite(m.squares[0])) m.var[0] = NAN;
        const double under_root = m.var[0] + r->eps;
        if (!isfinite(under_root) || under_root < 0x1p-1020) m.rstd[0] = m.gain[0] = NAN;
    }
    const row_coefficients coefficients = coefficients_of_rows(v, f->rows, &m);
    f->centre[i] = coefficients.centre[0];
    f->scale[i] = coefficients.scale[0];
    f->shift[i] = coefficients.shift[0];
    report_rows(&r->stats, row, &m, 1);
    return true;
}

/* ---- The kernel ------------------------------------------------------------------------------ */

/* Turns the sums of the summed group into its coefficients and statistics, and sets the pivots of
 * the next group. Returns a bit for each row that must be retried. */
INLINE unsigned finalize_rows(row_variant v, forward_state *f, int count, bool reports) {
    unsigned to_retry = 0;
    reduce_sums(&f->sums, 0, count * sums_of_a_row(v));
    for (int i = 0; i < count; i += ROWS_PER_VECTOR) {
        const row_moments m = moments_of_rows(v, f, i, count - i);
        const row_coefficients coefficients = coefficients_of_rows(v, f->rows, &m);
        store_row_reals(f->scale + i, coefficients.scale);
        if (is_centred(v) || f->rows->activation) {
            store_row_reals(f->centre + i, coefficients.centre);
            store_row_reals(f->shift + i, coefficients.shift);
        }
        if (reports) report_rows(&f->rows->stats, f->layout.summed + i, &m, count - i);
        const flags ordinary = m.good_pivot & m.in_range;
        if (UNLIKELY(!all_of(ordinary))) {
            const flags negligible = are_negligible(f->rows, &m);
            for (int k = 0; k < ROWS_PER_VECTOR && i + k < count; k++) {
                if (negligible[k] && f->rows->stats.var) report_tiny_variance(f, i + k);
                if (!ordinary[k] && !negligible[k] && !finalize_unusual_row(f, i + k))
                    to_retry |= 1u << (i + k);
            }
        }
        if (is_centred(v)) set_pivots(f, i, &f->sums.reduced[3 * i + SAMPLE_SUM], 3, count - i);
    }
    return to_retry;
}

/* With a residual, the next group's x must be stored before this iteration samples it. If that
 * group is full and `overlap` is not NULL, returns the variant of `overlap` that adds as it goes.
 * Otherwise adds the rows now, and returns `overlap` itself. */
INLINE forward_sweep *add_sampled_rows(row_variant v, forward_state *f, forward_sweep *overlap) {
    const fn_rows *r = f->rows;
    const int64_t first = f->layout.summed + f->layout.group_rows;
    const int64_t end = first + f->layout.group_rows;
    if (overlap && end <= r->count)
        return (is_centred(v) ? overlap_added_deviations : overlap_added_squares)[r->x.type];
    add[r->x.type](f, (int)first, (int)at_most(end, r->count));
    return overlap;
}

INLINE bool normalize_rows(row_variant v, const fn_rows *r) {
    forward_state f;
    f.rows = r;
    f.layout.stored = 0;
    lay_out_sweep(&f.layout, r, 1);
    clear_boundary_line(&f.boundary_line);
    forward_sweep *const overlap = overlapping_sweep(v, r);
    const bool reports = has_stats(&r->stats);
    int stored = 0;
    int summed = (int)at_most(r->count, f.layout.group_rows);
    const bool adds = r->addends[0].data;
    /* The pipeline's prologue adds and samples the first group. */
    if (adds) add[r->x.type](&f, 0, summed);
    if (is_centred(v)) {
        clear_padding_sums(&f.sums, summed);
        sample[r->x.type](&f, 0, summed);
        reduce_sums(&f.sums, 0, summed);
        for (int i = 0; i < summed; i += ROWS_PER_VECTOR)
            set_pivots(&f, i, f.sums.reduced + i, 1, summed - i);
    }
    clear_padding_sums(&f.sums, summed * sums_of_a_row(v));
    bool any_needs_retry = false;
    unsigned skipped = 0; /* a bit for each row of the stored group that is left for a retry */
    /* Each iteration sums one group, and stores the group that the previous iteration summed. */
    for (f.layout.summed = 0;;
         f.layout.stored = f.layout.summed, f.layout.summed += f.layout.group_rows) {
        summed = (int)at_most(r->count - f.layout.summed, f.layout.group_rows);
        const int overlapped =
            overlap && stored && !skipped && summed > 0 && !needs_centres(v, &f, stored) ? summed
                                                                                         : 0;
        forward_sweep *sweep = overlapped ? overlap : NULL;
        if (adds) sweep = add_sampled_rows(v, &f, sweep);
        if (sweep) sweep(&f, 0, overlapped);
        /* Stores what the overlapping sweep did not, in runs between the skipped rows. */
        for (int i = overlapped, end; i < stored; i = end + 1) {
            end = __builtin_ctz((skipped | 1u << stored) >> i) + i;
            storing_sweep(v, r)(&f, i, end);
        }
        if (summed <= 0) break;
        if (!overlapped) summing_sweep(v, r)(&f, 0, summed);
        skipped = finalize_rows(v, &f, summed, reports);
        any_needs_retry |= flag_rows(r->needs_retry + f.layout.summed, skipped);
        stored = r->y.data ? summed : 0;
    }
    flush_boundary_line(&f.boundary_line);
    return any_needs_retry;
}

bool KERNEL(rows_forward)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(!r->addends[0].data ||
              (r->addends[0].type == r->x.type && r->addends[1].type == r->x.type &&
               r->moments != FN_MAGNITUDES));
    if (r->moments == FN_DEVIATIONS)
        return normalize_rows((row_variant){.moments = FN_DEVIATIONS}, r);
    if (r->moments == FN_SQUARES) return normalize_rows((row_variant){.moments = FN_SQUARES}, r);
    return normalize_rows((row_variant){.moments = FN_MAGNITUDES}, r);
}
