/* Group and instance norm. A slice is a group of channels of one sample, or a single channel of
 * one. */
#include <inttypes.h>

#include "norm.h"

static bool split_channels(fn_call *call, fn_view *view, int32_t axis, int64_t groups) {
    const int64_t channels = view->axes[axis].extent;
    /* Any number divides 0, but the count of slices must not overflow. */
    if (groups < 1 || channels % groups || (channels == 0 && groups > 1024))
        return fn_fail(call, FASTNORM_ERROR_VALUE,
                       "num_groups must be positive and divide the %" PRId64
                       " channels, got %" PRId64,
                       channels, groups);
    fn_view_split(view, axis, groups);
    return true;
}

/* `groups` is NULL for instance norm. */
static fastnorm_status group_norm(fn_norm norm, const int64_t *groups,
                                  const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    int32_t channel_axis;
    norm.has_sample_parameters = true;
    if (fn_begin_call(&call, options, FN_TAKES_ACTIVATION | FN_TAKES_WHERE) &&
        fn_view_channels(&call, &view, &norm, groups ? 2 : 3, true, &channel_axis) &&
        (!groups || split_channels(&call, &view, channel_axis, *groups)) &&
        fn_check_saved_stats(&call, &view, &norm))
        fn_dispatch(&call, &(fn_work){.view = &view, .norm = &norm});
    return fn_end_call(&call);
}

fastnorm_status fastnorm_group_norm(const fastnorm_array *x, int64_t groups,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options) {
    return group_norm(fn_forward_norm(x, weight, bias, eps, y, stats), &groups, options);
}

fastnorm_status fastnorm_instance_norm(const fastnorm_array *x, const fastnorm_array *weight,
                                       const fastnorm_array *bias, double eps,
                                       const fastnorm_array *y, const fastnorm_stats *stats,
                                       const fastnorm_options *options) {
    return group_norm(fn_forward_norm(x, weight, bias, eps, y, stats), NULL, options);
}

fastnorm_status fastnorm_group_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, int64_t groups, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options) {
    return group_norm(fn_backward_norm(dy, x, weight, bias, eps, stats, dx, dweight, dbias),
                      &groups, options);
}

fastnorm_status fastnorm_instance_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options) {
    return group_norm(fn_backward_norm(dy, x, weight, bias, eps, stats, dx, dweight, dbias), NULL,
                      options);
}
