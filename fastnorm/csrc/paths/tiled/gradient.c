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

/* Leaves the sums in `first` and `second`, one for each weight within a slice. Returns whether any
 * coefficients need float64. */
static bool sum_with(fn_tile_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                     fn_tile *tile) {
    fn_describe_tile(w, place, FN_GRADIENTS, tile);
    const bool needs_f64 = fn_set_coefficients(w, place, kernels, tile);
    tile->saves_activation_gradient =
        kernels == w->job->kernels && w->job->saves_activation_gradient;
    fn_run_sums(w, place, tile, kernels);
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

/* Retries the sums that overflowed float32, or whose coefficients it could not hold. Returns
 * whether it has flagged any. */
static bool sum_with_retry(fn_tile_worker *w, const fn_tile_place *place, fn_tile *tile,
                           fn_tile *retried) {
    const fn_tiled_job *job = w->job;
    const int64_t count = place->block->slices * fn_parameter_segments(job, place);
    const bool any_needs_f64 = sum_with(w, place, job->kernels, tile);
    if (job->kernels == job->f64 ||
        (!any_needs_f64 && job->statistics->all_finite(w->first, w->second, count)))
        return false;
    swap_sums(w);
    sum_with(w, place, job->f64, retried);
    swap_sums(w);
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(w->first[i] + w->second[i])) continue;
        w->needs_f64[i] = true;
        if (isfinite(w->retried_first[i] + w->retried_second[i]))
            place->block->overflowed[i / fn_parameter_segments(job, place)] = true;
    }
    fn_take_retried_doubles(w->first, w->retried_first, w->needs_f64, count);
    fn_take_retried_doubles(w->second, w->retried_second, w->needs_f64, count);
    return true;
}

/* The sums of the segments are those of a folded parameter's gradient. */
static void add_sums(fn_tile_worker *w, const fn_tile_place *place, int operand) {
    const fn_tiled_job *job = w->job;
    const fn_tiling *tiling = &job->tiling;
    const int64_t slices = place->block->slices;
    const int64_t runs = tiling->inner_parameters ? slices : 1;
    const int64_t count = tiling->inner_parameters ? place->inner : slices;
    const fn_axis *axis = tiling->inner_parameters ? &tiling->inner : &tiling->across;
    const double *sums = operand == FN_DWEIGHT ? w->second : w->first;
    double *to = w->gradients[operand == FN_DBIAS] + place->offset[operand];
    for (int64_t run = 0; run < runs; run++)
        job->statistics->accumulate(to + run * tiling->across.stride[operand],
                                    axis->stride[operand], job->gradients.to_compensation,
                                    sums + run * count, count);
}

void fn_sum_tile_gradients(fn_tile_worker *w, const fn_tile_place *place,
                           const fn_slice_stats *before, const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    const int64_t slices = place->block->slices;
    fn_tile tile, retried;
    const bool has_retry = sum_with_retry(w, place, &tile, &retried);
    (void)before;
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++)
        if (fn_has(job->view, k) && !job->tiling.elementwise) add_sums(w, place, k);
    reduce_weighted(w, place, w->first);
    reduce_weighted(w, place, w->second);
    memcpy(result->sum, w->first, slices * sizeof(double));
    memcpy(result->dot, w->second, slices * sizeof(double));
    fn_fill(result->sum_low, 0, slices);
    fn_fill(result->dot_low, 0, slices);
    if (!job->tiling.elementwise || !job->gradients.elements) return;
    const bool *needs_f64 = has_retry ? fn_flags_of_segments(w, place) : NULL;
    fn_add_gradient_terms(w, place, job->kernels, &tile, needs_f64);
    if (has_retry) fn_add_gradient_terms(w, place, job->f64, &retried, needs_f64);
}
