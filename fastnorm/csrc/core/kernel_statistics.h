/* Arithmetic on the statistics of slices, vectorized with one slice in each float64 lane. Its speed
 * matters when slices are short. table.h has the contracts, in fn_statistics_kernels.
 *
 * A tile's sums about a pivot (shifted data) become a count, a mean and m2, the sum of squared
 * deviations. Those of different tiles are combined by Chan's merge, in double-double arithmetic.
 * The merged statistics then become the coefficients that the tile kernels apply. */
#pragma once

#include "../kernels/elementary.h"
#include "../kernels/lanes.h"
#include "../kernels/load_store.h"
#include "../kernels/rescaling.h"

INLINE vec load_or(const double *optional, int64_t i, double otherwise) {
    return optional ? vload(optional + i) : splat(otherwise);
}
INLINE vec rounded_to(fastnorm_type type, vec a) {
    return type == FASTNORM_F32 ? from_single(to_single(a)) : a;
}
INLINE vec load_reals(fastnorm_type type, const void *from, int64_t i) {
    if (type == FASTNORM_F32) return load_float(FASTNORM_F32, (const char *)from + 4 * i, LANES);
    return vload((const double *)from + i);
}
INLINE void store_reals(fastnorm_type type, void *to, int64_t i, vec a) {
    if (type == FASTNORM_F32)
        store_float(FASTNORM_F32, (char *)to + 4 * i, a, LANES);
    else
        vstore((double *)to + i, a);
}

static void choose_pivots(void *pivots, fastnorm_type type, const double *values, double factor,
                          int64_t slices) {
    for (int64_t i = 0; i < slices; i += LANES) {
        const vec pivot = vload(values + i) * factor;
        store_reals(type, pivots, i, zero_unless(is_finite(pivot), pivot));
    }
}

/* The opposite of fn_squares_fit, but false for 0 and NaN. */
INLINE mask squares_leave_range(vec m2, vec count) {
    return ((m2 > 0) & (m2 < FN_LEAST_SQUARES * vmax(count, splat(1)))) |
           (m2 > FN_MOST_SQUARES * vmin(count, splat(1)));
}

static int find_moments(const fn_slice_stats *tile, const fn_tile_sums *sums,
                        const fn_slice_stats *before, int64_t slices) {
    FN_ASSERT(sums->second && sums->out_of_range && (!sums->first || sums->pivots));
    const fn_tile_sums s = *sums;
    const fn_slice_stats r = *tile;
    /* Below a mean square of 2^-110, the rounding of float32's subnormal squares would matter. */
    const double tiny = 0x1p-110 * s.count;
    mask any_poor = {0};
    mask any_out_of_range = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const mask live = first_lanes(slices - i);
        const vec n = load_or(s.counts, i, s.count);
        const vec squares = zero_unless(live, vload(s.second + i));
        double_double mean = {0};
        vec m2 = squares;
        if (s.first) {
            const vec sum = zero_unless(live, vload(s.first + i));
            const vec pivot = load_reals(s.real, s.pivots, i);
            const vec offset = zero_unless(n > 0, sum / n);
            mean = two_sum(pivot, offset);
            if (s.counts) mean.high = vselect(is_finite(n), mean.high, splat(NAN));
            m2 = mark_nonzero(vmax(splat(0), squares - sum * offset), squares > 0);
            /* A pivot is poor if its distance from the mean accounts for a fifth or more of all the
             * squares so far, and rounding the mean gives a different one. */
            const vec all_n = before ? n + vload(before->count + i) : n;
            const vec earlier = before ? vload(before->m2 + i) : splat(0);
            const mask poor = ~(5 * sum * sum < (squares + earlier) * all_n) & live &
                              is_finite(mean.high + earlier) &
                              (rounded_to(s.real, mean.high) != pivot);
            store_reals(s.real, s.pivots, i, vselect(poor, mean.high, pivot));
            any_poor |= poor;
        }
        const mask out_of_range =
            ~is_finite(squares) | (s.real == FASTNORM_F32 ? (squares > 0) & (squares < tiny)
                                                          : squares_leave_range(squares, n) & live);
        any_out_of_range |= out_of_range;
        memset(s.out_of_range + i, false, LANES);
        flag_lanes(s.out_of_range + i, out_of_range);
        vstore(r.count + i, n);
        vstore(r.mean + i, mean.high);
        vstore(r.mean_low + i, mean.low);
        vstore(r.m2 + i, vselect(out_of_range, splat(NAN), m2));
        vstore(r.m2_low + i, splat(0));
    }
    return any(any_poor) * FN_POOR_PIVOT | any(any_out_of_range) * FN_OUT_OF_RANGE;
}

