/* The kernels for short slices. kernel_arguments.h has their contract.
 *
 * The driver transposes a block of slices into scratch, so that each slice has one lane, and a
 * vector holds the same position of LANES slices. Sums, roots and parameters are then plain vector
 * arithmetic, with no horizontal reduction. */
#pragma once

#include "kernel_moments.h"

/* Defines a kernel that runs `loops` on a copy of its arguments, which no store can alias. In the
 * shortest slices, a loop over the positions would cost more than their elements do. So each of
 * those lengths is compiled as a constant. */
#define SHORT_KERNEL(name, loops)                                                                  \
    INLINE bool loops##_of_length(fn_short_slices s, int64_t length) {                             \
        s.length = length;                                                                         \
        return loops(&s);                                                                          \
    }                                                                                              \
    bool KERNEL(name)(const fn_short_slices *s) {                                                  \
        switch (s->length) {                                                                       \
        case 1: return loops##_of_length(*s, 1);                                                   \
        case 2: return loops##_of_length(*s, 2);                                                   \
        case 3: return loops##_of_length(*s, 3);                                                   \
        case 4: return loops##_of_length(*s, 4);                                                   \
        default: return loops##_of_length(*s, s->length);                                          \
        }                                                                                          \
    }

SHORT_KERNEL(short_measure, measure_slices)

/* ---- Forward --------------------------------------------------------------------------------- */

INLINE vec weight_at(const fn_short_slices *s, int64_t at) {
    return s->weight ? load_lanes(s->weight, at) : splat(1);
}

INLINE vec affine_at(const fn_short_slices *s, int64_t at, vec z) {
    return vfma(z, weight_at(s, at), s->bias ? load_lanes(s->bias, at) : splat(-0.0));
}

/* The activation is a separate pass over the whole matrix, whose vectors are independent and so can
 * be interleaved. */
NOINLINE void apply_activation(fn_short_slices copy) {
    const fn_short_slices *s = &copy;
    const int64_t elements = s->length * s->pitch;
    int64_t at = 0;
    for (; s->transform.function == FASTNORM_SILU && at + UNROLLED * LANES <= elements;
         at += UNROLLED * LANES) {
        vec z[UNROLLED];
        EACH_UNROLLED(i) z[i] = load_lanes(s->y, at + i * LANES);
        apply_silu(z, UNROLLED);
        EACH_UNROLLED(i) store_lanes(s->y, at + i * LANES, z[i]);
    }
    for (; at < elements; at += LANES) {
        const vec z = load_lanes(s->y, at);
        store_lanes(s->y, at,
                    s->transform.function == FASTNORM_RELU
                        ? vmax(splat(0), z)
                        : apply_transform(&s->transform, z, z, z));
    }
}

INLINE void scale_by_extremes(const fn_short_slices *s) {
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const vec centre = load_lanes(s->centre, lane);
        const vec scale2 = load_lanes(s->rstd, lane);
        const vec shift2 = load_lanes(s->rest, lane);
        EACH_ROW(s, lane, at) {
            const vec z = load_lanes(s->x, at) - centre;
            store_lanes(s->y, at, transform_by_extremes(&s->transform, z, scale2, shift2));
            prefetch_element(s, s->prefetched_x, at);
        }
    }
}

INLINE bool normalize_slices(const fn_short_slices *s) {
    FN_ASSERT(!s->is_vector_norm || !s->bias);
    if (s->moments == FN_EXTREMES) {
        scale_by_extremes(s);
        return false;
    }
    mask any_needs_f64 = {0};
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const standardizer by = standardizer_of(s, lane);
        int64_t parameter = lane;
        if (!s->is_vector_norm) {
            EACH_ROW(s, lane, at) {
                store_lanes(s->y, at, affine_at(s, parameter, standardized(s, at, by)));
                parameter += s->parameter_pitch;
                prefetch_element(s, s->prefetched_x, at);
            }
            continue;
        }
        mask needs_f64 = {0};
        EACH_ROW(s, lane, at) {
            const vec weight = weight_at(s, parameter);
            parameter += s->parameter_pitch;
            const vec gain = by.rstd * weight;
            const mask lost = ~is_finite(gain) | is_subnormal(gain, (weight != 0) & (by.rstd != 0));
            const vec x = load_lanes(s->x, at);
            /* Float64 cannot be retried in a wider type, so it multiplies in another order. */
            store_lanes(s->y, at,
                        REAL_BITS == 32 ? x * gain : vselect(lost, x * by.rstd * weight, x * gain));
            prefetch_element(s, s->prefetched_x, at);
            needs_f64 |= lost;
        }
        any_needs_f64 |= flag_lanes_for_f64(s, lane, needs_f64);
    }
    if (s->transform.function) apply_activation(*s);
    return any(any_needs_f64);
}
SHORT_KERNEL(short_forward, normalize_slices)

