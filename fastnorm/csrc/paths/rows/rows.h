/* A norm whose slices are rows of adjacent elements. It has no plan, tiles or merges: each task
 * gives runs of whole rows to a row kernel. */
#pragma once

#include "../../core/norm.h"
#include "../../kernels/sweeps/arguments.h"
#include "../short/thresholds.h"
#include "thresholds.h"

typedef struct {
    /* Set by the operation. */
    const fn_arrays *arrays;
    fn_slice_norm norm;
    /* Set by fn_find_dense_rows or fn_find_rows. */
    int64_t count;
    bool f32;
    fn_axis along;       /* a row */
    fn_axis *axes;       /* from row to row, innermost first */
    int32_t rank;        /* of those, at least 1 */
    fn_axis single;      /* `axes`, where there is no view */
    const fn_view *view; /* NULL for dense rows */
} fn_row_job;

/* Layer or RMS norm of one dense row. False, with nothing written, for any other call, for an
 * error, and for an unusual row. */
bool fn_run_one_row(fn_operation moments, const fastnorm_array *x, uint64_t reduced_axes,
                    const fastnorm_array *weight, const fastnorm_array *bias, double eps,
                    const fastnorm_array *y, const fastnorm_stats *, const fastnorm_options *);

/* For a forward call on dense arrays of one type, over their last axes: it checks no more than it
 * must. False says nothing about the arguments. */
bool fn_find_dense_rows(fn_row_job *, uint64_t reduced_axes);

/* For any checked view. False if the general engine must take it. */
bool fn_find_rows(fn_row_job *, fn_view *);

void fn_run_rows(fn_call *, fn_row_job *);

static inline fn_row_stats fn_row_stats_of(const fastnorm_stats *optional) {
    if (!optional) return (fn_row_stats){0};
    return (fn_row_stats){optional->mean, optional->saved, optional->var, optional->rstd};
}

/* For dense parameters, this many bytes into their arrays. False if the token kernel cannot take
 * them where they lie. */
static inline bool fn_set_one_row_parameters(fn_rows *r, fastnorm_type real,
                                             const fastnorm_array *weight, int64_t weight_offset,
                                             const fastnorm_array *bias, int64_t bias_offset) {
    r->parameter_type = weight ? weight->type : real;
    r->weight = weight ? (const char *)weight->data + weight_offset : NULL;
    r->bias = bias ? (const char *)bias->data + bias_offset : NULL;
    return (r->parameter_type == real || r->parameter_type == r->x.type) &&
           (!bias || bias->type == r->parameter_type);
}
