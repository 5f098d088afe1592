/* Arithmetic on one float64 value for each slice, which matters when slices are short. */
#pragma once

#include "../kernels/elementary.h"
#include "../kernels/lanes.h"
#include "../kernels/load_store.h"
#include "../kernels/rescaling.h"

typedef struct {
    vec high, low;
} pair;

INLINE pair exact_sum(vec a, vec b) {
    const vec high = a + b, from_b = high - a;
    return (pair){high, (a - (high - from_b)) + (b - from_b)};
}

INLINE vec get_or(const double *optional, int64_t i, double otherwise) {
    return optional ? get(optional + i) : splat(otherwise);
}
INLINE vec rounded_to(fastnorm_type type, vec a) {
    return type == FASTNORM_F32 ? from_single(to_single(a)) : a;
}
INLINE vec get_reals(fastnorm_type type, const void *from, int64_t i) {
    if (type == FASTNORM_F32) return load_float(FASTNORM_F32, (const char *)from + 4 * i, LANES);
    return get((const double *)from + i);
}
INLINE void put_reals(fastnorm_type type, void *to, int64_t i, vec a) {
    if (type == FASTNORM_F32)
        store_float(FASTNORM_F32, (char *)to + 4 * i, a, LANES);
    else
        put((double *)to + i, a);
}

static void choose_pivots(void *pivots, fastnorm_type type, const double *values, double factor,
                          int64_t slices) {
    for (int64_t i = 0; i < slices; i += LANES) {
        const vec pivot = get(values + i) * factor;
        put_reals(type, pivots, i, only(is_finite(pivot), pivot));
    }
}

/* The opposite of fn_squares_fit, but false for 0 and NaN. */
INLINE mask squares_leave_range(vec m2, vec count) {
    return ((m2 > 0) & (m2 < FN_LEAST_SQUARES * larger(count, splat(1)))) |
           (m2 > FN_MOST_SQUARES * smaller(count, splat(1)));
}

static int find_moments(const fn_record *tile, const fn_sums *sums, const fn_record *before,
                        int64_t slices) {
    FN_ASSERT(sums->second && sums->beyond && (!sums->first || sums->pivots));
    const fn_sums s = *sums;
    const fn_record r = *tile;
    /* Below this mean square, float32's subnormal roundings would show. */
    const double tiny = 0x1p-110 * s.count;
    mask any_poor = {0}, any_beyond = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const mask live = first_lanes(slices - i);
        const vec n = get_or(s.counts, i, s.count), squares = only(live, get(s.second + i));
        pair mean = {0};
        vec m2 = squares;
        if (s.first) {
            const vec sum = only(live, get(s.first + i)), pivot = get_reals(s.real, s.pivots, i);
            const vec offset = only(n > 0, sum / n);
            mean = exact_sum(pivot, offset);
            if (s.counts) mean.high = pick(is_finite(n), mean.high, splat(NAN));
            m2 = mark_nonzero(larger(splat(0), squares - sum * offset), squares > 0);
            /* Poor: the pivot's distance from the mean makes up a fifth of all squares so far. */
            const vec all_n = before ? n + get(before->count + i) : n;
            const vec earlier = before ? get(before->m2 + i) : splat(0);
            const mask poor = ~(5 * sum * sum < (squares + earlier) * all_n) & live &
                              is_finite(mean.high + earlier) &
                              (rounded_to(s.real, mean.high) != pivot);
            put_reals(s.real, s.pivots, i, pick(poor, mean.high, pivot));
            any_poor |= poor;
        }
        const mask beyond =
            ~is_finite(squares) | (s.real == FASTNORM_F32 ? (squares > 0) & (squares < tiny)
                                                          : squares_leave_range(squares, n) & live);
        any_beyond |= beyond, memcpy(s.beyond + i, &beyond, sizeof beyond);
        put(r.count + i, n), put(r.mean + i, mean.high), put(r.mean_low + i, mean.low);
        put(r.m2 + i, pick(beyond, splat(NAN), m2)), put(r.m2_low + i, splat(0));
    }
    return any(any_poor) * FN_POOR_PIVOT | any(any_beyond) * FN_OUT_OF_RANGE;
}

