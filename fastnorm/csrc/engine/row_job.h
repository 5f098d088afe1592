/* A norm whose slices are rows of adjacent elements. It has no plan, tiles or merges: each task
 * gives runs of whole rows to a row kernel. */
#pragma once

#include "../kernels/rows.h"
#include "view.h"

typedef struct {
    /* Set by the operation. */
    const fn_arrays *arrays;
    fn_operation moments;
    int32_t activation;
    bool backward, adds_residual;
    bool by_length; /* divides by the row's length as a vector; a weight may be one for each row */
    double eps;
    const fastnorm_stats *stats; /* optional: written by a forward call, read by a backward one */
    /* Set by fn_find_dense_rows or fn_find_rows. */
    int64_t count;
    bool narrow;
    fn_axis along;             /* a row */
    fn_axis *axes;             /* from row to row, innermost first */
    int32_t rank;              /* of those, at least 1 */
    fn_axis single;            /* `axes`, where there is no view */
    const fn_view *reordering; /* if the slices lie in another order than the caller numbers them */
} fn_row_job;

/* For a forward call on dense arrays of one type, over their last axes: it checks no more than it
 * must. False says nothing about the arguments. */
bool fn_find_dense_rows(fn_row_job *, uint64_t reduced_axes);

/* For any checked view. False if the general engine must take it. */
bool fn_find_rows(fn_row_job *, fn_view *);

void fn_run_rows(fn_call *, fn_row_job *);
