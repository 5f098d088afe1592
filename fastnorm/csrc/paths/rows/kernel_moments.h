/* Turns the sums of a few rows into their statistics, and into the coefficients that normalize
 * them. The sums are of deviations from a pivot (the shifted data algorithm), so
 *
 *   mean = pivot - offset,  var = mean((pivot - x)^2) - offset^2,  offset = mean(pivot - x). */
#pragma once

#include "../../kernels/sweeps/forward.h"

/* Below this mean square, the rounding of subnormal squares would affect the result. */
static const double TINY_SQUARE = BY_PRECISION(0x1p-110, 0x1p-1000);
enum {
    /* A row of a half type is stored with a centre of 0 if its mean is within this many standard
     * deviations of 0. That costs under 1/16 of a unit in the last place. */
    FAR_CENTRE = 128
};

/* Sets pivots from row i on. Each of `samples` is the sum of a row's first STEP elements. */
INLINE void set_pivots(forward_state *f, int i, const double *samples, int step, int count) {
    store_row_reals(f->pivot + i,
                    to_reals(gather_row_doubles(samples, step, count) * (1.0 / STEP)));
}

typedef struct {
    reals pivot;
    doubles squares, offset; /* the sum of squares about the pivot, and pivot - mean */
    doubles var, rstd, gain; /* gain is rstd times the row's optional factor */
    /* The pivot is within half a standard deviation of the mean. Its offset then makes up less than
     * a fifth of the squares, and subtracting it cancels few digits. */
    flags good_pivot;
    flags in_range; /* nothing overflowed, underflowed or was NaN */
} row_moments;

/* The moments of up to ROWS_PER_VECTOR rows of the summed group, from row i on. */
INLINE row_moments moments_of_rows(row_variant v, const forward_state *f, int i, int count) {
    const fn_rows *r = f->rows;
    const int sums_per_row = sums_of_a_row(v);
    const double *sums = &f->sums.reduced[i * sums_per_row];
    row_moments m;
    m.squares = gather_row_doubles(sums + SQUARE_SUM, sums_per_row, count);
    m.var = m.squares * r->variance_factor;
    m.pivot = (reals){0};
    m.offset = (doubles){0};
    m.good_pivot = ~(flags){0};
    if (is_centred(v)) {
        m.pivot = load_row_reals(f->pivot + i);
        m.offset =
            gather_row_doubles(sums + DEVIATION_SUM, sums_per_row, count) * r->variance_factor;
        m.good_pivot = 5 * (m.offset * m.offset) < m.var;
        m.var -= m.offset * m.offset;
    }
    m.rstd = 1 / (v.moments == FN_MAGNITUDES ? m.var : sqrt_of(m.var + r->eps));
    m.gain = times_row_weights(v, r, m.rstd, f->layout.summed + i, count);
    m.in_range =
        (m.squares >= TINY_SQUARE * (double)r->width) & (m.rstd >= BY_PRECISION(FLT_MIN, DBL_MIN));
    if (!is_centred(v) && r->row_weights)
        m.in_range &= product_fits(m.gain, m.rstd, factors_of(v, r, f->layout.summed + i, count));
    return m;
}

/* Flags rows whose squares may have underflowed, but are negligible beside eps. Their results are
 * right, and only their `var` is inaccurate. */
INLINE flags are_negligible(const fn_rows *r, const row_moments *m) {
    const bool outweighs = REAL_BITS == 32 && r->eps > TINY_SQUARE * 0x1p30 && r->eps < 1;
    return m->squares < (outweighs ? TINY_SQUARE * (double)r->width : 0);
}

typedef struct {
    reals centre, scale, shift;
} row_coefficients;

/* The centre is the mean rounded to a real, or 0 (see FAR_CENTRE). The difference goes into the
 * shift, where it costs no extra instruction. The scale is negated for the sweeps that compute
 * centre - x. */
INLINE row_coefficients coefficients_of_rows(row_variant v, const fn_rows *r,
                                             const row_moments *m) {
    const reals offset = to_reals(m->offset);
    const reals gain = to_reals(m->gain);
    reals centre = m->pivot - offset;
    if (is_centred(v) && r->x.type != REAL_TYPE) {
        const reals deviations = centre * gain;
        centre = (reals)((lane_flags)centre & ~(deviations * deviations < FAR_CENTRE * FAR_CENTRE));
    }
    return (row_coefficients){centre, is_centred(v) || r->activation ? -gain : gain,
                              ((centre - m->pivot) + offset) * gain};
}

INLINE bool has_stats(const fn_row_stats *s) { return s->mean || s->mean_low || s->var || s->rstd; }

/* Writes the statistics that the caller asked for. `mean_low` is the rounding error of `mean`. */
INLINE void report_rows(const fn_row_stats *to, int64_t row, const row_moments *m, int count) {
    const doubles pivot = to_doubles(m->pivot);
    const doubles mean = pivot - m->offset;
    if (to->mean) store_row_doubles(to->mean + row, mean, count);
    if (to->mean_low) store_row_doubles(to->mean_low + row, (pivot - mean) - m->offset, count);
    if (to->var) store_row_doubles(to->var + row, m->var, count);
    if (to->rstd) store_row_doubles(to->rstd + row, m->rstd, count);
}
