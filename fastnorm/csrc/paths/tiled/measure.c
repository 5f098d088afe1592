/* The statistics of one tile. */
#include <math.h>
#include <string.h>

#include "../../kernels/rescaling.h"
#include "worker.h"

enum { MOST_PASSES = 4 };

static void join_cells(fn_worker *w, const fn_tile *tile, fn_operation operation, double *values) {
    if (tile->cells == tile->block->slices) return;
    fn_join_splices(w, tile, operation, values);
    fn_join_inner(w, tile, operation, values);
}

/* The mean so far, or that of a sample of the tile. */
static void first_pivots(fn_worker *w, const fn_tile *tile, const fn_panel *panel,
                         const fn_kernels *kernels, const fn_record *before) {
    const int64_t slices = tile->block->slices, cells = tile->splices * tile->inner;
    if (before) {
        w->job->slices->pivots(w->pivots, kernels->real, before->mean, 1, slices);
    } else {
        const int64_t wanted =
            fn_round_up(fn_divide_up(FN_PIVOT_SAMPLE, cells), panel->by_row ? 16 : 4);
        const int64_t length = fn_min(tile->length, wanted);
        fn_panel head = *panel;
        head.operation = FN_TOTALS;
        *(head.by_row ? &head.width : &head.rows) = length;
        /* Neighbouring rows tend to be alike, as those of one image are. */
        const int64_t apart = !head.by_row && tile->splices == 1 ? tile->length / length : 1;
        head.x.stride *= apart, head.where.stride *= apart, head.weights.stride *= apart;
        fn_run_cells(w, tile, &head, kernels, 0, tile->cells);
        join_cells(w, tile, FN_TOTALS, w->first);
        const bool selects = fn_selects(&w->job->view);
        if (selects) join_cells(w, tile, FN_TOTALS, w->count);
        for (int64_t i = 0; selects && i < slices; i++) w->first[i] /= w->count[i];
        w->job->slices->pivots(w->pivots, kernels->real, w->first,
                               selects ? 1 : 1 / (double)(cells * length), slices);
    }
}

/* True if some slice's sums left the range of the kernels. A pass is repeated for all slices, but
 * one whose pivot stayed gets the same bits again. The factors are optional; see fn_panel. */
static bool sum_moments(fn_worker *w, const fn_tile *tile, const fn_kernels *kernels,
                        const double *factors, const fn_record *before, const fn_record *result,
                        int64_t *beyond) {
    const fn_job *job = w->job;
    const int64_t slices = tile->block->slices;
    const fn_operation operation = job->recipe.moments;
    const bool selects = fn_selects(&job->view), counts = selects || operation == FN_PRESENT;
    const bool centred = operation == FN_PRESENT || operation == FN_DEVIATIONS;
    const fn_sums sums = {centred ? w->first : NULL,
                          w->second,
                          counts ? w->count : NULL,
                          (double)(tile->splices * tile->inner * tile->length),
                          w->pivots,
                          kernels->real,
                          beyond};
    fn_panel panel;
    fn_describe_panel(w, tile, operation, &panel);
    panel.factors = factors;
    if (selects) fn_fill(w->coefficients, 0, tile->cells);
    if (centred) first_pivots(w, tile, &panel, kernels, before);
    for (int pass = 1;; pass++) {
        if (centred && tile->cells == slices)
            panel.coefficients = (const char *)w->pivots;
        else if (centred)
            kernels->spread(w->coefficients, w->pivots, slices, tile->inner, tile->splices);
        fn_run_sums(w, tile, &panel, kernels);
        if (centred) join_cells(w, tile, FN_TOTALS, w->first);
        if (counts) join_cells(w, tile, FN_TOTALS, w->count);
        join_cells(w, tile, FN_TOTALS, w->second);
        const int trouble = job->slices->moments(result, &sums, before, slices);
        if (!(trouble & FN_POOR_PIVOT) || pass == MOST_PASSES) return trouble & FN_OUT_OF_RANGE;
    }
}

