/* Private to the quantile path: selection. */
#pragma once

#include <stdint.h>

/* Reorders values that hold no NaN, so that each of these ascending ranks has the value that
 * sorting would put there. */
void fn_select_ranks(double *values, int64_t length, const int64_t *ranks, int count);
