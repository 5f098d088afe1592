/* Softmax and its logarithm, over any axes. */
#include <math.h>

#include "../dispatch.h"

static const char *const FORWARD_NAMES[FN_ARRAYS] = {[FN_X] = "x", [FN_Y] = "y"};
static const char *const BACKWARD_NAMES[FN_ARRAYS] = {[FN_X] = "x", [FN_DY] = "dy", [FN_Y] = "dx"};

static fastnorm_status run_softmax(fn_softmax softmax, const fastnorm_array *dy,
                                   const fastnorm_array *x, uint64_t axes, const fastnorm_array *y,
                                   const fastnorm_options *options) {
    const fn_arrays arrays = {{[FN_X] = x, [FN_DY] = dy, [FN_Y] = y},
                              softmax.backward ? BACKWARD_NAMES : FORWARD_NAMES};
    fn_call call;
    fn_view view;
    if (fn_begin_call(&call, options, FN_TAKES_WHERE) &&
        (isfinite(softmax.scale) ||
         fn_fail(&call, FASTNORM_ERROR_VALUE, "scale must be finite, got %g", softmax.scale)) &&
        fn_require(&call, y, arrays.names[FN_Y]) &&
        (!softmax.backward || fn_require(&call, dy, "dy")) &&
        fn_view_data(&call, &view, &arrays, axes)) {
        view.arrangement = FN_AS_ROWS_OR_COLUMNS;
        fn_dispatch(&call, &(fn_work){.view = &view, .softmax = &softmax});
    }
    return fn_end_call(&call);
}

fastnorm_status fastnorm_softmax(const fastnorm_array *x, uint64_t axes, double scale,
                                 const fastnorm_array *y, const fastnorm_options *options) {
    return run_softmax((fn_softmax){.scale = scale}, NULL, x, axes, y, options);
}

fastnorm_status fastnorm_log_softmax(const fastnorm_array *x, uint64_t axes, double scale,
                                     const fastnorm_array *y, const fastnorm_options *options) {
    return run_softmax((fn_softmax){.scale = scale, .logarithm = true}, NULL, x, axes, y, options);
}

fastnorm_status fastnorm_softmax_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                          uint64_t axes, double scale, const fastnorm_array *dx,
                                          const fastnorm_options *options) {
    return run_softmax((fn_softmax){.scale = scale, .backward = true}, dy, x, axes, dx, options);
}

fastnorm_status fastnorm_log_softmax_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                              uint64_t axes, double scale, const fastnorm_array *dx,
                                              const fastnorm_options *options) {
    const fn_softmax softmax = {.scale = scale, .logarithm = true, .backward = true};
    return run_softmax(softmax, dy, x, axes, dx, options);
}
