/* Quantiles of the columns of a dense or sparse table. */
#include "../dispatch.h"

static bool check_quantiles(fn_call *call, const fn_quantiles *wanted) {
    FN_ASSERT(wanted->count <= FN_MOST_QUANTILES);
    for (int32_t i = 0; i < wanted->count; i++)
        if (!(wanted->levels[i] >= 0 && wanted->levels[i] <= 1))
            return fn_fail(call, FASTNORM_ERROR_VALUE, "a quantile must be from 0 to 1, got %g",
                           wanted->levels[i]);
    return true;
}

fastnorm_status fn_dense_quantiles(const fastnorm_array *x, const fn_quantiles *wanted,
                                   const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "X"};
    fn_call call;
    fn_view view;
    if (!fn_begin_call(&call, options, FN_TAKES_NONE) ||
        !fn_check_array(&call, x, "X", FN_DATA_INPUT))
        return fn_end_call(&call);
    FN_ASSERT(x->rank == 2);
    /* The path takes each column as a row of the transposed table. */
    const int64_t shape[] = {x->shape[1], x->shape[0]};
    const int64_t strides[] = {fn_stride(x, 1), fn_stride(x, 0)};
    const fastnorm_array transposed = {x->data, x->type, 2, shape, strides};
    if (check_quantiles(&call, wanted) &&
        fn_view_data(&call, &view, &(fn_arrays){{&transposed}, names}, FASTNORM_AXIS(1))) {
        view.leader = FN_ROW_MAJOR;
        fn_dispatch(&call, &(fn_work){.view = &view, .quantiles = wanted});
    }
    return fn_end_call(&call);
}

fastnorm_status fn_sparse_quantiles(const fn_sparse *m, const fn_quantiles *wanted,
                                    const fastnorm_options *options) {
    fn_call call;
    FN_ASSERT(!m->by_row);
    if (fn_begin_call(&call, options, FN_TAKES_NONE) && check_quantiles(&call, wanted))
        fn_dispatch(&call, &(fn_work){.matrix = m, .quantiles = wanted});
    return fn_end_call(&call);
}
