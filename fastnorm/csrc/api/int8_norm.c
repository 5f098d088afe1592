/* Layer and RMS norm with an int8 result. The view presents that result as a float32 array with a
 * quantizer. The float32 row kernel quantizes its results itself. Any other stores a few rows at a
 * time into scratch, and staging quantizes them as it writes them back. */
#include <float.h>
#include <inttypes.h>

#include "norm.h"

static bool check_quantization(fn_call *call, const fastnorm_quantization *q, int64_t width,
                               int64_t rows) {
    if (!(q->scale >= 0 && q->scale <= FLT_MAX))
        return fn_fail(call, FASTNORM_ERROR_VALUE, "scale must be positive and finite, got %g",
                       q->scale);
    if (q->block < 0 || (q->block && width % q->block))
        return fn_fail(call, FASTNORM_ERROR_VALUE,
                       "block must be positive and divide the row of %" PRId64 ", got %" PRId64,
                       width, q->block);
    if (width > INT32_MAX / 2)
        return fn_fail(call, FASTNORM_ERROR_SHAPE,
                       "x must have rows shorter than 2^30, got %" PRId64, width);
    return !rows || (q->block && !width) || fn_require(call, q->scales, "scales");
}

static bool check_result(fn_call *call, const fastnorm_array *x, const fastnorm_array *q) {
    if (!fn_check_array(call, x, "x", FN_DATA_INPUT) ||
        !fn_check_array(call, q, "q", FN_BYTE_RESULT))
        return false;
    if (!x->rank) return fn_fail(call, FASTNORM_ERROR_SHAPE, "x must have at least 1 axis, got 0");
    return fn_has_shape(q, x->rank, x->shape) || fn_fail_shape(call, q, "q", x->rank, x->shape, "");
}

/* Tries the shortcut for a few rows. Bad settings are left to the general way, to be reported. */
static bool run_few_rows(fn_call *call, fn_few_rows few, const fastnorm_quantization *settings,
                         const fastnorm_array *q) {
    const int64_t width = q->shape[q->rank - 1];
    const int64_t block = settings->block ? settings->block : width;
    if (!(settings->scale >= 0 && settings->scale <= FLT_MAX) || !settings->scales || block <= 0 ||
        width % block)
        return false;
    few.quantized = &(fn_quantized_runs){
        .q = q->data, .scales = settings->scales, .block = block, .fixed_scale = settings->scale};
    return fn_run_one_group(call, &few, FASTNORM_AXIS(q->rank - 1));
}

static void check_and_dispatch(fn_call *call, const fn_few_rows *a,
                               const fastnorm_quantization *settings, const fastnorm_array *q) {
    const fastnorm_array y = {q->data, FASTNORM_F32, q->rank, q->shape, NULL};
    const uint64_t last = FASTNORM_AXIS(q->rank - 1);
    fn_norm norm = fn_forward_norm(a->x, a->weight, a->bias, a->eps, &y, NULL);
    fn_view view;
    norm.moments = a->moments;
    if (!fn_view_norm(call, &view, &norm, last) || !fn_view_parameters(call, &view, last, true) ||
        !check_quantization(call, settings, view.length, view.slices))
        return;
    fn_quantizer quantizer = {&call->target->f32->data, *settings};
    if (!settings->block) quantizer.settings.block = view.length;
    view.quantizer = &quantizer;
    view.leader = FN_Y;
    view.arrangement = FN_AS_ROWS;
    if (view.length)
        fn_dispatch(call, &(fn_work){.view = &view, .norm = &norm});
    else if (fn_reserve_workspace(call, 0))
        for (int64_t row = 0; !settings->block && row < view.slices; row++)
            settings->scales[row] = settings->scale;
}

static fastnorm_status quantized(fn_operation moments, const fastnorm_array *x,
                                 const fastnorm_array *weight, const fastnorm_array *bias,
                                 double eps, const fastnorm_quantization *settings,
                                 const fastnorm_array *q, const fastnorm_options *options) {
    const fn_few_rows few = fn_few_rows_of(moments, x, weight, bias, eps, NULL);
    fn_call call;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) &&
        fn_require(&call, settings, "quantization") && check_result(&call, x, q) &&
        !run_few_rows(&call, few, settings, q))
        check_and_dispatch(&call, &few, settings, q);
    return fn_end_call(&call);
}

fastnorm_status fastnorm_layer_norm_int8(const fastnorm_array *x, const fastnorm_array *weight,
                                         const fastnorm_array *bias, double eps,
                                         const fastnorm_quantization *quantization,
                                         const fastnorm_array *q, const fastnorm_options *options) {
    return quantized(FN_DEVIATIONS, x, weight, bias, eps, quantization, q, options);
}

fastnorm_status fastnorm_rms_norm_int8(const fastnorm_array *x, const fastnorm_array *weight,
                                       double eps, const fastnorm_quantization *quantization,
                                       const fastnorm_array *q, const fastnorm_options *options) {
    return quantized(FN_SQUARES, x, weight, NULL, eps, quantization, q, options);
}
