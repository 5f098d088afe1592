/* The row path: layer, RMS and weight norm over rows of adjacent elements.
 *
 * A row is short enough to stay in the cache between its two passes, so one task does all of it,
 * and there is nothing to merge. The first pass sums deviations from a pivot and their squares. The
 * second stores (x - mean) * rstd * weight + bias. The kernel pipelines the two: one sweep sums a
 * later row while it stores this one. Backward, the first pass sums dy * weight and its product
 * with the normalized x. The second stores dx, and adds the row to dweight and dbias.
 *
 * rows.c shares the rows among tasks, block.c stages a block of them, and pass.c calls the kernel.
 */
#pragma once

#include "../../core/gradient_sums.h"
#include "../../core/work.h"

typedef struct {
    const fn_norm *norm;
    const fn_view *view;
    const fastnorm_options *options;
    const fn_target *target;
    const fn_kernels *kernels; /* of float32, unless the data needs float64 */
    const fn_kernels *f64;
    fn_cache_policy cache_policy;

    int64_t width;
    const fn_axis *along; /* a row */
    const fn_axis *axes;  /* from row to row, innermost first */

    bool has_row_weights;           /* the weight is one number for each row, as in weight norm */
    bool has_elementwise_gradients; /* dweight or dbias varies along a row */
    bool adds_in_kernel;    /* the kernel adds the residual, since all arrays have one type */
    bool measures_first;    /* a backward call was given no statistics */
    bool buffers_stats;     /* the kernel cannot use the caller's statistics in place */
    unsigned packed;        /* a bit for each operand whose rows the kernel cannot use in place */
    int64_t block_rows;     /* the most that the kernel gets at a time */
    int64_t converted_rows; /* the most that are converted at a time */

    /* A set is the rows that add into the same elements of dweight and dbias. Without gradients,
     * each row is a set. Each set is cut into chunks: see gradient_sums.h. */
    int64_t set_rows, chunks;
    fn_gradient_sums gradients;
    fn_tasks tasks;
    fn_queue queue;
} fn_rows_job;

extern const fn_path fn_rows_path;

/* Layer or RMS norm of one dense row, with the bits of the row path but no plan, scratch or
 * threads. Returns false, with nothing written, for any other call, for an error, and for a row to
 * retry. */
bool fn_run_one_row(fn_operation moments, const fastnorm_array *x, uint64_t reduced_axes,
                    const fastnorm_array *weight, const fastnorm_array *bias, double eps,
                    const fastnorm_array *y, const fastnorm_stats *, const fastnorm_options *);
