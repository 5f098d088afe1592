/* Measures one tile: the moments and the extremes of each of its slices.
 *
 * The kernel sums the deviations from a pivot and their squares, for each segment. Those sums are
 * reduced to one pair for each slice, and turned into a mean and m2. If a pivot proves to be far
 * from the mean, the tile is summed again about a better one. */
#include <math.h>
#include <string.h>

#include "../../core/retry.h"
#include "../../kernels/rescaling.h"
#include "worker.h"

enum { MOST_PASSES = 4 };

static void reduce_to_slices(fn_tile_worker *w, const fn_tile_place *place, fn_operation operation,
                             double *values) {
    if (place->segments == place->block->slices) return;
    fn_reduce_concatenated(w, place, operation, values);
    fn_reduce_inner(w, place, operation, values);
}

/* Each pivot is the slice's mean over the part's earlier tiles, or else that of a sample of this
 * tile. */
static void first_pivots(fn_tile_worker *w, const fn_tile_place *place, const fn_tile *tile,
                         const fn_kernels *kernels, const fn_slice_stats *before) {
    const int64_t slices = place->block->slices;
    const int64_t segments = place->concatenated * place->inner;
    if (before) {
        w->job->statistics->pivots(w->pivots, kernels->real, before->mean, 1, slices);
    } else {
        const int64_t wanted =
            fn_round_up(fn_divide_up(FN_PIVOT_SAMPLE, segments), tile->by_row ? 16 : 4);
        const int64_t length = fn_min(place->length, wanted);
        fn_tile head = *tile;
        head.operation = FN_TOTALS;
        *(head.by_row ? &head.width : &head.rows) = length;
        /* The sample is spread out, since neighbouring rows tend to be alike, as those of an image
         * are. */
        const int64_t apart = !head.by_row && place->concatenated == 1 ? place->length / length : 1;
        head.x.stride *= apart;
        head.where.stride *= apart;
        head.frequencies.stride *= apart;
        fn_run_segments(w, place, &head, kernels, 0, place->segments);
        reduce_to_slices(w, place, FN_TOTALS, w->first);
        const bool selects = fn_has_where_or_weights(w->job->view);
        if (selects) reduce_to_slices(w, place, FN_TOTALS, w->count);
        for (int64_t i = 0; selects && i < slices; i++) w->first[i] /= w->count[i];
        w->job->statistics->pivots(w->pivots, kernels->real, w->first,
                                   selects ? 1 : 1 / (double)(segments * length), slices);
    }
}

/* Returns whether any slice's sums left the kernels' range, and flags those slices. A pass is
 * repeated for all slices, but one whose pivot has stayed gets the same bits again. The factors are
 * optional: see fn_tile. */
static bool sum_moments(fn_tile_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                        const double *factors, const fn_slice_stats *before,
                        const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    const int64_t slices = place->block->slices;
    const fn_operation operation = job->passes.moments;
    const bool selects = fn_has_where_or_weights(job->view);
    const bool counts = selects || operation == FN_DEVIATIONS_OMIT_NAN;
    const bool centred = operation == FN_DEVIATIONS_OMIT_NAN || operation == FN_DEVIATIONS;
    const fn_tile_sums sums = {centred ? w->first : NULL,
                               w->second,
                               counts ? w->count : NULL,
                               (double)(place->concatenated * place->inner * place->length),
                               w->pivots,
                               kernels->real,
                               fn_flags_of(w, kernels)};
    fn_tile tile;
    fn_describe_tile(w, place, operation, &tile);
    tile.factors = factors;
    if (selects) fn_fill(w->coefficients, 0, place->segments);
    if (centred) first_pivots(w, place, &tile, kernels, before);
    for (int pass = 1;; pass++) {
        if (centred && place->segments == slices)
            tile.coefficients = (const char *)w->pivots;
        else if (centred)
            kernels->repeat(w->coefficients, w->pivots, slices, place->inner, place->concatenated);
        fn_run_sums(w, place, &tile, kernels);
        if (centred) reduce_to_slices(w, place, FN_TOTALS, w->first);
        if (counts) reduce_to_slices(w, place, FN_TOTALS, w->count);
        reduce_to_slices(w, place, FN_TOTALS, w->second);
        const int trouble = job->statistics->moments(result, &sums, before, slices);
        if (!(trouble & FN_POOR_PIVOT) || pass == MOST_PASSES) return trouble & FN_OUT_OF_RANGE;
    }
}

