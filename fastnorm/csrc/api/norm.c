/* Describes a norm, and checks its arguments into a view. */
#include "norm.h"

#include "../core/dense.h"

static const char *const FORWARD_NAMES[FN_ARRAYS] = {
    [FN_X] = "x",     [FN_RESIDUAL] = "residual", [FN_Y] = "y",
    [FN_SUM] = "sum", [FN_WEIGHT] = "weight",     [FN_BIAS] = "bias"};
static const char *const BACKWARD_NAMES[FN_ARRAYS] = {
    [FN_X] = "x",       [FN_DY] = "dy",           [FN_Y] = "dx",       [FN_WEIGHT] = "weight",
    [FN_BIAS] = "bias", [FN_DWEIGHT] = "dweight", [FN_DBIAS] = "dbias"};

fn_norm fn_forward_norm(const fastnorm_array *x, const fastnorm_array *weight,
                        const fastnorm_array *bias, double eps, const fastnorm_array *y,
                        const fastnorm_stats *stats) {
    return (fn_norm){
        .arrays = {{[FN_X] = x, [FN_Y] = y, [FN_WEIGHT] = weight, [FN_BIAS] = bias}, FORWARD_NAMES},
        .moments = FN_DEVIATIONS,
        .eps = eps,
        .stats = stats,
    };
}

fn_norm fn_backward_norm(const fastnorm_array *dy, const fastnorm_array *x,
                         const fastnorm_array *weight, const fastnorm_array *bias, double eps,
                         const fastnorm_stats *stats, const fastnorm_array *dx,
                         const fastnorm_array *dweight, const fastnorm_array *dbias) {
    fn_norm norm = fn_forward_norm(x, weight, bias, eps, dx, stats);
    norm.backward = true;
    norm.arrays.names = BACKWARD_NAMES;
    norm.arrays.array[FN_DY] = dy;
    norm.arrays.array[FN_DWEIGHT] = dweight;
    norm.arrays.array[FN_DBIAS] = dbias;
    return norm;
}

bool fn_view_norm(fn_call *call, fn_view *view, const fn_norm *norm, uint64_t reduced_axes) {
    const fn_arrays *arrays = &norm->arrays;
    return fn_require(call, arrays->array[FN_Y], arrays->names[FN_Y]) &&
           (!norm->backward || fn_require(call, arrays->array[FN_DY], arrays->names[FN_DY])) &&
           fn_check_not_negative(call, norm->eps, "eps") &&
           fn_view_data(call, view, arrays, reduced_axes);
}

bool fn_find_channel_axis(fn_call *call, const fastnorm_array *x, int32_t least_rank,
                          int32_t *axis) {
    if (!fn_check_array(call, x, "x", FN_DATA_INPUT)) return false;
    *axis = call->options.layout == FASTNORM_NCHW ? 1 : x->rank - 1;
    return x->rank >= least_rank ||
           fn_fail(call, FASTNORM_ERROR_SHAPE, "x must have at least %d axes, got %d", least_rank,
                   x->rank);
}

bool fn_view_channels(fn_call *call, fn_view *view, fn_norm *norm, int32_t least_rank,
                      bool per_sample, int32_t *channel_axis) {
    const fastnorm_array *x = norm->arrays.array[FN_X];
    if (!fn_find_channel_axis(call, x, least_rank, channel_axis)) return false;
    const uint64_t channels = FASTNORM_AXIS(*channel_axis);
    if (!fn_view_norm(call, view, norm, fn_all_axes(x) & ~channels & ~(uint64_t)per_sample))
        return false;
    norm->has_channels = true;
    norm->plane_length = view->length;
    if (call->options.where && view->length < FN_SHORTEST_ROW)
        view->arrangement = FN_AS_LARGE_MATRICES;
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++) {
        const fastnorm_array *a = norm->arrays.array[k];
        const bool follows_samples = norm->has_sample_parameters && a && a->rank == 2;
        if (!fn_view_parameter(call, view, k, channels | follows_samples, false)) return false;
    }
    return true;
}

/* Builds the simplified view of dense rows at once, if that is what a forward call has. */
static bool view_dense_rows(fn_view *view, const fn_norm *norm, uint64_t reduced_axes) {
    const fastnorm_array *const *a = norm->arrays.array;
    const fastnorm_array *x = a[FN_X];
    fn_dense_shape shape;
    if (norm->backward || (norm->is_vector_norm && a[FN_WEIGHT]) ||
        !fn_find_dense_shape(&shape, x, reduced_axes) || !fn_is_dense_like(a[FN_Y], x) ||
        (a[FN_RESIDUAL] && !fn_is_dense_like(a[FN_RESIDUAL], x)) ||
        (a[FN_SUM] && !fn_is_dense_like(a[FN_SUM], x)) ||
        !fn_is_dense_parameter(a[FN_WEIGHT], x, shape) ||
        !fn_is_dense_parameter(a[FN_BIAS], x, shape))
        return false;
    fn_view_rows(view, &norm->arrays, shape.count, shape.width);
    return true;
}

bool fn_view_axes(fn_call *call, fn_view *view, const fn_norm *norm, uint64_t reduced_axes,
                  uint64_t parameter_axes) {
    if (!call->options.where && view_dense_rows(view, norm, reduced_axes))
        return fn_check_not_negative(call, norm->eps, "eps");
    if (!fn_view_norm(call, view, norm, reduced_axes)) return false;
    view->arrangement = FN_AS_LARGE_MATRICES;
    return fn_view_parameters(call, view, parameter_axes, true);
}

bool fn_check_saved_stats(fn_call *call, const fn_view *view, const fn_norm *norm) {
    return !norm->backward || !norm->stats || !view->slices ||
           (fn_require(call, norm->stats->mean, "stats.mean") &&
            fn_require(call, norm->stats->rstd, "stats.rstd"));
}
