/* The moments of a window, with a series in each lane, and the addition of one value to them.
 *
 * The weighted squares of values below 2^-200 or above 2^400 could leave float64's range. A lane
 * that has met one is done again `in_stds`: with standard deviations in place of variances, scaled
 * for each step. */
#pragma once

#include "../../kernels/load_store.h"
#include "kernel_arguments.h"

/* [bits] Up to this weight of the earlier values, each new value becomes the pivot of an
 * exponential window. Above it the pivot stays, since a block is too short for it to fade. */
static const double MOST_WEIGHT_FOR_NEW_PIVOT = 256;

/* fn_series_moments explains the members that it shares. */
typedef struct {
    vec count;
    vec pivot, offset;                           /* their sum is the mean */
    vec spread;                                  /* the biased variance, or its root */
    vec weight, earlier_ratio, unbiased_divisor; /* only an exponential window keeps these */
    vec least, most;                             /* of the sizes of the values, without zeros */
} window_moments;

INLINE window_moments empty_window(void) {
    return (window_moments){.earlier_ratio = splat(1), .least = splat(1)};
}

/* Subtracting 1 from the bit pattern turns 0 into NaN, which vmin ignores, and barely changes any
 * other value. */
INLINE void note_size(window_moments *w, vec value) {
    const vec size = vabs(value);
    w->least = vmin((vec)((bits)size - 1), w->least);
    w->most = vmax(size, w->most);
}

INLINE mask needs_stds(const window_moments *w) {
    return (w->least < 0x1p-200) | (w->most > 0x1p400);
}

INLINE vec infinity_to_nan(vec a) { return vfma(a, splat(0), a); }

/* Chan's formula for the variance of two parts, given their shares of the weight and the distance
 * between their means. */
INLINE vec pool_variances(vec share_a, vec a, vec share_b, vec b, vec distance) {
    return vfma(share_a, vfma(share_b * distance, distance, a), share_b * b);
}

/* The same for standard deviations. What has no share must not set the scale. */
NOINLINE vec pool_stds(vec share_a, vec a, vec share_b, vec b, vec distance) {
    a *= zero_unless(share_a > 0, splat(1));
    distance *= zero_unless((share_a > 0) & (share_b > 0), splat(1));
    const vec size = vmax(vmax(vmax(a, b), vabs(distance)), splat(DBL_MIN));
    /* The exponent bits alone are the largest power of two up to the size. */
    const vec unit = zero_unless((mask)splat(INFINITY), size);
    a /= unit;
    b /= unit;
    return infinity_to_nan(vsqrt(pool_variances(share_a, a * a, share_b, b * b, distance / unit)) *
                           unit);
}

/* Welford's update, of the deviations from a pivot. That is the first value, so no offset of the
 * data costs digits. In an exponential window the first value fades, so the pivot moves on. */
INLINE void add_value(bool decays, bool in_stds, window_moments *w, vec x, vec decay) {
    const mask is_present = x == x;
    const vec one = zero_unless(is_present, splat(1));
    x = infinity_to_nan(zero_unless(is_present, x));
    note_size(w, x);
    const mask is_empty = w->count == 0;
    const vec earlier = decays ? w->weight * decay : w->count;
    w->count += one;
    w->weight = earlier + one;
    const vec share = one / vmax(w->weight, splat(1));
    const vec kept = decays ? vselect(is_present, earlier * share, splat(1)) : 1 - share;
    if (decays && decay[0] == 0) {
        /* Only this much decay takes an infinity out of the window. */
        w->offset = zero_unless(~is_present, w->offset);
        w->spread = zero_unless(~is_present, w->spread);
        w->pivot = vselect(is_present, x, w->pivot);
    }
    if (!decays) w->pivot = vselect(is_empty, x, w->pivot);
    const vec deviation = (x - w->pivot) - w->offset;
    const vec step = share * deviation;
    const vec earlier_spread = w->spread;
    w->offset += step;
    w->spread = in_stds ? pool_stds(kept, w->spread, share, splat(0), deviation)
                        : kept * vfma(step, deviation, w->spread);
    if (in_stds && !decays)
        w->spread = mark_nonzero(w->spread, (earlier_spread > 0) | (is_present & (deviation != 0)));
    if (!decays) return;
    const mask follows = is_present & (earlier < MOST_WEIGHT_FOR_NEW_PIVOT);
    w->pivot = vselect(follows, x, w->pivot);
    w->offset = vselect(follows, -kept * deviation, w->offset);
    w->unbiased_divisor = kept * vfma(kept, w->unbiased_divisor, share + share);
    w->earlier_ratio *= vselect(is_empty, decay, kept);
}

INLINE window_moments load_window(bool in_stds, const fn_series_moments *from, int count) {
    window_moments w = empty_window();
    for (int i = 0; i < count; i++) {
        w.count[i] = from[i].count;
        w.pivot[i] = from[i].mean;
        w.offset[i] = from[i].mean_low;
        w.spread[i] = from[i].std;
        w.weight[i] = from[i].weight;
        w.unbiased_divisor[i] = from[i].unbiased_divisor;
    }
    note_size(&w, w.pivot);
    note_size(&w, w.spread);
    if (!in_stds) w.spread *= w.spread;
    return w;
}

INLINE void save_window(bool decays, bool in_stds, fn_series_moments *to, window_moments w,
                        mask lanes) {
    if (!in_stds) w.spread = vsqrt(w.spread);
    if (!decays) w.earlier_ratio = 1 / vmax(w.count, splat(1));
    for (int i = 0; i < LANES; i++)
        if (lanes[i])
            to[i] = (fn_series_moments){
                w.count[i], w.weight[i], w.earlier_ratio[i], w.unbiased_divisor[i],
                w.pivot[i], w.offset[i], w.spread[i]};
}
