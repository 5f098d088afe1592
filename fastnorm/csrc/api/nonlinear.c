/* The calls behind scikit-learn's QuantileTransformer and PowerTransformer. */
#include "../dispatch.h"

typedef struct {
    fastnorm_array array;
    int64_t shape[2], strides[2];
} transposed;

static const fastnorm_array *transpose(transposed *t, const fastnorm_array *a) {
    if (!a) return NULL;
    FN_ASSERT(a->rank == 2);
    *t = (transposed){{a->data, a->type, 2, t->shape, t->strides},
                      {a->shape[1], a->shape[0]},
                      {fn_stride(a, 1), fn_stride(a, 0)}};
    return &t->array;
}

/* The path takes each column as a row of the transposed table. */
static fastnorm_status run_on_table(const fastnorm_array *x, const fn_nonlinear *operation,
                                    const fastnorm_array *y, const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "X", [FN_Y] = "out"};
    transposed rows, result;
    const fn_arrays arrays = {{[FN_X] = transpose(&rows, x), [FN_Y] = transpose(&result, y)},
                              names};
    fn_call call;
    fn_view view;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) &&
        fn_view_data(&call, &view, &arrays, FASTNORM_AXIS(1))) {
        view.leader = FN_ROW_MAJOR;
        fn_dispatch(&call, &(fn_work){.view = &view, .nonlinear = operation});
    }
    return fn_end_call(&call);
}

fastnorm_status fn_map_quantiles(const fastnorm_array *x, const fn_quantile_map *map,
                                 const fastnorm_array *y, const fastnorm_options *options) {
    return run_on_table(x, &(fn_nonlinear){.quantile_map = map}, y, options);
}

fastnorm_status fn_map_sparse_quantiles(const fn_sparse *m, const fn_quantile_map *map,
                                        fn_new_entries to, const fastnorm_options *options) {
    const fn_nonlinear operation = {.quantile_map = map, .to = to};
    fn_call call;
    FN_ASSERT(!m->by_row);
    if (fn_begin_call(&call, options, FN_TAKES_NONE))
        fn_dispatch(&call, &(fn_work){.matrix = m, .nonlinear = &operation});
    return fn_end_call(&call);
}

fastnorm_status fn_fit_powers(const fastnorm_array *x, bool is_box_cox, bool standardizes,
                              fn_power *powers, const fastnorm_options *options) {
    const fn_nonlinear operation = {
        .fitted_powers = powers, .is_box_cox = is_box_cox, .standardizes = standardizes};
    return run_on_table(x, &operation, NULL, options);
}

fastnorm_status fn_apply_powers(const fastnorm_array *x, bool is_box_cox, const fn_power *powers,
                                bool inverse, const fastnorm_array *y,
                                const fastnorm_options *options) {
    const fn_nonlinear operation = {.powers = powers, .is_box_cox = is_box_cox, .inverse = inverse};
    return run_on_table(x, &operation, y, options);
}
