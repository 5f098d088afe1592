/* Feature scaling: z-score, min-max, log, logistic and arctan, and their inverses. Each is y =
 * transform((x - mean) * gain), and its transform may also use the slice's transform_scale and
 * transform_shift. kernels/transforms.h has the formulas. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "ranges.h"
#include "statistics.h"

typedef struct {
    const fastnorm_scaling *scaling;
    const fastnorm_moments *fitted;
    double eps;
    const fastnorm_stats *stats;
    const fastnorm_interval *clip;
} scaling_request;

typedef struct {
    double mean, gain, transform_scale, transform_shift;
} coefficients;

static const coefficients NOT_FINITE = {0, NAN, 1, 0};

static void set_standard_coefficients(fn_block *block, const scaling_request *request) {
    const fastnorm_scaling *s = request->scaling;
    const fn_slice_stats *r = &block->stats;
    const int64_t slices = block->slices;
    fn_find_variances(block, s->ddof, request->eps, request->stats ? block->var : NULL,
                      s->inverse ? block->transform_scale : block->std);
    if (s->inverse) {
        block->f64->statistics.zeros_to_ones(block->transform_scale, slices);
        memcpy(block->transform_shift, r->mean, slices * sizeof(double));
        fn_fill(r->mean, 0, slices);
        fn_fill(r->mean_low, 0, slices);
        fn_fill(block->gain, 1, slices);
    } else {
        block->f64->statistics.invert(block->gain, block->std, slices);
        fn_fill(block->transform_scale, 0, slices);
        fn_fill(block->transform_shift, 0, slices);
    }
}

static void report(fn_block *block, const fastnorm_stats *stats) {
    /* As in the norms, a slice with no spread reports an rstd of 0. */
    double *rstd = block->std;
    for (int64_t i = 0; i < block->slices; i++) {
        if (block->stats.count[i] == 0) block->stats.mean[i] = NAN;
        rstd[i] = block->std[i] == 0 ? 0 : block->gain[i];
    }
    fn_write_slices(block, fn_doubles(stats->mean), block->stats.mean);
    fn_write_slices(block, fn_doubles(stats->saved), block->stats.mean_low);
    fn_write_slices(block, fn_doubles(stats->var), block->var);
    fn_write_slices(block, fn_doubles(stats->rstd), rstd);
}

static coefficients range_coefficients(const fastnorm_scaling *s, double min, double max) {
    const double span = max == min ? 1 : max - min;
    if (!isfinite(max - min)) return NOT_FINITE;
    if (s->inverse) return (coefficients){s->low, 1 / (s->high - s->low), span, min};
    return (coefficients){min, 1, span, 0};
}

static double largest_size(double min, double max) { return -min > max ? -min : max; }

static coefficients log_coefficients(const fastnorm_scaling *s, double min, double max,
                                     double log_of_largest) {
    const double largest = largest_size(min, max);
    if (!isfinite(min) || !isfinite(max)) return NOT_FINITE;
    if (s->inverse) return (coefficients){0, largest > 0 ? log_of_largest : 1, 0, 0};
    /* A feature of zeros is scaled as if its largest value were e - 1, whose log1p is 1. */
    return largest > 0 ? (coefficients){0, 1, log_of_largest, largest}
                       : (coefficients){0, 1, 1, 1.7182818284590452};
}

static coefficients arctan_coefficients(const fastnorm_scaling *s) {
    return s->inverse ? (coefficients){0, 1, s->scale, 0} : (coefficients){0, 1 / s->scale, 0, 0};
}

static bool uses_moments(int32_t method) {
    return method == FASTNORM_ZSCORE || method == FASTNORM_LOGISTIC;
}