/* Leaves the minima in `first` and the maxima in `second`. Comparing needs no extra precision. */
static void find_extremes(fn_worker *w, const fn_tile *tile) {
    const fn_job *job = w->job;
    fn_panel panel;
    fn_describe_panel(w, tile, FN_EXTREMES, &panel);
    fn_run_cells(w, tile, &panel,
                 fn_is_narrow(&job->view) && !panel.weights.data ? job->narrow : job->wide, 0,
                 tile->cells);
    join_cells(w, tile, FN_EXTREMES, w->first);
    join_cells(w, tile, FN_EXTREMES, w->second);
}

/* Infinite values spoil a compensated sum, but the extremes show what the mean should be. */
static void settle_infinite_mean(const fn_record *record, int64_t i, double least, double most) {
    if (isfinite(record->mean[i])) return;
    record->mean[i] = isinf(least) || isinf(most) ? least + most : NAN;
    record->mean_low[i] = 0;
}

/* Sums once more those slices of finite values whose squares left float64's range: see range.h. */
static void rescale_moments(fn_worker *w, const fn_tile *tile, const fn_record *result) {
    const fn_job *job = w->job;
    const fn_record *scaled = &w->redo_record;
    const int64_t slices = tile->block->slices;
    double *factors = w->unspread_factors;
    bool rescales = false;
    find_extremes(w, tile);
    for (int64_t i = 0; i < slices; i++) {
        const double least = w->first[i], most = w->second[i];
        w->beyond[i] = isnan(result->m2[i]) && isfinite(least) && isfinite(most);
        factors[i] = w->beyond[i] ? fn_factor_for_sums(least, most, result->count[i]) : 1;
        rescales |= w->beyond[i];
        settle_infinite_mean(result, i, least, most);
    }
    if (!rescales) return;
    job->wide->spread(w->factors, factors, slices, tile->inner, tile->splices);
    sum_moments(w, tile, job->wide, w->factors, NULL, scaled, w->redo_beyond);
    for (int64_t i = 0; i < slices; i++) {
        if (!w->beyond[i]) continue;
        const double factor = job->recipe.moments == FN_MAGNITUDES ? sqrt(factors[i]) : factors[i];
        result->mean[i] = scaled->mean[i] / factors[i];
        result->mean_low[i] = scaled->mean_low[i] / factors[i];
        result->m2[i] =
            fn_m2_of_std(sqrt(scaled->m2[i] / scaled->count[i]) / factor, scaled->count[i]);
    }
}

/* Sums again in float64. Only the slices that need it take the result,
 * so that none changes its neighbour's bits. */
static void redo_moments(fn_worker *w, const fn_tile *tile, const fn_record *before,
                         const fn_record *result) {
    const fn_job *job = w->job;
    const fn_record *redo = &w->redo_record;
    const bool differs = job->kernels != job->wide;
    const bool still_beyond =
        !differs || sum_moments(w, tile, job->wide, NULL, before, redo, w->redo_beyond);
    for (int64_t i = 0; differs && i < tile->block->slices; i++) {
        if (!w->beyond[i]) continue;
        result->count[i] = redo->count[i], result->m2[i] = redo->m2[i];
        result->mean[i] = redo->mean[i], result->mean_low[i] = redo->mean_low[i];
    }
    if (still_beyond) rescale_moments(w, tile, result);
}

void fn_measure_tile(fn_worker *w, const fn_tile *tile, const fn_record *before,
                     const fn_record *result) {
    const fn_job *job = w->job;
    const fn_recipe *recipe = &job->recipe;
    if (recipe->adds_residual) {
        fn_panel panel;
        fn_describe_panel(w, tile, FN_ADD, &panel);
        fn_run_cells(w, tile, &panel, job->kernels, 0, tile->cells);
    }
    if ((recipe->measures & FN_HAS_MOMENTS) &&
        sum_moments(w, tile, job->kernels, NULL, before, result, w->beyond))
        redo_moments(w, tile, before, result);
    if (recipe->measures & FN_HAS_EXTREMES) {
        find_extremes(w, tile);
        memcpy(result->min, w->first, tile->block->slices * sizeof(double));
        memcpy(result->max, w->second, tile->block->slices * sizeof(double));
    }
}
