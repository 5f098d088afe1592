/* The short-slice kernels: shorts.h has their contract. */
#pragma once

#include "../../kernels/lanes.h"
#include "../../kernels/load_store.h"
#include "../../kernels/transforms.h"
#include "kernel_arguments.h"

/* Below this mean square, the roundings of subnormal squares would show. */
static const real LEAST_VARIANCE = BY_PRECISION(0x1p-110, 0x1p-1020);

INLINE vec at_lane(const void *reals, int64_t index) { return get((const real *)reals + index); }
INLINE void set_lane(void *reals, int64_t index, vec a) { put((real *)reals + index, a); }

INLINE void fetch_for(const fn_shorts *s, place array, int64_t index) {
    prefetch(array + index * s->fetched_bytes);
}

INLINE mask is_subnormal(vec a, mask nonzero) {
    return (magnitude(a) < BY_PRECISION(FLT_MIN, DBL_MIN)) & nonzero;
}

/* Returns them again, without the lanes beyond the last slice. */
INLINE mask mark_unfit(const fn_shorts *s, int64_t lane, mask unfit) {
    if (REAL_BITS == 64) return (mask){0};
    unfit = (unfit | (mask)at_lane(s->unfit, lane)) & first_lanes(s->count - lane);
    set_lane(s->unfit, lane, (vec)unfit);
    return unfit;
}

/* A sum takes four terms in pairs, and adds them to a compensated total. */
typedef struct {
    vec total, excess;
} lane_sum;

INLINE void add_terms(lane_sum *sum, const vec *terms, int count) {
    add_compensated(&sum->total, &sum->excess,
                    count == 1 ? terms[0] : (terms[0] + terms[1]) + (terms[2] + terms[3]));
}

/* Calls `step` for each group of positions, and then for each one left. */
#define EACH_POSITION(s, lane, step, ...)                                                          \
    do {                                                                                           \
        int64_t at_ = lane, left_ = (s)->length;                                                   \
        for (; left_ >= GROUP; left_ -= GROUP, at_ += GROUP * (s)->pitch)                          \
            step(s, at_, GROUP, __VA_ARGS__);                                                      \
        for (; left_; left_--, at_ += (s)->pitch) step(s, at_, 1, __VA_ARGS__);                    \
    } while (0)

/* ---- Measuring ------------------------------------------------------------------------------- */

INLINE void add_distances(const fn_shorts *s, int64_t at, int count, vec from, vec *sum) {
    vec d[GROUP];
    EACH_OF(count, i) d[i] = at_lane(s->x, at + i * s->pitch) - from;
    *sum += count == 1 ? d[0] : (d[0] + d[1]) + (d[2] + d[3]);
}

INLINE void add_moments(const fn_shorts *s, int64_t at, int count, vec pivot, lane_sum *sums,
                        mask *seen) {
    vec d[GROUP], squares[GROUP];
    EACH_OF(count, i) d[i] = at_lane(s->x, at + i * s->pitch) - pivot, *seen |= (mask)d[i];
    EACH_OF(count, i) squares[i] = d[i] * d[i], fetch_for(s, s->fetched_y, at + i * s->pitch);
    if (s->moments == FN_MAGNITUDES)
        EACH_OF(count, i) squares[i] = magnitude(d[i]);
    add_terms(&sums[0], d, count), add_terms(&sums[1], squares, count);
}

