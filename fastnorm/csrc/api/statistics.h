/* What statistics and feature scaling share. */
#pragma once

#include "../paths/tiled/tiled.h"

extern const char *const FN_STATISTICS_NAMES[FN_ARRAYS];

/* Runs the job under the call's NaN policy, once its weights are known to be valid. */
void fn_execute_screened(fn_call *, fn_job *);

bool fn_check_ddof(fn_call *, double ddof);
bool fn_check_moments(fn_call *, const fastnorm_moments *, int64_t slices);

/* Reads the block's share of the caller's moments. */
void fn_read_moments(const fn_job *, fn_block *, const fastnorm_moments *, int contents);

/* From the block's record; each result is optional. NaN and a warning where too few values are. */
void fn_find_spreads(const fn_job *, fn_block *, double ddof, double eps, double *var, double *std);
