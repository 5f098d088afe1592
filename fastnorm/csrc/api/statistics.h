/* What the statistics and the feature scalings share. */
#pragma once

#include "../dispatch.h"

extern const char *const fn_statistics_names[FN_ARRAYS];

/* Reserves the workspace. It then reads the optional weights, and x under FASTNORM_NAN_RAISE, so
 * that an error in their values leaves the results unwritten. */
bool fn_reserve_and_validate(fn_call *, int64_t bytes, const fastnorm_array *x,
                             const fastnorm_array *weights);

/* fn_dispatch, after that validation. */
void fn_validate_and_dispatch(fn_call *, const fn_work *);

/* The same for passes, under the call's NaN policy. The optional `norm` says the same work as a
 * norm, which holds only where every element counts once. */
void fn_dispatch_passes(fn_call *, fn_view *, fn_passes, const fn_norm *norm);

/* The norm of passes that only measure. */
extern const fn_norm fn_measuring_norm;

bool fn_check_ddof(fn_call *, double ddof);
bool fn_check_moments(fn_call *, const fastnorm_moments *, int64_t slices);

/* Sets a block's statistics from the caller's moments: FN_HAS_MOMENTS or FN_HAS_EXTREMES. */
void fn_read_moments(fn_block *, const fastnorm_moments *, int contents);

/* Finds variances and standard deviations from a block's statistics. Each result is optional. A
 * slice with no more than ddof values gives NaN and a warning. */
void fn_find_variances(fn_block *, double ddof, double eps, double *var, double *std);
