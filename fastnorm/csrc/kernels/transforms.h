/* The functions that are applied to each element after it is normalized: the activations with their
 * derivatives, and the transforms of feature scaling with their inverses. */
#pragma once

#include "elementary.h"

/* The tanh form of GELU is z * logistic(z * (GELU_LINEAR + GELU_CUBIC * z^2)). */
static const real GELU_LINEAR = 1.5957691216057308;
static const real GELU_CUBIC = 0.07135481627260025;

INLINE vec times_logistic(vec factor, vec z) { return factor / (1 + exponential(-z)); }

/* z * logistic(z), in place. */
INLINE void apply_silu(vec *z, int vectors) {
    vec u[MAX_INTERLEAVED], fraction[MAX_INTERLEAVED], power[MAX_INTERLEAVED];
    EACH_OF(vectors, i) u[i] = clamp(z[i], -EXP_CEILING, -EXP_FLOOR);
    exp_of_negated(fraction, power, u, vectors);
    EACH_OF(vectors, i) z[i] /= vfma(fraction[i], power[i], splat(1));
}

INLINE vec leaky(vec z, double negative_slope) {
    return vselect(z < 0, z * (real)negative_slope, z);
}

INLINE vec gelu_argument(vec z) { return z * vfma(z * GELU_CUBIC, z, splat(GELU_LINEAR)); }

INLINE bool is_range(int32_t function) {
    return function == FN_RANGE || function == FN_CLIPPED_RANGE || function == FN_RATIO;
}

/* Min-max scaling: maps z = x - min from [0, span] to [low, high]. Dividing by `span` gives exactly
 * 1 at the maximum, which multiplying by its reciprocal would not. FN_RATIO only clamps z /
 * span. */
INLINE vec to_range(const fn_transform *f, vec z, vec span) {
    const vec low = splat((real)f->low);
    const vec high = splat((real)f->high);
    const vec t = z / span;
    if (f->function == FN_RATIO) return vmin(high, vmax(low, t));
    const vec y = vfma(t, splat((real)(f->high - f->low)), low);
    /* The maximum gives exactly `high`, and rounding must not take a smaller value beyond it. */
    if (f->function == FN_CLIPPED_RANGE) return vselect(t >= 1, high, vmin(high, vmax(low, y)));
    return vselect(t == 1, high, vselect(t > 1, y, vmin(high, y)));
}

/* sign(z) * log(1 + |z|) / log(1 + largest). Its magnitude is exactly 1 at `largest`, and at most 1
 * below it. */
INLINE vec to_log(vec z, vec log_of_largest, vec largest) {
    const vec a = vabs(z);
    const vec t = log_one_plus(a) / log_of_largest;
    return with_sign_of(
        z, vselect(a == largest, splat(1), vselect(a > largest, t, vmin(splat(1), t))));
}

/* Applies any transform but ReLU and the identity, which callers handle inline. `scale2` and
 * `shift2` are the slice's parameters for a scaling transform. Activations ignore them. */
NOINLINE vec apply_transform(const fn_transform *f, vec z, vec scale2, vec shift2) {
    vec bell;
    switch (f->function) {
    case FASTNORM_SILU: apply_silu(&z, 1); return z;
    case FASTNORM_LEAKY_RELU: return leaky(z, f->negative_slope);
    case FN_RATIO:
    case FN_RANGE:
    case FN_CLIPPED_RANGE: return to_range(f, z, scale2);
    case FASTNORM_GELU: return z * normal_cdf(z, &bell);
    case FASTNORM_GELU_TANH: return times_logistic(z, gelu_argument(z));
    case FN_LOG: return to_log(z, scale2, shift2);
    case FN_LOGISTIC: return times_logistic(splat(1), z);
    case FN_ARCTAN: return scaled_arctan(z);
    case FN_EXPM1: return with_sign_of(z, exponential_minus_one(vabs(z)));
    case FN_LOGIT: return vfma(logarithm(z / (1 - z)), scale2, shift2);
    case FN_TAN: return scaled_tan(z) * scale2;
    default: return vfma(z, scale2, shift2); /* FN_AFFINE */
    }
}

/* The derivative of z * logistic(u) with respect to z. On entry `slopes` holds z * du/dz. One
 * exponential gives logistic(u) and logistic(-u), with no cancellation in either. */
INLINE void logistic_slopes(vec *slopes, const vec *u, int vectors) {
    vec size[UNROLLED], e[UNROLLED], big[UNROLLED];
    EACH_OF(vectors, i) size[i] = vmin(splat(-EXP_FLOOR), vabs(u[i]));
    exp_of_negated(e, big, size, vectors);
    EACH_OF(vectors, i) {
        e[i] *= big[i];
        big[i] = 1 / (1 + e[i]);
    }
    EACH_OF(vectors, i) {
        const vec small = e[i] * big[i];
        slopes[i] = vfma(slopes[i], big[i] * small, vselect(u[i] < 0, small, big[i]));
    }
}

/* Replaces each value by the derivative there of SiLU or of either form of GELU. */
INLINE void replace_by_slopes(int32_t function, vec *at, int vectors) {
    vec z[UNROLLED], u[UNROLLED], bell;
    /* The derivative is constant beyond these limits, and no product overflows within them. */
    EACH_OF(vectors, i) u[i] = z[i] = clamp(at[i], -100, 100);
    if (function == FASTNORM_GELU) {
        EACH_OF(vectors, i) {
            u[i] = normal_cdf(z[i], &bell);
            at[i] = vfma(z[i] * (real)0.3989422804014327, bell, u[i]);
        }
        return;
    }
    if (function == FASTNORM_GELU_TANH)
        EACH_OF(vectors, i) {
            u[i] = gelu_argument(z[i]);
            z[i] *= vfma(z[i] * (3 * GELU_CUBIC), z[i], splat(GELU_LINEAR));
        }
    logistic_slopes(z, u, vectors);
    EACH_OF(vectors, i) at[i] = z[i];
}

NOINLINE vec smooth_slope(int32_t function, vec z) {
    replace_by_slopes(function, &z, 1);
    return z;
}
NOINLINE void smooth_slopes(int32_t function, vec *z) { replace_by_slopes(function, z, UNROLLED); }

/* Backpropagates through the activation: multiplies dy by the derivative at z. `vectors` is 1 or
 * UNROLLED. */
INLINE void through_activation(int32_t function, double negative_slope, const vec *z, vec *dy,
                               int vectors) {
    if (function == FASTNORM_RELU) {
        EACH_OF(vectors, i) dy[i] = zero_unless(~(z[i] <= 0), dy[i]);
    } else if (function == FASTNORM_LEAKY_RELU) {
        EACH_OF(vectors, i) dy[i] = vselect(z[i] <= 0, dy[i] * (real)negative_slope, dy[i]);
    } else if (function != FASTNORM_IDENTITY && vectors == 1) {
        dy[0] *= smooth_slope(function, z[0]);
    } else if (function != FASTNORM_IDENTITY) {
        vec slopes[UNROLLED];
        EACH_UNROLLED(i) slopes[i] = z[i];
        smooth_slopes(function, slopes);
        EACH_UNROLLED(i) dy[i] *= slopes[i];
    }
}