/* ---- Backward -------------------------------------------------------------------------------- */

typedef struct {
    lane_sum sum, dot; /* of g = dy * weight, and of g * z */
    vec largest;       /* the largest |dy| */
    mask needs_f64;
} gradient_sums;

/* Leaves z in place of x, and in dy the gradient with respect to the activation's input. */
INLINE void add_gradients(const fn_short_slices *s, int64_t at, int count, standardizer by,
                          gradient_sums *sums) {
    vec z[UNROLLED], before_activation[UNROLLED], dy[UNROLLED], g[UNROLLED];
    EACH_OF(count, i) {
        z[i] = standardized(s, at + i * s->pitch, by);
        dy[i] = load_lanes(s->dy, at + i * s->pitch);
    }
    if (s->is_vector_norm)
        EACH_OF(count, i)
            sums->needs_f64 |=
                is_subnormal(z[i], (load_lanes(s->x, at + i * s->pitch) != 0) & (by.rstd != 0));
    /* The 1-norm's gradient needs the sign of z, also where z underflows. */
    if (REAL_BITS == 64 && s->moments == FN_MAGNITUDES)
        EACH_OF(count, i) {
            const vec x = load_lanes(s->x, at + i * s->pitch);
            z[i] = with_sign_of(x, mark_nonzero(vabs(z[i]), x != 0));
        }
    if (s->transform.function) {
        EACH_OF(count, i) before_activation[i] = affine_at(s, at + i * s->pitch, z[i]);
        const int vectors = count == UNROLLED ? UNROLLED : 1;
        EACH_OF(count / vectors, i)
            through_activation(s->transform.function, s->transform.negative_slope,
                               before_activation + i, dy + i, vectors);
        EACH_OF(count, i) store_lanes(s->dy, at + i * s->pitch, dy[i]);
    }
    EACH_OF(count, i) {
        store_lanes(s->x, at + i * s->pitch, z[i]);
        sums->largest = vmax(vabs(dy[i]), sums->largest);
        g[i] = dy[i] * weight_at(s, at + i * s->pitch);
        z[i] *= g[i];
        prefetch_element(s, s->prefetched_dy, at + i * s->pitch);
    }
    add_terms(&sums->sum, g, count);
    add_terms(&sums->dot, z, count);
}

INLINE bool find_gradients(const fn_short_slices *s) {
    FN_ASSERT(s->dy && fn_is_activation(s->transform.function));
    mask any_needs_f64 = {0};
    for (int64_t lane = 0; lane < s->count; lane += LANES) {
        const standardizer by = standardizer_of(s, lane);
        gradient_sums sums = {empty_sum(), empty_sum(), splat(0), {0}};
        EACH_POSITION(s, lane, add_gradients, by, &sums);
        const vec sum = s->moments == FN_DEVIATIONS ? sums.sum.total : splat(0);
        const vec slope = sums.dot.total * (real)-s->variance_factor;
        const vec intercept = sum * (real)-s->variance_factor;
        EACH_ROW(s, lane, at) {
            const vec z = load_lanes(s->x, at);
            const vec dy = load_lanes(s->dy, at);
            const vec direction =
                s->moments == FN_MAGNITUDES ? zero_unless(z != 0, with_sign_of(z, splat(1))) : z;
            store_lanes(s->y, at,
                        vfma(dy, weight_at(s, at), vfma(direction, slope, intercept)) * by.rstd);
            store_lanes(s->x, at, dy * z);
            prefetch_element(s, s->prefetched_x, at);
        }
        /* Beyond 2^90, a term may overflow though the results do not. */
        const vec size = vabs(slope) + vabs(sums.sum.total) + sums.largest;
        const mask underflows = s->is_vector_norm ? (size < (real)0x1p-60) & (size > 0) : (mask){0};
        any_needs_f64 |=
            flag_lanes_for_f64(s, lane, sums.needs_f64 | underflows | ~(size < (real)0x1p90));
    }
    return any(any_needs_f64);
}
SHORT_KERNEL(short_backward, find_gradients)
