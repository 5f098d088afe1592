/* The statistics of one tile. */
#include <math.h>
#include <string.h>

#include "../../kernels/rescaling.h"
#include "worker.h"

enum { MOST_PASSES = 4 };

static void join_segments(fn_worker *w, const fn_tile_place *place, fn_operation operation,
                          double *values) {
    if (place->segments == place->block->slices) return;
    fn_join_concatenated(w, place, operation, values);
    fn_join_inner(w, place, operation, values);
}

/* The mean so far, or that of a sample of the tile. */
static void first_pivots(fn_worker *w, const fn_tile_place *place, const fn_tile *tile,
                         const fn_kernels *kernels, const fn_slice_stats *before) {
    const int64_t slices = place->block->slices;
    const int64_t segments = place->concatenated * place->inner;
    if (before) {
        w->job->slices->pivots(w->pivots, kernels->real, before->mean, 1, slices);
    } else {
        const int64_t wanted =
            fn_round_up(fn_divide_up(FN_PIVOT_SAMPLE, segments), tile->by_row ? 16 : 4);
        const int64_t length = fn_min(place->length, wanted);
        fn_tile head = *tile;
        head.operation = FN_TOTALS;
        *(head.by_row ? &head.width : &head.rows) = length;
        /* Neighbouring rows tend to be alike, as those of one image are. */
        const int64_t apart = !head.by_row && place->concatenated == 1 ? place->length / length : 1;
        head.x.stride *= apart;
        head.where.stride *= apart;
        head.weights.stride *= apart;
        fn_run_segments(w, place, &head, kernels, 0, place->segments);
        join_segments(w, place, FN_TOTALS, w->first);
        const bool selects = fn_selects(&w->job->view);
        if (selects) join_segments(w, place, FN_TOTALS, w->count);
        for (int64_t i = 0; selects && i < slices; i++) w->first[i] /= w->count[i];
        w->job->slices->pivots(w->pivots, kernels->real, w->first,
                               selects ? 1 : 1 / (double)(segments * length), slices);
    }
}

/* True if some slice's sums left the range of the kernels. A pass is repeated for all slices, but
 * one whose pivot stayed gets the same bits again. The factors are optional; see fn_tile. */
static bool sum_moments(fn_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                        const double *factors, const fn_slice_stats *before,
                        const fn_slice_stats *result, int64_t *beyond) {
    const fn_job *job = w->job;
    const int64_t slices = place->block->slices;
    const fn_operation operation = job->passes.moments;
    const bool selects = fn_selects(&job->view);
    const bool counts = selects || operation == FN_DEVIATIONS_OMIT_NAN;
    const bool centred = operation == FN_DEVIATIONS_OMIT_NAN || operation == FN_DEVIATIONS;
    const fn_tile_sums sums = {centred ? w->first : NULL,
                               w->second,
                               counts ? w->count : NULL,
                               (double)(place->concatenated * place->inner * place->length),
                               w->pivots,
                               kernels->real,
                               beyond};
    fn_tile tile;
    fn_describe_tile(w, place, operation, &tile);
    tile.factors = factors;
    if (selects) fn_fill(w->coefficients, 0, place->segments);
    if (centred) first_pivots(w, place, &tile, kernels, before);
    for (int pass = 1;; pass++) {
        if (centred && place->segments == slices)
            tile.coefficients = (const char *)w->pivots;
        else if (centred)
            kernels->spread(w->coefficients, w->pivots, slices, place->inner, place->concatenated);
        fn_run_sums(w, place, &tile, kernels);
        if (centred) join_segments(w, place, FN_TOTALS, w->first);
        if (counts) join_segments(w, place, FN_TOTALS, w->count);
        join_segments(w, place, FN_TOTALS, w->second);
        const int trouble = job->slices->moments(result, &sums, before, slices);
        if (!(trouble & FN_POOR_PIVOT) || pass == MOST_PASSES) return trouble & FN_OUT_OF_RANGE;
    }
}