/* Chan's merge on standard deviations, for an m2 that is out of range (see rescaling.h). The result
 * is that of the side with more values plus a small step. The step's rounding error goes into the
 * low part, so that many merges do not drift. */
NOINLINE void merge_deviations(double *m2, double *m2_low, const fn_slice_stats *a,
                               const fn_slice_stats *b, int64_t i, double delta) {
    const fn_slice_stats *more = b->count[i] > a->count[i] ? b : a;
    const fn_slice_stats *fewer = more == a ? b : a;
    *m2 = more->m2[i];
    *m2_low = more->m2_low[i];
    if (fewer->count[i] == 0) return;
    if (isinf(a->count[i] + b->count[i])) {
        *m2 = NAN;
        return;
    }
    const double count = a->count[i] + b->count[i];
    const double share = fewer->count[i] / count;
    const double root_share = sqrt(fewer->count[i]) / sqrt(count);
    double own = fn_std_of_m2(more->m2[i], more->count[i]);
    double added = fn_std_of_m2(fewer->m2[i], fewer->count[i]) * root_share;
    double gap = fabs(delta) * root_share;
    const double factor = fn_factor_for(fmax(own, fmax(added, gap)));
    own *= factor;
    added *= factor;
    gap *= factor;
    const double growth = added * added + gap * gap * (1 - share) - own * own * share;
    const double low = more->m2[i] < 0 ? -more->m2_low[i] * factor : 0;
    const double step = growth / (sqrt(own * own + growth) + own) + low;
    const double_double std = two_sum(splat(own), splat(step));
    *m2 = fn_m2_of_std(std.high[0] / factor, count);
    *m2_low = *m2 < 0 ? -std.low[0] / factor : 0;
}

/* Merges b into a by Chan's formula, in double-double so that many small merges do not drift. */
INLINE void merge_moments(const fn_slice_stats *a, const fn_slice_stats *b, int64_t i, mask live) {
    const vec na = vload(a->count + i);
    const vec nb = vload(b->count + i);
    const vec n = na + nb;
    const double_double ma = {vload(a->mean + i), vload(a->mean_low + i)};
    const double_double mb = {vload(b->mean + i), vload(b->mean_low + i)};
    const mask from_b = nb > na;
    const mask both = (na > 0) & (nb > 0);
    const vec delta = zero_unless(both, (mb.high - ma.high) + (mb.low - ma.low));
    const vec share = zero_unless(both, vmin(na, nb) / n); /* of the side with fewer values */
    const vec start = vselect(from_b, mb.high, ma.high);
    const vec other = vselect(from_b, ma.high, mb.high);
    const double_double mean =
        two_sum(start, vselect(from_b, mb.low, ma.low) + vselect(from_b, -delta, delta) * share);
    const vec infinite_mean = start * (1 - share) + zero_unless(both, other * share);
    const vec between = mark_nonzero(delta * share * delta * vmax(na, nb), delta != 0);
    const vec m2_a = vload(a->m2 + i);
    const vec m2_b = vload(b->m2 + i);
    const double_double large = two_sum(m2_a, m2_b + between);
    double_double m2 = two_sum(large.high, large.low + vload(a->m2_low + i) + vload(b->m2_low + i));
    const mask extreme = live & ((m2_a < 0) | (m2_b < 0) | squares_leave_range(large.high, n));
    if (any(extreme)) {
        double high[LANES], low[LANES];
        vstore(high, m2.high);
        vstore(low, m2.low);
        for (int k = 0; k < LANES; k++)
            if (extreme[k]) merge_deviations(high + k, low + k, a, b, i + k, delta[k]);
        m2 = (double_double){vload(high), vload(low)};
    }
    const mask finite = is_finite(mean.high);
    /* If the sum of the weights has overflowed, the shares are meaningless, so the mean is NaN. */
    const vec merged_mean =
        vselect(is_finite(n), vselect(finite, mean.high, infinite_mean), splat(NAN));
    vstore(a->count + i, n);
    vstore(a->mean + i, merged_mean);
    vstore(a->mean_low + i, zero_unless(finite, mean.low));
    vstore(a->m2 + i, m2.high);
    vstore(a->m2_low + i, m2.low);
}

