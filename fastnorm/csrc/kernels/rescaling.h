/* Support for float64 data whose squares would leave float64's range, as those of 1e-170 or 1e170
 * do.
 *
 * Such a slice is multiplied by a power of two, which is exact, and goes through the usual kernels
 * again. Its true sum of squared deviations, `m2`, still does not fit a double. So `m2` has a
 * second form: a negative value is minus the biased standard deviation, which always fits. The
 * functions here are scalar, since they run once for each such slice. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>

/* The safe range of a sum of squares. Above the lower limit, the rounding of subnormal squares is
 * negligible. Below the upper one, a few such sums can be added without overflow. */
#define FN_LEAST_SQUARES 0x1p-960
#define FN_MOST_SQUARES 0x1p1000

/* Whether both m2 and the variance m2 / count are in the safe range. The count is a sum of weights,
 * and may be of any size. */
static inline bool fn_squares_fit(double m2, double count) {
    return m2 >= FN_LEAST_SQUARES * (count > 1 ? count : 1) &&
           m2 <= FN_MOST_SQUARES * (count < 1 ? count : 1);
}

/* The power of two that brings `size` nearest to [1, 2), and is itself a normal number. */
static inline double fn_factor_for(double size) {
    return ldexp(1, -ilogb(fmin(fmax(size, DBL_MIN), 0x1p1022)));
}

/* The rescaling factor for a slice with this minimum and maximum. It is 1 if either is NaN or
 * infinite, since no factor helps then. */
static inline double fn_factor_for_values(double least, double most, double eps) {
    if (!isfinite(least) || !isfinite(most)) return 1;
    return fn_factor_for(fmax(fmax(-least, most), sqrt(eps)));
}

/* The rescaling factor for finite extremes, and weights that sum to `count`. Including the fourth
 * root of the count keeps both the sum of the squares and their mean in range. */
static inline double fn_factor_for_sums(double least, double most, double count) {
    return fn_factor_for(fmax(-least, most) * sqrt(sqrt(count)));
}

/* Whether the coefficients of (x - mean) * gain + shift are safe in float32, or in float64. The
 * limits on the mean ensure that the difference cannot overflow. */
#define FN_MOST_F32_MEAN 0x1p102
#define FN_MOST_F64_MEAN 0x1p960

static inline bool fn_fits_f32_coefficients(double mean, double gain, double shift) {
    const double size = fabs(gain);
    return size <= FLT_MAX && (size >= FLT_MIN || size == 0) && fabs(shift) <= FLT_MAX &&
           fabs(mean) <= FN_MOST_F32_MEAN;
}

static inline bool fn_fits_f64_coefficients(double mean, double gain) {
    return fabs(gain) >= 0x1p-1000 && fabs(gain) <= 0x1p1000 && fabs(mean) <= FN_MOST_F64_MEAN;
}

/* The rescaling factor that takes a gain to about 1, unless the mean would then overflow. */
static inline double fn_factor_for_gain(double mean, double gain) {
    return gain == 0 ? 1 : fn_factor_for(fmax(1 / fabs(gain), fabs(mean) * 0x1p-1000));
}

/* hypot for a, b >= 0. That of the C library differs in its last bit between systems. */
static inline double fn_hypot(double a, double b) {
    const double factor = fn_factor_for(fmax(a, b));
    return sqrt((a * factor) * (a * factor) + (b * factor) * (b * factor)) / factor;
}

/* The m2 of `count` values with this standard deviation, in whichever form fits. */
static inline double fn_m2_of_std(double std, double count) {
    const double m2 = std * count * std;
    return std == 0 || fn_squares_fit(m2, count) ? m2 : -std;
}

/* The m2 of values whose own m2 is given after they were multiplied by `factor`. */
static inline double fn_unscaled_m2(double m2, double count, double factor) {
    return fn_m2_of_std(sqrt(m2 / count) / factor, count);
}

/* The next three take an m2 of either form. This one is the biased standard deviation. */
static inline double fn_std_of_m2(double m2, double count) {
    return m2 < 0 ? -m2 : sqrt(m2) / sqrt(count);
}

/* The sum of squared deviations divided by `divisor`. The result may overflow or underflow. */
static inline double fn_variance_of_m2(double m2, double count, double divisor) {
    return m2 < 0 ? m2 * (count / divisor) * m2 : m2 / divisor;
}

/* sqrt(variance + eps), computed without forming a variance that may be out of range. */
static inline double fn_spread_of_m2(double m2, double count, double divisor, double eps) {
    return fn_hypot(fn_std_of_m2(m2, count) * sqrt(count / divisor), sqrt(eps));
}

/* 1 / spread, or NaN if the spread is infinite or so small that its inverse would overflow. */
static inline double fn_invert_spread(double spread) {
    return spread > 0x1p-1024 && spread <= DBL_MAX ? 1 / spread : NAN;
}
