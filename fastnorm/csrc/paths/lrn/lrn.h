/* The path of local response norm, which divides each value by a power of the sum of squares over a
 * window of neighbouring channels.
 *
 * No statistic spans more than one position, so there is nothing to merge. A tile is all channels
 * of a few positions: its rows in NHWC, and its columns in NCHW. The kernel squares the tile into a
 * buffer with zeros around the channels, sums each window there, and applies the power. A position
 * whose squares would take that power out of float32's range is retried in float64. */
#pragma once

#include "../../core/work.h"

typedef struct {
    const fn_view *view;
    const fn_target *target;
    const fn_kernels *kernels; /* of float32, unless the data or the window needs float64 */
    const fn_kernels *f64;
    fn_axis channels, positions; /* taken out of the view */
    fn_lrn_tile tile;            /* the fields that all tiles share */
    int64_t tile_positions;      /* the most in one tile */
    int64_t tiles_along, tiles;  /* along the positions, and in all */
    fn_tasks tasks;
    fn_queue queue;
} fn_lrn_job;

extern const fn_path fn_lrn_path;
