/* The flat functions. They must refer to nothing that refers to the other kernels, such as fn_call,
 * or a static program would link them all. `.ci/native footprint` checks that. */
#include <float.h>

#include "../dispatch.h"
#include "../targets/flat/tables.h"

/* Checks what all of them take. Empty arrays need no memory. */
FN_INLINE fastnorm_status check_rows(int32_t isa, int64_t rows, int64_t width, bool has_arrays) {
    int64_t elements, bytes;
    if (isa < 0) return FASTNORM_ERROR_ISA;
    if (rows < 0 || width < 0 || __builtin_mul_overflow(rows, width, &elements) ||
        __builtin_mul_overflow(elements, sizeof(float), &bytes))
        return FASTNORM_ERROR_SHAPE;
    return has_arrays || !elements ? FASTNORM_OK : FASTNORM_ERROR_NULL;
}

/* This names every member, since the compiler would otherwise clear them all first, and slowly. */
FN_INLINE fn_flat_norm describe(fn_operation moments, const float *x, const float *weight,
                                double eps, int64_t rows, int64_t width) {
    return (fn_flat_norm){.moments = moments,
                          .rows = rows,
                          .width = width,
                          .eps = eps,
                          .x = x,
                          .weight = weight,
                          .bias = NULL,
                          .y = NULL,
                          .residual = NULL,
                          .sum = NULL,
                          .quantized = NULL};
}

FN_INLINE fastnorm_status run_norm(const fn_flat_norm f, bool has_arrays) {
    const int32_t isa = fn_chosen_isa();
    fastnorm_status status = check_rows(isa, f.rows, f.width, has_arrays);
    if (status) return status;
    const fn_float_mode mode = fn_enter_standard_mode();
    if (!(f.eps >= 0 && f.eps <= DBL_MAX)) {
        status = FASTNORM_ERROR_VALUE;
    } else if (f.width) {
        const fn_flat_norm copy = f; /* so that the checks can keep `f` in registers */
        fn_flat_norm_kernel_for(isa, f.moments, f.width >= FN_SHORTEST_ROW)(&copy);
    }
    fn_return_to_mode(mode);
    return status;
}

fastnorm_status fastnorm_layer_norm_f32(const float *x, const float *weight, const float *bias,
                                        double eps, float *y, int64_t rows, int64_t width) {
    fn_flat_norm f = describe(FN_DEVIATIONS, x, weight, eps, rows, width);
    f.bias = bias;
    f.y = y;
    return run_norm(f, x && y);
}

fastnorm_status fastnorm_rms_norm_f32(const float *x, const float *weight, double eps, float *y,
                                      int64_t rows, int64_t width) {
    fn_flat_norm f = describe(FN_SQUARES, x, weight, eps, rows, width);
    f.y = y;
    return run_norm(f, x && y);
}

fastnorm_status fastnorm_add_rms_norm_f32(const float *x, const float *residual,
                                          const float *weight, double eps, float *y, float *sum,
                                          int64_t rows, int64_t width) {
    fn_flat_norm f = describe(FN_SQUARES, x, weight, eps, rows, width);
    f.y = y;
    f.residual = residual;
    f.sum = sum;
    return run_norm(f, x && residual && y && sum);
}

fastnorm_status fastnorm_rms_norm_int8_f32(const float *x, const float *weight, double eps,
                                           int64_t block, int8_t *q, float *scales, int64_t rows,
                                           int64_t width) {
    if (block < 0 || (block && width > 0 && width % block)) return FASTNORM_ERROR_VALUE;
    fn_flat_norm f = describe(FN_SQUARES, x, weight, eps, rows, width);
    f.quantized = &(fn_quantized_runs){.q = q, .scales = scales, .block = block ? block : width};
    /* A row with no elements still has a scale, of 0. */
    const bool has_empty_runs = !block && !width && rows > 0;
    if (has_empty_runs && !scales) return FASTNORM_ERROR_NULL;
    const fastnorm_status status = run_norm(f, x && q && scales);
    for (int64_t row = 0; !status && has_empty_runs && row < rows; row++) scales[row] = 0;
    return status;
}

fastnorm_status fastnorm_softmax_f32(const float *x, double scale, float *y, int64_t rows,
                                     int64_t width) {
    const int32_t isa = fn_chosen_isa();
    const fn_float_mode mode = fn_enter_standard_mode();
    fastnorm_status status = check_rows(isa, rows, width, x && y);
    if (!status && !isfinite(scale)) status = FASTNORM_ERROR_VALUE;
    if (!status && rows && width)
        fn_run_flat_softmax(
            isa, &(fn_flat_softmax){.rows = rows, .width = width, .scale = scale, .x = x, .y = y});
    fn_return_to_mode(mode);
    return status;
}
