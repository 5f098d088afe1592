/* exp, log, arctan and their relatives on whole vectors. NaN passes through each.
 *
 * Each function reduces its argument to a small interval, and evaluates a polynomial there by
 * Horner's rule. The C library's functions are not used, because their last bits differ between
 * machines. */
#pragma once

#include "polynomials.h"

#define POLYNOMIAL(terms, a) horner(terms, sizeof terms / sizeof(real), a)
INLINE vec horner(const real *terms, int count, vec a) {
    vec sum = splat(terms[0]);
    _Pragma("GCC unroll 32") for (int i = 1; i < count; i++) sum = vfma(sum, a, splat(terms[i]));
    return sum;
}

static const real LOG2_E = 1.4426950408889634;
static const real LN_2 = 0.6931471805599453;
/* LN_2 in two parts, for Cody-Waite reduction. The first has so few bits that its product with an
 * exponent is exact. */
static const real LN_2_HIGH = 0.693359375;
static const real LN_2_LOW = -2.1219444005469058e-4;
/* Adding this to a number rounds it to an integer n, and leaves n + EXPONENT_BIAS in the low bits
 * of the sum. */
static const real ROUNDER = BY_PRECISION(0x1.8p23, 0x1.8p52) + EXPONENT_BIAS;
/* Arguments of exp are clamped to these. There the exponent field of 2^n is all zeros or all ones,
 * so the result is 0 or infinity. */
static const real EXP_FLOOR = BY_PRECISION(-88, -709);
static const real EXP_CEILING = BY_PRECISION(89, 710);

INLINE vec clamp(vec a, real low, real high) { return vmin(splat(high), vmax(splat(low), a)); }
/* 2^n, where `rounded` is n + ROUNDER. */
INLINE vec power_of_two(vec rounded) { return (vec)((bits)rounded << MANTISSA_BITS); }
/* exp(r) - 1 for |r| <= log(2) / 2. Here and in the activations, the products are ordered so that
 * no tiny number is squared: a product that underflows costs Intel a hundred cycles. */
INLINE vec small_expm1(vec r) { return vfma(POLYNOMIAL(EXP_TERMS, r) * r, r, r); }

/* exp(a) = 2^n (1 + result), where *rounded = n + ROUNDER. */
INLINE vec reduced_exp(vec a, vec *rounded) {
    a = clamp(a, EXP_FLOOR, EXP_CEILING);
    *rounded = vfma(a, splat(LOG2_E), splat(ROUNDER));
    const vec n = *rounded - ROUNDER;
    return small_expm1(vfma(n, splat(-LN_2_LOW), vfma(n, splat(-LN_2_HIGH), a)));
}

/* Saturates within a factor of two of the ends of the normal range. */
INLINE vec exponential(vec a) {
    vec rounded;
    const vec fraction = reduced_exp(a, &rounded);
    return (fraction + 1) * power_of_two(rounded);
}

enum { MAX_INTERLEAVED = 8 };

/* exp(-u) * 2^lift = fraction * power, where that has the range of exp from EXP_FLOOR to
 * EXP_CEILING. The reduction uses LN_2 in one part, so the error grows with u, though by less than
 * a rounding of u would add.
 *
 * The steps of several vectors are interleaved, because those of one vector form a dependency chain
 * too long for out-of-order execution to hide. */
INLINE void exp_of_negated(vec *fraction, vec *power, const vec *u, int vectors, int lift) {
    const real rounder = ROUNDER + lift;
    vec r[MAX_INTERLEAVED];
    EACH_OF(vectors, i) power[i] = vfma(u[i], splat(-LOG2_E), splat(rounder));
    EACH_OF(vectors, i) {
        r[i] = vfma(power[i] - rounder, splat(-LN_2), -u[i]);
        fraction[i] = splat(EXP_TERMS[0]);
    }
    _Pragma("GCC unroll 32") for (size_t k = 1; k < sizeof EXP_TERMS / sizeof(real); k++)
        EACH_OF(vectors, i) fraction[i] = vfma(fraction[i], r[i], splat(EXP_TERMS[k]));
    EACH_OF(2, k)
        EACH_OF(vectors, i) fraction[i] = vfma(fraction[i], r[i], splat(1));
    EACH_OF(vectors, i) power[i] = power_of_two(power[i]);
}

/* exp(a) - 1, for a >= -80. */
INLINE vec exponential_minus_one(vec a) {
    vec rounded;
    const vec fraction = reduced_exp(a, &rounded);
    const vec half = power_of_two(rounded - 1);
    return vfma(fraction, half, half - (real)0.5) * 2;
}

/* log(a) = *exponent * log(2) + result, for a positive normal number. The mantissa m is taken
 * between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh(s) with s = (m - 1) / (m + 1). */
INLINE vec reduced_log(vec a, vec *exponent) {
    const bits one = (bits)splat(1);
    const bits low = (bits)splat(0.7071067811865476);
    const bits biased = ((bits)a + (one - low)) >> MANTISSA_BITS;
    const vec m = (vec)((bits)a + one - (biased << MANTISSA_BITS));
    *exponent = (vec)(biased + (bits)splat(ROUNDER - EXPONENT_BIAS)) - ROUNDER;
    const vec f = m - 1;
    const vec s = f / (m + 1);
    const vec square = s * s;
    /* 2s = f - sf, which keeps the rounding of s out of the leading term. */
    return vfma(s, vfma(square + square, POLYNOMIAL(ATANH_TERMS, square), -f), f);
}

/* exponent * log(2) + rest. */
INLINE vec join_log(vec exponent, vec rest) {
    return vfma(exponent, splat(LN_2_HIGH), vfma(exponent, splat(LN_2_LOW), rest));
}

