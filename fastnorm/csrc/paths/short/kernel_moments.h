/* Measures short slices, each in one lane. The variance comes from the corrected two-pass
 * algorithm, with Kahan summation in the second pass. */
#pragma once

#include "../../kernels/lanes.h"
#include "../../kernels/load_store.h"
#include "../../kernels/transforms.h"
#include "kernel_arguments.h"

/* Below this mean square, the rounding of subnormal squares would affect the result. */
static const real LEAST_VARIANCE = BY_PRECISION(0x1p-110, 0x1p-1020);

INLINE vec load_lanes(const void *reals, int64_t index) {
    return vload((const real *)reals + index);
}
INLINE void store_lanes(void *reals, int64_t index, vec a) { vstore((real *)reals + index, a); }

INLINE void prefetch_element(const fn_short_slices *s, address array, int64_t index) {
    prefetch_l2(array + index * s->prefetched_bytes);
}

INLINE mask is_subnormal(vec a, mask nonzero) {
    return (vabs(a) < BY_PRECISION(FLT_MIN, DBL_MIN)) & nonzero;
}

/* Flags these lanes, and returns them without those beyond the last slice. The float64 kernels flag
 * nothing. */
INLINE mask flag_lanes_for_f64(const fn_short_slices *s, int64_t lane, mask needs_f64) {
    if (REAL_BITS == 64) return (mask){0};
    needs_f64 &= first_lanes(s->count - lane);
    flag_lanes(s->needs_f64 + lane, needs_f64);
    return needs_f64;
}

/* A Kahan sum. Four terms at a time are added pairwise before they go into it. */
typedef struct {
    vec total, compensation;
} lane_sum;

/* Adding -0 changes nothing, so the compiler drops a sum's first addition. */
INLINE lane_sum empty_sum(void) { return (lane_sum){splat(-0.0), splat(0)}; }

INLINE vec pairwise_sum(const vec *terms, int count) {
    if (count == 1) return terms[0];
    return count == 2 ? terms[0] + terms[1] : (terms[0] + terms[1]) + (terms[2] + terms[3]);
}

INLINE void add_terms(lane_sum *sum, const vec *terms, int count) {
    add_compensated(&sum->total, &sum->compensation, pairwise_sum(terms, count));
}

#define EACH_ROW(s, lane, at)                                                                      \
    _Pragma("GCC unroll 4") for (int64_t at = lane, rows_ = (s)->length; rows_;                    \
                                 rows_--, at += (s)->pitch)

/* Calls `step` for UNROLLED positions at a time, and then for two and for one that are left. */
#define EACH_POSITION(s, lane, step, ...)                                                          \
    do {                                                                                           \
        int64_t at_ = lane;                                                                        \
        int64_t left_ = (s)->length;                                                               \
        for (; left_ >= UNROLLED; left_ -= UNROLLED, at_ += UNROLLED * (s)->pitch)                 \
            step(s, at_, UNROLLED, __VA_ARGS__);                                                   \
        if (left_ & 2) step(s, at_, 2, __VA_ARGS__);                                               \
        if (left_ & 1) step(s, at_ + (left_ - 1) * (s)->pitch, 1, __VA_ARGS__);                    \
    } while (0)

/* ---- Measuring ------------------------------------------------------------------------------- */

INLINE void add_distances(const fn_short_slices *s, int64_t at, int count, vec from, vec *sum) {
    vec d[UNROLLED];
    EACH_OF(count, i) d[i] = load_lanes(s->x, at + i * s->pitch) - from;
    *sum += pairwise_sum(d, count);
}

INLINE void add_moments(const fn_short_slices *s, int64_t at, int count, vec pivot, lane_sum *sums,
                        mask *seen) {
    vec d[UNROLLED], squares[UNROLLED];
    EACH_OF(count, i) {
        d[i] = load_lanes(s->x, at + i * s->pitch) - pivot;
        *seen |= (mask)d[i];
    }
    EACH_OF(count, i) {
        squares[i] = d[i] * d[i];
        prefetch_element(s, s->prefetched_y, at + i * s->pitch);
    }
    if (s->moments == FN_MAGNITUDES)
        EACH_OF(count, i) squares[i] = vabs(d[i]);
    add_terms(&sums[0], d, count);
    add_terms(&sums[1], squares, count);
}

