/* Merges the moments of two runs of a series. This is scalar, since it runs once for each block. */
#pragma once

#include "../kernels/rescaling.h"
#include "../private.h"
#include "call.h"

#define FN_NO_MOMENTS ((fn_series_moments){.earlier_ratio = 1})

/* The factor by which so many steps multiply the earlier weights. */
static inline double fn_decay_over(const fn_target *target, double rate, int64_t steps) {
    if (rate == 0 || steps == 0) return 1;
    double values[FN_PADDING] = {-rate * (double)steps};
    target->f64->statistics.exponentiate(values, 1);
    return values[0];
}

/* Chan's formula, in standard deviations. A part without a share must not set the scale. */
static inline double fn_pooled_std(double share_a, double a, double share_b, double b,
                                   double distance) {
    a *= share_a > 0;
    distance *= share_a > 0;
    const double size = a + b + fabs(distance);
    const bool is_safe = size == 0 || (size > 0x1p-200 && size < 0x1p200);
    const double factor = is_safe ? 1 : fn_factor_for(size);
    a *= factor;
    b *= factor;
    distance *= factor;
    const double std = sqrt(share_a * (a * a + share_b * distance * distance) + share_b * b * b);
    return is_safe ? std : isfinite(size) ? std / factor : NAN;
}

/* `b` follows `a`, and its steps multiply the earlier weights by `decay`. With an infinite rate,
 * nothing of `a` is left, not even an infinity. */
static inline fn_series_moments fn_join_series(fn_series_moments a, fn_series_moments b,
                                               double decay, double rate) {
    const double count = a.count + b.count;
    const double weight = a.weight * decay + b.weight;
    if (a.count == 0 || b.count == 0 || rate == INFINITY) {
        fn_series_moments only = b.count == 0 ? a : b;
        only.count = count;
        only.weight = weight;
        only.earlier_ratio = a.count == 0 ? a.earlier_ratio * b.earlier_ratio : a.earlier_ratio;
        return only;
    }
    const double a_over_b = a.weight * b.earlier_ratio;
    const double share_b = 1 / (1 + a_over_b);
    const double share_a = a_over_b * share_b;
    const double distance = (b.mean - a.mean) + (b.mean_low - a.mean_low);
    /* The heavier part's mean moves the least. Knuth's two-sum keeps the rounding error. */
    const double start = a_over_b > 1 ? a.mean : b.mean;
    const double step =
        a_over_b > 1 ? a.mean_low + share_b * distance : b.mean_low - share_a * distance;
    const double mean = start + step;
    const double moved = mean - start;
    double std = fn_pooled_std(share_a, a.std, share_b, b.std, distance);
    /* Without decay, only constant data may have a deviation of 0. */
    if (std == 0 && rate == 0 && (a.std || b.std || distance)) std = DBL_TRUE_MIN;
    return (fn_series_moments){.count = count,
                               .weight = weight,
                               .earlier_ratio = a.earlier_ratio * share_a,
                               .unbiased_divisor =
                                   share_a * (share_a * a.unbiased_divisor + 2 * share_b) +
                                   share_b * share_b * b.unbiased_divisor,
                               .mean = mean,
                               .mean_low = (start - (mean - moved)) + (step - moved),
                               .std = std};
}
