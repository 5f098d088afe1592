/* A slice is the elements that share their mean and deviation. */
#include "standardize.h"

#include <math.h>

static bool view_statistics(fn_call *call, fn_view *view, const fn_arrays *arrays,
                            const fn_standard *s) {
    if (!fn_require(call, arrays->array[FN_Y], arrays->names[FN_Y]) ||
        !fn_view_data(call, view, arrays, 0) ||
        !fn_view_broadcast(call, view, FN_BIAS, s->mean, "mean") ||
        !fn_view_broadcast(call, view, FN_WEIGHT, s->std, "std"))
        return false;
    uint64_t shared = 0;
    for (int32_t i = 0; i < view->rank; i++)
        if (!view->axes[i].stride[FN_BIAS] && !view->axes[i].stride[FN_WEIGHT])
            shared |= FASTNORM_AXIS(i);
    fn_view_reduce(view, shared);
    return true;
}

void fn_standard_coefficients(const fn_statistics_kernels *slices, double *mean, double *mean_low,
                              double *gain, double unit, int64_t count) {
    fn_fill(mean_low, 0, count);
    for (int64_t i = 0; unit != 1 && i < count; i++) {
        const double scaled = mean[i] * unit;
        mean_low[i] = isfinite(scaled) ? fma(mean[i], unit, -scaled) : 0;
        mean[i] = scaled;
        gain[i] = gain[i] == 0 ? unit : gain[i] * unit;
    }
    slices->invert(gain, gain, count);
}

static void read_parameter(const fn_job *job, const fn_block *block, int operand, double *to) {
    const fastnorm_array *a = job->view.arrays.array[operand];
    job->f64->gather(to, (const char *)a->data + block->offset[operand],
                     job->plan.across.stride[operand], a->type, block->slices);
}

static void finalize(const fn_job *job, fn_block *block) {
    const fn_standard *s = job->passes.context;
    read_parameter(job, block, FN_BIAS, block->record.mean);
    read_parameter(job, block, FN_WEIGHT, block->gain);
    fn_standard_coefficients(job->slices, block->record.mean, block->record.mean_low, block->gain,
                             s->unit, block->slices);
}

bool fn_describe_standardizing(fn_call *call, fn_job *job, const fn_arrays *arrays,
                               const fn_standard *s) {
    job->passes = (fn_passes){.emits = FN_EMITS_Y,
                              .reads_itself = 1 << FN_WEIGHT | 1 << FN_BIAS,
                              .finalize = finalize,
                              .context = s};
    return view_statistics(call, &job->view, arrays, s);
}

fastnorm_status fastnorm_standardize(const fastnorm_array *x, const fastnorm_array *mean,
                                     const fastnorm_array *std, const fastnorm_array *y,
                                     const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "x", [FN_Y] = "y"};
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, names};
    const fn_standard standard = {mean, std, 1};
    fn_call call;
    fn_job job;
    if (fn_begin(&call, options, FN_TAKES_NONE) &&
        fn_describe_standardizing(&call, &job, &arrays, &standard))
        fn_execute(&call, &job);
    return fn_end(&call);
}

/* The deviation is the gain, and the mean is the bias. */
static void finalize_inverse(const fn_job *job, fn_block *block) {
    fn_fill(block->record.mean, 0, block->slices);
    fn_fill(block->record.mean_low, 0, block->slices);
    read_parameter(job, block, FN_WEIGHT, block->gain);
    job->slices->zeros_to_ones(block->gain, block->slices);
}

fastnorm_status fastnorm_unstandardize(const fastnorm_array *z, const fastnorm_array *mean,
                                       const fastnorm_array *std, const fastnorm_array *y,
                                       const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "z", [FN_Y] = "y"};
    const fn_arrays arrays = {{[FN_X] = z, [FN_Y] = y}, names};
    fn_call call;
    fn_job job;
    job.passes = (fn_passes){
        .emits = FN_EMITS_Y, .reads_itself = 1 << FN_WEIGHT, .finalize = finalize_inverse};
    if (fn_begin(&call, options, FN_TAKES_NONE) &&
        view_statistics(&call, &job.view, &arrays, &(fn_standard){mean, std, 1}))
        fn_execute(&call, &job);
    return fn_end(&call);
}
