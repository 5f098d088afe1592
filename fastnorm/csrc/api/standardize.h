/* Scaling by a mean and a standard deviation that are known. */
#pragma once

#include "../dispatch.h"

/* The arguments of y = (x / unit - mean) / std. */
typedef struct {
    const fastnorm_array *mean, *std;
    double unit;
    int64_t to_mean_low;           /* see fn_standardization; it needs a unit of 1 */
    const fastnorm_interval *clip; /* optional */
} fn_standard;

/* Checks the arrays and builds their view. The mean is its FN_BIAS, and the standard deviation its
 * FN_WEIGHT. */
bool fn_view_standard(fn_call *, fn_view *, const fn_arrays *, const fn_standard *);

/* The passes read `standard` when they run. */
fn_passes fn_standard_passes(const fn_standard *standard);

/* Turns means and deviations, in place, into the mean and gain that apply to x itself. */
void fn_standard_coefficients(const fn_statistics_kernels *, double *mean, double *mean_low,
                              double *gain, double unit, int64_t count);