/* Adds one double-double number to another. */
INLINE void merge_sums(double *high, double *low, vec other_high, vec other_low) {
    const double_double large = two_sum(vload(high), other_high);
    const double_double sum =
        two_sum(large.high, zero_unless(is_finite(large.high), large.low + vload(low) + other_low));
    vstore(high, sum.high);
    vstore(low, sum.low);
}

static void merge(const fn_slice_stats *into, const fn_slice_stats *from, int contents,
                  int64_t slices) {
    const fn_slice_stats a = *into;
    const fn_slice_stats b = *from;
    for (int64_t i = 0; i < slices; i += LANES) {
        if (contents & FN_HAS_MOMENTS) merge_moments(&a, &b, i, first_lanes(slices - i));
        if (contents & FN_HAS_EXTREMES) {
            const vec min = vload(a.min + i);
            const vec max = vload(a.max + i);
            vstore(a.min + i, vselect(min != min, min, vmin(min, vload(b.min + i))));
            vstore(a.max + i, vselect(max != max, max, vmax(max, vload(b.max + i))));
        }
        if (contents & FN_HAS_GRADIENTS) {
            merge_sums(a.sum + i, a.sum_low + i, vload(b.sum + i), vload(b.sum_low + i));
            merge_sums(a.dot + i, a.dot_low + i, vload(b.dot + i), vload(b.dot_low + i));
        }
    }
}

static bool find_rstd(double *rstd, const double *m2, double divisor, const double *counts,
                      double eps, int64_t slices) {
    const double share = 1 / divisor;
    mask negative = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const vec squares = vselect(first_lanes(slices - i), vload(m2 + i), splat(1));
        const vec var = (counts ? squares / vload(counts + i) : squares * share) + eps;
        const mask overflowed = ~is_finite(var) & (squares != INFINITY);
        vstore(rstd + i, vselect(overflowed, splat(NAN), zero_unless(var != 0, 1 / vsqrt(var))));
        negative |= squares < 0;
    }
    return any(negative);
}

INLINE mask exceeds_f32(vec scale, vec shift) {
    const vec size = vabs(scale);
    return (size > FLT_MAX) | ((size < FLT_MIN) & (size > 0)) | (vabs(shift) > FLT_MAX);
}

/* Whether the product of a and b has overflowed or underflowed, or is about to. */
INLINE mask leaves_range(vec product, vec a, vec b) {
    const vec size = vabs(product);
    return ((size < 0x1p-1000) | (size > 0x1p1000)) & (a != 0) & (b != 0);
}