/* Chan's formula on standard deviations, for an m2 that is out of range. The side with more values
 * takes a small step, whose rounding goes into the low part, so that many merges do not drift. */
OUTLINE void merge_deviations(double *m2, double *m2_low, const fn_record *a, const fn_record *b,
                              int64_t i, double delta) {
    const fn_record *more = b->count[i] > a->count[i] ? b : a;
    const fn_record *fewer = more == a ? b : a;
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
    const pair std = exact_sum(splat(own), splat(step));
    *m2 = fn_m2_of_std(std.high[0] / factor, count);
    *m2_low = *m2 < 0 ? -std.low[0] / factor : 0;
}

/* Chan's formula in double-double, so that many small merges do not drift. */
INLINE void merge_moments(const fn_record *a, const fn_record *b, int64_t i, mask live) {
    const vec na = get(a->count + i), nb = get(b->count + i), n = na + nb;
    const pair ma = {get(a->mean + i), get(a->mean_low + i)};
    const pair mb = {get(b->mean + i), get(b->mean_low + i)};
    const mask from_b = nb > na, both = (na > 0) & (nb > 0);
    const vec delta = only(both, (mb.high - ma.high) + (mb.low - ma.low));
    const vec share = only(both, smaller(na, nb) / n); /* of the side with fewer values */
    const vec start = pick(from_b, mb.high, ma.high), other = pick(from_b, ma.high, mb.high);
    const pair mean =
        exact_sum(start, pick(from_b, mb.low, ma.low) + pick(from_b, -delta, delta) * share);
    const vec infinite_mean = start * (1 - share) + only(both, other * share);
    const vec between = mark_nonzero(delta * share * delta * larger(na, nb), delta != 0);
    const vec m2_a = get(a->m2 + i), m2_b = get(b->m2 + i);
    const pair large = exact_sum(m2_a, m2_b + between);
    pair m2 = exact_sum(large.high, large.low + get(a->m2_low + i) + get(b->m2_low + i));
    const mask extreme = live & ((m2_a < 0) | (m2_b < 0) | squares_leave_range(large.high, n));
    if (any(extreme)) {
        double high[LANES], low[LANES];
        put(high, m2.high);
        put(low, m2.low);
        for (int k = 0; k < LANES; k++)
            if (extreme[k]) merge_deviations(high + k, low + k, a, b, i + k, delta[k]);
        m2 = (pair){get(high), get(low)};
    }
    const mask finite = is_finite(mean.high);
    /* Weights whose sum has overflowed give no shares. */
    const vec merged_mean = pick(is_finite(n), pick(finite, mean.high, infinite_mean), splat(NAN));
    put(a->count + i, n);
    put(a->mean + i, merged_mean);
    put(a->mean_low + i, only(finite, mean.low));
    put(a->m2 + i, m2.high), put(a->m2_low + i, m2.low);
}

INLINE void merge_sums(double *high, double *low, vec other_high, vec other_low) {
    const pair large = exact_sum(get(high), other_high);
    const pair sum =
        exact_sum(large.high, only(is_finite(large.high), large.low + get(low) + other_low));
    put(high, sum.high), put(low, sum.low);
}

static void merge(const fn_record *into, const fn_record *from, int contents, int64_t slices) {
    const fn_record a = *into, b = *from;
    for (int64_t i = 0; i < slices; i += LANES) {
        if (contents & FN_HAS_MOMENTS) merge_moments(&a, &b, i, first_lanes(slices - i));
        if (contents & FN_HAS_EXTREMES) {
            const vec min = get(a.min + i), max = get(a.max + i);
            put(a.min + i, pick(min != min, min, smaller(min, get(b.min + i))));
            put(a.max + i, pick(max != max, max, larger(max, get(b.max + i))));
        }
        if (contents & FN_HAS_GRADIENTS) {
            merge_sums(a.sum + i, a.sum_low + i, get(b.sum + i), get(b.sum_low + i));
            merge_sums(a.dot + i, a.dot_low + i, get(b.dot + i), get(b.dot_low + i));
        }
    }
}

