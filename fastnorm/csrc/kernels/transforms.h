/* The functions that are applied to each element after it is normalized: the activations with their
 * derivatives, and the transforms of feature scaling with their inverses. */
#pragma once

#include "elementary.h"

/* The tanh form of GELU is z * logistic(z * (GELU_LINEAR + GELU_CUBIC * z^2)). */
static const real GELU_LINEAR = 1.5957691216057308;
static const real GELU_CUBIC = 0.07135481627260025;

INLINE vec times_logistic(vec factor, vec z) { return factor / (1 + exponential(-z)); }

/* Replaces z by logistic(z), or by z * logistic(z), which is SiLU. */
INLINE void apply_gate_function(int32_t function, vec *z, int vectors) {
    vec u[MAX_INTERLEAVED], fraction[MAX_INTERLEAVED], power[MAX_INTERLEAVED];
    EACH_OF(vectors, i) u[i] = clamp(z[i], -EXP_CEILING, -EXP_FLOOR);
    exp_of_negated(fraction, power, u, vectors, 0);
    if (function == FASTNORM_GATE_SIGMOID)
        EACH_OF(vectors, i) z[i] = splat(1);
    EACH_OF(vectors, i) z[i] /= vfma(fraction[i], power[i], splat(1));
}

INLINE void apply_silu(vec *z, int vectors) { apply_gate_function(FASTNORM_GATE_SILU, z, vectors); }

INLINE vec leaky(vec z, double negative_slope) {
    return vselect(z < 0, z * (real)negative_slope, z);
}

INLINE vec gelu_argument(vec z) { return z * vfma(z * GELU_CUBIC, z, splat(GELU_LINEAR)); }

INLINE vec clipped(const fn_transform *f, vec y) {
    return clamp(y, (real)f->limits.low, (real)f->limits.high);
}

/* Min-max scaling: maps z = x - min from [0, span] to the range. Dividing by `span` gives exactly 1
 * at the maximum, which multiplying by its reciprocal would not. */
INLINE vec to_range(const fn_transform *f, vec z, vec span) {
    const vec t = z / span;
    if (f->function == FN_RATIO) return clipped(f, t);
    const vec high = splat((real)f->range.high);
    const vec y = vfma(t, splat((real)(f->range.high - f->range.low)), splat((real)f->range.low));
    /* The maximum gives exactly `high`, and rounding must take no other value past it. */
    return clipped(f, vselect(t == 1, high, vselect(t > 1, vmax(high, y), vmin(high, y))));
}

/* The transforms that are a few instructions, and so are worth inlining. */
INLINE bool is_piecewise_linear(int32_t function) {
    return function == FN_RANGE || function == FN_RATIO || function == FN_CLIP ||
           function == FN_WINSORIZE;
}

INLINE vec apply_piecewise_linear(const fn_transform *f, vec z, vec scale2, vec shift2) {
    if (f->function == FN_CLIP) return clipped(f, z);
    return f->function == FN_WINSORIZE ? vmin(shift2, vmax(scale2, z)) : to_range(f, z, scale2);
}

/* sign(z) * log(1 + |z|) / log(1 + largest). Its magnitude is exactly 1 at `largest`, and at most 1
 * below it. */
INLINE vec to_log(vec z, vec log_of_largest, vec largest) {
    const vec a = vabs(z);
    const vec t = log_one_plus(a) / log_of_largest;
    return with_sign_of(
        z, vselect(a == largest, splat(1), vselect(a > largest, t, vmin(splat(1), t))));
}

/* What min-max or log scaling needs for a slice: y = transform(x - centre, scale2, shift2). */
typedef struct {
    vec centre, scale2, shift2;
    mask needs_f64; /* the slice is finite, but its range is not */
} scaling;

/* A slice with no range, or with only zeros, is scaled as if its range or logarithm were 1. One
 * with NaN or an infinity gets a centre of NaN. api/scale.c does the same for fitted extremes. */
INLINE scaling scaling_for_extremes(int32_t function, vec least, vec most) {
    const mask finite = is_finite(least) & is_finite(most);
    if (function == FN_LOG) {
        const vec size = vmax(vabs(least), vabs(most));
        const vec largest = vselect(size > 0, size, splat(1.7182818284590452));
        return (scaling){zero_unless(~finite, splat(NAN)), log_one_plus(largest), largest, {0}};
    }
    const vec span = vselect(most == least, splat(1), most - least);
    const mask fits = finite & is_finite(span);
    return (scaling){vselect(fits, least, splat(NAN)), span, splat(0),
                     REAL_BITS == 32 ? finite & ~fits : (mask){0}};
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
    case FN_CLIP:
    case FN_WINSORIZE: return apply_piecewise_linear(f, z, scale2, shift2);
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

INLINE vec transform_by_extremes(const fn_transform *f, vec z, vec scale2, vec shift2) {
    return f->function == FN_LOG ? apply_transform(f, z, scale2, shift2) : to_range(f, z, scale2);
}

/* logistic(u) and its derivative. One exponential gives logistic(u) and logistic(-u), with no
 * cancellation in either. */
INLINE void logistic_with_slope(vec *value, vec *slope, const vec *u, int vectors) {
    vec size[UNROLLED], e[UNROLLED], big[UNROLLED];
    EACH_OF(vectors, i) size[i] = vmin(splat(-EXP_FLOOR), vabs(u[i]));
    exp_of_negated(e, big, size, vectors, 0);
    EACH_OF(vectors, i) {
        e[i] *= big[i];
        big[i] = 1 / (1 + e[i]);
    }
    EACH_OF(vectors, i) {
        const vec small = e[i] * big[i];
        slope[i] = big[i] * small;
        value[i] = vselect(u[i] < 0, small, big[i]);
    }
}

/* The derivative of z * logistic(u) with respect to z. On entry `slopes` holds z * du/dz. */
INLINE void logistic_slopes(vec *slopes, const vec *u, int vectors) {
    vec value[UNROLLED], slope[UNROLLED];
    logistic_with_slope(value, slope, u, vectors);
    EACH_OF(vectors, i) slopes[i] = vfma(slopes[i], slope[i], value[i]);
}

/* Like apply_gate_function, with the function's derivative too. */
INLINE void apply_gate_with_slope(int32_t function, vec *z, vec *slope, int vectors) {
    vec value[UNROLLED];
    logistic_with_slope(value, slope, z, vectors);
    EACH_OF(vectors, i) {
        if (function == FASTNORM_GATE_SILU) slope[i] = vfma(z[i], slope[i], value[i]);
        z[i] = function == FASTNORM_GATE_SILU ? z[i] * value[i] : value[i];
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
