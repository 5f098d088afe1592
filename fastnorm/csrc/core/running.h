/* The running statistics of batch and switchable norm. */
#pragma once

#include "passes.h"

bool fn_check_running(fn_call *, const fastnorm_running *, int64_t channels, bool backward);

/* Moves `count` channels toward the batch's mean and variance. Returns a warning if any stayed,
 * unless the optional `counts` says that it had too few. */
fastnorm_status fn_update_running(const fn_kernels *f64, const fastnorm_running *, int64_t first,
                                  int64_t count, const double *mean, const double *var,
                                  const double *counts);

/* Sets a block's mean, m2 and gain from the running statistics, for inference. */
void fn_read_running(fn_block *, const fastnorm_running *, double eps);
