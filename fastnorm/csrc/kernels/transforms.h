/* What follows the affine step: activations with their slopes, and the curves of feature scaling.
 */
#pragma once

#include "elementary.h"

/* The tanh form of GELU is z * logistic(z * (GELU_LINEAR + GELU_CUBIC * z^2)). */
static const real GELU_LINEAR = 1.5957691216057308, GELU_CUBIC = 0.07135481627260025;

INLINE vec times_logistic(vec factor, vec z) { return factor / (1 + exponential(-z)); }

/* z * logistic(z), in place. */
INLINE void apply_silu(vec *z, int vectors) {
    vec u[MOST_SIDE_BY_SIDE], fraction[MOST_SIDE_BY_SIDE], power[MOST_SIDE_BY_SIDE];
    EACH_OF(vectors, i) u[i] = clamp(z[i], -EXP_CEILING, -EXP_FLOOR);
    decay(fraction, power, u, vectors);
    EACH_OF(vectors, i) z[i] /= fused(fraction[i], power[i], splat(1));
}

INLINE vec leaky(vec z, double negative_slope) { return pick(z < 0, z * (real)negative_slope, z); }

INLINE vec gelu_argument(vec z) { return z * fused(z * GELU_CUBIC, z, splat(GELU_LINEAR)); }

INLINE bool is_range(int32_t curve) {
    return curve == FN_RANGE || curve == FN_CLIPPED_RANGE || curve == FN_RATIO;
}

/* z is x - min. Dividing by `span` gives exactly 1 at the maximum; its reciprocal would not. */
INLINE vec to_range(const fn_formula *f, vec z, vec span) {
    const vec low = splat((real)f->low), high = splat((real)f->high), t = z / span;
    if (f->curve == FN_RATIO) return smaller(high, larger(low, t));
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
    case FASTNORM_SILU: return apply_silu(&z, 1), z;
    case FASTNORM_LEAKY_RELU: return leaky(z, f->negative_slope);
    case FN_RATIO:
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

/* Of z * logistic(u). `slopes` starts as z times the slope of u. One exponential gives logistic(u)
 * and logistic(-u), with no cancellation in either. */
INLINE void logistic_slopes(vec *slopes, const vec *u, int vectors) {
    vec size[GROUP], e[GROUP], big[GROUP];
    EACH_OF(vectors, i) size[i] = smaller(splat(-EXP_FLOOR), magnitude(u[i]));
    decay(e, big, size, vectors);
    EACH_OF(vectors, i) e[i] *= big[i], big[i] = 1 / (1 + e[i]);
    EACH_OF(vectors, i) {
        const vec small = e[i] * big[i];
        slopes[i] = fused(slopes[i], big[i] * small, pick(u[i] < 0, small, big[i]));
    }
}

INLINE void replace_by_slopes(int32_t curve, vec *at, int vectors) {
    vec z[GROUP], u[GROUP], bell;
    EACH_OF(vectors, i)
        u[i] = z[i] = clamp(at[i], -100, 100); /* flat beyond, and no product overflows within */
    if (curve == FASTNORM_GELU) {
        EACH_OF(vectors, i)
            u[i] = normal_cdf(z[i], &bell),
            at[i] = fused(z[i] * (real)0.3989422804014327, bell, u[i]);
        return;
    }
    if (curve == FASTNORM_GELU_TANH)
        EACH_OF(vectors, i)
            u[i] = gelu_argument(z[i]),
            z[i] *= fused(z[i] * (3 * GELU_CUBIC), z[i], splat(GELU_LINEAR));
    logistic_slopes(z, u, vectors);
    EACH_OF(vectors, i) at[i] = z[i];
}

OUTLINE vec smooth_slope(int32_t curve, vec z) { return replace_by_slopes(curve, &z, 1), z; }
OUTLINE void smooth_slopes(int32_t curve, vec *z) { replace_by_slopes(curve, z, GROUP); }

/* Multiplies dy by the slope at z, for one vector or a group. */
INLINE void through_activation(int32_t curve, double negative_slope, const vec *z, vec *dy,
                               int vectors) {
    if (curve == FASTNORM_RELU) {
        EACH_OF(vectors, i) dy[i] = only(~(z[i] <= 0), dy[i]);
    } else if (curve == FASTNORM_LEAKY_RELU) {
        EACH_OF(vectors, i) dy[i] = pick(z[i] <= 0, dy[i] * (real)negative_slope, dy[i]);
    } else if (curve != FASTNORM_IDENTITY && vectors == 1) {
        dy[0] *= smooth_slope(curve, z[0]);
    } else if (curve != FASTNORM_IDENTITY) {
        vec slopes[GROUP];
        EACH_IN_GROUP(i) slopes[i] = z[i];
        smooth_slopes(curve, slopes);
        EACH_IN_GROUP(i) dy[i] *= slopes[i];
    }
}
