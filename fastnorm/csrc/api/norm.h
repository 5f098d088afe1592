/* What the norms share. Each describes its view, and leaves forward and backward to fn_normalize.
 */
#pragma once

#include "../paths/tiled/tiled.h"

typedef struct {
    fn_arrays arrays;
    bool backward, adds_residual;
    fn_operation moments;    /* FN_DEVIATIONS, FN_SQUARES or FN_MAGNITUDES */
    bool is_vector_norm;     /* divides by the slice's length as a vector, not by a mean */
    bool has_small_planes;   /* of fewer than FN_SHORTEST_ROW elements, in group norm */
    bool may_follow_samples; /* a parameter may be (N, C) */
    double eps;
    const fastnorm_stats *stats;     /* written by a forward call, read by a backward one */
    const fastnorm_running *running; /* batch and switchable norm */
} fn_norm;

fn_norm fn_forward(const fastnorm_array *x, const fastnorm_array *weight,
                   const fastnorm_array *bias, double eps, const fastnorm_array *y,
                   const fastnorm_stats *stats);
fn_norm fn_backward(const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *weight,
                    const fastnorm_array *bias, double eps, const fastnorm_stats *stats,
                    const fastnorm_array *dx, const fastnorm_array *dweight,
                    const fastnorm_array *dbias);

/* Checks eps and the arrays of x's shape. */
bool fn_view_norm(fn_call *, fn_view *, const fn_norm *, uint64_t reduced_axes);

/* The same for a norm with a channel axis, which the parameters follow. It is kept, and so is
 * axis 0 for `per_sample`; the rest are reduced. */
bool fn_view_channels(fn_call *, fn_view *, const fn_norm *, int32_t least_rank, bool per_sample,
                      int32_t *channel_axis);
bool fn_find_channel_axis(fn_call *, const fastnorm_array *x, int32_t least_rank, int32_t *axis);

/* For the norms that may be over rows. Checks the arrays, whose parameters follow `parameter_axes`
 * or broadcast, and runs the norm. */
void fn_normalize_axes(fn_call *, const fn_norm *, uint64_t reduced_axes, uint64_t parameter_axes);

/* The same, on the job's checked view. */
void fn_normalize_rows(fn_call *, fn_job *, const fn_norm *);

/* Runs the norm on the job's view, in the short-slice kernels or the general engine. */
void fn_normalize(fn_call *, fn_job *, const fn_norm *);

/* Sets the block's mean, m2 and gain from running statistics. */
void fn_read_running(const fn_job *, fn_block *, const fastnorm_running *, double eps);
