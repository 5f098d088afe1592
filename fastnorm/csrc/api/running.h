/* The running statistics of batch and switchable norm. */
#pragma once

#include "../core/array.h"

bool fn_check_running(fn_call *, const fastnorm_running *, int64_t channels, bool backward);

/* Moves `count` channels toward the batch's mean and variance. Returns a warning if any stayed,
 * unless the optional `counts` says that it had too few. */
fastnorm_status fn_move_running(const fn_kernels *f64, const fastnorm_running *, int64_t first,
                                int64_t count, const double *mean, const double *var,
                                const double *counts);
