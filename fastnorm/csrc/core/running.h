/* The running statistics of batch and switchable norm. */
#pragma once

#include "passes.h"

bool fn_check_running(fn_call *, const fastnorm_running *, int64_t channels, bool backward);

/* Moves the statistics of `count` channels toward the batch's. A channel stays as it is if that
 * would make it infinite or NaN, which returns a warning. It stays without a warning if the
 * optional `counts` shows that it had too few values. Those three arrays are padded. */
fastnorm_status fn_update_running(const fn_table *f64, const fastnorm_running *, int64_t first,
                                  int64_t count, const double *mean, const double *var,
                                  const double *counts);

/* Sets a block's mean, m2 and gain from the running statistics, for inference. */
void fn_read_running(fn_block *, const fastnorm_running *, double eps);