/* Leaves the minima in `first` and the maxima in `second`. Comparing needs no extra precision. */
static void find_extremes(fn_worker *w, const fn_tile_place *place) {
    const fn_job *job = w->job;
    fn_tile tile;
    fn_describe_tile(w, place, FN_EXTREMES, &tile);
    fn_run_segments(w, place, &tile,
                    fn_fits_f32(&job->view) && !tile.weights.data ? job->f32 : job->f64, 0,
                    place->segments);
    join_segments(w, place, FN_EXTREMES, w->first);
    join_segments(w, place, FN_EXTREMES, w->second);
}

/* Infinite values spoil a compensated sum, but the extremes show what the mean should be. */
static void settle_infinite_mean(const fn_slice_stats *record, int64_t i, double least,
                                 double most) {
    if (isfinite(record->mean[i])) return;
    record->mean[i] = isinf(least) || isinf(most) ? least + most : NAN;
    record->mean_low[i] = 0;
}

/* Sums once more those slices of finite values whose squares left float64's range: see range.h. */
static void rescale_moments(fn_worker *w, const fn_tile_place *place,
                            const fn_slice_stats *result) {
    const fn_job *job = w->job;
    const fn_slice_stats *scaled = &w->redo_record;
    const int64_t slices = place->block->slices;
    double *factors = w->unspread_factors;
    bool rescales = false;
    find_extremes(w, place);
    for (int64_t i = 0; i < slices; i++) {
        const double least = w->first[i];
        const double most = w->second[i];
        w->beyond[i] = isnan(result->m2[i]) && isfinite(least) && isfinite(most);
        factors[i] = w->beyond[i] ? fn_factor_for_sums(least, most, result->count[i]) : 1;
        rescales |= w->beyond[i];
        settle_infinite_mean(result, i, least, most);
    }
    if (!rescales) return;
    job->f64->spread(w->factors, factors, slices, place->inner, place->concatenated);
    sum_moments(w, place, job->f64, w->factors, NULL, scaled, w->redo_beyond);
    for (int64_t i = 0; i < slices; i++) {
        if (!w->beyond[i]) continue;
        const double factor = job->passes.moments == FN_MAGNITUDES ? sqrt(factors[i]) : factors[i];
        result->mean[i] = scaled->mean[i] / factors[i];
        result->mean_low[i] = scaled->mean_low[i] / factors[i];
        result->m2[i] =
            fn_m2_of_std(sqrt(scaled->m2[i] / scaled->count[i]) / factor, scaled->count[i]);
    }
}

/* Sums again in float64. Only the slices that need it take the result,
 * so that none changes its neighbour's bits. */
static void redo_moments(fn_worker *w, const fn_tile_place *place, const fn_slice_stats *before,
                         const fn_slice_stats *result) {
    const fn_job *job = w->job;
    const fn_slice_stats *redo = &w->redo_record;
    const bool differs = job->kernels != job->f64;
    const bool still_beyond =
        !differs || sum_moments(w, place, job->f64, NULL, before, redo, w->redo_beyond);
    for (int64_t i = 0; differs && i < place->block->slices; i++) {
        if (!w->beyond[i]) continue;
        result->count[i] = redo->count[i];
        result->m2[i] = redo->m2[i];
        result->mean[i] = redo->mean[i];
        result->mean_low[i] = redo->mean_low[i];
    }
    if (still_beyond) rescale_moments(w, place, result);
}

void fn_measure_tile(fn_worker *w, const fn_tile_place *place, const fn_slice_stats *before,
                     const fn_slice_stats *result) {
    const fn_job *job = w->job;
    const fn_passes *passes = &job->passes;
    if (passes->adds_residual) {
        fn_tile tile;
        fn_describe_tile(w, place, FN_ADD, &tile);
        fn_run_segments(w, place, &tile, job->kernels, 0, place->segments);
    }
    if ((passes->measures & FN_HAS_MOMENTS) &&
        sum_moments(w, place, job->kernels, NULL, before, result, w->beyond))
        redo_moments(w, place, before, result);
    if (passes->measures & FN_HAS_EXTREMES) {
        find_extremes(w, place);
        memcpy(result->min, w->first, place->block->slices * sizeof(double));
        memcpy(result->max, w->second, place->block->slices * sizeof(double));
    }
}
