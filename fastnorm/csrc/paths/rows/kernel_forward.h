/* The forward row kernel: y = activation((x - mean) * rstd * weight + bias). */
#pragma once

#include "../../kernels/sweeps/forward_variants.h"
#include "kernel_moments.h"

enum { MOST_PIVOTS = 4 };

/* ---- Unusual rows ---------------------------------------------------------------------------- */

/* Sums the squares again, with the deviations scaled up. */
OUTLINE void report_tiny_variance(const forward_state *f, int i) {
    const fn_rows *r = f->rows;
    const row_variant v = {.moments = r->moments};
    const int64_t row = f->walk.summed + i;
    const double offset = moments_of_rows(v, f, i, 1).offset[0], up = 0x1p90;
    const real pivot = is_centred(v) ? f->pivot[i] : 0;
    running_sum sum;
    start_sum(&sum);
    /* In whole packs, since adding 0 to a compensated sum can change it. */
    for (int64_t column = 0; column < r->width || column % PACK; column += LANES) {
        const int count = (int)at_most(r->width - column, LANES), k = column / LANES % PACK_VECTORS;
        const char *from = (const char *)row_of(&r->x, row);
        vec d = {0};
        if (count > 0) {
            const vec x = load_any(r->x.type, from + column * fn_type_size(r->x.type), count);
            d = only(first_lanes(count), (pivot - x) * (real)up - (real)(offset * up));
        }
        add_compensated(&sum.total.part[k], &sum.excess.part[k], d * d);
    }
    const pack packs[JOINED_ROWS] = {sum.total};
    double joined[JOINED_ROWS];
    join_packs(BY_SUM, joined, packs);
    r->stats.var[row] = joined[0] * r->share / (up * up);
}

/* Sums a row again while its pivot is poor. */
static void improve_pivot(row_variant v, forward_state *f, int i, row_moments *m) {
    for (int pivots = 1;; pivots++) {
        *m = moments_of_rows(v, f, i, 1);
        const real mean = m->pivot[0] - (real)m->offset[0];
        if (m->good_pivot[0] || pivots == MOST_PIVOTS || !isfinite(mean) || mean == m->pivot[0])
            return;
        f->pivot[i] = mean;
        summing_sweep(v, f->rows)(f, i, i + 1);
        join_sums(&f->sums, i * sums_of_a_row(v), (i + 1) * sums_of_a_row(v));
    }
}

/* For the rows of a wide kernel. It stops at the first NaN or infinity. */
static bool is_all_finite(const char *x, int64_t width) {
    for (int64_t i = 0; i < width; i += LANES)
        if (any(~is_finite(load_float(REAL_TYPE, x + i * sizeof(real), at_most(width - i, LANES)))))
            return false;
    return true;
}

/* Takes any row. False if it is handed back. */
OUTLINE bool conclude_with_care(forward_state *f, int i) {
    const fn_rows *r = f->rows;
    const row_variant v = {.moments = r->moments};
    const int64_t row = f->walk.summed + i;
    row_moments m;
    improve_pivot(v, f, i, &m);
    if (m.squares[0] == 0 &&
        !EACH_FLOAT(differs_from, r->x.type, row_of(&r->x, row), r->width, m.pivot[0])) {
        if (r->eps == 0) m.rstd[0] = 0;
        m.gain = times_factors(v, r, (doubles){0}, row, 1);
    } else if (REAL_BITS == 32) {
        if (!m.in_range[0]) return false;
    } else {
        const bool is_negligible = m.squares[0] < 1 && r->eps > 0x1p-900;
        if (!m.in_range[0] && !is_negligible && !r->takes_all &&
            is_all_finite((const char *)row_of(&r->x, row), r->width))
            return false;
        if (!isfinite(m.squares[0])) m.var[0] = NAN;
        const double under_root = m.var[0] + r->eps;
        if (!isfinite(under_root) || under_root < 0x1p-1020) m.rstd[0] = m.gain[0] = NAN;
    }
    const row_lines lines = lines_of_rows(v, f->rows, &m);
    f->centre[i] = lines.centre[0], f->scale[i] = lines.scale[0], f->shift[i] = lines.shift[0];
    report_rows(&r->stats, row, &m, 1);
    return true;
}

/* ---- The kernel ------------------------------------------------------------------------------ */