static bool find_rstd(double *rstd, const double *m2, double divisor, const double *counts,
                      double eps, int64_t slices) {
    const double share = 1 / divisor;
    mask negative = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const vec squares = pick(first_lanes(slices - i), get(m2 + i), splat(1));
        const vec var = (counts ? squares / get(counts + i) : squares * share) + eps;
        const mask overflowed = ~is_finite(var) & (squares != INFINITY);
        put(rstd + i, pick(overflowed, splat(NAN), only(var != 0, 1 / root(var))));
        negative |= squares < 0;
    }
    return any(negative);
}

INLINE mask unfit_line(vec scale, vec shift) {
    const vec size = magnitude(scale);
    return (size > FLT_MAX) | ((size < FLT_MIN) & (size > 0)) | (magnitude(shift) > FLT_MAX);
}

/* Whether the product of a and b has overflowed or underflowed, or is about to. */
INLINE mask leaves_range(vec product, vec a, vec b) {
    const vec size = magnitude(product);
    return ((size < 0x1p-1000) | (size > 0x1p1000)) & (a != 0) & (b != 0);
}

static bool find_coefficients(char *to, int64_t pitch, int64_t *unfit_cells, fastnorm_type type,
                              const fn_lines *lines, int64_t count) {
    FN_ASSERT(lines->mean && lines->mean_low && lines->gain && !lines->gain2 == !lines->bias2);
    FN_ASSERT(count * fn_type_size(type) <= pitch && (lines->gain2 || lines->operation != FN_DX));
    const fn_lines l = *lines;
    const bool narrow = type == FASTNORM_F32, backward = fn_reads_dy(l.operation);
    mask any_unfit = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const vec mean = get(l.mean + i), gain = get(l.gain + i), centre = rounded_to(type, mean);
        /* What the rounded centre lacks goes into the shift, where it costs nothing. */
        const vec rest = only(is_finite(mean), (centre - mean) - get(l.mean_low + i));
        const vec weight = get_or(l.weight, i, 1), scale = gain * weight;
        /* The loops differ in the sign that they give to a deviation of 0. Adding 0 turns a shift
         * of -0 into +0, which hides that sign. */
        const vec shift = fused(rest, scale, get_or(l.bias, i, 0)) + 0;
        /* With a smaller centre, x - centre cannot overflow. */
        mask unfit = narrow ? unfit_line(scale, shift) | (magnitude(mean) > 0x1p102)
                            : leaves_range(scale, gain, weight) | (magnitude(mean) > 0x1p960);
        put_reals(type, to + FN_SCALE * pitch, i, scale);
        put_reals(type, to + FN_SHIFT * pitch, i, shift);
        if (l.gain2 || backward) {
            vec slope = l.gain2 ? get(l.gain2 + i) : gain;
            vec intercept = get_or(l.bias2, i, 0);
            if (l.operation == FN_DX) {
                const vec given = slope;
                slope = l.feedback == FN_BY_SIGN ? given * gain : given * gain * gain;
                intercept *= gain;
                if (!narrow) unfit |= leaves_range(slope, given, gain);
            }
            intercept = fused(rest, slope, intercept) + 0;
            /* With larger terms, dy * weight or a curve's product may overflow though no result
             * does. */
            const vec unit = backward ? gain : splat(1);
            if (narrow)
                unfit |= unfit_line(slope, intercept) | (magnitude(intercept) > unit * 0x1p90) |
                         (magnitude(slope) > unit * unit * 0x1p90);
            put_reals(type, to + FN_SCALE2 * pitch, i, slope);
            put_reals(type, to + FN_SHIFT2 * pitch, i, intercept);
        }
        unfit &= first_lanes(count - i);
        put_reals(type, to + FN_CENTRE * pitch, i, centre);
        any_unfit |= unfit, memcpy(unfit_cells + i, &unfit, sizeof unfit);
    }
    return any(any_unfit);
}

