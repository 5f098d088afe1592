/* The contract of the row kernels, whose slices are rows of adjacent elements.
 *
 * A narrow kernel takes ordinary rows only. Where float32 would overflow or underflow, or a value
 * is NaN, it hands the row back with its results and the gradients untouched. A wide one does so
 * where float64 would, unless it is told to take all.
 */
#pragma once

#include "../table.h"

/* From this length on, a row's stores start on a cache line of y. */
enum { FN_LONG_ROW_BYTES = 1536 };

/* A value for each row. A forward kernel fills those that are not NULL. A backward one reads
 * `rstd`, and for FN_DEVIATIONS `mean` and the optional `mean_low`. */
typedef struct {
    double *mean, *mean_low, *var, *rstd;
} fn_row_stats;

/* The gradients of weight and bias so far. Each array is scratch with a real for each position,
 * and starts as zeros. Once settled, the sums are in `totals`, which is NULL for one not wanted. */
struct fn_row_gradients {
    void *subtotals[2], *totals[2];
    int64_t pending_rows; /* rows in the chains */
};

struct fn_rows {
    fn_operation moments; /* FN_DEVIATIONS, FN_SQUARES or FN_MAGNITUDES */
    int32_t activation;
    double negative_slope;
    int64_t count, width;
    /* Of one type: `real`, or a half type in a narrow kernel. y may be x or dy. Without y, a
     * forward kernel only measures. */
    fn_matrix x, dy, y;
    /* Optional, forward, of that type too. Their sum is first stored as x, for every row. */
    fn_matrix addends[2];
    /* Optional, with an element for each position. They are reals, or else for `one_row`, if there
     * is a weight, of x's type. A bias needs FN_DEVIATIONS. */
    const void *weight, *bias;
    fastnorm_type parameter_type;
    fn_cache_policy cache_policy;
    /* var = share * the sum of squared deviations, and rstd = 1 / sqrt(var + eps). For
     * FN_MAGNITUDES it is 1 over their sum. */
    double share, eps;
    fn_row_stats stats;
    const double *factors; /* optional: a weight for each row, in scratch */
    double *dots;          /* optional, backward: receives the gradient of each factor */
    fn_row_gradients *gradients;
    bool takes_all;    /* for a wide kernel: a row out of its range gives NaN */
    int32_t *to_retry; /* receives the numbers of those rows, in order */
};

/* How many elements of a row of y come before its aligned stores. */
static inline int64_t fn_row_head(const void *y, int64_t width, int64_t element_bytes) {
    return width * element_bytes < FN_LONG_ROW_BYTES
               ? 0
               : (int64_t)(-(uintptr_t)y % 64) >> __builtin_ctzll(element_bytes);
}
