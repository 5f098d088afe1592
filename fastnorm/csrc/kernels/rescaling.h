/* Float64 data whose squares would leave float64's range, as those of 1e-170 or 1e170 do.
 *
 * Such a slice is multiplied by a power of two, which changes no digit, and goes through the usual
 * kernels again. Its sum of squared deviations still fits no double. So in place of that, `m2`
 * holds minus the root of their mean, which always fits. The functions here are scalar, since they
 * run once for each such slice. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "../names.h"

/* Between these, subnormal squares cannot show in a sum, nor can a few such sums overflow. */
#define FN_LEAST_SQUARES 0x1p-960
#define FN_MOST_SQUARES 0x1p1000

/* The count is a sum of weights, and may be of any size. The variance must be in range too. */
static inline bool fn_squares_fit(double m2, double count) {
    return m2 >= FN_LEAST_SQUARES * (count > 1 ? count : 1) &&
           m2 <= FN_MOST_SQUARES * (count < 1 ? count : 1);
}

/* The power of two that brings `size` nearest to [1, 2), and is itself a normal number. */
static inline double fn_factor_for(double size) {
    return ldexp(1, -ilogb(fmin(fmax(size, DBL_MIN), 0x1p1022)));
}

/* For a slice with these extremes. NaN or infinity spoils it at any scale, so then it is 1. */
static inline double fn_factor_for_values(double least, double most, double eps) {
    if (!isfinite(least) || !isfinite(most)) return 1;
    return fn_factor_for(fmax(fmax(-least, most), sqrt(eps)));
}

/* For finite extremes, and weights that sum to `count`. Its fourth root keeps both the sum of the
 * squares and their mean in range. */
static inline double fn_factor_for_sums(double least, double most, double count) {
    return fn_factor_for(fmax(-least, most) * sqrt(sqrt(count)));
}

/* The hypot of C libraries differs in its last bit from one to another. */
static inline double fn_hypot(double a, double b) {
    const double factor = fn_factor_for(fmax(a, b));
    return sqrt((a * factor) * (a * factor) + (b * factor) * (b * factor)) / factor;
}

/* The m2 of `count` values with this standard deviation, in whichever form fits. */
static inline double fn_m2_of_std(double std, double count) {
    const double m2 = std * count * std;
    return std == 0 || fn_squares_fit(m2, count) ? m2 : -std;
}

/* The next three take an m2 of either form. This one is the biased standard deviation. */
static inline double fn_std_of_m2(double m2, double count) {
    return m2 < 0 ? -m2 : sqrt(m2) / sqrt(count);
}

/* The sum of squares over `divisor`, which may overflow or underflow. */
static inline double fn_variance_of_m2(double m2, double count, double divisor) {
    return m2 < 0 ? m2 * (count / divisor) * m2 : m2 / divisor;
}

/* The root of that variance plus eps. */
static inline double fn_spread_of_m2(double m2, double count, double divisor, double eps) {
    return fn_hypot(fn_std_of_m2(m2, count) * sqrt(count / divisor), sqrt(eps));
}

/* NaN where the inverse would overflow, or be a subnormal number with too few digits. */
static inline double fn_invert_spread(double spread) {
    return spread > 0x1p-1024 && spread <= DBL_MAX ? 1 / spread : NAN;
}