static bool all_finite(const double *a, const double *b, int64_t count) {
    mask spoiled = {0};
    for (int64_t i = 0; i < count; i += LANES)
        spoiled |= ~is_finite(get(a + i) + get(b + i)) & first_lanes(count - i);
    return !any(spoiled);
}

INLINE void accumulate_exactly(double *to, int64_t to_excess, const double *from, int count) {
    char *const at = (char *)to, *const excess_at = (char *)(to + to_excess);
    vec sum = load_float(REAL_TYPE, at, count), excess = load_float(REAL_TYPE, excess_at, count);
    add_compensated(&sum, &excess, load_float(REAL_TYPE, (const char *)from, count));
    store_float(REAL_TYPE, at, sum, count);
    store_float(REAL_TYPE, excess_at, only(is_finite(excess), excess), count);
}

static void accumulate(double *to, int64_t step, int64_t to_excess, const double *from,
                       int64_t count) {
    int64_t i = 0;
    if (to_excess) {
        for (; step == 1 && i + LANES <= count; i += LANES)
            accumulate_exactly(to + i, to_excess, from + i, LANES);
        for (; i < count; i++) accumulate_exactly(to + i * step, to_excess, from + i, 1);
        return;
    }
    for (; step == 1 && i + LANES <= count; i += LANES) put(to + i, get(to + i) + get(from + i));
    for (; i < count; i++) to[i * step] += from[i];
}

static void accumulate_singles(double *to, int64_t step, const float *from, int64_t count) {
    int64_t i = 0;
    for (; step == 1 && i + LANES <= count; i += LANES)
        put(to + i, get(to + i) + get_reals(FASTNORM_F32, from, i));
    for (; i < count; i++) to[i * step] += from[i];
}

static bool find_spreads(double *var, double *std, const fn_record *r, double ddof, double eps,
                         int64_t slices) {
    mask too_few = {0};
    for (int64_t i = 0; i < slices; i += LANES) {
        const mask live = first_lanes(slices - i);
        const vec count = get(r->count + i);
        const mask enough = (count > ddof) & (count > 0) & live;
        too_few |= live & ~enough;
        if (!var && !std) continue;
        const vec m2 = pick(enough, get(r->m2 + i), splat(NAN)), variance = m2 / (count - ddof);
        if (var) put(var + i, variance);
        /* Stored moments may have a sum that underflowed, whose root would be wrong. */
        if (std)
            put(std + i,
                pick((m2 > 0) & (variance + eps < 0x1p-1020), splat(NAN), root(variance + eps)));
        if (!any(m2 < 0)) continue;
        for (int k = 0; k < LANES; k++) {
            if (!(m2[k] < 0)) continue;
            if (var) var[i + k] = fn_variance_of_m2(m2[k], count[k], count[k] - ddof);
            if (std) std[i + k] = fn_spread_of_m2(m2[k], count[k], count[k] - ddof, eps);
        }
    }
    return !any(too_few);
}

/* Dividing by a spread of 0, or multiplying by it, would erase data that departs from the mean. */
INLINE vec one_for_zero(vec spread) { return pick(spread == 0, splat(1), spread); }

static void zeros_to_ones(double *spreads, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) put(spreads + i, one_for_zero(get(spreads + i)));
}

static void invert(double *to, const double *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec inverse = 1 / one_for_zero(get(from + i));
        put(to + i, pick(is_finite(inverse), inverse, splat(NAN)));
    }
}

static void exponentiate(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) put(values + i, exponential(get(values + i)));
}

static void take_log1p(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) put(values + i, log_one_plus(get(values + i)));
}
