/* The contract of the row kernels, whose slices are rows of adjacent elements.
 *
 * A kernel does ordinary rows only. If a row would overflow or underflow its type, or holds NaN,
 * the kernel flags it for a retry (see core/retry.h). It then leaves that row's results and the
 * gradients untouched. */
#pragma once

#include "../table.h"

/* From this length on, the stores of a row are aligned to the cache lines of y. */
enum { FN_LONG_ROW_BYTES = 1536 };

/* Arrays with a value for each row. A forward kernel fills those that are not NULL. A backward one
 * reads `rstd`, and for FN_DEVIATIONS also `mean` and the optional `mean_low`. */
typedef struct {
    double *mean;
    double *mean_low; /* what rounding took from the mean */
    double *var, *rstd;
} fn_row_stats;

/* The partial sums of dweight and dbias. Each array is scratch with a real for each position, and
 * starts as zeros. After `accumulate_row_gradients` the sums are in `totals`, which is NULL for a
 * gradient that is not wanted. */
struct fn_row_gradients {
    void *subtotals[2], *totals[2];
    int64_t pending_rows; /* that are in the subtotals, but not yet in the totals */
};

struct fn_rows {
    fn_operation moments; /* FN_DEVIATIONS, FN_SQUARES or FN_MAGNITUDES */
    int32_t activation;
    double negative_slope;
    int64_t count, width;
    /* All three have one type: `real`, or a half type in a float32 kernel. y may be x or dy.
     * Without y, a forward kernel only measures. */
    fn_matrix x, dy, y;
    /* Optional, forward, and of that type too. Their sum is first stored as x, even in flagged
     * rows. */
    fn_matrix addends[2];
    /* Optional, with an element for each position. A bias needs FN_DEVIATIONS. */
    const void *weight, *bias;
    fastnorm_type parameter_type; /* `real`; for `one_row` with a weight, x's type will do too */
    fn_cache_policy cache_policy;
    /* var = variance_factor * the sum of squared deviations, and rstd = 1 / sqrt(var + eps). For
     * FN_MAGNITUDES, rstd is 1 over their sum. */
    double variance_factor, eps;
    fn_row_stats stats;
    const double *row_weights;    /* optional scratch, with one weight for each row */
    double *row_weight_gradients; /* optional scratch, which a backward kernel fills */
    fn_row_gradients *gradients;  /* optional */
    bool is_last_try;  /* a float64 kernel then flags nothing, and a row out of range gives NaN */
    bool *needs_retry; /* a flag for each row, which starts as false */
};

/* How many elements of a row of y come before its aligned stores. */
static inline int64_t fn_row_head(const void *y, int64_t width, int64_t element_bytes) {
    return width * element_bytes < FN_LONG_ROW_BYTES
               ? 0
               : (int64_t)(-(uintptr_t)y % 64) >> __builtin_ctzll(element_bytes);
}
