/* What the norms share. Each builds an fn_norm, checks its arguments into a view, and dispatches.
 */
#pragma once

#include "../dispatch.h"

/* These describe a centred norm. The caller then changes whatever differs. */
fn_norm fn_forward_norm(const fastnorm_array *x, const fastnorm_array *weight,
                        const fastnorm_array *bias, double eps, const fastnorm_array *y,
                        const fastnorm_stats *stats);
fn_norm fn_backward_norm(const fastnorm_array *dy, const fastnorm_array *x,
                         const fastnorm_array *weight, const fastnorm_array *bias, double eps,
                         const fastnorm_stats *stats, const fastnorm_array *dx,
                         const fastnorm_array *dweight, const fastnorm_array *dbias);

/* Checks eps and the arrays of x's shape, and builds their view. */
bool fn_view_norm(fn_call *, fn_view *, const fn_norm *, uint64_t reduced_axes);

/* The same with the parameters, which have the shape of `parameter_axes` or broadcast to x. */
bool fn_view_axes(fn_call *, fn_view *, const fn_norm *, uint64_t reduced_axes,
                  uint64_t parameter_axes);

/* The same for a norm with a parameter for each channel. The channel axis is kept, and with
 * `per_sample` so is axis 0. All others are reduced. */
bool fn_view_channels(fn_call *, fn_view *, fn_norm *, int32_t least_rank, bool per_sample,
                      int32_t *channel_axis);
bool fn_find_channel_axis(fn_call *, const fastnorm_array *x, int32_t least_rank, int32_t *axis);

/* Checks the statistics that a backward call was given. */
bool fn_check_saved_stats(fn_call *, const fn_view *, const fn_norm *);