static bool find_coefficients(char *to, int64_t pitch, bool *flags, fastnorm_type type,
                              const fn_coefficient_inputs *coefficients, int64_t count) {
    FN_ASSERT(coefficients->mean && coefficients->mean_low && coefficients->gain &&
              !coefficients->gain2 == !coefficients->bias2);
    FN_ASSERT(count * fn_type_size(type) <= pitch &&
              (coefficients->gain2 || coefficients->operation != FN_DX));
    const fn_coefficient_inputs in = *coefficients;
    const bool f32 = type == FASTNORM_F32;
    const bool backward = fn_reads_dy(in.operation);
    mask any_out_of_range = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const vec mean = vload(in.mean + i);
        const vec gain = vload(in.gain + i);
        const vec centre = rounded_to(type, mean);
        /* The centre's rounding error goes into the shift, where it costs no extra instruction. */
        const vec centre_error =
            zero_unless(is_finite(mean), (centre - mean) - vload(in.mean_low + i));
        const vec weight = load_or(in.weight, i, 1);
        const vec scale = gain * weight;
        /* The loops differ in the sign that they give to a deviation of 0. Adding 0 turns a shift
         * of -0 into +0, which hides that sign. */
        const vec shift = vfma(centre_error, scale, load_or(in.bias, i, 0)) + 0;
        mask out_of_range =
            f32 ? exceeds_f32(scale, shift) | (vabs(mean) > FN_MOST_F32_MEAN)
                : leaves_range(scale, gain, weight) | (vabs(mean) > FN_MOST_F64_MEAN);
        store_reals(type, to + FN_SCALE * pitch, i, scale);
        store_reals(type, to + FN_SHIFT * pitch, i, shift);
        if (in.gain2 || backward) {
            vec slope = in.gain2 ? vload(in.gain2 + i) : gain;
            vec intercept = load_or(in.bias2, i, 0);
            if (in.operation == FN_DX) {
                const vec given = slope;
                slope = in.dx_term == FN_DX_BY_SIGN ? given * gain : given * gain * gain;
                intercept *= gain;
                if (!f32) out_of_range |= leaves_range(slope, given, gain);
            }
            /* A forward transform has parameters of its own, which the centre does not move. */
            intercept = (backward ? vfma(centre_error, slope, intercept) : intercept) + 0;
            /* Beyond the limits below, dy * weight or a product within a transform may overflow
             * though no result does. */
            const vec unit = backward ? gain : splat(1);
            if (f32)
                out_of_range |= exceeds_f32(slope, intercept) | (vabs(intercept) > unit * 0x1p90) |
                                (vabs(slope) > unit * unit * 0x1p90);
            store_reals(type, to + FN_SCALE2 * pitch, i, slope);
            store_reals(type, to + FN_SHIFT2 * pitch, i, intercept);
        }
        out_of_range &= first_lanes(count - i);
        store_reals(type, to + FN_CENTRE * pitch, i, centre);
        any_out_of_range |= out_of_range;
        memset(flags + i, false, LANES);
        flag_lanes(flags + i, out_of_range);
    }
    return any(any_out_of_range);
}

static bool complete_moments(const fn_slice_stats *stats, double count, int64_t slices) {
    const fn_slice_stats r = *stats;
    mask unusual = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const vec m2 = vload(r.m2 + i);
        vstore(r.count + i, splat(count));
        vstore(r.m2_low + i, splat(0));
        unusual |= (squares_leave_range(m2, splat(count)) | (m2 != m2)) & first_lanes(slices - i);
    }
    return any(unusual);
}

static bool all_finite(const double *a, const double *b, int64_t count) {
    mask spoiled = {0};
    for (int64_t i = 0; i < count; i += LANES)
        spoiled |= ~is_finite(vload(a + i) + vload(b + i)) & first_lanes(count - i);
    return !any(spoiled);
}

/* One step of Kahan summation. The compensation lies `to_compensation` elements after the sum. */
INLINE void accumulate_vector(double *to, int64_t to_compensation, vec terms) {
    vec sum = vload(to);
    vec compensation = vload(to + to_compensation);
    add_compensated(&sum, &compensation, terms);
    vstore(to, sum);
    vstore(to + to_compensation, zero_unless(is_finite(compensation), compensation));
}

INLINE void accumulate_one(double *to, int64_t to_compensation, double term) {
    const double corrected = to_compensation ? term - to[to_compensation] : term;
    const double sum = *to + corrected;
    const double compensation = (sum - *to) - corrected;
    *to = sum;
    if (to_compensation) to[to_compensation] = isfinite(compensation) ? compensation : 0;
}

