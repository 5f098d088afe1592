/* Streaming statistics: updates and merges the rows of a fastnorm_moments. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "statistics.h"

enum { RUN = 64, PITCH = RUN + FN_PADDING, EVERYTHING = FN_HAS_MOMENTS | FN_HAS_EXTREMES };

bool fn_check_moments(fn_call *call, const fastnorm_moments *moments, int64_t slices) {
    if (!fn_require(call, moments, "moments")) return false;
    const int64_t shape[] = {FASTNORM_MOMENT_ROWS, moments->slices};
    const fastnorm_array rows = {moments->rows, FASTNORM_F64, 2, shape, NULL};
    return fn_check_array(call, &rows, "moments", FN_INPUT) &&
           (moments->slices == slices ||
            fn_fail(call, FASTNORM_ERROR_SHAPE,
                    "moments must have %" PRId64 " slices, got %" PRId64, slices, moments->slices));
}

/* The rows of a slice without values may hold anything. This sets values that change nothing in a
 * merge. */
static void clear_empty_slices(const fn_slice_stats *r, int64_t slices) {
    for (int64_t i = 0; i < slices; i++) {
        if (r->count[i] > 0) continue;
        r->count[i] = r->mean[i] = r->mean_low[i] = r->m2[i] = r->m2_low[i] = 0;
        r->min[i] = INFINITY;
        r->max[i] = -INFINITY;
    }
}

static fn_per_slice row_of(const fastnorm_moments *moments, int row) {
    return fn_doubles(moments->rows + row * moments->slices);
}

void fn_read_moments(fn_block *block, const fastnorm_moments *moments, int contents) {
    enum { COUNT, MEAN, MEAN_LOW, M2, M2_LOW, MIN, MAX };
    const bool of_moments = contents == FN_HAS_MOMENTS;
    for (int row = COUNT; row <= (of_moments ? M2 : MAX); row++)
        if (row == COUNT || of_moments || row >= MIN)
            fn_read_slices(block, block->stats.count + row * block->pitch, row_of(moments, row));
    if (!block->f64->statistics.variances(NULL, NULL, &block->stats, 0, 0, block->slices))
        clear_empty_slices(&block->stats, block->slices);
}

/* Takes a few slices at a time, so that their stored moments fit on the stack. */
static void merge_into_moments(fn_block *block, const void *context) {
    const fastnorm_moments *moments = context;
    for (int64_t start = 0; start < block->slices; start += RUN) {
        double rows[FASTNORM_MOMENT_ROWS * PITCH] = {0};
        const fn_slice_stats kept = fn_slice_stats_at(rows, PITCH);
        const fn_slice_stats fresh = fn_slice_stats_at(block->stats.count + start, block->pitch);
        fn_block run = *block;
        run.slices = fn_min(block->slices - start, RUN);
        run.offset[FN_SLICE] += start;
        for (int row = 0; row < FASTNORM_MOMENT_ROWS; row++)
            fn_read_slices(&run, rows + row * PITCH, row_of(moments, row));
        clear_empty_slices(&kept, run.slices);
        block->f64->statistics.merge(&kept, &fresh, EVERYTHING, run.slices);
        for (int row = 0; row < FASTNORM_MOMENT_ROWS; row++)
            fn_write_slices(&run, row_of(moments, row), rows + row * PITCH);
    }
}

/* `sample_weight` was checked as a parameter is, but weighs the elements as the option `weights`
 * does. */
static void take_as_frequencies(fn_view *view) {
    view->arrays.array[FN_FREQUENCIES] = view->arrays.array[FN_WEIGHT];
    for (int32_t i = 0; i < view->rank; i++)
        view->axes[i].stride[FN_FREQUENCIES] = view->axes[i].stride[FN_WEIGHT];
    fn_view_keep(view, ~(1u << FN_WEIGHT));
}

fastnorm_status fastnorm_moments_update(const fastnorm_moments *moments, const fastnorm_array *x,
                                        uint64_t axes, const fastnorm_array *sample_weight,
                                        const fastnorm_options *options) {
    fn_call call;
    fn_view view;
    const fn_arrays arrays = {{[FN_X] = x, [FN_WEIGHT] = sample_weight}, fn_statistics_names};
    const fn_passes passes = {.measures = EVERYTHING,
                              .moments = FN_DEVIATIONS,
                              .unweighted_extremes = sample_weight != NULL,
                              .in_float64 = true,
                              .finalize = merge_into_moments,
                              .context = moments};
    if (fn_begin_call(&call, options,
                      FN_TAKES_NAN_POLICY | FN_TAKES_WHERE |
                          (sample_weight ? 0 : FN_TAKES_WEIGHTS)) &&
        fn_view_data(&call, &view, &arrays, axes) && fn_view_parameters(&call, &view, axes, true) &&
        fn_check_moments(&call, moments, view.slices)) {
        if (sample_weight) take_as_frequencies(&view);
        fn_dispatch_passes(&call, &view, passes, &fn_measuring_norm);
    }
    return fn_end_call(&call);
}

static fn_slice_stats copy_run(double *rows, const fastnorm_moments *moments, int64_t start,
                               int64_t slices) {
    const fn_slice_stats stats = fn_slice_stats_at(rows, PITCH);
    for (int row = 0; row < FASTNORM_MOMENT_ROWS; row++)
        memcpy(rows + row * PITCH, moments->rows + row * moments->slices + start,
               slices * sizeof(double));
    clear_empty_slices(&stats, slices);
    return stats;
}

fastnorm_status fastnorm_moments_merge(const fastnorm_moments *moments,
                                       const fastnorm_moments *other,
                                       const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin_call(&call, options, FN_TAKES_NAN_POLICY) || !fn_require(&call, other, "other") ||
        !fn_check_moments(&call, other, other->slices) ||
        !fn_check_moments(&call, moments, other->slices) ||
        !fn_reserve_workspace(&call, 2 * FASTNORM_MOMENT_ROWS * PITCH * sizeof(double)))
        return fn_end_call(&call);
    double *rows = (double *)call.workspace;
    double *other_rows = rows + FASTNORM_MOMENT_ROWS * PITCH;
    for (int64_t start = 0; start < moments->slices; start += RUN) {
        const int64_t slices = fn_min(moments->slices - start, RUN);
        const fn_slice_stats kept = copy_run(rows, moments, start, slices);
        const fn_slice_stats fresh = copy_run(other_rows, other, start, slices);
        call.target->f64->statistics.merge(&kept, &fresh, EVERYTHING, slices);
        for (int row = 0; row < FASTNORM_MOMENT_ROWS; row++)
            memcpy(moments->rows + row * moments->slices + start, rows + row * PITCH,
                   slices * sizeof(double));
    }
    return fn_end_call(&call);
}
