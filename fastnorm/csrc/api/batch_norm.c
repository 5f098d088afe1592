/* Batch norm. A slice is one channel of all samples. */
#include <inttypes.h>

#include "../core/running.h"
#include "norm.h"

static bool check_batch_size(fn_call *call, const fastnorm_running *running, int64_t values) {
    if (!fn_check_not_negative(call, running->ddof, "running_ddof")) return false;
    if (!running->training || values == 0) return true;
    if (values == 1)
        return fn_fail(call, FASTNORM_ERROR_SHAPE,
                       "x must have at least 2 values for each channel in training, got 1");
    return running->ddof < (double)values ||
           fn_fail(call, FASTNORM_ERROR_VALUE,
                   "running_ddof must be below the %" PRId64 " values of each channel, got %g",
                   values, running->ddof);
}

/* Inference measures nothing, so each sample's plane can be a slice of its own. Tasks then take
 * whole samples, as those of the layers before and after do, and find them in their own caches. */
static void keep_samples_apart(fn_view *view, const fn_norm *norm, int32_t channel_axis) {
    /* A smaller plane is not worth computing its coefficients again for each sample. */
    enum { LEAST_PLANE = 512 };
    const fastnorm_array *x = norm->arrays.array[FN_X];
    if (norm->running->training || norm->backward || norm->stats || fn_has_where_or_weights(view))
        return;
    const int64_t plane = view->axes[channel_axis].stride[FN_X] / fn_type_size(x->type);
    if (plane < LEAST_PLANE || plane * x->shape[0] != view->length) return;
    fn_view_reduce(view, fn_all_axes(x) & ~FASTNORM_AXIS(channel_axis) & ~FASTNORM_AXIS(0));
}

static fastnorm_status batch_norm(fn_norm norm, const fastnorm_running *running,
                                  const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    int32_t channel_axis;
    norm.running = running;
    if (fn_begin_call(&call, options, FN_TAKES_ACTIVATION | FN_TAKES_WHERE) &&
        fn_require(&call, running, "running") &&
        fn_view_channels(&call, &view, &norm, 2, false, &channel_axis) &&
        fn_check_running(&call, running, view.slices, norm.backward) &&
        check_batch_size(&call, running, view.length) &&
        fn_check_saved_stats(&call, &view, &norm)) {
        keep_samples_apart(&view, &norm, channel_axis);
        fn_dispatch(&call, &(fn_work){.view = &view, .norm = &norm});
    }
    return fn_end_call(&call);
}

fastnorm_status fastnorm_batch_norm(const fastnorm_array *x, const fastnorm_running *running,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options) {
    return batch_norm(fn_forward_norm(x, weight, bias, eps, y, stats), running, options);
}

fastnorm_status
fastnorm_batch_norm_backward(const fastnorm_array *dy, const fastnorm_array *x,
                             const fastnorm_running *running, const fastnorm_array *weight,
                             const fastnorm_array *bias, double eps, const fastnorm_stats *stats,
                             const fastnorm_array *dx, const fastnorm_array *dweight,
                             const fastnorm_array *dbias, const fastnorm_options *options) {
    return batch_norm(fn_backward_norm(dy, x, weight, bias, eps, stats, dx, dweight, dbias),
                      running, options);
}
