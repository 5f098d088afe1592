/* The sums of the backward pass: for each slice, and for each parameter. */
#include <math.h>
#include <string.h>

#include "worker.h"

/* Leaves in `first` and `second` a sum for each cell with its own parameters, or for each position
 * along the cells. True if some cells need the wide kernels. */
static bool sum_with(fn_worker *w, const fn_tile *tile, fn_operation operation,
                     const fn_kernels *kernels) {
    fn_panel panel;
    fn_describe_panel(w, tile, operation, &panel);
    const bool unfit = fn_set_lines(w, tile, kernels, &panel);
    if (kernels == w->job->kernels && operation == FN_GRADIENTS)
        panel.keeps_upstream = w->job->keeps_upstream;
    if (kernels == w->job->kernels && operation == FN_PARAMETERS)
        fn_use_kept_upstream(w->job, &panel);
    fn_run_sums(w, tile, &panel, kernels);
    if (operation == FN_PARAMETERS) return unfit;
    fn_join_to_parameters(w, tile, w->first);
    fn_join_to_parameters(w, tile, w->second);
    return unfit;
}

/* Takes the float64 sums where float32 overflowed, or could not hold a cell's coefficients. */
static void sum_in_range(fn_worker *w, const fn_tile *tile, fn_operation operation, int64_t count) {
    const fn_job *job = w->job;
    const bool unfit = sum_with(w, tile, operation, job->kernels);
    if (job->kernels == job->wide ||
        (!unfit && job->slices->all_finite(w->first, w->second, count)))
        return;
    memcpy(w->saved_first, w->first, count * sizeof(double));
    memcpy(w->saved_second, w->second, count * sizeof(double));
    sum_with(w, tile, operation, job->wide);
    for (int64_t i = 0; i < count; i++) {
        const bool spoiled = operation == FN_PARAMETERS ? unfit : w->unfit[i];
        const bool overflowed = !isfinite(w->saved_first[i] + w->saved_second[i]);
        if (overflowed && operation == FN_GRADIENTS && isfinite(w->first[i] + w->second[i]))
            tile->block->overflowed[i / fn_parameter_cells(job, tile)] = true;
        if (!spoiled && !overflowed)
            w->first[i] = w->saved_first[i], w->second[i] = w->saved_second[i];
    }
}

/* Adds `runs` runs of `count` sums, a step of `axis` apart, into dweight and dbias. */
static void add_to_parameters(fn_worker *w, const fn_tile *tile, int64_t runs, int64_t count,
                              const fn_axis *axis) {
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++) {
        if (!fn_has(&w->job->view, k)) continue;
        const double *sums = k == FN_DWEIGHT ? w->second : w->first;
        double *to = w->gradients[k == FN_DBIAS] + tile->offset[k];
        for (int64_t run = 0; run < runs; run++)
            w->job->slices->accumulate(to + run * w->job->plan.across.stride[k], axis->stride[k],
                                       w->job->copies.to_excess, sums + run * count, count);
    }
}

static void sum_gradients(fn_worker *w, const fn_tile *tile, const fn_record *result) {
    const fn_job *job = w->job;
    const fn_plan *plan = &job->plan;
    const int64_t slices = tile->block->slices;
    sum_in_range(w, tile, FN_GRADIENTS, slices * fn_parameter_cells(job, tile));
    if (plan->inner_parameters)
        add_to_parameters(w, tile, slices, tile->inner, &plan->inner);
    else if (!plan->crossed)
        add_to_parameters(w, tile, 1, slices, &plan->across);
    fn_join_weighted(w, tile, w->first);
    fn_join_weighted(w, tile, w->second);
    memcpy(result->sum, w->first, slices * sizeof(double));
    memcpy(result->dot, w->second, slices * sizeof(double));
    fn_fill(result->sum_low, 0, slices), fn_fill(result->dot_low, 0, slices);
    if (plan->crossed && job->copies.pitch) {
        sum_in_range(w, tile, FN_PARAMETERS, tile->length);
        add_to_parameters(w, tile, 1, tile->length, &plan->along);
    }
}

void fn_sum_tile_gradients(fn_worker *w, const fn_tile *tile, const fn_record *before,
                           const fn_record *result) {
    (void)before;
    if (!w->job->plan.row_by_row) {
        sum_gradients(w, tile, result);
        return;
    }
    fn_tile rest = *tile, row;
    for (bool first = true; fn_next_row(w->job, &rest, &row); first = false) {
        sum_gradients(w, &row, first ? result : &w->row_record);
        if (!first)
            w->job->slices->merge(result, &w->row_record, FN_HAS_GRADIENTS, tile->block->slices);
    }
}
