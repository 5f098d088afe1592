/* How the plane kernels walk: a bundle of rows at a time, through both panels at once. */
#pragma once

#include "../../kernels/sweeps/layout.h"
#include "kernel_planes.h"

/* The sweeps see the stored panel's rows, and reach the summed one's by a distance. */
INLINE void plan_planes(row_walk *w, fn_rows *r, const fn_panel *summed, const fn_panel *stored) {
    const fn_panel *p = stored ? stored : summed;
    r->moments = FN_SQUARES, r->activation = p->formula->curve; /* no row is sampled ahead */
    r->negative_slope = p->formula->negative_slope;
    r->count = p->rows, r->width = p->width, r->traffic = p->traffic;
    r->x = p->x, r->dy = p->dy, r->y = p->y;
    r->weight = p->weight, r->bias = p->bias, r->parameter_type = REAL_TYPE;
    plan_walk(w, r, 1 + fn_reads_dy(p->operation));
    w->x_apart = summed ? (place)summed->x.data - (place)p->x.data : (place)p->next;
    w->dy_apart = summed ? (place)summed->dy.data - (place)p->dy.data : 0;
}

/* How many rows of a panel are in the bundle. */
INLINE int bundled(const row_walk *w, const fn_panel *optional) {
    return optional && optional->rows > w->summed
               ? (int)at_most(optional->rows - w->summed, w->size)
               : 0;
}
