/* The scalings by quantiles: percentile_scale, robust_scale and winsorize. The quantile path finds
 * a few values for each slice, and the tiled path then stores the result, as it does for known
 * statistics. */
#include "batches.h"
#include "ranges.h"
#include "statistics.h"

/* The rows of what is found for each slice. */
enum { LOW, HIGH, MEDIAN, ROWS };

/* The slices of a batch. Their rows of float64 then take 1.5 MiB. */
enum { BATCH_SLICES = 1 << 16 };

/* The upper quartile of a standard normal distribution. */
static const double NORMAL_QUARTILE = 0.6744897501960817;

typedef struct {
    double q[ROWS];
    int64_t count;
    /* The only quantile is the median. LOW is then 0, and HIGH the median distance from it. */
    bool by_deviation;
    double spread_unit;
    const int64_t *histograms; /* optional. The slices then form one batch. */
    fn_passes passes;
    /* Of the current batch. */
    double *found;
    int64_t slices;
} scaling;

static double *row_of(const scaling *s, int row) { return s->found + row * s->slices; }

static void read_ends(const fn_block *block, const scaling *s, double *lows, double *highs) {
    fn_read_slices(block, lows, fn_doubles(s->by_deviation ? NULL : row_of(s, LOW)));
    fn_read_slices(block, highs, fn_doubles(row_of(s, HIGH)));
    fn_fill(block->stats.mean_low, 0, block->slices);
}

static void finalize_range(fn_block *block, const void *context) {
    double *const lows = block->stats.mean;
    double *const highs = block->std;
    read_ends(block, context, lows, highs);
    for (int64_t i = 0; i < block->slices; i++) {
        const double span = highs[i] - lows[i];
        block->gain[i] = isfinite(span) ? 1 : NAN;
        block->transform_scale[i] = isfinite(span) && span > 0 ? span : 1;
    }
    fn_fill(block->transform_shift, 0, block->slices);
}

static void finalize_robust(fn_block *block, const void *context) {
    const scaling *s = context;
    double *const lows = block->var;
    double *const highs = block->std;
    read_ends(block, s, lows, highs);
    fn_read_slices(block, block->stats.mean, fn_doubles(row_of(s, MEDIAN)));
    for (int64_t i = 0; i < block->slices; i++) {
        const double spread = (highs[i] - lows[i]) / s->spread_unit;
        block->gain[i] = isfinite(spread) ? spread : NAN;
    }
    block->f64->statistics.invert(block->gain, block->gain, block->slices);
    fn_fill(block->transform_scale, 0, block->slices);
    fn_fill(block->transform_shift, 0, block->slices);
}

/* The two parameters of FN_WINSORIZE are its limits. */
static void finalize_winsorized(fn_block *block, const void *context) {
    double *const lows = block->transform_scale;
    double *const highs = block->transform_shift;
    read_ends(block, context, lows, highs);
    fn_fill(block->stats.mean, 0, block->slices);
    for (int64_t i = 0; i < block->slices; i++) block->gain[i] = lows[i] <= highs[i] ? 1 : NAN;
}

/* Without a workspace, a step only returns the bytes that it needs. */
static int64_t take_step(fn_call *call, const fn_arrays *arrays, uint64_t axes,
                         const fn_quantiles *wanted, const fn_passes *passes, char *workspace) {
    fn_view view;
    fn_plan plan;
    fn_view_data(call, &view, arrays, axes); /* they have been checked */
    if (wanted)
        view.arrangement = fn_arrangement_for_quantiles(&view, wanted);
    else if (view.length < FN_SHORTEST_ROW)
        view.arrangement = FN_AS_COLUMNS; /* short rows are faster transposed than one by one */
    const fn_work work = {.view = &view, .quantiles = wanted, .passes = passes};
    const int64_t bytes = fn_plan_work(&plan, call, &work);
    if (workspace) fn_run_plan(&plan, call, workspace);
    return bytes;
}

