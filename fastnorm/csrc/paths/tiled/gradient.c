/* The sums of the backward pass over one tile: two for each slice, and those of dweight and
 * dbias. */
#include <math.h>
#include <string.h>

#include "../../core/retry.h"
#include "worker.h"

/* Reduces the sums of segments to one for each weight within a slice: see fn_parameter_segments. */
static void reduce_to_parameters(fn_tile_worker *w, const fn_tile_place *place, double *values) {
    fn_reduce_concatenated(w, place, FN_TOTALS, values);
    if (!w->job->tiling.inner_parameters) fn_reduce_inner(w, place, FN_TOTALS, values);
}

/* Multiplies those sums by their weights, and reduces them to one for each slice. */
static void reduce_weighted(fn_tile_worker *w, const fn_tile_place *place, double *values) {
    const double *weight = fn_segment_parameter(w, place, FN_WEIGHT);
    const int64_t count = place->block->slices * fn_parameter_segments(w->job, place);
    /* The weight of a segment that `where` leaves out may be NaN. */
    const bool selects = fn_has_where_or_weights(w->job->view);
    for (int64_t i = 0; weight && i < count; i++)
        if (!selects || values[i] != 0) values[i] *= weight[i];
    if (w->job->tiling.inner_parameters) fn_reduce_inner(w, place, FN_TOTALS, values);
}

/* Leaves the sums in `first` and `second`: for FN_GRADIENTS one for each weight within a slice, and
 * for FN_PARAMETER_GRADIENTS one for each position. Returns whether any coefficients need
 * float64. */
static bool sum_with(fn_tile_worker *w, const fn_tile_place *place, fn_operation operation,
                     const fn_kernels *kernels) {
    fn_tile tile;
    fn_describe_tile(w, place, operation, &tile);
    const bool needs_f64 = fn_set_coefficients(w, place, kernels, &tile);
    if (kernels == w->job->kernels && operation == FN_GRADIENTS)
        tile.saves_activation_gradient = w->job->saves_activation_gradient;
    if (kernels == w->job->kernels && operation == FN_PARAMETER_GRADIENTS)
        fn_use_activation_gradient(w->job, &tile);
    fn_run_sums(w, place, &tile, kernels);
    if (operation == FN_PARAMETER_GRADIENTS) return needs_f64;
    reduce_to_parameters(w, place, w->first);
    reduce_to_parameters(w, place, w->second);
    return needs_f64;
}

static void swap(double **a, double **b) {
    double *const first = *a;
    *a = *b;
    *b = first;
}

static void swap_sums(fn_tile_worker *w) {
    swap(&w->first, &w->retried_first);
    swap(&w->second, &w->retried_second);
}

/* Retries the sums that overflowed float32, or whose coefficients it could not hold. */
static void sum_with_retry(fn_tile_worker *w, const fn_tile_place *place, fn_operation operation,
                           int64_t count) {
    const fn_tiled_job *job = w->job;
    const bool any_needs_f64 = sum_with(w, place, operation, job->kernels);
    if (job->kernels == job->f64 ||
        (!any_needs_f64 && job->statistics->all_finite(w->first, w->second, count)))
        return;
    swap_sums(w);
    sum_with(w, place, operation, job->f64);
    swap_sums(w);
    /* The sum for a position has a term from every segment, so one flagged segment spoils them all.
     */
    if (operation == FN_PARAMETER_GRADIENTS) memset(w->needs_f64, any_needs_f64, count);
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(w->first[i] + w->second[i])) continue;
        w->needs_f64[i] = true;
        if (operation == FN_GRADIENTS && isfinite(w->retried_first[i] + w->retried_second[i]))
            place->block->overflowed[i / fn_parameter_segments(job, place)] = true;
    }
    fn_take_retried_doubles(w->first, w->retried_first, w->needs_f64, count);
    fn_take_retried_doubles(w->second, w->retried_second, w->needs_f64, count);
}

/* Adds sums to dweight and dbias. There is a run of `count` for each of `runs` slices, and a run
 * goes along `axis`. */
static void add_to_parameters(fn_tile_worker *w, const fn_tile_place *place, int64_t runs,
                              int64_t count, const fn_axis *axis) {
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++) {
        if (!fn_has(w->job->view, k)) continue;
        const double *sums = k == FN_DWEIGHT ? w->second : w->first;
        double *to = w->gradients[k == FN_DBIAS] + place->offset[k];
        for (int64_t run = 0; run < runs; run++)
            w->job->statistics->accumulate(to + run * w->job->tiling.across.stride[k],
                                           axis->stride[k], w->job->gradients.to_compensation,
                                           sums + run * count, count);
    }
}

static void sum_gradients(fn_tile_worker *w, const fn_tile_place *place,
                          const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    const fn_tiling *tiling = &job->tiling;
    const int64_t slices = place->block->slices;
    sum_with_retry(w, place, FN_GRADIENTS, slices * fn_parameter_segments(job, place));
    if (tiling->inner_parameters)
        add_to_parameters(w, place, slices, place->inner, &tiling->inner);
    else if (!tiling->elementwise)
        add_to_parameters(w, place, 1, slices, &tiling->across);
    reduce_weighted(w, place, w->first);
    reduce_weighted(w, place, w->second);
    memcpy(result->sum, w->first, slices * sizeof(double));
    memcpy(result->dot, w->second, slices * sizeof(double));
    fn_fill(result->sum_low, 0, slices);
    fn_fill(result->dot_low, 0, slices);
    if (tiling->elementwise && job->gradients.elements) {
        sum_with_retry(w, place, FN_PARAMETER_GRADIENTS, place->length);
        add_to_parameters(w, place, 1, place->length, &tiling->along);
    }
}

void fn_sum_tile_gradients(fn_tile_worker *w, const fn_tile_place *place,
                           const fn_slice_stats *before, const fn_slice_stats *result) {
    (void)before;
    if (!w->job->tiling.row_by_row) {
        sum_gradients(w, place, result);
        return;
    }
    fn_tile_place rest = *place;
    fn_tile_place row;
    for (bool first = true; fn_next_row(w->job, &rest, &row); first = false) {
        sum_gradients(w, &row, first ? result : &w->row_stats);
        if (!first)
            w->job->statistics->merge(result, &w->row_stats, FN_HAS_GRADIENTS,
                                      place->block->slices);
    }
}
