/* The description of moving windows along the one reduced axis of a view, and of what is wanted of
 * each. The results are the view's FN_Y, and the variance borrows the place of FN_SUM. */
#pragma once

#include "../private.h"

typedef enum {
    FN_ROLLING,
    FN_EXPANDING,  /* all earlier values */
    FN_EXPONENTIAL /* the same, with weights that decay */
} fn_window_kind;

typedef enum { FN_WINDOW_ZSCORE, FN_WINDOW_CENTRED, FN_WINDOW_MEAN_VAR } fn_window_result;

typedef struct {
    fn_window_kind kind;
    int64_t before, after; /* the elements of a rolling window on either side of its own */
    double rate;           /* each step multiplies the earlier weights by exp(-rate) */

    fn_window_result result;
    double min_count; /* at least 1 */
    double ddof, eps;
    fastnorm_interval limits;

    /* These have an element for each series, and do not apply to rolling windows. */
    const fn_series_moments *earlier; /* optional: of what came before the array */
    fn_series_moments *totals; /* optional: receives those of the array, as the only result */
} fn_windows;