static int64_t scale_batch(fn_call *call, const fn_slice_batch *batch, uint64_t axes, scaling *s,
                           char *workspace) {
    static const double unknown_centre; /* planning only asks whether there are centres */
    const fn_arrays input = {{&batch->x}, fn_statistics_names};
    const fn_arrays both = {{[FN_X] = &batch->x, [FN_Y] = &batch->y}, fn_statistics_names};
    s->slices = 1;
    for (int32_t i = 0; i < batch->x.rank; i++) s->slices *= axes >> i & 1 ? 1 : batch->shape[i];
    fn_quantiles wanted = {.q = s->q,
                           .count = s->count,
                           .omits_nan = call->options.nan_policy == FASTNORM_NAN_OMIT,
                           .histograms = s->histograms,
                           .type = FASTNORM_F64};
    if (workspace) wanted.result = row_of(s, s->by_deviation ? MEDIAN : LOW);
    int64_t bytes = take_step(call, &input, axes, &wanted, NULL, workspace);
    if (s->by_deviation) {
        wanted.centres = workspace ? wanted.result : &unknown_centre;
        if (workspace) wanted.result = row_of(s, HIGH);
        /* An infinite median leaves no distances, though its slice has values. */
        const fastnorm_status status = call->status;
        bytes = fn_max(bytes, take_step(call, &input, axes, &wanted, NULL, workspace));
        call->status = status;
    }
    return fn_max(bytes, take_step(call, &both, axes, NULL, &s->passes, workspace));
}

static int64_t scale_batches(fn_call *call, const fn_arrays *arrays, const fn_batches *batches,
                             uint64_t axes, scaling *s, char *workspace) {
    const fastnorm_array *const where = call->options.where;
    int64_t bytes = 0;
    fn_slice_batch batch;
    if (where) call->options.where = &batch.where;
    for (int64_t start = 0; start < batches->extent; start += batches->piece) {
        fn_cut_batch(&batch, batches, start, arrays->array[FN_X], arrays->array[FN_Y], where);
        bytes = fn_max(bytes, scale_batch(call, &batch, axes, s, workspace));
    }
    call->options.where = where;
    return bytes;
}

/* It is not inlined, so that its view is off the stack when those of the steps are on it. */
static __attribute__((noinline)) bool plan_batches(fn_call *call, const fn_arrays *arrays,
                                                   uint64_t axes, int64_t slices,
                                                   fn_batches *batches) {
    fn_view view;
    if (!fn_require(call, arrays->array[FN_Y], "y") || !fn_view_data(call, &view, arrays, axes))
        return false;
    if (!view.length) view.slices = 0; /* there is nothing to store */
    *batches = fn_plan_batches(&view, slices);
    if (!view.slices) batches->extent = 0;
    return true;
}

static void scale(fn_call *call, const fastnorm_array *x, uint64_t axes, scaling *s,
                  const fastnorm_array *y) {
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, fn_statistics_names};
    fn_batches batches;
    if (!plan_batches(call, &arrays, axes, s->histograms ? INT64_MAX : BATCH_SLICES, &batches))
        return;
    s->passes.stores = FN_STORES_Y;
    s->passes.context = s;
    const int64_t found_bytes = fn_round_up(ROWS * batches.slices * sizeof(double), FN_CACHE_LINE);
    const int64_t bytes = found_bytes + scale_batches(call, &arrays, &batches, axes, s, NULL);
    if (!fn_reserve_and_validate(call, bytes, x, NULL)) return;
    s->found = (double *)call->workspace;
    scale_batches(call, &arrays, &batches, axes, s, call->workspace + found_bytes);
    /* A slice that `where` leaves out gives zeros, which is no cause for a warning. */
    if (call->options.where) call->status = FASTNORM_OK;
}

static bool read_percentiles(fn_call *call, const fastnorm_interval *p, scaling *s) {
    if (!fn_require(call, p, "percentiles")) return false;
    s->q[LOW] = p->low / 100;
    s->q[HIGH] = p->high / 100;
    s->count = 2;
    return (p->low >= 0 && p->low < p->high && p->high <= 100) ||
           fn_fail(call, FASTNORM_ERROR_VALUE,
                   "percentiles must be increasing, and from 0 to 100, got (%g, %g)", p->low,
                   p->high);
}

