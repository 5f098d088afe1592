/* standardize and unstandardize, by a given mean and standard deviation. A slice is the elements
 * that share those. */
#include "standardize.h"

#include <math.h>

#include "ranges.h"
#include "statistics.h"

bool fn_view_standard(fn_call *call, fn_view *view, const fn_arrays *arrays, const fn_standard *s) {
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

/* The product mean * unit is kept exactly, as a double-double. */
void fn_standard_coefficients(const fn_statistics_kernels *statistics, double *mean,
                              double *mean_low, double *gain, double unit, int64_t count) {
    fn_fill(mean_low, 0, count);
    for (int64_t i = 0; unit != 1 && i < count; i++) {
        const double scaled = mean[i] * unit;
        mean_low[i] = isfinite(scaled) ? fma(mean[i], unit, -scaled) : 0;
        mean[i] = scaled;
        gain[i] = gain[i] == 0 ? unit : gain[i] * unit;
    }
    statistics->invert(gain, gain, count);
}

static void read_parameter(const fn_block *block, int operand, int64_t offset, double *to) {
    const fastnorm_array *a = block->view->arrays.array[operand];
    block->f64->data.gather(to, (const char *)a->data + block->offset[operand] + offset,
                            block->stride[operand], a->type, block->slices);
}

static void finalize(fn_block *block, const void *context) {
    const fn_standard *s = context;
    read_parameter(block, FN_BIAS, 0, block->stats.mean);
    read_parameter(block, FN_WEIGHT, 0, block->gain);
    fn_standard_coefficients(&block->f64->statistics, block->stats.mean, block->stats.mean_low,
                             block->gain, s->unit, block->slices);
    if (s->to_mean_low) read_parameter(block, FN_BIAS, s->to_mean_low, block->stats.mean_low);
    if (!s->clip) return;
    fn_fill(block->transform_scale, 0, block->slices);
    fn_fill(block->transform_shift, 0, block->slices);
}

fn_passes fn_standard_passes(const fn_standard *standard) {
    return (fn_passes){
        .stores = FN_STORES_Y,
        .transform = fn_clipping(standard->clip),
        .standardization = {FN_STANDARDIZES, standard->to_mean_low, standard->unit != 1},
        .finalize = finalize,
        .context = standard};
}

fastnorm_status fastnorm_standardize_clipped(const fastnorm_array *x, const fastnorm_array *mean,
                                             const fastnorm_array *std,
                                             const fastnorm_interval *clip, const fastnorm_array *y,
                                             const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "x", [FN_Y] = "y"};
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, names};
    const fn_standard standard = {mean, std, 1, 0, clip};
    const fn_passes passes = fn_standard_passes(&standard);
    fn_call call;
    fn_view view;
    if (fn_begin_call(&call, options, FN_TAKES_UNSIGNED_RESULT) && fn_check_clip(&call, clip) &&
        fn_view_standard(&call, &view, &arrays, &standard))
        fn_dispatch(&call, &(fn_work){.view = &view, .passes = &passes});
    return fn_end_call(&call);
}

fastnorm_status fastnorm_standardize(const fastnorm_array *x, const fastnorm_array *mean,
                                     const fastnorm_array *std, const fastnorm_array *y,
                                     const fastnorm_options *options) {
    return fastnorm_standardize_clipped(x, mean, std, NULL, y, options);
}

fastnorm_status fn_zscore_by_std(const fastnorm_array *x, uint64_t axes,
                                 const fastnorm_moments *moments, const double *std,
                                 const fastnorm_interval *clip, const fastnorm_array *y,
                                 const fastnorm_options *options) {
    const int64_t slices = moments->slices;
    const fastnorm_array means = {moments->rows + slices, FASTNORM_F64, 1, &slices, NULL};
    const fastnorm_array stds = {(double *)std, FASTNORM_F64, 1, &slices, NULL};
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y, [FN_WEIGHT] = &stds, [FN_BIAS] = &means},
                              fn_statistics_names};
    const fn_standard standard = {&means, &stds, 1, slices * (int64_t)sizeof(double), clip};
    fn_call call;
    fn_view view;
    if (!fn_begin_call(&call, options, FN_TAKES_NAN_POLICY | FN_TAKES_WHERE) ||
        !fn_check_clip(&call, clip) || !fn_view_data(&call, &view, &arrays, axes) ||
        !fn_check_moments(&call, moments, view.slices))
        return fn_end_call(&call);
    for (int64_t i = view.rank - 1, stride = sizeof(double); i >= 0; i--) {
        fn_axis *axis = &view.axes[i];
        if (axis->reduced) continue;
        axis->stride[FN_WEIGHT] = axis->stride[FN_BIAS] = stride;
        stride *= axis->extent;
    }
    fn_dispatch_passes(&call, &view, fn_standard_passes(&standard), NULL);
    return fn_end_call(&call);
}

/* The standard deviation becomes the gain, and the mean is applied as the bias. */
static void finalize_inverse(fn_block *block, const void *context) {
    (void)context;
    fn_fill(block->stats.mean, 0, block->slices);
    fn_fill(block->stats.mean_low, 0, block->slices);
    read_parameter(block, FN_WEIGHT, 0, block->gain);
    block->f64->statistics.zeros_to_ones(block->gain, block->slices);
}

fastnorm_status fastnorm_unstandardize(const fastnorm_array *z, const fastnorm_array *mean,
                                       const fastnorm_array *std, const fastnorm_array *y,
                                       const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "z", [FN_Y] = "y"};
    const fn_arrays arrays = {{[FN_X] = z, [FN_Y] = y}, names};
    fn_call call;
    fn_view view;
    const fn_passes passes = {.stores = FN_STORES_Y,
                              .standardization = {.direction = FN_UNSTANDARDIZES},
                              .finalize = finalize_inverse};
    if (fn_begin_call(&call, options, FN_TAKES_UNSIGNED_RESULT) &&
        fn_view_standard(&call, &view, &arrays, &(fn_standard){mean, std, 1, 0, NULL}))
        fn_dispatch(&call, &(fn_work){.view = &view, .passes = &passes});
    return fn_end_call(&call);
}
