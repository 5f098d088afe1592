/* Weight norm and lp_normalize, which divide each slice by its 1-norm or 2-norm. */
#include "norm.h"

static const char *const FORWARD_NAMES[FN_ARRAYS] = {[FN_X] = "v", [FN_Y] = "w", [FN_WEIGHT] = "g"};
static const char *const BACKWARD_NAMES[FN_ARRAYS] = {
    [FN_X] = "v", [FN_DY] = "dw", [FN_Y] = "dv", [FN_WEIGHT] = "g", [FN_DWEIGHT] = "dg"};

static fastnorm_status vector_norm(fn_norm norm, uint64_t axes, int32_t p, bool has_weight,
                                   const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    norm.is_vector_norm = true;
    norm.moments = p == 1 ? FN_MAGNITUDES : FN_SQUARES;
    if (has_weight) norm.arrays.names = norm.backward ? BACKWARD_NAMES : FORWARD_NAMES;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) &&
        (p == 1 || p == 2 || fn_fail(&call, FASTNORM_ERROR_VALUE, "p must be 1 or 2, got %d", p)) &&
        (!has_weight || fn_require(&call, norm.arrays.array[FN_WEIGHT], "g")) &&
        fn_view_axes(&call, &view, &norm, axes, ~axes))
        fn_dispatch(&call, &(fn_work){.view = &view, .norm = &norm});
    return fn_end_call(&call);
}

fastnorm_status fastnorm_weight_norm(const fastnorm_array *v, uint64_t axes,
                                     const fastnorm_array *g, const fastnorm_array *w,
                                     const fastnorm_options *options) {
    return vector_norm(fn_forward_norm(v, g, NULL, 0, w, NULL), axes, 2, true, options);
}

fastnorm_status fastnorm_lp_normalize(const fastnorm_array *x, uint64_t axes, int32_t p,
                                      const fastnorm_array *y, const fastnorm_options *options) {
    return vector_norm(fn_forward_norm(x, NULL, NULL, 0, y, NULL), axes, p, false, options);
}

fastnorm_status fastnorm_weight_norm_backward(const fastnorm_array *dw, const fastnorm_array *v,
                                              uint64_t axes, const fastnorm_array *g,
                                              const fastnorm_array *dv, const fastnorm_array *dg,
                                              const fastnorm_options *options) {
    return vector_norm(fn_backward_norm(dw, v, g, NULL, 0, NULL, dv, dg, NULL), axes, 2, true,
                       options);
}

fastnorm_status fastnorm_lp_normalize_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                               uint64_t axes, int32_t p, const fastnorm_array *dx,
                                               const fastnorm_options *options) {
    return vector_norm(fn_backward_norm(dy, x, NULL, NULL, 0, NULL, dx, NULL, NULL), axes, p, false,
                       options);
}