INLINE vec logarithm(vec a) {
    const mask small = a < 1; /* scaled up, in case it is subnormal */
    vec exponent;
    const vec rest = reduced_log(vselect(small, a * (real)0x1p60, a), &exponent);
    const vec usual = join_log(exponent - zero_unless(small, splat(60)), rest);
    /* The square root gives infinity for infinity, and NaN for a negative number or NaN. */
    return vselect((a > 0) & is_finite(a), usual, vselect(a == 0, splat(-INFINITY), vsqrt(a)));
}

/* log(1 + a), for a > -1. `lost` corrects for the rounding of 1 + a. */
INLINE vec log_one_plus(vec a) {
    const vec sum = a + 1;
    const vec lost = (a - (sum - 1)) / sum;
    vec exponent;
    const vec rest = reduced_log(sum, &exponent);
    return vselect(is_finite(a), join_log(exponent, rest + lost), a);
}

/* An exponent `whole` = high + low. `high` has so few bits that its product with a binary exponent
 * is exact. */
typedef struct {
    real whole, high, low;
} split_exponent;

INLINE split_exponent split(double exponent) {
    const real high = ((vec)((bits)splat((real)exponent) >> 12 << 12))[0];
    return (split_exponent){(real)exponent, high, (real)(exponent - high)};
}

/* a^p for a positive normal number. The error does not grow with the size of `a`. */
INLINE vec power(vec a, split_exponent p) {
    vec exponent;
    const vec rest = reduced_log(a, &exponent) * p.whole;
    const vec high = exponent * p.high;
    const vec low = exponent * p.low;
    const vec total =
        clamp(vfma(rest, splat(LOG2_E), high), 2 - 2 * EXPONENT_BIAS, 2 * EXPONENT_BIAS);
    const vec n = (total + ROUNDER) - ROUNDER;
    const vec half = vfma(n, splat(0.5), splat(ROUNDER));
    const vec r = clamp(vfma((high - n) + low, splat(LN_2), rest), -1, 1);
    const vec fraction = small_expm1(r) + 1 + (a - a);
    /* 2^n is applied as two factors, so that the result overflows and underflows correctly. */
    return fraction * power_of_two(half) * power_of_two(n - (half - ROUNDER) + ROUNDER);
}

/* 2/pi arctan(z). The argument is reduced at tan(pi/8) and tan(3 pi/8). */
INLINE vec scaled_arctan(vec z) {
    const vec a = vabs(z);
    const mask far = a > (real)2.414213562373095;
    const mask middle = a > (real)0.41421356237309503;
    const vec r = vselect(far, splat(-1), a - zero_unless(middle, splat(1))) /
                  vselect(far, a, zero_unless(middle, a) + 1);
    const vec start = vselect(far, splat(1), zero_unless(middle, splat(0.5)));
    return with_sign_of(z, vfma(POLYNOMIAL(ARCTAN_TERMS, r * r), r, start));
}

/* tan(pi/2 y), and NaN beyond [-1, 1]. */
INLINE vec scaled_tan(vec y) {
    const vec a = vabs(y);
    const vec r = vmin(1 - a, a);
    const vec near = POLYNOMIAL(TAN_TERMS, r * r) * r;
    return vselect(a > 1, splat(NAN), with_sign_of(y, vselect(a > (real)0.5, 1 / near, near)));
}

/* P(N < z) for a standard normal N; *bell receives exp(-z^2 / 2). */
INLINE vec normal_cdf(vec z, vec *bell) {
    const vec a = clamp(vabs(z), 0x1p-60, 40);
    const vec t = 4 / (a + 4);
    *bell = exponential(a * a * (real)-0.5);
    const vec tail = POLYNOMIAL(NORMAL_TAIL_TERMS, t - (real)0.5) * t * *bell;
    return vselect(z < 0, tail, 1 - tail);
}

/* The inverse of that, for p from 1e-7 to 1 - 1e-7. Hastings' rational approximation is within
 * 4.5e-4, and five terms of the inverse's Taylor series about it give the other digits. */
INLINE vec normal_quantile(vec p) {
    static const real above[] = {0.010328, 0.802853, 2.515517};
    static const real below[] = {0.001308, 0.189269, 1.432788, 1};
    const vec tail = vmin(1 - p, p);
    const vec t = vsqrt(logarithm(tail) * -2);
    const vec z = POLYNOMIAL(above, t) / POLYNOMIAL(below, t) - t;
    vec bell;
    const vec missing = tail - normal_cdf(z, &bell);
    const vec step = missing * (real)2.5066282746310002 / bell;
    const vec square = z * z;
    vec sum = ((24 * square + 46) * square + 7) * (real)(1.0 / 120);
    sum = vfma(sum, step, (6 * square + 7) * z * (real)(1.0 / 24));
    sum = vfma(sum, step, (2 * square + 1) * (real)(1.0 / 6));
    sum = vfma(sum, step, z * (real)0.5);
    const vec lower = vfma(vfma(sum, step, splat(1)), step, z);
    return zero_unless(p != (real)0.5, vselect(p < (real)0.5, lower, -lower));
}

/* Linear interpolation. As in NumPy, it steps from the nearer value, so that both ends are exact.
 * Where the step would overflow, the two are weighted instead. */
INLINE vec between(vec a, vec b, vec weight) {
    const vec gap = b - a;
    const vec stepped = vselect(weight < 0.5f, a + gap * weight, b - gap * (1 - weight));
    return vselect(is_finite(gap), stepped, a * (1 - weight) + b * weight);
}
