/* The layout of one task's scratch, and of one block's arrays. */
#include "worker.h"

FN_INLINE fn_slice_stats carve_stats(fn_scratch *scratch, int64_t pitch) {
    double *rows = FN_CARVE(scratch, double, FASTNORM_MOMENT_ROWS *pitch);
    return rows ? fn_slice_stats_at(rows, pitch) : (fn_slice_stats){0};
}

FN_INLINE void lay_out_block(fn_block *block, const fn_tiled_job *job, fn_scratch *scratch) {
    const int64_t slices = job->slice_pitch;
    block->pitch = slices;
    block->stats = carve_stats(scratch, slices);
    block->gain = FN_CARVE(scratch, double, slices);
    block->dx_slope = FN_CARVE(scratch, double, slices);
    block->dx_intercept = FN_CARVE(scratch, double, slices);
    block->transform_scale = FN_CARVE(scratch, double, slices);
    block->transform_shift = FN_CARVE(scratch, double, slices);
    block->var = FN_CARVE(scratch, double, slices);
    block->std = FN_CARVE(scratch, double, slices);
    block->overflowed = FN_CARVE(scratch, atomic_bool, slices);
}

/* A piece must hold whole sums. Along rows that is one row, but down columns it is every row. */
static int64_t staged_elements(const fn_tiling *t) {
    const int64_t elements = fn_most_segments(t) * t->along_piece;
    return fn_min(elements, t->by_row || t->elementwise ? FN_STAGED_ELEMENTS : FN_STAGED_TILE);
}

FN_INLINE void lay_out_worker(fn_tile_worker *w, const fn_tiled_job *job, fn_scratch *scratch) {
    const int64_t slices = job->slice_pitch;
    const int64_t segments = job->segment_pitch;
    const int64_t coefficients = FN_COEFFICIENTS * segments;
    const int64_t staged = staged_elements(&job->tiling);
    /* The coefficients of streamed columns may have to start anywhere within a page. */
    const int64_t slack = fn_streams_columns(job) ? FN_PAGE_BYTES / sizeof(double) : 0;
    w->job = job;
    w->blocks = fn_carve(scratch, (1 + job->overlaps) * job->block_bytes);
    w->pivots = FN_CARVE(scratch, double, slices);
    w->needs_f64 = FN_CARVE(scratch, bool, segments);
    w->needs_rescaling = FN_CARVE(scratch, bool, segments);
    w->spare_flags = FN_CARVE(scratch, bool, segments);
    w->coefficients = FN_CARVE(scratch, double, coefficients + slack);
    w->first = FN_CARVE(scratch, double, segments);
    w->second = FN_CARVE(scratch, double, segments);
    w->count = FN_CARVE(scratch, double, segments);
    w->retried_first = FN_CARVE(scratch, double, segments);
    w->retried_second = FN_CARVE(scratch, double, segments);
    for (int i = 0; i < 2; i++)
        w->parameters[i] = (fn_converted_parameter){.values = FN_CARVE(scratch, double, segments)};
    w->distinct_coefficients = FN_CARVE(scratch, double, coefficients);
    w->repeated_stats = FN_CARVE(scratch, double, coefficients);
    w->retry_coefficients = FN_CARVE(scratch, double, coefficients);
    w->deferred_coefficients = FN_CARVE(scratch, double, job->overlaps *coefficients);
    w->deferred.rows = 0;
    w->tile_stats = carve_stats(scratch, slices);
    w->group_stats = carve_stats(scratch, slices);
    w->part_stats = carve_stats(scratch, slices);
    w->retried_stats = carve_stats(scratch, slices);
    w->checked_stats = carve_stats(scratch, slices);
    w->factors = FN_CARVE(scratch, double, segments);
    w->distinct_factors = FN_CARVE(scratch, double, segments);
    const bool has_terms = job->tiling.elementwise && job->gradients.elements;
    w->terms = fn_carve_buffer(scratch, has_terms * staged * sizeof(double));
    w->term_sums = (double *)fn_carve_buffer(scratch, has_terms * staged * sizeof(double));
    fn_lay_out_stage(&w->stage, scratch, job->target, job->view, staged, staged);
}

void fn_size_tile_scratch(fn_tiled_job *job) {
    const fn_tiling *tiling = &job->tiling;
    job->slice_pitch = fn_round_up(tiling->across_piece, 8) + FN_PADDING;
    job->segment_pitch = fn_round_up(fn_most_segments(tiling), 8) + FN_PADDING;
    fn_scratch measured = {0};
    fn_block block;
    lay_out_block(&block, job, &measured);
    job->block_bytes = measured.bytes;
    measured.bytes = 0;
    fn_tile_worker worker;
    lay_out_worker(&worker, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

void fn_start_tile_worker(fn_tile_worker *w, const fn_tiled_job *job, int32_t task) {
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    lay_out_worker(w, job, &scratch);
}

void fn_place_block(fn_block *block, const fn_tiled_job *job, char *arrays) {
    lay_out_block(block, job, &(fn_scratch){arrays, 0});
}