FN_INLINE void set_other_coefficients(fn_block *block, fastnorm_scaling s, int32_t method) {
    const fn_block b = *block;
    const fn_slice_stats *r = &b.stats;
    double *logs = b.transform_scale;
    if (method == FASTNORM_LOG) {
        for (int64_t i = 0; i < b.slices; i++) logs[i] = largest_size(r->min[i], r->max[i]);
        block->f64->statistics.take_log1p(logs, b.slices);
    }
    bool has_empty = false;
    for (int64_t i = 0; i < b.slices; i++) {
        has_empty |= method != FASTNORM_ARCTAN && r->min[i] > r->max[i];
        const coefficients c = method == FASTNORM_ARCTAN ? arctan_coefficients(&s)
                               : method == FASTNORM_MINMAX
                                   ? range_coefficients(&s, r->min[i], r->max[i])
                                   : log_coefficients(&s, r->min[i], r->max[i], logs[i]);
        r->mean[i] = c.mean;
        b.gain[i] = c.gain;
        b.transform_scale[i] = c.transform_scale;
        b.transform_shift[i] = c.transform_shift;
    }
    fn_fill(r->mean_low, 0, b.slices);
    if (has_empty) block->status = FASTNORM_WARNING_TOO_FEW;
}

/* A slice that `where` leaves out gives zeros, which is no cause for a warning. */
static bool gives_nan(const fn_block *block, const scaling_request *request) {
    if (!fn_has(block->view, FN_WHERE) || fn_has(block->view, FN_FREQUENCIES) || request->fitted)
        return true;
    for (int64_t i = 0; uses_moments(request->scaling->method) && i < block->slices; i++)
        if (block->stats.count[i] > 0 && block->stats.count[i] <= request->scaling->ddof)
            return true;
    return false;
}

static void finalize(fn_block *block, const void *context) {
    const scaling_request *request = context;
    const bool standard = uses_moments(request->scaling->method);
    if (request->fitted)
        fn_read_moments(block, request->fitted, standard ? FN_HAS_MOMENTS : FN_HAS_EXTREMES);
    if (standard) set_standard_coefficients(block, request);
    /* a constant method inlines to a faster loop */
    else if (request->scaling->method == FASTNORM_MINMAX)
        set_other_coefficients(block, *request->scaling, FASTNORM_MINMAX);
    else
        set_other_coefficients(block, *request->scaling, request->scaling->method);
    if (request->stats) report(block, request->stats);
    if (block->status && !gives_nan(block, request)) block->status = FASTNORM_OK;
}

static bool check_scaling(fn_call *call, const fastnorm_scaling *s, bool fitted) {
    if (s->method < FASTNORM_ZSCORE || s->method > FASTNORM_ARCTAN)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "method must be from 0 to %d, got %d",
                       FASTNORM_ARCTAN, s->method);
    if (s->method == FASTNORM_ARCTAN)
        return (s->scale >= DBL_MIN && s->scale <= DBL_MAX) ||
               fn_fail(call, FASTNORM_ERROR_VALUE, "scale must be positive and finite, got %g",
                       s->scale);
    if (s->inverse && !fitted)
        return fn_fail(call, FASTNORM_ERROR_NULL, "the inverse needs fitted moments");
    if (s->method == FASTNORM_MINMAX)
        return fn_check_range(call, (fastnorm_interval){s->low, s->high});
    return s->method == FASTNORM_LOG || fn_check_ddof(call, s->ddof);
}

static fn_passes passes_for(const scaling_request *request) {
    static const int32_t transforms[][2] = {[FASTNORM_ZSCORE] = {FASTNORM_IDENTITY, FN_AFFINE},
                                            [FASTNORM_MINMAX] = {FN_RANGE, FN_AFFINE},
                                            [FASTNORM_LOG] = {FN_LOG, FN_EXPM1},
                                            [FASTNORM_LOGISTIC] = {FN_LOGISTIC, FN_LOGIT},
                                            [FASTNORM_ARCTAN] = {FN_ARCTAN, FN_TAN}};
    const fastnorm_scaling *s = request->scaling;
    const int32_t function = transforms[s->method][s->inverse != 0];
    const int own = uses_moments(s->method) ? FN_HAS_MOMENTS : FN_HAS_EXTREMES;
    fn_passes passes = {
        .measures = request->fitted || s->method == FASTNORM_ARCTAN ? 0 : own,
        .moments = FN_DEVIATIONS,
        .stores = FN_STORES_Y,
        .transform = {.function = function},
        .finalizes_empty_slices = request->stats != NULL,
        .finalize = finalize,
        .context = request,
    };
    const fastnorm_interval range = {s->low, s->high};
    if (function == FASTNORM_IDENTITY) passes.transform = fn_clipping(request->clip);
    if (function == FN_RANGE) fn_map_to_range(&passes, range, s->clip ? &range : request->clip);
    return passes;
}