INLINE void accumulate_terms(fastnorm_type type, double *to, int64_t step, int64_t to_compensation,
                             const void *from, int64_t count) {
    const float *singles = from;
    const double *doubles = from;
#define TERM(i) (type == FASTNORM_F32 ? (double)singles[i] : doubles[i])
    int64_t i = 0;
    /* Terms of one sum go in pairs of pairs, since each must wait for the last. */
    for (; step == 0 && i + 4 <= count; i += 4)
        accumulate_one(to, to_compensation, (TERM(i) + TERM(i + 1)) + (TERM(i + 2) + TERM(i + 3)));
    for (; step == 1 && i + LANES <= count; i += LANES)
        if (to_compensation)
            accumulate_vector(to + i, to_compensation, load_reals(type, from, i));
        else
            vstore(to + i, vload(to + i) + load_reals(type, from, i));
    for (; i < count; i++) accumulate_one(to + i * step, to_compensation, TERM(i));
#undef TERM
}

static void accumulate(double *to, int64_t step, int64_t to_compensation, const double *from,
                       int64_t count) {
    if (to_compensation)
        accumulate_terms(FASTNORM_F64, to, step, to_compensation, from, count);
    else
        accumulate_terms(FASTNORM_F64, to, step, 0, from, count);
}

static void accumulate_f32(double *to, int64_t step, const float *from, int64_t count) {
    accumulate_terms(FASTNORM_F32, to, step, 0, from, count);
}

static bool find_variances(double *var, double *std, const fn_slice_stats *r, double ddof,
                           double eps, int64_t slices) {
    mask too_few = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const mask live = first_lanes(slices - i);
        const vec count = vload(r->count + i);
        const mask enough = (count > ddof) & (count > 0) & live;
        too_few |= live & ~enough;
        if (!var && !std) continue;
        const vec m2 = vselect(enough, vload(r->m2 + i), splat(NAN));
        const vec variance = m2 / (count - ddof);
        if (var) vstore(var + i, variance);
        /* Stored moments may have a sum that underflowed, whose root would be wrong. */
        if (std)
            vstore(std + i, vselect((m2 > 0) & (variance + eps < 0x1p-1020), splat(NAN),
                                    vsqrt(variance + eps)));
        if (!any(m2 < 0)) continue;
        for (int k = 0; k < LANES; k++) {
            if (!(m2[k] < 0)) continue;
            if (var) var[i + k] = fn_variance_of_m2(m2[k], count[k], count[k] - ddof);
            if (std) std[i + k] = fn_spread_of_m2(m2[k], count[k], count[k] - ddof, eps);
        }
    }
    return !any(too_few);
}

/* One bad batch must not spoil a running value for good, nor may the value overflow its type. */
static bool update_running(const fn_running_update *given, int64_t channels) {
    const fn_running_update u = *given;
    mask unsafe = {0};
    for (int64_t i = 0; i < channels; i += LANES) {
        const vec count = load_or(u.counts, i, INFINITY);
        const mask is_due = first_lanes(channels - i) & (count >= 2) & (count > u.ddof);
        mask is_safe = is_due;
        vec old[2], moved[2];
        EACH_OF(2, k) {
            const vec batch = vload(u.batch[k] + i);
            old[k] = vload(u.running[k] + i);
            moved[k] = u.momentum == 1 ? batch : (1 - u.momentum) * old[k] + u.momentum * batch;
            is_safe &= is_finite(batch) & ((vabs(moved[k]) <= u.largest[k]) | ~is_finite(old[k]));
        }
        EACH_OF(2, k) vstore(u.running[k] + i, vselect(is_safe, moved[k], old[k]));
        unsafe |= is_due & ~is_safe;
    }
    return !any(unsafe);
}

/* A spread of 0 counts as 1. Scaling by 0 would destroy new data that differs from the mean. */
INLINE vec one_for_zero(vec spread) { return vselect(spread == 0, splat(1), spread); }

static void zeros_to_ones(double *spreads, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vstore(spreads + i, one_for_zero(vload(spreads + i)));
}

static void invert(double *to, const double *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec inverse = 1 / one_for_zero(vload(from + i));
        vstore(to + i, vselect(is_finite(inverse), inverse, splat(NAN)));
    }
}

static void exponentiate(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) vstore(values + i, exponential(vload(values + i)));
}

static void take_log1p(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) vstore(values + i, log_one_plus(vload(values + i)));
}