/* For min-max and log scaling. As in the row kernel, x * 0 detects NaN and infinity. */
INLINE bool measure_short_extremes(const fn_short_slices *s) {
    mask any_needs_f64 = {0};
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        vec least = load_lanes(s->x, lane);
        vec most = least;
        vec spoiled = {0};
        EACH_ROW(s, lane, at) {
            const vec x = load_lanes(s->x, at);
            least = vmin(least, x);
            most = vmax(most, x);
            spoiled += x * 0;
            prefetch_element(s, s->prefetched_y, at);
        }
        const scaling by = scaling_for_extremes(s->transform.function, least, most + spoiled);
        store_lanes(s->centre, lane, by.centre);
        store_lanes(s->rstd, lane, by.scale2);
        store_lanes(s->rest, lane, by.shift2);
        any_needs_f64 |= flag_lanes_for_f64(s, lane, by.needs_f64);
    }
    return any(any_needs_f64);
}

INLINE bool measure_slices(const fn_short_slices *s) {
    FN_ASSERT(s->length > 0 && s->count > 0 && s->count <= s->pitch);
    if (s->moments == FN_EXTREMES) return measure_short_extremes(s);
    const real share = (real)(1 / (double)s->length);
    const real variance_factor = (real)s->variance_factor;
    const real eps = (real)s->eps;
    const bool centred = s->moments == FN_DEVIATIONS;
    mask any_needs_f64 = {0};
    /* The first pass finds the pivot, which is the mean except for rounding. */
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec first = centred ? load_lanes(s->x, lane) : splat(0);
        vec sum = splat(-0.0);
        if (centred) EACH_POSITION(s, lane, add_distances, first, &sum);
        store_lanes(s->centre, lane, vfma(sum, splat(share), first));
    }
    /* The second pass sums the deviations and their squares, and corrects the mean and variance. */
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec pivot = load_lanes(s->centre, lane);
        lane_sum sums[2] = {empty_sum(), empty_sum()};
        mask seen = {0};
        EACH_POSITION(s, lane, add_moments, pivot, sums, &seen);
        const vec offset = centred ? sums[0].total * share : splat(0);
        const vec centre = pivot + offset;
        const vec var = vfma(-offset, sums[0].total, sums[1].total) * variance_factor;
        store_lanes(s->centre, lane, centre);
        store_lanes(s->rest, lane, offset - (centre - pivot));
        store_lanes(s->var, lane,
                    vselect(is_finite(var), mark_nonzero(var, (vec)seen != 0), splat(NAN)));
    }
    /* rstd is NaN for a slice out of range, and 0 for a constant slice if eps is 0. */
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec factor = s->factors ? load_lanes(s->factors, lane) : splat(1);
        const vec var = load_lanes(s->var, lane);
        const vec under_root = var + eps * factor * factor;
        const mask constant = s->eps == 0 ? var == 0 : (mask){0};
        const mask ordinary =
            ((under_root >= LEAST_VARIANCE) & (under_root < BY_PRECISION(0x1p126f, INFINITY))) |
            constant;
        vec rstd = splat(1);
        if (s->y) rstd /= s->moments == FN_MAGNITUDES ? under_root : vsqrt(under_root);
        store_lanes(s->rstd, lane, vselect(ordinary, zero_unless(~constant, rstd), splat(NAN)));
        if (REAL_BITS == 64) any_needs_f64 |= ~ordinary & first_lanes(s->count - lane);
        any_needs_f64 |=
            flag_lanes_for_f64(s, lane, ~ordinary | ((var < LEAST_VARIANCE) & (var > 0)));
    }
    return any(any_needs_f64);
}

/* ---- Standardizing --------------------------------------------------------------------------- */

typedef struct {
    vec centre, rstd, shift;
} standardizer;

INLINE standardizer standardizer_of(const fn_short_slices *s, int64_t lane) {
    const vec rstd = load_lanes(s->rstd, lane);
    return (standardizer){load_lanes(s->centre, lane), rstd, -load_lanes(s->rest, lane) * rstd};
}

INLINE vec standardized(const fn_short_slices *s, int64_t at, standardizer by) {
    return vfma(load_lanes(s->x, at) - by.centre, by.rstd, by.shift);
}
