/* The nonlinear path: the quantile and power transforms, which map each column of a table by a
 * function of its own.
 *
 * A kernel takes a run of one column in float64, so staging transposes a tile of columns on its way
 * in and out. To fit a power, a task keeps the logarithms of one column in scratch, and searches
 * there.
 */
#pragma once

#include <stdatomic.h>

#include "../../core/work.h"

typedef struct {
    fn_nonlinear operation;
    const fn_view *view;
    const fn_sparse *matrix;
    const fn_target *target;
    /* A tile has `piece` elements of each of `block` columns. */
    int64_t block, piece;
    int64_t units; /* tiles, or else columns */
    fn_tasks tasks;
    fn_queue queue;
    atomic_bool has_no_inverse;
} fn_nonlinear_job;

extern const fn_path fn_nonlinear_path;
