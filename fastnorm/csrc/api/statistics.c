/* Means and variances, and the checks on data that come before any statistic. */
#include "statistics.h"

#include <float.h>
#include <math.h>

const char *const FN_STATISTICS_NAMES[FN_ARRAYS] = {
    [FN_X] = "x", [FN_Y] = "y", [FN_WEIGHT] = "sample_weight"};

static void screen_for_nan(const fn_job *job, fn_block *block) {
    (void)job;
    for (int64_t i = 0; i < block->slices; i++)
        if (isnan(block->record.min[i])) block->warning = FASTNORM_ERROR_NAN;
}

static void screen_weights(const fn_job *job, fn_block *block) {
    (void)job;
    if (!(block->record.min[0] >= 0 && block->record.max[0] <= DBL_MAX))
        block->warning = FASTNORM_ERROR_VALUE;
}

/* A job that finds the extremes of a whole array, which has been checked. */
static int64_t prepare_screen(fn_call *call, fn_job *screen, const fastnorm_array *array,
                              const fastnorm_array *where, fn_finalizer *judge) {
    const fn_arrays arrays = {{array}, FN_STATISTICS_NAMES};
    fn_call own = *call;
    own.options.where = where;
    own.options.weights = NULL;
    screen->passes = (fn_passes){.measures = FN_HAS_EXTREMES, .finalize = judge};
    fn_view_data(&own, &screen->view, &arrays, fn_all_axes(array));
    return fn_prepare(call, screen);
}

void fn_execute_screened(fn_call *call, fn_job *job) {
    const fastnorm_array *x = job->view.arrays.array[FN_X];
    const fastnorm_array *weights = job->view.arrays.array[FN_FREQUENCIES];
    const bool may_be_nan = fn_is_float(fn_type_of(x));
    const bool refuses_nan = call->options.nan_policy == FASTNORM_NAN_RAISE && may_be_nan;
    job->passes.transform.omit_nan = call->options.nan_policy == FASTNORM_NAN_OMIT;
    if (job->passes.transform.omit_nan && may_be_nan) job->passes.moments = FN_DEVIATIONS_OMIT_NAN;
    job->passes.in_float64 |= weights != NULL;
    fn_job of_x, of_weights;
    int64_t bytes = fn_prepare(call, job);
    if (refuses_nan)
        bytes = fn_max(bytes, prepare_screen(call, &of_x, x, call->options.where, screen_for_nan));
    if (weights)
        bytes = fn_max(bytes, prepare_screen(call, &of_weights, weights, NULL, screen_weights));
    if (!fn_reserve(call, bytes)) return;
    if (weights) fn_run(call, &of_weights, call->workspace);
    if (refuses_nan) fn_run(call, &of_x, call->workspace);
    if (call->status == FASTNORM_OK)
        fn_run(call, job, call->workspace);
    else if (call->status == FASTNORM_ERROR_NAN)
        fn_fail(call, call->status, "x contains NaN, and nan_policy is 'raise'");
    else
        fn_fail(call, call->status, "%s must be finite and not negative",
                call->options.weights ? "weights" : "sample_weight");
}

bool fn_check_ddof(fn_call *call, double ddof) {
    return isfinite(ddof) ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "ddof must be finite, got %g", ddof);
}

void fn_find_spreads(const fn_job *job, fn_block *block, double ddof, double eps, double *var,
                     double *std) {
    if (!job->slices->spreads(var, std, &block->record, ddof, eps, block->slices))
        block->warning = FASTNORM_WARNING_TOO_FEW;
}

typedef struct {
    double ddof;
    fn_per_slice mean, var, std;
} summary;

static void summarize(const fn_job *job, fn_block *block) {
    const summary *s = job->passes.context;
    double *var = s->var.data ? block->var : NULL;
    double *std = s->std.data ? block->std : NULL;
    fn_find_spreads(job, block, var || std ? s->ddof : 0, 0, var, std);
    for (int64_t i = 0; block->warning && i < block->slices; i++)
        if (block->record.count[i] == 0) block->record.mean[i] = NAN;
    fn_write_slices(job, block, s->mean, block->record.mean);
    fn_write_slices(job, block, s->var, var);
    fn_write_slices(job, block, s->std, std);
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

fastnorm_status fastnorm_mean_var(const fastnorm_array *x, uint64_t axes, double ddof,
                                  const fastnorm_array *mean, const fastnorm_array *var,
                                  const fastnorm_array *std, const fastnorm_options *options) {
    fn_call call;
    fn_job job;
    summary s = {.ddof = ddof};
    const fn_arrays arrays = {{x}, FN_STATISTICS_NAMES};
    job.passes = (fn_passes){.measures = FN_HAS_MOMENTS,
                             .moments = FN_DEVIATIONS,
                             .in_float64 = true,
                             .reports = mean || var || std,
                             .finalize = summarize,
                             .context = &s};
    if (fn_begin(&call, options, FN_TAKES_NAN_POLICY | FN_TAKES_WHERE | FN_TAKES_WEIGHTS) &&
        fn_check_ddof(&call, ddof) && fn_view_data(&call, &job.view, &arrays, axes) &&
        view_result(&call, mean, "mean", job.view.slices, &s.mean) &&
        view_result(&call, var, "var", job.view.slices, &s.var) &&
        view_result(&call, std, "std", job.view.slices, &s.std))
        fn_execute_screened(&call, &job);
    return fn_end(&call);
}
