/* The short path: norms, scalings and statistics over slices under 32 elements, and group norm over
 * planes that small.
 *
 * A horizontal sum would cost more than such a slice's elements do. So a block of slices is
 * transposed into scratch, where each slice is one column of a matrix, and so one lane of a vector.
 * Sums, roots and parameters are then plain vector arithmetic down the rows, and the results are
 * transposed back. The kernel makes three passes: the mean, the squared deviations from it, and the
 * results.
 *
 * short.c cuts the slices into blocks and shares those among tasks. block.c runs one block, and
 * transfer.c moves its values. */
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

    /* A block is a rectangle of slices on the two innermost kept axes, which are taken out of the
     * view. Each pair has the inner axis first. */
    fn_axis grid[2];
    int64_t block_extent[2], blocks_along[2];
    int64_t blocks;
    int64_t pitch; /* the elements from row to row of a matrix in scratch */

    /* For each array, the offset of each element within a slice, and how many at a time are
     * adjacent. */
    int64_t *positions[FN_ARRAYS];
    int64_t runs[FN_ARRAYS];
    /* The bytes from each position to the next, if they are evenly spaced and the slices lie side
     * by side. Otherwise 0. */
    int64_t row_strides[FN_ARRAYS];

    int64_t chunks; /* runs of blocks: see gradient_sums.h */
    fn_gradient_sums gradients;
    fn_tasks tasks;
    fn_queue queue;
    atomic_int *status; /* in scratch: a warning of `passes` */
} fn_short_job;

extern const fn_path fn_short_path;
