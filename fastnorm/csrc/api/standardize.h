/* Scaling by a mean and a deviation that are known. */
#pragma once

#include "../paths/tiled/tiled.h"

/* Of y = (x / unit - mean) / std. */
typedef struct {
    const fastnorm_array *mean, *std;
    double unit;
} fn_standard;

/* Checks the arrays, and sets the job's view and recipe. The job reads `standard` when it runs. */
bool fn_describe_standardizing(fn_call *, fn_job *, const fn_arrays *, const fn_standard *standard);

/* Turns means and deviations into the mean and gain of x itself, in place. */
void fn_standard_coefficients(const fn_statistics_kernels *, double *mean, double *mean_low,
                              double *gain, double unit, int64_t count);
