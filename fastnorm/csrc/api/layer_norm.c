/* Layer and RMS norm, with or without a residual. They reduce any axes, and their parameters lie
 * along those axes. */

#include "norm.h"

static bool check_residual(fn_call *call, const fn_norm *norm) {
    return !norm->adds_residual || (fn_require(call, norm->arrays.array[FN_RESIDUAL], "residual") &&
                                    fn_require(call, norm->arrays.array[FN_SUM], "sum"));
}

static fastnorm_status norm_over_axes(fn_norm *norm, fn_operation moments, uint64_t axes,
                                      const fastnorm_options *options) {
    const int takes =
        FN_TAKES_ACTIVATION | (norm->adds_residual ? FN_TAKES_SUM_STATS : FN_TAKES_WHERE);
    fn_call call;
    fn_view view;
    norm->moments = moments;
    if (!fn_begin_call(&call, options, takes)) return fn_end_call(&call);
    if (norm->adds_residual) norm->stats = call.options.sum_stats;
    if (check_residual(&call, norm) && fn_view_axes(&call, &view, norm, axes, axes) &&
        fn_check_saved_stats(&call, &view, norm))
        fn_dispatch(&call, &(fn_work){.view = &view, .norm = norm});
    return fn_end_call(&call);
}

fastnorm_status fastnorm_layer_norm(const fastnorm_array *x, uint64_t axes,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options) {
    if (fn_run_one_row(FN_DEVIATIONS, x, axes, weight, bias, eps, y, stats, options))
        return FASTNORM_OK;
    fn_norm norm = fn_forward_norm(x, weight, bias, eps, y, stats);
    return norm_over_axes(&norm, FN_DEVIATIONS, axes, options);
}

fastnorm_status fastnorm_rms_norm(const fastnorm_array *x, uint64_t axes,
                                  const fastnorm_array *weight, double eps, const fastnorm_array *y,
                                  const fastnorm_stats *stats, const fastnorm_options *options) {
    if (fn_run_one_row(FN_SQUARES, x, axes, weight, NULL, eps, y, stats, options))
        return FASTNORM_OK;
    fn_norm norm = fn_forward_norm(x, weight, NULL, eps, y, stats);
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}

fastnorm_status fastnorm_add_layer_norm(const fastnorm_array *x, const fastnorm_array *residual,
                                        uint64_t axes, const fastnorm_array *weight,
                                        const fastnorm_array *bias, double eps,
                                        const fastnorm_array *y, const fastnorm_array *sum,
                                        const fastnorm_options *options) {
    fn_norm norm = fn_forward_norm(x, weight, bias, eps, y, NULL);
    norm.adds_residual = true;
    norm.arrays.array[FN_RESIDUAL] = residual;
    norm.arrays.array[FN_SUM] = sum;
    return norm_over_axes(&norm, FN_DEVIATIONS, axes, options);
}

fastnorm_status fastnorm_add_rms_norm(const fastnorm_array *x, const fastnorm_array *residual,
                                      uint64_t axes, const fastnorm_array *weight, double eps,
                                      const fastnorm_array *y, const fastnorm_array *sum,
                                      const fastnorm_options *options) {
    fn_norm norm = fn_forward_norm(x, weight, NULL, eps, y, NULL);
    norm.adds_residual = true;
    norm.arrays.array[FN_RESIDUAL] = residual;
    norm.arrays.array[FN_SUM] = sum;
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}

fastnorm_status fastnorm_layer_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, uint64_t axes, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options) {
    fn_norm norm = fn_backward_norm(dy, x, weight, bias, eps, stats, dx, dweight, dbias);
    return norm_over_axes(&norm, FN_DEVIATIONS, axes, options);
}

fastnorm_status fastnorm_rms_norm_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                           uint64_t axes, const fastnorm_array *weight, double eps,
                                           const fastnorm_stats *stats, const fastnorm_array *dx,
                                           const fastnorm_array *dweight,
                                           const fastnorm_options *options) {
    fn_norm norm = fn_backward_norm(dy, x, weight, NULL, eps, stats, dx, dweight, NULL);
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}