bool KERNEL(measure_shorts)(const fn_shorts *given) {
    const fn_shorts copy = *given, *s = &copy; /* which no store can alias */
    FN_ASSERT(s->length > 0 && s->count > 0 && s->count <= s->pitch && s->pitch % 16 == 0);
    const real share = (real)s->share, eps = (real)s->eps;
    const bool centred = s->moments == FN_DEVIATIONS;
    mask any_unfit = {0};
    /* The pivot is the mean, but for its roundings. */
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec first = centred ? at_lane(s->x, lane) : splat(0);
        vec sum = {0};
        if (centred) EACH_POSITION(s, lane, add_distances, first, &sum);
        set_lane(s->centre, lane, fused(sum, splat(share), first));
    }
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec pivot = at_lane(s->centre, lane);
        lane_sum sums[2] = {{splat(0), splat(0)}, {splat(0), splat(0)}};
        mask seen = {0};
        EACH_POSITION(s, lane, add_moments, pivot, sums, &seen);
        const vec offset = centred ? sums[0].total * share : splat(0), centre = pivot + offset;
        const vec var = fused(-offset, sums[0].total, sums[1].total) * share;
        set_lane(s->centre, lane, centre), set_lane(s->rest, lane, offset - (centre - pivot));
        set_lane(s->var, lane, pick(is_finite(var), mark_nonzero(var, (vec)seen != 0), splat(NAN)));
    }
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec factor = s->factors ? at_lane(s->factors, lane) : splat(1);
        const vec var = at_lane(s->var, lane), spread = var + eps * factor * factor;
        const mask flat = s->eps == 0 ? var == 0 : (mask){0};
        const mask usual =
            ((spread >= LEAST_VARIANCE) & (spread < BY_PRECISION(0x1p126f, INFINITY))) | flat;
        const vec rstd = 1 / (s->moments == FN_MAGNITUDES ? spread : root(spread));
        set_lane(s->rstd, lane, pick(usual, only(~flat, rstd), splat(NAN)));
        if (REAL_BITS == 64) any_unfit |= ~usual & first_lanes(s->count - lane);
        any_unfit |= mark_unfit(s, lane, ~usual | ((var < LEAST_VARIANCE) & (var > 0)));
    }
    return any(any_unfit);
}

/* ---- Forward --------------------------------------------------------------------------------- */

typedef struct {
    vec centre, rstd, shift;
} standardizer;

INLINE standardizer standardizer_of(const fn_shorts *s, int64_t lane) {
    const vec rstd = at_lane(s->rstd, lane);
    return (standardizer){at_lane(s->centre, lane), rstd, -at_lane(s->rest, lane) * rstd};
}

INLINE vec standardized(const fn_shorts *s, int64_t at, standardizer by) {
    return fused(at_lane(s->x, at) - by.centre, by.rstd, by.shift);
}

INLINE vec weight_at(const fn_shorts *s, int64_t at) {
    return s->weight ? at_lane(s->weight, at) : splat(1);
}

INLINE vec affine_at(const fn_shorts *s, int64_t at, vec z) {
    return fused(z, weight_at(s, at), s->bias ? at_lane(s->bias, at) : splat(-0.0));
}

/* A pass of its own over the whole matrix, whose vectors do not depend on each other. */
INLINE void activate_shorts(const fn_shorts *s) {
    const fn_formula formula = {.curve = s->activation, .negative_slope = s->negative_slope};
    const int64_t elements = s->length * s->pitch;
    int64_t at = 0;
    for (; s->activation == FASTNORM_SILU && at + GROUP * LANES <= elements; at += GROUP * LANES) {
        vec z[GROUP];
        EACH_IN_GROUP(i) z[i] = at_lane(s->y, at + i * LANES);
        apply_silu(z, GROUP);
        EACH_IN_GROUP(i) set_lane(s->y, at + i * LANES, z[i]);
    }
    for (; at < elements; at += LANES) {
        const vec z = at_lane(s->y, at);
        set_lane(s->y, at,
                 s->activation == FASTNORM_RELU ? larger(splat(0), z)
                                                : curve_at(&formula, z, z, z));
    }
}

bool KERNEL(shorts_forward)(const fn_shorts *given) {
    const fn_shorts copy = *given, *s = &copy;
    FN_ASSERT(fn_is_activation(s->activation) && (!s->by_length || !s->bias));
    const int64_t end = s->length * s->pitch;
    mask any_unfit = {0};
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const standardizer by = standardizer_of(s, lane);
        if (!s->by_length) {
            for (int64_t at = lane; at < end; at += s->pitch)
                set_lane(s->y, at, affine_at(s, at, standardized(s, at, by))),
                    fetch_for(s, s->fetched_x, at);
            continue;
        }
        mask unfit = {0};
        for (int64_t at = lane; at < end; at += s->pitch) {
            const vec weight = weight_at(s, at), gain = by.rstd * weight;
            const mask lost = ~is_finite(gain) | is_subnormal(gain, (weight != 0) & (by.rstd != 0));
            const vec x = at_lane(s->x, at);
            /* Float64 has no wider type to turn to, so it takes the products in another order. */
            set_lane(s->y, at,
                     REAL_BITS == 32 ? x * gain : pick(lost, x * by.rstd * weight, x * gain));
            fetch_for(s, s->fetched_x, at);
            unfit |= lost;
        }
        any_unfit |= mark_unfit(s, lane, unfit);
    }
    if (s->activation) activate_shorts(s);
    return any(any_unfit);
}

