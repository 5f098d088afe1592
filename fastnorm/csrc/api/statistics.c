/* Means and variances, and the validation of data that comes before any statistic. */
#include "statistics.h"

#include <float.h>
#include <math.h>

const char *const fn_statistics_names[FN_ARRAYS] = {
    [FN_X] = "x", [FN_Y] = "y", [FN_WEIGHT] = "sample_weight"};

const fn_norm fn_measuring_norm = {.moments = FN_DEVIATIONS};

static void refuse_nan(fn_block *block, const void *context) {
    (void)context;
    for (int64_t i = 0; i < block->slices; i++)
        if (isnan(block->stats.min[i])) block->status = FASTNORM_ERROR_NAN;
}

static void refuse_bad_weights(fn_block *block, const void *context) {
    (void)context;
    if (!(block->stats.min[0] >= 0 && block->stats.max[0] <= DBL_MAX))
        block->status = FASTNORM_ERROR_VALUE;
}

/* Finds the extremes of a whole array, for a callback to judge. Without a workspace it only returns
 * the bytes that it needs. It is not inlined, so that other calls do without the stack for its
 * view.
 */
static __attribute__((noinline)) int64_t validate(fn_call *call, const fastnorm_array *array,
                                                  const fastnorm_array *where, fn_finalizer *judge,
                                                  char *workspace) {
    const fn_arrays arrays = {{array}, fn_statistics_names};
    const fn_passes passes = {.measures = FN_HAS_EXTREMES, .finalize = judge};
    fn_call unweighted = *call;
    unweighted.options.where = where;
    unweighted.options.weights = NULL;
    fn_view view;
    fn_plan plan;
    fn_view_data(&unweighted, &view, &arrays, fn_all_axes(array)); /* it has been checked */
    const int64_t bytes = fn_plan_work(&plan, call, &(fn_work){.view = &view, .passes = &passes});
    if (workspace) fn_run_plan(&plan, call, workspace);
    return bytes;
}

static bool refuses_nan(const fn_call *call, const fastnorm_array *x) {
    return call->options.nan_policy == FASTNORM_NAN_RAISE && fn_is_float(fn_type_of(x));
}

bool fn_reserve_and_validate(fn_call *call, int64_t bytes, const fastnorm_array *x,
                             const fastnorm_array *weights) {
    const fastnorm_array *where = call->options.where;
    if (refuses_nan(call, x)) bytes = fn_max(bytes, validate(call, x, where, refuse_nan, NULL));
    if (weights) bytes = fn_max(bytes, validate(call, weights, NULL, refuse_bad_weights, NULL));
    if (!fn_reserve_workspace(call, bytes)) return false;
    if (weights) validate(call, weights, NULL, refuse_bad_weights, call->workspace);
    if (refuses_nan(call, x)) validate(call, x, where, refuse_nan, call->workspace);
    if (call->status == FASTNORM_ERROR_NAN)
        return fn_fail(call, call->status, "x contains NaN, and nan_policy is 'raise'");
    return call->status == FASTNORM_OK ||
           fn_fail(call, call->status, "%s must be finite and not negative",
                   call->options.weights ? "weights" : "sample_weight");
}

void fn_validate_and_dispatch(fn_call *call, const fn_work *work) {
    const fastnorm_array *x = work->view->arrays.array[FN_X];
    const fastnorm_array *weights = work->view->arrays.array[FN_FREQUENCIES];
    if (!weights && !refuses_nan(call, x)) {
        fn_dispatch(call, work);
        return;
    }
    fn_plan plan;
    if (fn_reserve_and_validate(call, fn_plan_work(&plan, call, work), x, weights))
        fn_run_plan(&plan, call, call->workspace);
}

