/* Quantiles over any axes of an array, and of the columns of a sparse matrix. */
#include "statistics.h"

static bool check_quantiles(fn_call *call, const fn_quantiles *wanted) {
    if (wanted->count < 0)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "count must not be negative, got %lld",
                       (long long)wanted->count);
    if (wanted->count && !fn_require(call, wanted->q, "q")) return false;
    if (wanted->method < FASTNORM_LINEAR || wanted->method > FASTNORM_MIDPOINT)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "method must be from 0 to %d, got %d",
                       FASTNORM_MIDPOINT, wanted->method);
    for (int64_t i = 0; i < wanted->count; i++)
        if (!(wanted->q[i] >= 0 && wanted->q[i] <= 1))
            return fn_fail(call, FASTNORM_ERROR_VALUE,
                           "Quantiles must be in the range [0, 1], got a q of %g", wanted->q[i]);
    return true;
}

static bool check_result(fn_call *call, const fastnorm_array *result, int64_t count,
                         int64_t slices) {
    int64_t elements;
    if (!fn_check_array(call, result, "result", FN_DENSE_RESULT)) return false;
    if (!__builtin_mul_overflow(count, slices, &elements) && fn_element_count(result) == elements)
        return true;
    return fn_fail_shape(call, result, "result", 2, (int64_t[]){count, slices}, ", or that size");
}

fastnorm_status fn_quantile(const int64_t *histograms, const fastnorm_array *x, uint64_t axes,
                            const double *q, int64_t count, int32_t method,
                            const fastnorm_array *result, const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    fn_quantiles wanted = {.q = q, .count = count, .method = method, .histograms = histograms};
    if (!fn_begin_call(&call, options, FN_TAKES_NAN_POLICY | FN_TAKES_WHERE) ||
        !check_quantiles(&call, &wanted) ||
        !fn_view_data(&call, &view, &(fn_arrays){{x}, fn_statistics_names}, axes) ||
        !check_result(&call, result, count, view.slices))
        return fn_end_call(&call);
    wanted.omits_nan = call.options.nan_policy == FASTNORM_NAN_OMIT;
    wanted.result = result->data;
    wanted.type = result->type;
    view.arrangement = fn_arrangement_for_quantiles(&view, &wanted);
    fn_validate_and_dispatch(&call, &(fn_work){.view = &view, .quantiles = &wanted});
    return fn_end_call(&call);
}

fastnorm_status fastnorm_quantile(const fastnorm_array *x, uint64_t axes, const double *q,
                                  int64_t count, int32_t method, const fastnorm_array *result,
                                  const fastnorm_options *options) {
    return fn_quantile(NULL, x, axes, q, count, method, result, options);
}

fastnorm_status fn_count_values(const fastnorm_array *x, uint64_t axes, int64_t *histograms,
                                const fastnorm_options *options) {
    const fn_quantiles wanted = {.counted = histograms};
    fn_call call;
    fn_view view;
    FN_ASSERT(fn_type_size(x->type) <= 2);
    if (fn_begin_call(&call, options, FN_TAKES_NAN_POLICY | FN_TAKES_WHERE) &&
        fn_view_data(&call, &view, &(fn_arrays){{x}, fn_statistics_names}, axes)) {
        view.arrangement = fn_arrangement_for_quantiles(&view, &wanted);
        fn_validate_and_dispatch(&call, &(fn_work){.view = &view, .quantiles = &wanted});
    }
    return fn_end_call(&call);
}

fastnorm_status fn_sparse_quantiles(const fn_sparse *m, const double *q, int64_t count,
                                    bool skips_implicit_zeros, double *result,
                                    const fastnorm_options *options) {
    const fn_quantiles wanted = {.q = q,
                                 .count = count,
                                 .omits_nan = true,
                                 .skips_implicit_zeros = skips_implicit_zeros,
                                 .result = result,
                                 .type = FASTNORM_F64};
    fn_call call;
    FN_ASSERT(!m->by_row);
    if (fn_begin_call(&call, options, FN_TAKES_NONE) && check_quantiles(&call, &wanted))
        fn_dispatch(&call, &(fn_work){.matrix = m, .quantiles = &wanted});
    return fn_end_call(&call);
}
