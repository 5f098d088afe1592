/* The power transforms and their inverses.
 *
 * Let u be log(x) for Box-Cox, and sign(x) * log1p|x| for Yeo-Johnson. Either transform is then
 * expm1(k * u) / k. The rate k is the exponent, or the exponent less 2 where Yeo-Johnson's x is
 * negative.
 *
 * Where k * u is very negative, all values round to -1 / k, and standardizing cannot part them
 * again. So a column of one sign is standardized from w = expm1(k * (u - pivot)) / k, with the mean
 * of u for the pivot. That is a linear function of the transform, so the result is the same but for
 * rounding. */
#pragma once

#include "../../kernels/compress.h"
#include "../../kernels/elementary.h"
#include "kernel_arguments.h"

/* Below this size, expm1(t) and log1p(t) round to t. That also covers a k of 0. */
static const double NEGLIGIBLE = 0x1p-60;

INLINE vec logarithm_for(bool is_box_cox, vec x) {
    return is_box_cox ? logarithm(x) : with_sign_of(x, log_one_plus(vabs(x)));
}

/* expm1(k * d) / k. Below -80, expm1 rounds to -1. */
INLINE vec grown(vec d, vec k, vec inverse_k) {
    const vec t = k * d;
    return vselect(vabs(t) < NEGLIGIBLE, d, exponential_minus_one(vmax(splat(-80), t)) * inverse_k);
}

/* Its inverse, which is NaN beyond the asymptote -1 / k. A result may have been rounded to that, or
 * in float32 just past it, and then gives the nearest value that float64 can tell from it. */
INLINE vec ungrown(vec w, vec k, vec inverse_k) {
    const vec t = k * w;
    const vec d = log_one_plus(vmax(splat(0x1p-53 - 1), t)) * inverse_k;
    return vselect(vabs(t) < NEGLIGIBLE, w, vselect(t > -1 - 0x1p-20, d, splat(NAN)));
}

/* y = grown(u - centre) * gain + shift, on one side of u = 0. */
typedef struct {
    vec k, inverse_k, centre, gain, shift;
} branch;

typedef struct {
    branch positive, negative;
} power_map;

INLINE power_map map_of(fn_power p, bool is_box_cox) {
    const bool is_negative = !is_box_cox && p.pivot < 0;
    const vec k = splat(is_negative ? p.exponent - 2 : p.exponent);
    const vec other_k = splat(is_negative ? p.exponent : p.exponent - 2);
    const vec gain = splat(1 / p.scale);
    const branch own = {k, 1 / k, splat(p.pivot), gain, -p.mean * gain};
    if (is_box_cox) return (power_map){own, own};
    /* The side away from the pivot continues w with the same value and slope at 0. */
    const branch other = {other_k, 1 / other_k, splat(0), exponential(-k * p.pivot) * gain,
                          (grown(splat(-p.pivot), k, 1 / k) - p.mean) * gain};
    return is_negative ? (power_map){other, own} : (power_map){own, other};
}

INLINE branch choose_branch(const power_map *m, mask is_negative) {
    const branch *a = &m->negative;
    const branch *b = &m->positive;
    return (branch){
        vselect(is_negative, a->k, b->k), vselect(is_negative, a->inverse_k, b->inverse_k),
        vselect(is_negative, a->centre, b->centre), vselect(is_negative, a->gain, b->gain),
        vselect(is_negative, a->shift, b->shift)};
}

INLINE vec along_branch(branch b, vec u) {
    return vfma(grown(u - b.centre, b.k, b.inverse_k), b.gain, b.shift);
}

INLINE vec transformed(const power_map *m, vec u) {
    return along_branch(choose_branch(m, u < 0), u);
}

INLINE vec restored(const power_map *m, bool is_box_cox, vec y, vec y_at_zero) {
    const branch b = choose_branch(m, y < y_at_zero);
    const vec u = b.centre + ungrown((y - b.shift) / b.gain, b.k, b.inverse_k);
    return is_box_cox ? exponential(u) : with_sign_of(u, exponential_minus_one(vabs(u)));
}

static bool apply_power(fn_power power, bool is_box_cox, bool inverse, fn_column_run run) {
    const power_map m = map_of(power, is_box_cox);
    const vec y_at_zero = along_branch(m.positive, splat(0));
    mask became_nan = {0};
    for (int64_t i = 0; i < run.count; i += LANES) {
        const int count = (int)at_most(run.count - i, LANES);
        const vec x = load_at(REAL_TYPE, (address)run.x, i, count);
        const vec y = inverse ? restored(&m, is_box_cox, x, y_at_zero)
                              : transformed(&m, logarithm_for(is_box_cox, x));
        became_nan |= (x == x) & (y != y) & first_lanes(count);
        store_float(REAL_TYPE, run.y + i * sizeof(real), y, count);
    }
    return any(became_nan);
}