enum { TAKES = FN_TAKES_NAN_POLICY | FN_TAKES_WHERE };

fastnorm_status fn_percentile_scale(const int64_t *histograms, const fastnorm_array *x,
                                    uint64_t axes, const fastnorm_interval *percentiles,
                                    const fastnorm_interval *range, const fastnorm_interval *clip,
                                    const fastnorm_array *y, const fastnorm_options *options) {
    fn_call call;
    scaling s = {.histograms = histograms, .passes.finalize = finalize_range};
    if (fn_begin_call(&call, options, TAKES | FN_TAKES_UNSIGNED_RESULT) &&
        read_percentiles(&call, percentiles, &s) && fn_require(&call, range, "range") &&
        fn_check_range(&call, *range) && fn_check_clip(&call, clip)) {
        fn_map_to_range(&s.passes, *range, clip);
        scale(&call, x, axes, &s, y);
    }
    return fn_end_call(&call);
}

fastnorm_status fn_robust_scale(const int64_t *histograms, const fastnorm_array *x, uint64_t axes,
                                int32_t spread, int32_t unit_variance,
                                const fastnorm_interval *clip, const fastnorm_array *y,
                                const fastnorm_options *options) {
    static const scaling spreads[] = {
        [FASTNORM_IQR] = {.q = {0.25, 0.75, 0.5}, .count = 3},
        [FASTNORM_MAD] = {.q = {0.5}, .count = 1, .by_deviation = true}};
    fn_call call;
    if (!fn_begin_call(&call, options, TAKES) || !fn_check_clip(&call, clip))
        return fn_end_call(&call);
    if (spread != FASTNORM_IQR && spread != FASTNORM_MAD) {
        fn_fail(&call, FASTNORM_ERROR_VALUE, "spread must be 0 or 1, got %d", spread);
        return fn_end_call(&call);
    }
    scaling s = spreads[spread];
    s.histograms = histograms;
    s.spread_unit = !unit_variance ? 1 : s.by_deviation ? NORMAL_QUARTILE : 2 * NORMAL_QUARTILE;
    s.passes = (fn_passes){.transform = fn_clipping(clip), .finalize = finalize_robust};
    scale(&call, x, axes, &s, y);
    return fn_end_call(&call);
}

fastnorm_status fn_winsorize(const int64_t *histograms, const fastnorm_array *x, uint64_t axes,
                             const fastnorm_interval *percentiles, const fastnorm_array *y,
                             const fastnorm_options *options) {
    fn_call call;
    scaling s = {.histograms = histograms,
                 .passes = {.transform.function = FN_WINSORIZE, .finalize = finalize_winsorized}};
    if (fn_begin_call(&call, options, TAKES) && read_percentiles(&call, percentiles, &s))
        scale(&call, x, axes, &s, y);
    return fn_end_call(&call);
}

fastnorm_status fastnorm_percentile_scale(const fastnorm_array *x, uint64_t axes,
                                          const fastnorm_interval *percentiles,
                                          const fastnorm_interval *range,
                                          const fastnorm_interval *clip, const fastnorm_array *y,
                                          const fastnorm_options *options) {
    return fn_percentile_scale(NULL, x, axes, percentiles, range, clip, y, options);
}

fastnorm_status fastnorm_robust_scale(const fastnorm_array *x, uint64_t axes, int32_t spread,
                                      int32_t unit_variance, const fastnorm_interval *clip,
                                      const fastnorm_array *y, const fastnorm_options *options) {
    return fn_robust_scale(NULL, x, axes, spread, unit_variance, clip, y, options);
}

fastnorm_status fastnorm_winsorize(const fastnorm_array *x, uint64_t axes,
                                   const fastnorm_interval *percentiles, const fastnorm_array *y,
                                   const fastnorm_options *options) {
    return fn_winsorize(NULL, x, axes, percentiles, y, options);
}
