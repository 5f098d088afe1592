/* The elementwise path: standardizing by known statistics, or its inverse, where only a few
 * elements share each mean and standard deviation.
 *
 * Working out coefficients for each slice would then cost more than applying them. So the
 * statistics are broadcast to x's shape, and one loop reads them beside x. It gives the tiled
 * path's bits, so a sample gets the same result alone as in a batch. */
#pragma once

#include "../../core/work.h"

typedef struct {
    const fn_view *view;
    fn_standardization standardization;
    fn_transform transform; /* none, or FN_CLIP */
    const fn_target *target;
    const fn_kernels *kernels;
    fastnorm_type statistics_type; /* in which the kernel reads them */

    /* The elements, in x's memory order, are a stack of matrices. Each is cut into tiles. */
    int64_t rows, width;
    int64_t tile_rows, tile_width;
    int64_t tiles_down, tiles_across, tiles;
    fn_tasks tasks;
    fn_queue queue;
} fn_elementwise_job;

extern const fn_path fn_elementwise_path;