void fn_dispatch_passes(fn_call *call, fn_view *view, fn_passes passes, const fn_norm *norm) {
    const bool has_weights = fn_has(view, FN_FREQUENCIES);
    const bool may_be_nan = fn_is_float(fn_type_of(view->arrays.array[FN_X]));
    passes.transform.omit_nan = call->options.nan_policy == FASTNORM_NAN_OMIT;
    if (passes.transform.omit_nan && may_be_nan) passes.moments = FN_DEVIATIONS_OMIT_NAN;
    passes.in_float64 |= has_weights;
    if (passes.measures) view->arrangement = FN_AS_LARGE_MATRICES;
    if (passes.summary && view->length < FN_SHORTEST_ROW) view->arrangement = FN_AS_ROWS_OR_COLUMNS;
    const bool counts_all = !fn_has_where_or_weights(view) && passes.moments == FN_DEVIATIONS;
    const fn_work work = {.view = view, .norm = counts_all ? norm : NULL, .passes = &passes};
    fn_validate_and_dispatch(call, &work);
}

bool fn_check_ddof(fn_call *call, double ddof) {
    return isfinite(ddof) ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "ddof must be finite, got %g", ddof);
}

void fn_find_variances(fn_block *block, double ddof, double eps, double *var, double *std) {
    if (!block->f64->statistics.variances(var, std, &block->stats, ddof, eps, block->slices))
        block->status = FASTNORM_WARNING_TOO_FEW;
}

typedef struct {
    double ddof;
    fn_per_slice mean, var, std;
    bool has_only_means; /* and no slice can lack values */
} summary;

static void summarize(fn_block *block, const void *context) {
    const summary *s = context;
    double *var = s->var.data ? block->var : NULL;
    double *std = s->std.data ? block->std : NULL;
    if (!s->has_only_means) fn_find_variances(block, var || std ? s->ddof : 0, 0, var, std);
    for (int64_t i = 0; block->status && i < block->slices; i++)
        if (block->stats.count[i] == 0) block->stats.mean[i] = NAN;
    fn_write_slices(block, s->mean, block->stats.mean);
    fn_write_slices(block, s->var, var);
    fn_write_slices(block, s->std, std);
}

static bool view_result(fn_call *call, const fastnorm_array *a, const char *name, int64_t slices,
                        fn_per_slice *result) {
    *result = (fn_per_slice){0};
    if (!a) return true;
    if (!fn_check_array(call, a, name, FN_DENSE_RESULT)) return false;
    *result = (fn_per_slice){a->data, fn_type_size(a->type), a->type};
    return fn_element_count(a) == slices ||
           fn_fail_shape(call, a, name, 1, &slices, ", or that size");
}

static fn_operation choose_summary(const fn_call *call, const fn_view *view, const summary *s) {
    const bool is_f32 = fn_type_of(view->arrays.array[FN_X]) == FASTNORM_F32;
    const bool has_f64_result =
        s->mean.type == FASTNORM_F64 || s->var.type == FASTNORM_F64 || s->std.type == FASTNORM_F64;
    if (!view->length || fn_has_where_or_weights(view) ||
        call->options.nan_policy == FASTNORM_NAN_OMIT || (is_f32 && has_f64_result))
        return 0;
    return !s->var.data && !s->std.data ? FN_MEANS : is_f32 ? FN_MOMENTS : 0;
}

fastnorm_status fastnorm_mean_var(const fastnorm_array *x, uint64_t axes, double ddof,
                                  const fastnorm_array *mean, const fastnorm_array *var,
                                  const fastnorm_array *std, const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    summary s = {.ddof = ddof};
    const fn_arrays arrays = {{x}, fn_statistics_names};
    fn_passes passes = {.measures = FN_HAS_MOMENTS,
                        .moments = FN_DEVIATIONS,
                        .in_float64 = true,
                        .finalizes_empty_slices = mean || var || std,
                        .finalize = summarize,
                        .context = &s};
    if (fn_begin_call(&call, options, FN_TAKES_NAN_POLICY | FN_TAKES_WHERE | FN_TAKES_WEIGHTS) &&
        fn_check_ddof(&call, ddof) && fn_view_data(&call, &view, &arrays, axes) &&
        view_result(&call, mean, "mean", view.slices, &s.mean) &&
        view_result(&call, var, "var", view.slices, &s.var) &&
        view_result(&call, std, "std", view.slices, &s.std)) {
        passes.summary = choose_summary(&call, &view, &s);
        s.has_only_means = passes.summary == FN_MEANS;
        fn_dispatch_passes(&call, &view, passes, &fn_measuring_norm);
    }
    return fn_end_call(&call);
}