static bool check_clip(fn_call *call, const fastnorm_scaling *s, const fastnorm_interval *clip) {
    const bool has_use =
        !s->inverse && (s->method == FASTNORM_ZSCORE || (s->method == FASTNORM_MINMAX && !s->clip));
    if (clip && !has_use)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "clip must be NULL for this scaling");
    return fn_check_clip(call, clip);
}

static fastnorm_status scale(const fastnorm_array *x, uint64_t axes, scaling_request request,
                             const fastnorm_array *y, const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, fn_statistics_names};
    const fastnorm_scaling *s = request.scaling;
    const bool takes_weights = s && s->method == FASTNORM_ZSCORE && !request.fitted;
    const bool is_minmax = s && s->method == FASTNORM_MINMAX;
    const int takes = FN_TAKES_NAN_POLICY | FN_TAKES_WHERE | takes_weights * FN_TAKES_WEIGHTS |
                      is_minmax * FN_TAKES_UNSIGNED_RESULT;
    if (!fn_begin_call(&call, options, takes) || !fn_require(&call, s, "scaling") ||
        !check_scaling(&call, s, request.fitted) || !check_clip(&call, s, request.clip) ||
        !fn_check_not_negative(&call, request.eps, "eps") ||
        !fn_check_array(&call, x, "x", FN_DATA_INPUT) || !fn_require(&call, y, "y"))
        return fn_end_call(&call);
    if (s->method == FASTNORM_ARCTAN) {
        axes = fn_all_axes(x);
        request.fitted = NULL;
    }
    const fn_passes passes = passes_for(&request);
    if (!fn_view_data(&call, &view, &arrays, axes) ||
        (request.fitted && !fn_check_moments(&call, request.fitted, view.slices)))
        return fn_end_call(&call);
    /* A scaling by each slice's own statistics is a norm, unless it has a warning to give. */
    const bool standard = uses_moments(s->method);
    const bool is_norm = passes.measures && (!standard || (double)view.length > s->ddof);
    const fn_norm norm = {.moments = standard ? FN_DEVIATIONS : FN_EXTREMES,
                          .eps = request.eps,
                          .stats = request.stats,
                          .ddof = standard ? s->ddof : 0,
                          .transform = &passes.transform};
    fn_dispatch_passes(&call, &view, passes, is_norm ? &norm : NULL);
    return fn_end_call(&call);
}

fastnorm_status fastnorm_scale_clipped(const fastnorm_array *x, uint64_t axes,
                                       const fastnorm_scaling *scaling,
                                       const fastnorm_moments *fitted,
                                       const fastnorm_interval *clip, const fastnorm_array *y,
                                       const fastnorm_options *options) {
    return scale(x, axes, (scaling_request){scaling, fitted, 0, NULL, clip}, y, options);
}

fastnorm_status fastnorm_scale(const fastnorm_array *x, uint64_t axes,
                               const fastnorm_scaling *scaling, const fastnorm_moments *fitted,
                               const fastnorm_array *y, const fastnorm_options *options) {
    return fastnorm_scale_clipped(x, axes, scaling, fitted, NULL, y, options);
}

fastnorm_status fastnorm_zscore_clipped(const fastnorm_array *x, uint64_t axes, double ddof,
                                        double eps, const fastnorm_moments *fitted,
                                        const fastnorm_interval *clip, const fastnorm_array *y,
                                        const fastnorm_stats *stats,
                                        const fastnorm_options *options) {
    const fastnorm_scaling zscore = {.method = FASTNORM_ZSCORE, .ddof = ddof};
    return scale(x, axes, (scaling_request){&zscore, fitted, eps, stats, clip}, y, options);
}

fastnorm_status fastnorm_zscore(const fastnorm_array *x, uint64_t axes, double ddof, double eps,
                                const fastnorm_moments *fitted, const fastnorm_array *y,
                                const fastnorm_stats *stats, const fastnorm_options *options) {
    return fastnorm_zscore_clipped(x, axes, ddof, eps, fitted, NULL, y, stats, options);
}