/* Sets the lines of the bundle that was summed. Returns a bit for each row that is handed back. */
INLINE unsigned conclude_rows(row_variant v, forward_state *f, int count, bool reports) {
    unsigned handed_back = 0;
    join_sums(&f->sums, 0, count * sums_of_a_row(v));
    for (int i = 0; i < count; i += FEW) {
        const row_moments m = moments_of_rows(v, f, i, count - i);
        const row_lines lines = lines_of_rows(v, f->rows, &m);
        put_few(f->scale + i, lines.scale);
        if (is_centred(v) || f->rows->activation)
            put_few(f->centre + i, lines.centre), put_few(f->shift + i, lines.shift);
        if (reports) report_rows(&f->rows->stats, f->walk.summed + i, &m, count - i);
        const flags usual = m.good_pivot & m.in_range;
        if (RARELY(!all_of(usual))) {
            const flags negligible = are_negligible(f->rows, &m);
            for (int k = 0; k < FEW && i + k < count; k++) {
                if (negligible[k] && f->rows->stats.var) report_tiny_variance(f, i + k);
                if (!usual[k] && !negligible[k] && !conclude_with_care(f, i + k))
                    handed_back |= 1u << (i + k);
            }
        }
        if (is_centred(v)) set_pivots(f, i, &f->sums.joined[3 * i + SAMPLE_SUM], 3, count - i);
    }
    return handed_back;
}

/* Sees to it that this turn adds the rows that it samples. Returns the sweep that overlaps it. */
INLINE forward_sweep *add_sampled_rows(row_variant v, forward_state *f, forward_sweep *overlap) {
    const fn_rows *r = f->rows;
    const int64_t first = f->walk.summed + f->walk.size, end = first + f->walk.size;
    if (overlap && end <= r->count)
        return (is_centred(v) ? overlap_added_deviations : overlap_added_squares)[r->x.type];
    add[r->x.type](f, (int)first, (int)at_most(end, r->count));
    return overlap;
}

INLINE int64_t normalize_rows(row_variant v, const fn_rows *r) {
    forward_state f;
    f.rows = r, f.walk.stored = 0;
    plan_walk(&f.walk, r, 1), clear_seam(&f.seam);
    forward_sweep *const overlap = overlapping_sweep(v, r);
    const bool reports = has_stats(&r->stats);
    int stored = 0, summed = (int)at_most(r->count, f.walk.size);
    const bool adds = r->addends[0].data;
    if (adds) add[r->x.type](&f, 0, summed);
    if (is_centred(v)) {
        clear_spare_packs(&f.sums, summed);
        sample[r->x.type](&f, 0, summed);
        join_sums(&f.sums, 0, summed);
        for (int i = 0; i < summed; i += FEW) set_pivots(&f, i, f.sums.joined + i, 1, summed - i);
    }
    clear_spare_packs(&f.sums, summed * sums_of_a_row(v));
    int64_t handed_back = 0;
    unsigned skipped = 0;
    /* Each turn stores the bundle that the last one summed. */
    for (f.walk.summed = 0;; f.walk.stored = f.walk.summed, f.walk.summed += f.walk.size) {
        summed = (int)at_most(r->count - f.walk.summed, f.walk.size);
        const int overlapped =
            overlap && stored && !skipped && summed > 0 && !needs_centres(v, &f, stored) ? summed
                                                                                         : 0;
        forward_sweep *sweep = overlapped ? overlap : NULL;
        if (adds) sweep = add_sampled_rows(v, &f, sweep);
        if (sweep) sweep(&f, 0, overlapped);
        for (int i = overlapped, end; i < stored; i = end + 1) {
            end = __builtin_ctz((skipped | 1u << stored) >> i) + i;
            storing_sweep(v, r)(&f, i, end);
        }
        if (summed <= 0) break;
        if (!overlapped) summing_sweep(v, r)(&f, 0, summed);
        skipped = conclude_rows(v, &f, summed, reports);
        handed_back += list_rows(r->handed_back + handed_back, f.walk.summed, skipped);
        stored = r->y.data ? summed : 0;
    }
    flush_seam(&f.seam);
    return handed_back;
}

int64_t KERNEL(rows_forward)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(!r->addends[0].data ||
              (r->addends[0].type == r->x.type && r->addends[1].type == r->x.type &&
               r->moments != FN_MAGNITUDES));
    if (r->moments == FN_DEVIATIONS)
        return normalize_rows((row_variant){.moments = FN_DEVIATIONS}, r);
    if (r->moments == FN_SQUARES) return normalize_rows((row_variant){.moments = FN_SQUARES}, r);
    return normalize_rows((row_variant){.moments = FN_MAGNITUDES}, r);
}