/* ---- Backward -------------------------------------------------------------------------------- */

typedef struct {
    lane_sum sum, dot; /* of g = dy * weight, and of g * z */
    vec largest;       /* of dy */
    mask unfit;
} gradient_sums;

/* Leaves z in place of x, and in dy the gradient with respect to the activation's input. */
INLINE void add_gradients(const fn_shorts *s, int64_t at, int count, standardizer by,
                          gradient_sums *sums) {
    vec z[GROUP], before_curve[GROUP], dy[GROUP], g[GROUP];
    EACH_OF(count, i)
        z[i] = standardized(s, at + i * s->pitch, by), dy[i] = at_lane(s->dy, at + i * s->pitch);
    if (s->by_length)
        EACH_OF(count, i)
            sums->unfit |=
                is_subnormal(z[i], (at_lane(s->x, at + i * s->pitch) != 0) & (by.rstd != 0));
    /* The 1-norm's gradient needs the sign of z, also where z underflows. */
    if (REAL_BITS == 64 && s->moments == FN_MAGNITUDES)
        EACH_OF(count, i) {
            const vec x = at_lane(s->x, at + i * s->pitch);
            z[i] = with_sign_of(x, mark_nonzero(magnitude(z[i]), x != 0));
        }
    if (s->activation) {
        EACH_OF(count, i) before_curve[i] = affine_at(s, at + i * s->pitch, z[i]);
        through_activation(s->activation, s->negative_slope, before_curve, dy, count);
        EACH_OF(count, i) set_lane(s->dy, at + i * s->pitch, dy[i]);
    }
    EACH_OF(count, i) {
        set_lane(s->x, at + i * s->pitch, z[i]),
            sums->largest = larger(magnitude(dy[i]), sums->largest);
        g[i] = dy[i] * weight_at(s, at + i * s->pitch), z[i] *= g[i];
        fetch_for(s, s->fetched_dy, at + i * s->pitch);
    }
    add_terms(&sums->sum, g, count), add_terms(&sums->dot, z, count);
}

bool KERNEL(shorts_backward)(const fn_shorts *given) {
    const fn_shorts copy = *given, *s = &copy;
    FN_ASSERT(s->dy && fn_is_activation(s->activation));
    const int64_t end = s->length * s->pitch;
    mask any_unfit = {0};
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const standardizer by = standardizer_of(s, lane);
        gradient_sums sums = {{splat(0), splat(0)}, {splat(0), splat(0)}, splat(0), {0}};
        EACH_POSITION(s, lane, add_gradients, by, &sums);
        const vec sum = s->moments == FN_DEVIATIONS ? sums.sum.total : splat(0);
        const vec slope = sums.dot.total * (real)-s->share, intercept = sum * (real)-s->share;
        for (int64_t at = lane; at < end; at += s->pitch) {
            const vec z = at_lane(s->x, at), dy = at_lane(s->dy, at);
            const vec pull =
                s->moments == FN_MAGNITUDES ? only(z != 0, with_sign_of(z, splat(1))) : z;
            set_lane(s->y, at,
                     fused(dy, weight_at(s, at), fused(pull, slope, intercept)) * by.rstd);
            set_lane(s->x, at, dy * z), fetch_for(s, s->fetched_x, at);
        }
        /* With larger terms, one of them may overflow though the results do not. */
        const vec size = magnitude(slope) + magnitude(sums.sum.total) + sums.largest;
        const mask underflows = s->by_length ? (size < (real)0x1p-60) & (size > 0) : (mask){0};
        any_unfit |= mark_unfit(s, lane, sums.unfit | underflows | ~(size < (real)0x1p90));
    }
    return any(any_unfit);
}