/* Leaves the minima in `first` and the maxima in `second`. Comparing needs no extra precision. */
static void find_extremes(fn_tile_worker *w, const fn_tile_place *place) {
    const fn_tiled_job *job = w->job;
    fn_tile tile;
    fn_describe_tile(w, place, FN_EXTREMES, &tile);
    fn_run_segments(w, place, &tile,
                    fn_fits_f32(job->view) && !tile.frequencies.data ? job->f32 : job->f64, 0,
                    place->segments);
    reduce_to_slices(w, place, FN_EXTREMES, w->first);
    reduce_to_slices(w, place, FN_EXTREMES, w->second);
}

/* Rescales the slices whose values are finite but whose squares left float64's range, and sums them
 * again: see rescaling.h. */
static void rescale_moments(fn_tile_worker *w, const fn_tile_place *place,
                            const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    const fn_slice_stats *scaled = &w->retried_stats;
    const int64_t slices = place->block->slices;
    double *factors = w->distinct_factors;
    bool *is_rescaled = w->spare_flags;
    bool rescales = false;
    find_extremes(w, place);
    for (int64_t i = 0; i < slices; i++) {
        const double least = w->first[i];
        const double most = w->second[i];
        is_rescaled[i] = isnan(result->m2[i]) && isfinite(least) && isfinite(most);
        factors[i] = is_rescaled[i] ? fn_factor_for_sums(least, most, result->count[i]) : 1;
        rescales |= is_rescaled[i];
        fn_mend_infinite_mean(result, i, least, most);
    }
    if (!rescales) return;
    job->f64->repeat(w->factors, factors, slices, place->inner, place->concatenated);
    sum_moments(w, place, job->f64, w->factors, NULL, scaled);
    for (int64_t i = 0; i < slices; i++) {
        if (!is_rescaled[i]) continue;
        const double factor = job->passes.moments == FN_MAGNITUDES ? sqrt(factors[i]) : factors[i];
        result->mean[i] = scaled->mean[i] / factors[i];
        result->mean_low[i] = scaled->mean_low[i] / factors[i];
        result->m2[i] = fn_unscaled_m2(scaled->m2[i], scaled->count[i], factor);
    }
}

/* Sums the whole tile again in float64, and gives the results to the flagged slices. Returns
 * whether any left that range too. */
static bool retry_in_f64(fn_tile_worker *w, const fn_tile_place *place,
                         const fn_slice_stats *before, const fn_slice_stats *result) {
    const fn_slice_stats *retried = &w->retried_stats;
    const int64_t slices = place->block->slices;
    const bool is_out_of_range = sum_moments(w, place, w->job->f64, NULL, before, retried);
    fn_take_retried_doubles(result->count, retried->count, w->needs_f64, slices);
    fn_take_retried_doubles(result->mean, retried->mean, w->needs_f64, slices);
    fn_take_retried_doubles(result->mean_low, retried->mean_low, w->needs_f64, slices);
    fn_take_retried_doubles(result->m2, retried->m2, w->needs_f64, slices);
    return is_out_of_range;
}

/* All moments, in the job's precision or else in a wider range. */
static void find_moments(fn_tile_worker *w, const fn_tile_place *place,
                         const fn_slice_stats *before, const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    bool is_out_of_range = sum_moments(w, place, job->kernels, NULL, before, result);
    if (is_out_of_range && job->kernels == job->f32)
        is_out_of_range = retry_in_f64(w, place, before, result);
    if (is_out_of_range) rescale_moments(w, place, result);
}

