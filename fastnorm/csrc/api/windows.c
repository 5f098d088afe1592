/* Means, variances and z-scores over moving windows along one axis. */
#include "../core/series_moments.h"
#include "ranges.h"

static double log_of_one_plus(const fn_call *call, double a) {
    double values[FN_PADDING] = {a};
    call->target->f64->statistics.take_log1p(values, 1);
    return a == INFINITY ? a : values[0];
}

/* Sets the rate of decay, which is 0 for a window without one. */
static bool find_rate(fn_call *call, const fastnorm_moving_window *w, double *rate) {
    const double value = w->decay;
    *rate = 0;
    switch (w->kind) {
    case FASTNORM_TRAILING:
    case FASTNORM_CENTRED: return true;
    case FASTNORM_HALFLIFE:
        *rate = 0x1.62e42fefa39efp-1 / value; /* log(2) */
        return (value > 0 && value <= DBL_MAX) ||
               fn_fail(call, FASTNORM_ERROR_VALUE, "halflife must be positive and finite, got %g",
                       value);
    case FASTNORM_SPAN:
        *rate = log_of_one_plus(call, 2 / (value - 1));
        return (value >= 1 && value <= DBL_MAX) ||
               fn_fail(call, FASTNORM_ERROR_VALUE, "span must be finite and at least 1, got %g",
                       value);
    case FASTNORM_ALPHA:
        *rate = log_of_one_plus(call, value / (1 - value));
        return (value > 0 && value <= 1) ||
               fn_fail(call, FASTNORM_ERROR_VALUE, "alpha must be above 0 and at most 1, got %g",
                       value);
    default:
        return fn_fail(call, FASTNORM_ERROR_VALUE, "window.kind must be from 0 to %d, got %d",
                       FASTNORM_ALPHA, w->kind);
    }
}

/* Weights that would underflow in one step count as gone at once, as they are for an alpha of 1. */
static bool check_decay(fn_call *call, const fastnorm_moving_window *w, double *rate) {
    if (!find_rate(call, w, rate)) return false;
    if (*rate > 700) *rate = INFINITY;
    return true;
}

static bool check_window(fn_call *call, const fastnorm_moving_window *w, fn_windows *windows) {
    if (!fn_require(call, w, "window") || !check_decay(call, w, &windows->rate)) return false;
    windows->kind = w->kind <= FASTNORM_CENTRED ? FN_ROLLING : FN_EXPONENTIAL;
    windows->min_count = (double)fn_max(w->min_count, 1);
    if (windows->kind == FN_ROLLING && w->length < 1)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "window must be at least 1, got %lld",
                       (long long)w->length);
    if (w->min_count < 0)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "min_count must not be negative, got %lld",
                       (long long)w->min_count);
    if (windows->kind == FN_ROLLING && w->min_count > w->length)
        return fn_fail(call, FASTNORM_ERROR_VALUE,
                       "min_count must be at most the window of %lld, got %lld",
                       (long long)w->length, (long long)w->min_count);
    return true;
}

/* No window reaches further than the axis does. One that holds all earlier values is expanding. */
static void place_window(const fastnorm_moving_window *w, int64_t length, fn_windows *windows) {
    if (windows->kind != FN_ROLLING) return;
    if (w->kind == FASTNORM_TRAILING && w->length >= length) {
        windows->kind = FN_EXPANDING;
        return;
    }
    const int64_t after = w->kind == FASTNORM_CENTRED ? (w->length - 1) / 2 : 0;
    windows->before = fn_min(w->length - 1 - after, length - 1);
    windows->after = fn_min(after, length - 1);
}

static bool check_axis(fn_call *call, const fastnorm_array *x, int32_t axis) {
    return fn_check_array(call, x, "x", FN_DATA_INPUT) &&
           ((axis >= 0 && axis < x->rank) ||
            fn_fail(call, FASTNORM_ERROR_SHAPE, "axis must be one of the %d of x, got %d", x->rank,
                    axis));
}

