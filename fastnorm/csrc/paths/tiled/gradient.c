/* The sums of the backward pass: for each slice, and for each parameter. */
#include <math.h>
#include <string.h>

#include "worker.h"

/* Leaves in `first` and `second` a sum for each cell with its own parameters, or for each position
 * along the cells. True if some cells need the wide kernels. */
static bool sum_with(fn_worker *w, const fn_tile_place *place, fn_operation operation,
                     const fn_kernels *kernels) {
    fn_tile tile;
    fn_describe_tile(w, place, operation, &tile);
    const bool needs_f64 = fn_set_coefficients(w, place, kernels, &tile);
    if (kernels == w->job->kernels && operation == FN_GRADIENTS)
        tile.saves_activation_gradient = w->job->saves_activation_gradient;
    if (kernels == w->job->kernels && operation == FN_PARAMETER_GRADIENTS)
        fn_use_kept_upstream(w->job, &tile);
    fn_run_sums(w, place, &tile, kernels);
    if (operation == FN_PARAMETER_GRADIENTS) return needs_f64;
    fn_join_to_parameters(w, place, w->first);
    fn_join_to_parameters(w, place, w->second);
    return needs_f64;
}

/* Takes the float64 sums where float32 overflowed, or could not hold a cell's coefficients. */
static void sum_in_range(fn_worker *w, const fn_tile_place *place, fn_operation operation,
                         int64_t count) {
    const fn_job *job = w->job;
    const bool needs_f64 = sum_with(w, place, operation, job->kernels);
    if (job->kernels == job->f64 ||
        (!needs_f64 && job->slices->all_finite(w->first, w->second, count)))
        return;
    memcpy(w->saved_first, w->first, count * sizeof(double));
    memcpy(w->saved_second, w->second, count * sizeof(double));
    sum_with(w, place, operation, job->f64);
    for (int64_t i = 0; i < count; i++) {
        const bool spoiled = operation == FN_PARAMETER_GRADIENTS ? needs_f64 : w->needs_f64[i];
        const bool overflowed = !isfinite(w->saved_first[i] + w->saved_second[i]);
        if (overflowed && operation == FN_GRADIENTS && isfinite(w->first[i] + w->second[i]))
            place->block->overflowed[i / fn_parameter_segments(job, place)] = true;
        if (!spoiled && !overflowed) {
            w->first[i] = w->saved_first[i];
            w->second[i] = w->saved_second[i];
        }
    }
}

/* Adds `runs` runs of `count` sums, a step of `axis` apart, into dweight and dbias. */
static void add_to_parameters(fn_worker *w, const fn_tile_place *place, int64_t runs, int64_t count,
                              const fn_axis *axis) {
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++) {
        if (!fn_has(&w->job->view, k)) continue;
        const double *sums = k == FN_DWEIGHT ? w->second : w->first;
        double *to = w->gradients[k == FN_DBIAS] + place->offset[k];
        for (int64_t run = 0; run < runs; run++)
            w->job->slices->accumulate(to + run * w->job->plan.across.stride[k], axis->stride[k],
                                       w->job->copies.to_compensation, sums + run * count, count);
    }
}

static void sum_gradients(fn_worker *w, const fn_tile_place *place, const fn_slice_stats *result) {
    const fn_job *job = w->job;
    const fn_plan *plan = &job->plan;
    const int64_t slices = place->block->slices;
    sum_in_range(w, place, FN_GRADIENTS, slices * fn_parameter_segments(job, place));
    if (plan->inner_parameters)
        add_to_parameters(w, place, slices, place->inner, &plan->inner);
    else if (!plan->elementwise)
        add_to_parameters(w, place, 1, slices, &plan->across);
    fn_join_weighted(w, place, w->first);
    fn_join_weighted(w, place, w->second);
    memcpy(result->sum, w->first, slices * sizeof(double));
    memcpy(result->dot, w->second, slices * sizeof(double));
    fn_fill(result->sum_low, 0, slices);
    fn_fill(result->dot_low, 0, slices);
    if (plan->elementwise && job->copies.pitch) {
        sum_in_range(w, place, FN_PARAMETER_GRADIENTS, place->length);
        add_to_parameters(w, place, 1, place->length, &plan->along);
    }
}

void fn_sum_tile_gradients(fn_worker *w, const fn_tile_place *place, const fn_slice_stats *before,
                           const fn_slice_stats *result) {
    (void)before;
    if (!w->job->plan.row_by_row) {
        sum_gradients(w, place, result);
        return;
    }
    fn_tile_place rest = *place;
    fn_tile_place row;
    for (bool first = true; fn_next_row(w->job, &rest, &row); first = false) {
        sum_gradients(w, &row, first ? result : &w->row_record);
        if (!first)
            w->job->slices->merge(result, &w->row_record, FN_HAS_GRADIENTS, place->block->slices);
    }
}
