/* Folds an inference batch norm into the layer before it. That layer's kernel is multiplied by the
 * norm's scale, and its bias goes through the whole norm. */
#include "../core/running.h"
#include "norm.h"

static const char *const KERNEL_NAMES[FN_ARRAYS] = {
    [FN_X] = "kernel", [FN_Y] = "folded_kernel", [FN_WEIGHT] = "weight"};
static const char *const BIAS_NAMES[FN_ARRAYS] = {
    [FN_X] = "kernel_bias", [FN_Y] = "folded_bias", [FN_WEIGHT] = "weight", [FN_BIAS] = "bias"};

static void finalize_bias(fn_block *block, const void *context) {
    const fn_norm *norm = context;
    fn_read_running(block, norm->running, norm->eps);
}

static void finalize_kernel(fn_block *block, const void *context) {
    finalize_bias(block, context);
    fn_fill(block->stats.mean, 0, block->slices);
}

/* `norm` has the running statistics and eps. */
static void fold(fn_call *call, fn_view *kernel, fn_view *bias, const fn_norm *norm) {
    const fn_passes scaling = {.stores = FN_STORES_Y, .finalize = finalize_kernel, .context = norm};
    const fn_passes shifting = {
        .stores = FN_STORES_Y, .in_float64 = true, .finalize = finalize_bias, .context = norm};
    fn_plan of_kernel, of_bias;
    const int64_t kernel_bytes =
        fn_plan_work(&of_kernel, call, &(fn_work){.view = kernel, .passes = &scaling});
    const int64_t bias_bytes =
        fn_plan_work(&of_bias, call, &(fn_work){.view = bias, .passes = &shifting});
    if (!fn_reserve_workspace(call, fn_max(kernel_bytes, bias_bytes))) return;
    fn_run_plan(&of_kernel, call, call->workspace);
    fn_run_plan(&of_bias, call, call->workspace);
}

fastnorm_status fastnorm_fold_batch_norm(const fastnorm_array *kernel, int32_t channel_axis,
                                         const fastnorm_array *kernel_bias,
                                         const fastnorm_running *running,
                                         const fastnorm_array *weight, const fastnorm_array *bias,
                                         double eps, const fastnorm_array *folded_kernel,
                                         const fastnorm_array *folded_bias,
                                         const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin_call(&call, options, FN_TAKES_NONE) || !fn_require(&call, running, "running") ||
        !fn_check_array(&call, kernel, "kernel", FN_DATA_INPUT))
        return fn_end_call(&call);
    if (channel_axis < 0 || channel_axis >= kernel->rank) {
        fn_fail(&call, FASTNORM_ERROR_SHAPE,
                "channel_axis must be one of the kernel's %d axes, got %d", kernel->rank,
                channel_axis);
        return fn_end_call(&call);
    }
    const int64_t channels = kernel->shape[channel_axis];
    const int64_t no_stride = 0;
    const uint64_t kept = FASTNORM_AXIS(channel_axis);
    float zero = 0;
    const fastnorm_array zeros = {&zero, FASTNORM_F32, 1, &channels, &no_stride};
    const fastnorm_running inference = {running->mean, running->var, 0, 0, 0};
    fn_norm scaling = fn_forward_norm(kernel, weight, NULL, eps, folded_kernel, NULL);
    fn_norm shifting =
        fn_forward_norm(kernel_bias ? kernel_bias : &zeros, weight, bias, eps, folded_bias, NULL);
    scaling.arrays.names = KERNEL_NAMES;
    shifting.arrays.names = BIAS_NAMES;
    shifting.running = &inference;
    fn_view kernel_view, bias_view;
    if (fn_check_running(&call, &inference, channels, false) &&
        fn_view_norm(&call, &kernel_view, &scaling, fn_all_axes(kernel) & ~kept) &&
        fn_view_parameters(&call, &kernel_view, kept, false) &&
        (!kernel_bias || fn_check_vector(&call, kernel_bias, "kernel_bias", FN_INPUT, channels)) &&
        fn_check_vector(&call, folded_bias, "folded_bias", FN_RESULT, channels) &&
        fn_view_norm(&call, &bias_view, &shifting, 0) &&
        fn_view_parameters(&call, &bias_view, 1, false))
        fold(&call, &kernel_view, &bias_view, &shifting);
    return fn_end_call(&call);
}