/* The segments of a slice have equal counts, so the mean of their means is the slice's. */
static void average_means(fn_tile_worker *w, const fn_tile_place *place, const fn_tile *tile,
                          const fn_slice_stats *result) {
    const int64_t slices = place->block->slices;
    if (tile->x.type == FASTNORM_F32) {
        const double share = 1 / (double)(place->concatenated * place->inner);
        reduce_to_slices(w, place, FN_TOTALS, w->first);
        w->job->f64->multiply(result->mean, w->first, &share, 0, slices);
        return;
    }
    w->job->f64->sums(&(fn_tile){.operation = FN_MEANS,
                                 .rows = place->concatenated,
                                 .width = slices,
                                 .x = fn_dense_matrix(w->first, slices, FASTNORM_F64),
                                 .residual = fn_dense_matrix(w->second, slices, FASTNORM_F64),
                                 .transform = &FN_NO_TRANSFORM,
                                 .first = result->mean,
                                 .second = result->mean_low,
                                 .has_spoiled_mean = tile->has_spoiled_mean});
}

static bool can_summarize(const fn_tiled_job *job, const fn_tile_place *place) {
    if (!job->passes.summary || job->tiling.by_row) return false;
    if (job->passes.summary == FN_MOMENTS) return place->segments == place->block->slices;
    return place->inner == 1 || fn_type_of(job->view->arrays.array[FN_X]) == FASTNORM_F32;
}

/* Slices that overflow, or meet NaN or an infinity, then take the long way. */
static void summarize(fn_tile_worker *w, const fn_tile_place *place, const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    const int64_t slices = place->block->slices;
    const bool has_m2 = job->passes.summary == FN_MOMENTS;
    const bool is_merged = job->tiling.tiles > 1;
    bool is_spoiled = false;
    fn_tile tile;
    fn_describe_tile(w, place, job->passes.summary, &tile);
    tile.has_spoiled_mean = &is_spoiled;
    tile.needs_no_low_parts = !is_merged && place->segments == slices;
    if (place->segments == slices) {
        tile.first = result->mean;
        tile.second = has_m2 ? result->m2 : result->mean_low;
    }
    fn_run_segments(w, place, &tile, job->f64, 0, place->segments);
    if (place->segments > slices) average_means(w, place, &tile, result);
    if (is_merged || has_m2)
        fn_fill(result->count, (double)(place->segments / slices * place->length), slices);
    if (is_merged) {
        if (tile.x.type == FASTNORM_F32) fn_fill(result->mean_low, 0, slices);
        if (!has_m2) fn_fill(result->m2, 0, slices);
        fn_fill(result->m2_low, 0, slices);
    }
    if (!is_spoiled) return;
    find_moments(w, place, NULL, &w->checked_stats);
    for (int64_t i = 0; i < slices; i++) {
        if (isfinite(result->mean[i])) continue;
        result->mean[i] = w->checked_stats.mean[i];
        result->mean_low[i] = w->checked_stats.mean_low[i];
        result->m2[i] = w->checked_stats.m2[i];
    }
}

/* Short rows that only a parameter keeps apart, such as the small planes of a group, are measured
 * as one. */
static fn_tile_place join_rows(const fn_tiled_job *job, fn_tile_place place) {
    const fn_tiling *tiling = &job->tiling;
    if (tiling->by_row && place.inner > 1 && place.length < FN_SHORTEST_SEPARATE_ROW &&
        place.inner * place.length <= FN_LONGEST_TILE_ROW && !fn_has_where_or_weights(job->view) &&
        fn_continues(&tiling->inner, &tiling->along, place.length, FN_DATA_OPERANDS)) {
        place.is_joined = true;
        place.length *= place.inner;
        place.segments /= place.inner;
        place.inner = 1;
    }
    return place;
}

void fn_measure_tile(fn_tile_worker *w, const fn_tile_place *given, const fn_slice_stats *before,
                     const fn_slice_stats *result) {
    const fn_tiled_job *job = w->job;
    const fn_passes *passes = &job->passes;
    const fn_tile_place joined = join_rows(job, *given);
    const fn_tile_place *place = &joined;
    if (passes->adds_residual) {
        fn_tile tile;
        fn_describe_tile(w, place, FN_ADD, &tile);
        fn_run_segments(w, place, &tile, job->kernels, 0, place->segments);
    }
    if (can_summarize(job, place))
        summarize(w, place, result);
    else if (passes->measures & FN_HAS_MOMENTS)
        find_moments(w, place, before, result);
    if (passes->measures & FN_HAS_EXTREMES) {
        find_extremes(w, place);
        memcpy(result->min, w->first, place->block->slices * sizeof(double));
        memcpy(result->max, w->second, place->block->slices * sizeof(double));
    }
}
