/* What the forward and backward plane kernels share. Each walks two tiles at once, a group of rows
 * at a time: it sums the rows of one tile while it stores those of the other. */
#pragma once

#include "../../kernels/sweeps/layout.h"
#include "kernel_planes.h"

/* Describes the tiles in the form that the sweeps expect. `r` has the stored tile's rows, and the
 * summed tile's are at a fixed byte offset from them. With no summed tile, x_distance leads to the
 * data that is summed next, which a sweep with an activation prefetches. */
INLINE void plan_planes(sweep_layout *w, fn_rows *r, const fn_tile *summed, const fn_tile *stored) {
    const fn_tile *p = stored ? stored : summed;
    r->moments = FN_SQUARES; /* turns off sampling, since the driver supplies the pivots */
    r->activation = p->transform->function;
    r->negative_slope = p->transform->negative_slope;
    r->count = p->rows;
    r->width = p->width;
    r->cache_policy = p->cache_policy;
    r->x = p->x;
    r->dy = p->dy;
    r->y = p->y;
    r->weight = p->weight;
    r->bias = p->bias;
    r->parameter_type = REAL_TYPE;
    lay_out_sweep(w, r, 1 + fn_reads_dy(p->operation));
    w->x_distance =
        summed ? (address)summed->x.data - (address)p->x.data : (address)p->next_block_bytes;
    w->dy_distance = summed ? (address)summed->dy.data - (address)p->dy.data : 0;
}

/* How many of the tile's rows are in the current group. */
INLINE int rows_in_group(const sweep_layout *w, const fn_tile *optional) {
    return optional && optional->rows > w->summed
               ? (int)at_most(optional->rows - w->summed, w->group_rows)
               : 0;
}
