/* What follows the affine step: activations with their slopes, and the curves of feature scaling.
 */
#pragma once

#include "elementary.h"

/* The tanh form of GELU is z * logistic(z * (GELU_LINEAR + GELU_CUBIC * z^2)). */
static const real GELU_LINEAR = 1.5957691216057308, GELU_CUBIC = 0.07135481627260025;

INLINE vec times_logistic(vec factor, vec z) { return factor / (1 + exponential(-z)); }
INLINE vec gelu_argument(vec z) { return z * fused(z * z, splat(GELU_CUBIC), splat(GELU_LINEAR)); }

INLINE bool is_range(int32_t curve) { return curve == FN_RANGE || curve == FN_CLIPPED_RANGE; }

/* z is x - min. Dividing by `span` gives exactly 1 at the maximum; its reciprocal would not. */
INLINE vec to_range(const fn_formula *f, vec z, vec span) {
    const vec low = splat((real)f->low), high = splat((real)f->high), t = z / span;
    const vec y = fused(t, splat((real)(f->high - f->low)), low);
    if (f->curve == FN_CLIPPED_RANGE) return pick(t >= 1, high, smaller(high, larger(low, y)));
    return pick(t == 1, high, pick(t > 1, y, smaller(high, y)));
}

INLINE vec to_log(vec z, vec log_of_largest, vec largest) {
    const vec a = magnitude(z), t = log_one_plus(a) / log_of_largest;
    return with_sign_of(z,
                        pick(a == largest, splat(1), pick(a > largest, t, smaller(splat(1), t))));
}

OUTLINE vec curve_at(const fn_formula *f, vec z, vec scale2, vec shift2) {
    vec bell;
    switch (f->curve) {
    case FASTNORM_SILU: return times_logistic(z, z);
    case FN_RANGE:
    case FN_CLIPPED_RANGE: return to_range(f, z, scale2);
    case FASTNORM_GELU: return z * normal_cdf(z, &bell);
    case FASTNORM_GELU_TANH: return times_logistic(z, gelu_argument(z));
    case FN_LOG: return to_log(z, scale2, shift2);
    case FN_LOGISTIC: return times_logistic(splat(1), z);
    case FN_ARCTAN: return quarter_arctan(z);
    case FN_EXPM1: return with_sign_of(z, exponential_minus_one(magnitude(z)));
    case FN_LOGIT: return fused(logarithm(z / (1 - z)), scale2, shift2);
    case FN_TAN: return quarter_tan(z) * scale2;
    default: return fused(z, scale2, shift2);
    }
}

OUTLINE vec smooth_slope(int32_t curve, vec z) {
    z = clamp(z, -100, 100); /* flat beyond, and no product overflows within */
    if (curve == FASTNORM_GELU) {
        vec bell;
        const vec cdf = normal_cdf(z, &bell);
        return fused(z * (real)0.3989422804014327, bell, cdf);
    }
    const bool silu = curve == FASTNORM_SILU;
    const vec argument = silu ? z : gelu_argument(z);
    const vec growth = silu ? z : z * fused(z * z, splat(3 * GELU_CUBIC), splat(GELU_LINEAR));
    /* logistic(u) and logistic(-u) from one exponential, with no cancellation in either. */
    const vec e = exponential(-magnitude(argument)), big = 1 / (1 + e), small = e * big;
    return fused(growth, big * small, pick(z < 0, small, big));
}

INLINE vec through_activation(int32_t curve, vec z, vec dy) {
    if (curve == FASTNORM_IDENTITY) return dy;
    return curve == FASTNORM_RELU ? only(~(z <= 0), dy) : dy * smooth_slope(curve, z);
}
