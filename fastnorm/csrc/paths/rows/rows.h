/* The row path: norms, scalings and statistics over rows of adjacent elements.
 *
 * A row is short enough to stay in the cache between its two passes, so one task does all of it,
 * and there is nothing to merge. The first pass sums deviations from a pivot and their squares. The
 * second stores (x - mean) * rstd * weight + bias. Backward, the first pass sums dy * weight and
 * its product with the normalized x. The second stores dx, and adds the row to dweight and dbias.
 *
 * rows.c shares the rows among tasks, block.c stages a block of them, and pass.c calls the kernels.
 */
#pragma once

#include "../../core/gradient_sums.h"
#include "../../core/work.h"

typedef struct {
    const fn_norm *norm;
    const fn_passes *passes; /* only for a statistic, whose norm has no y */
    const fn_view *view;
    fn_transform transform;
    const fn_target *target;
    const fn_kernels *kernels; /* of float32, unless the data needs float64 */
    const fn_kernels *f64;
    fn_cache_policy cache_policy;

    int64_t width;
    const fn_axis *along; /* a row, or its innermost axis if it has several */
    const fn_axis *axes;  /* from row to row, innermost first */

    /* The bytes between the parameters of consecutive rows. Unless `period` is 0, they start again
     * after that many rows. */
    int64_t parameter_strides[2], period;
    bool shares_parameters; /* so many rows take each that a copy of it pays */

    bool has_row_weights;           /* the weight is one number for each row, as in weight norm */
    bool has_elementwise_gradients; /* dweight or dbias varies along a row */
    bool adds_in_kernel;            /* the kernel has a loop for x + residual in these types */
    bool streams_sum;               /* x + residual bypasses the cache */
    bool measures_first;            /* a backward call was given no statistics */
    bool buffers_stats;             /* the kernel cannot use the caller's statistics in place */
    unsigned packed;        /* a bit for each operand whose rows the kernel cannot use in place */
    int64_t block_rows;     /* the most that the kernel gets at a time */
    int64_t converted_rows; /* the most that are converted at a time */

    /* A set is the rows that add into the same elements of dweight and dbias. Without gradients,
     * each row is a set. Each set is cut into chunks: see gradient_sums.h. */
    int64_t set_rows, chunks;
    fn_gradient_sums gradients;
    fn_tasks tasks;
    fn_queue queue;
    atomic_int *status; /* in scratch: a warning of `passes` */
} fn_rows_job;

extern const fn_path fn_rows_path;

/* The unchecked arguments of a layer or RMS norm. Those that it does not have are NULL. */
typedef struct {
    fn_operation moments;
    double eps;
    const fastnorm_array *x, *weight, *bias, *y, *residual, *sum;
    const fastnorm_stats *stats;
    const fn_quantized_runs *quantized; /* in place of y, and already checked */
} fn_few_rows;

/* This names every member, since the compiler would otherwise clear them all first, and slowly. */
FN_INLINE fn_few_rows fn_few_rows_of(fn_operation moments, const fastnorm_array *x,
                                     const fastnorm_array *weight, const fastnorm_array *bias,
                                     double eps, const fastnorm_array *y) {
    return (fn_few_rows){.moments = moments,
                         .eps = eps,
                         .x = x,
                         .weight = weight,
                         .bias = bias,
                         .y = y,
                         .residual = NULL,
                         .sum = NULL,
                         .stats = NULL,
                         .quantized = NULL};
}

/* Normalizes a few dense rows, with no plan, scratch or threads. Returns false, with nothing
 * written, for any other call, for bad arguments, and if it cannot retry a row. It also returns
 * true once it has answered a workspace query, or found the workspace too short. */
bool fn_run_one_group(fn_call *, const fn_few_rows *, uint64_t reduced_axes);
