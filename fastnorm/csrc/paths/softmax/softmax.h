/* The softmax path: softmax and its logarithm over any axes, forward and backward.
 *
 * The view is arranged so that the data is a stack of matrices, whose slices are either all rows or
 * all columns. Staging makes up for any other memory order, and so transposes short rows into
 * columns. A tile has a few whole slices if they fit the cache. One call of the kernel then finds
 * their maxima, sums their exponentials and stores them.
 *
 * Longer slices are cut into pieces, and take two parallel loops. The first measures each piece.
 * Their sums are rescaled to the slice's maximum and merged, and the second loop stores. */
#pragma once

#include "../../core/work.h"
#include "../../kernels/flat.h"

typedef struct {
    const fn_view *view;
    fn_softmax softmax;
    const fn_target *target;
    const fn_kernels *kernels;

    bool by_row;
    int64_t matrix_slices, matrices;
    /* A tile has up to `tile_slices` slices of one matrix, and `piece` elements of each. */
    int64_t tile_slices, piece;
    int64_t tiles_across, pieces;
    /* If there are several pieces: FN_SOFTMAX_SUMS arrays for each, with a value for each slice. */
    double *sums;
    bool measures, stores; /* what the current parallel loop does */
    fn_tasks tasks;
    fn_queue queue;
} fn_softmax_job;

extern const fn_path fn_softmax_path;

/* Sets `by_row` and `piece`, and runs the flat kernel of that instruction set. */
void fn_run_flat_softmax(int32_t isa, fn_flat_softmax *);
