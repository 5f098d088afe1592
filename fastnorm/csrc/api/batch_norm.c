/* Batch norm: a slice is a channel. */
#include <inttypes.h>

#include "norm.h"
#include "running.h"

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

/* With fixed statistics each plane can be a slice. Tasks then take whole samples, as those of the
 * layers around do, and find them in their own caches. */
static void follow_memory(fn_view *view, const fn_norm *norm, int32_t channel_axis) {
    const fastnorm_array *x = norm->arrays.array[FN_X];
    if (norm->running->training || norm->backward || norm->stats || fn_selects(view)) return;
    const int64_t plane = view->axes[channel_axis].stride[FN_X] / fn_type_size(x->type);
    if (plane < FN_LEAST_OWN_PLANE || plane * x->shape[0] != view->length) return;
    fn_view_reduce(view, fn_all_axes(x) & ~FASTNORM_AXIS(channel_axis) & ~FASTNORM_AXIS(0));
}

static fastnorm_status batch_norm(fn_norm norm, const fastnorm_running *running,
                                  const fastnorm_options *options) {
    fn_call call;
    fn_job job;
    int32_t channel_axis;
    norm.running = running;
    if (fn_begin(&call, options, FN_TAKES_ACTIVATION | FN_TAKES_WHERE) &&
        fn_require(&call, running, "running") &&
        fn_view_channels(&call, &job.view, &norm, 2, false, &channel_axis) &&
        fn_check_running(&call, running, job.view.slices, norm.backward) &&
        check_batch_size(&call, running, job.view.length)) {
        follow_memory(&job.view, &norm, channel_axis);
        fn_normalize(&call, &job, &norm);
    }
    return fn_end(&call);
}

fastnorm_status fastnorm_batch_norm(const fastnorm_array *x, const fastnorm_running *running,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options) {
    return batch_norm(fn_forward(x, weight, bias, eps, y, stats), running, options);
}

fastnorm_status
fastnorm_batch_norm_backward(const fastnorm_array *dy, const fastnorm_array *x,
                             const fastnorm_running *running, const fastnorm_array *weight,
                             const fastnorm_array *bias, double eps, const fastnorm_stats *stats,
                             const fastnorm_array *dx, const fastnorm_array *dweight,
                             const fastnorm_array *dbias, const fastnorm_options *options) {
    return batch_norm(fn_backward(dy, x, weight, bias, eps, stats, dx, dweight, dbias), running,
                      options);
}
