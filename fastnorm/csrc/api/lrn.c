/* Local response norm. A slice is all channels at one position. */
#include <inttypes.h>
#include <math.h>

#include "norm.h"

static bool check_window(fn_call *call, const fastnorm_window *w) {
    if (!fn_require(call, w, "window")) return false;
    if (w->before < 0 || w->after < 0)
        return fn_fail(call, FASTNORM_ERROR_VALUE,
                       "the window must not be negative, got (%" PRId64 ", %" PRId64 ")", w->before,
                       w->after);
    return fn_check_not_negative(call, w->scale, "alpha") &&
           fn_check_not_negative(call, w->k, "k") &&
           (isfinite(w->beta) ||
            fn_fail(call, FASTNORM_ERROR_VALUE, "beta must be finite, got %g", w->beta));
}

static fastnorm_status local_response_norm(fn_norm norm, const fastnorm_window *window,
                                           const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    int32_t channel_axis;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) && check_window(&call, window) &&
        fn_find_channel_axis(&call, norm.arrays.array[FN_X], 2, &channel_axis) &&
        fn_view_norm(&call, &view, &norm, FASTNORM_AXIS(channel_axis)))
        fn_dispatch(&call, &(fn_work){.view = &view, .lrn_window = window});
    return fn_end_call(&call);
}

fastnorm_status fastnorm_local_response_norm(const fastnorm_array *x, const fastnorm_window *window,
                                             const fastnorm_array *y,
                                             const fastnorm_options *options) {
    return local_response_norm(fn_forward_norm(x, NULL, NULL, 0, y, NULL), window, options);
}

fastnorm_status fastnorm_local_response_norm_backward(const fastnorm_array *dy,
                                                      const fastnorm_array *x,
                                                      const fastnorm_window *window,
                                                      const fastnorm_array *dx,
                                                      const fastnorm_options *options) {
    return local_response_norm(fn_backward_norm(dy, x, NULL, NULL, 0, NULL, dx, NULL, NULL), window,
                               options);
}
