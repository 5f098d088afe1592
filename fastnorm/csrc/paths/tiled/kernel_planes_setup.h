/* How the plane kernels walk: a bundle of rows at a time, through both panels at once. */
#pragma once

#include "../../kernels/sweeps/layout.h"
#include "kernel_planes.h"

/* The sweeps see the stored panel's rows, and reach the summed one's by a distance. */
INLINE void plan_planes(sweep_layout *w, fn_rows *r, const fn_tile *summed, const fn_tile *stored) {
    const fn_tile *p = stored ? stored : summed;
    r->moments = FN_SQUARES;
    r->activation = p->transform->function; /* no row is sampled ahead */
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
    w->x_distance = summed ? (address)summed->x.data - (address)p->x.data : (address)p->next;
    w->dy_distance = summed ? (address)summed->dy.data - (address)p->dy.data : 0;
}

/* How many rows of a panel are in the bundle. */
INLINE int rows_in_group(const sweep_layout *w, const fn_tile *optional) {
    return optional && optional->rows > w->summed
               ? (int)at_most(optional->rows - w->summed, w->group_rows)
               : 0;
}