static fastnorm_status run_windows(const fn_arrays *arrays, int32_t axis,
                                   const fastnorm_moving_window *window, fn_windows windows,
                                   const fastnorm_interval *clip, const fastnorm_options *options) {
    const bool has_variance = windows.result == FN_WINDOW_MEAN_VAR;
    fn_call call;
    fn_view view;
    if (fn_begin_call(&call, options, FN_TAKES_WHERE) && check_window(&call, window, &windows) &&
        fn_check_not_negative(&call, windows.ddof, "ddof") &&
        fn_check_not_negative(&call, windows.eps, "eps") && fn_check_clip(&call, clip) &&
        (windows.totals || fn_require(&call, arrays->array[FN_Y], arrays->names[FN_Y])) &&
        (!has_variance || fn_require(&call, arrays->array[FN_SUM], arrays->names[FN_SUM])) &&
        check_axis(&call, arrays->array[FN_X], axis) &&
        fn_view_data(&call, &view, arrays, FASTNORM_AXIS(axis))) {
        place_window(window, view.length, &windows);
        FN_ASSERT(windows.kind != FN_ROLLING || !(windows.earlier || windows.totals));
        windows.limits = clip ? *clip : FN_NO_LIMITS;
        view.arrangement = FN_AS_COLUMNS;
        fn_dispatch(&call, &(fn_work){.view = &view, .windows = &windows});
    }
    return fn_end_call(&call);
}

static const char *const ZSCORE_NAMES[FN_ARRAYS] = {[FN_X] = "x", [FN_Y] = "y"};

fastnorm_status fn_continue_mean_var(const fn_series_moments *earlier, const fastnorm_array *x,
                                     int32_t axis, const fastnorm_moving_window *window,
                                     double ddof, const fastnorm_array *mean,
                                     const fastnorm_array *var, const fastnorm_options *options) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "x", [FN_Y] = "mean", [FN_SUM] = "var"};
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = mean, [FN_SUM] = var}, names};
    const fn_windows windows = {.result = FN_WINDOW_MEAN_VAR, .ddof = ddof, .earlier = earlier};
    return run_windows(&arrays, axis, window, windows, NULL, options);
}

fastnorm_status fn_continue_zscore(const fn_series_moments *earlier, const fastnorm_array *x,
                                   int32_t axis, const fastnorm_moving_window *window, double ddof,
                                   double eps, int32_t with_std, const fastnorm_interval *clip,
                                   const fastnorm_array *y, const fastnorm_options *options) {
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, ZSCORE_NAMES};
    const fn_windows windows = {.result = with_std ? FN_WINDOW_ZSCORE : FN_WINDOW_CENTRED,
                                .ddof = ddof,
                                .eps = eps,
                                .earlier = earlier};
    return run_windows(&arrays, axis, window, windows, clip, options);
}

fastnorm_status fastnorm_moving_mean_var(const fastnorm_array *x, int32_t axis,
                                         const fastnorm_moving_window *window, double ddof,
                                         const fastnorm_array *mean, const fastnorm_array *var,
                                         const fastnorm_options *options) {
    return fn_continue_mean_var(NULL, x, axis, window, ddof, mean, var, options);
}

fastnorm_status fastnorm_moving_zscore(const fastnorm_array *x, int32_t axis,
                                       const fastnorm_moving_window *window, double ddof,
                                       double eps, int32_t with_std, const fastnorm_interval *clip,
                                       const fastnorm_array *y, const fastnorm_options *options) {
    return fn_continue_zscore(NULL, x, axis, window, ddof, eps, with_std, clip, y, options);
}

fastnorm_status fn_measure_series(const fastnorm_array *x, int32_t axis,
                                  const fastnorm_moving_window *window, fn_series_moments *totals,
                                  const fastnorm_options *options) {
    const fn_arrays arrays = {{[FN_X] = x}, ZSCORE_NAMES};
    return run_windows(&arrays, axis, window, (fn_windows){.totals = totals}, NULL, options);
}

fastnorm_status fn_append_series(fn_series_moments *earlier, const fn_series_moments *later,
                                 int64_t series, int64_t steps,
                                 const fastnorm_moving_window *window,
                                 const fastnorm_options *options) {
    fn_call call;
    double rate;
    if (fn_begin_call(&call, options, FN_TAKES_NONE) && check_decay(&call, window, &rate)) {
        const double decay = fn_decay_over(call.target, rate, steps);
        for (int64_t i = 0; i < series; i++)
            earlier[i] = fn_join_series(earlier[i], later[i], decay, rate);
    }
    return fn_end_call(&call);
}
