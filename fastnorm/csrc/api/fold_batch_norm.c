/* Folding: the kernel takes batch norm's scale, and its bias goes through the whole of it. */
#include "norm.h"
#include "running.h"

static const char *const KERNEL_NAMES[FN_ARRAYS] = {
    [FN_X] = "kernel", [FN_Y] = "folded_kernel", [FN_WEIGHT] = "weight"};
static const char *const BIAS_NAMES[FN_ARRAYS] = {
    [FN_X] = "kernel_bias", [FN_Y] = "folded_bias", [FN_WEIGHT] = "weight", [FN_BIAS] = "bias"};

static void finalize_bias(const fn_job *job, fn_block *block) {
    const fn_norm *norm = job->passes.context;
    fn_read_running(job, block, norm->running, norm->eps);
}

static void finalize_kernel(const fn_job *job, fn_block *block) {
    finalize_bias(job, block);
    fn_fill(block->record.mean, 0, block->slices);
}

fastnorm_status fastnorm_fold_batch_norm(const fastnorm_array *kernel, int32_t channel_axis,
                                         const fastnorm_array *kernel_bias,
                                         const fastnorm_running *running,
                                         const fastnorm_array *weight, const fastnorm_array *bias,
                                         double eps, const fastnorm_array *folded_kernel,
                                         const fastnorm_array *folded_bias,
                                         const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin(&call, options, FN_TAKES_NONE) || !fn_require(&call, running, "running") ||
        !fn_check_array(&call, kernel, "kernel", FN_DATA_INPUT))
        return fn_end(&call);
    if (channel_axis < 0 || channel_axis >= kernel->rank) {
        fn_fail(&call, FASTNORM_ERROR_SHAPE,
                "channel_axis must be one of the kernel's %d axes, got %d", kernel->rank,
                channel_axis);
        return fn_end(&call);
    }
    const int64_t channels = kernel->shape[channel_axis];
    const int64_t no_stride = 0;
    const uint64_t kept = FASTNORM_AXIS(channel_axis);
    float zero = 0;
    const fastnorm_array zeros = {&zero, FASTNORM_F32, 1, &channels, &no_stride};
    const fastnorm_running inference = {running->mean, running->var, 0, 0, 0};
    fn_norm scaling = fn_forward(kernel, weight, NULL, eps, folded_kernel, NULL);
    fn_norm shifting =
        fn_forward(kernel_bias ? kernel_bias : &zeros, weight, bias, eps, folded_bias, NULL);
    scaling.arrays.names = KERNEL_NAMES;
    shifting.arrays.names = BIAS_NAMES;
    scaling.running = shifting.running = &inference;
    fn_job of_kernel, of_bias;
    of_kernel.passes =
        (fn_passes){.emits = FN_EMITS_Y, .finalize = finalize_kernel, .context = &scaling};
    of_bias.passes = (fn_passes){
        .emits = FN_EMITS_Y, .in_float64 = true, .finalize = finalize_bias, .context = &shifting};
    if (fn_check_running(&call, &inference, channels, false) &&
        fn_view_norm(&call, &of_kernel.view, &scaling, fn_all_axes(kernel) & ~kept) &&
        fn_view_parameters(&call, &of_kernel.view, kept, false) &&
        (!kernel_bias || fn_check_vector(&call, kernel_bias, "kernel_bias", FN_INPUT, channels)) &&
        fn_check_vector(&call, folded_bias, "folded_bias", FN_RESULT, channels) &&
        fn_view_norm(&call, &of_bias.view, &shifting, 0) &&
        fn_view_parameters(&call, &of_bias.view, 1, false) &&
        fn_reserve(&call, fn_max(fn_prepare(&call, &of_kernel), fn_prepare(&call, &of_bias)))) {
        fn_run(&call, &of_kernel, call.workspace);
        fn_run(&call, &of_bias, call.workspace);
    }
    return fn_end(&call);
}
