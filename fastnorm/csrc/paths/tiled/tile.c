/* Finds where a block or a tile lies in the arrays, and calls the kernels on it. */
#include "worker.h"

void fn_locate_block(const fn_tiled_job *job, int64_t index, char *arrays, fn_block *block) {
    const fn_tiling *tiling = &job->tiling;
    const int64_t start = fn_next_digit(&index, tiling->across_pieces) * tiling->across_piece;
    block->slices = fn_min(tiling->across_piece, tiling->across.extent - start);
    for (int k = 0; k < FN_OPERANDS; k++) block->offset[k] = start * tiling->across.stride[k];
    if (index) fn_add_offsets(block->offset, job->view, false, index);
    block->view = job->view;
    block->f64 = job->target->f64;
    block->stride = tiling->across.stride;
    fn_place_block(block, job, arrays);
    block->status = FASTNORM_OK;
}

void fn_locate_tile(const fn_tiled_job *job, const fn_block *block, int64_t index,
                    fn_tile_place *place) {
    const fn_tiling *tiling = &job->tiling;
    const int64_t extent = tiling->concatenated == 1 ? tiling->along.extent
                                                     : tiling->along.extent / tiling->concatenated;
    const int64_t start =
        fn_min(fn_next_digit(&index, tiling->along_pieces) * tiling->along_piece, extent);
    const int64_t inner_start = fn_next_digit(&index, tiling->inner_pieces) * tiling->inner_piece;
    const bool leftover = start == extent;
    place->block = block;
    place->is_joined = false;
    place->concatenated = leftover ? 1 : tiling->concatenated;
    place->inner = fn_min(tiling->inner_piece, tiling->inner.extent - inner_start);
    place->segments = place->concatenated * block->slices * place->inner;
    place->length = leftover ? tiling->along.extent - extent * tiling->concatenated
                             : fn_min(tiling->along_piece, extent - start);
    for (int k = 0; k < FN_OPERANDS; k++) place->offset[k] = block->offset[k];
    if (start) fn_step_along(place->offset, &tiling->along, start * tiling->concatenated);
    if (inner_start) fn_step_along(place->offset, &tiling->inner, inner_start);
    if (index) fn_add_offsets(place->offset, job->view, true, index);
}

fn_matrix fn_tile_matrix(const fn_tiled_job *job, const fn_tile_place *place, int operand) {
    const fn_tiling *tiling = &job->tiling;
    const fn_axis *segments =
        tiling->inner.extent > 1 && !place->is_joined ? &tiling->inner : &tiling->across;
    const fn_axis *rows = tiling->by_row ? segments : &tiling->along;
    return fn_matrix_in(job->view, operand, place->offset[operand],
                        rows->stride[operand] * place->concatenated);
}

void fn_describe_tile(fn_tile_worker *w, const fn_tile_place *place, fn_operation operation,
                      fn_tile *tile) {
    const fn_tiled_job *job = w->job;
    tile->operation = operation;
    tile->by_row = job->tiling.by_row;
    tile->rows = tile->by_row ? place->segments : place->length;
    tile->width = tile->by_row ? place->length : place->segments;
    tile->x = fn_tile_matrix(job, place,
                             job->passes.adds_residual && operation != FN_ADD ? FN_SUM : FN_X);
    tile->dy = fn_tile_matrix(job, place, FN_DY);
    tile->residual = fn_tile_matrix(job, place, FN_RESIDUAL);
    tile->y = fn_tile_matrix(job, place, operation == FN_ADD ? FN_SUM : FN_Y);
    tile->where = fn_tile_matrix(job, place, FN_WHERE);
    const bool weighs =
        !fn_stores(operation) && !(operation == FN_EXTREMES && job->passes.unweighted_extremes);
    tile->frequencies = weighs ? fn_tile_matrix(job, place, FN_FREQUENCIES) : (fn_matrix){0};
    tile->transform = &job->passes.transform;
    tile->coefficients = (const char *)w->coefficients;
    tile->pitch = job->segment_pitch * (int64_t)sizeof(double);
    const bool applies = job->tiling.elementwise &&
                         (fn_stores(operation) || fn_reads_dy(operation)) && operation != FN_ADD;
    tile->weight = applies ? fn_tile_matrix(job, place, FN_WEIGHT) : (fn_matrix){0};
    tile->bias = applies ? fn_tile_matrix(job, place, FN_BIAS) : (fn_matrix){0};
    tile->is_broadcast[0] = tile->is_broadcast[1] = false;
    tile->factors = NULL;
    tile->first = w->first;
    tile->second = w->second;
    tile->count = w->count;
    tile->next_block_bytes = job->next_block_bytes;
    tile->saves_activation_gradient = false;
    tile->cache_policy =
        job->cache_policy == FN_STREAM && operation == FN_ADD ? FN_PREFETCH_ALL : job->cache_policy;
}

/* `row` counts among the concatenated rows. */
static void move_to_segment(fn_matrix *m, bool by_row, int64_t concatenated, int64_t row,
                            int64_t segment) {
    if (m->data)
        m->data +=
            m->stride / concatenated * row + segment * (by_row ? m->stride : fn_type_size(m->type));
}

void fn_run_segments(fn_tile_worker *w, const fn_tile_place *place, const fn_tile *whole,
                     const fn_kernels *kernels, int64_t first_segment, int64_t segments) {
    const bool unbroken = place->concatenated == 1 || w->job->tiling.concatenated_adjoin;
    if (unbroken && segments == place->segments) {
        fn_run_tile(kernels, whole, &w->stage);
        return;
    }
    /* If other blocks lie between the concatenated rows, each of those rows takes its own call. The
     * sums are the same. */
    const int64_t segments_per_row =
        unbroken ? place->segments : place->segments / place->concatenated;
    for (int64_t segment = first_segment, run; segment < first_segment + segments; segment += run) {
        const int64_t row = segment / segments_per_row;
        const int64_t within = segment % segments_per_row;
        fn_tile tile = *whole;
        run = fn_min(segments_per_row - within, first_segment + segments - segment);
        *(tile.by_row ? &tile.rows : &tile.width) = run;
        fn_matrix *const matrices[] = FN_MATRICES_OF(&tile);
        for (int i = 0; i < FN_TILE_MATRICES; i++)
            move_to_segment(matrices[i], tile.by_row, place->concatenated, row, within);
        tile.coefficients += segment * fn_type_size(kernels->real);
        if (tile.factors) tile.factors += segment;
        tile.first += segment;
        tile.second += segment;
        tile.count += segment;
        fn_run_tile(kernels, &tile, &w->stage);
    }
}

void fn_use_activation_gradient(const fn_tiled_job *job, fn_tile *tile) {
    static const fn_transform plain = {.function = FASTNORM_IDENTITY,
                                       .dx_term = FN_DX_BY_DEVIATION};
    if (!job->saves_activation_gradient) return;
    tile->dy = tile->y;
    tile->transform = &plain;
    if (tile->cache_policy == FN_STREAM) tile->cache_policy = FN_PREFETCH_INPUTS;
}

void fn_run_sums(fn_tile_worker *w, const fn_tile_place *place, fn_tile *tile,
                 const fn_kernels *kernels) {
    const bool has_deferred = w->deferred.rows > 0;
    if (!has_deferred || tile->factors ||
        !fn_run_overlapped(kernels, tile, &w->deferred, &w->stage)) {
        if (has_deferred) fn_run_tile(w->job->kernels, &w->deferred, &w->stage);
        fn_run_segments(w, place, tile, kernels, 0, place->segments);
    }
    w->deferred.rows = 0;
}

/* Uses the float64 kernel on the sums themselves. Its unwanted result goes to `count`. */
static void reduce_segments(fn_tile_worker *w, fn_operation operation, double *values, bool by_row,
                            int64_t rows, int64_t width) {
    const bool maximum = operation == FN_EXTREMES && values != w->first;
    const fn_tile tile = {
        .operation = operation,
        .by_row = by_row,
        .rows = rows,
        .width = width,
        .x = {(char *)values, width * (int64_t)sizeof(double), FASTNORM_F64, NULL},
        .transform = &w->job->passes.transform,
        .first = maximum ? w->count : values,
        .second = maximum ? values : w->count};
    w->job->f64->sums(&tile);
}

void fn_reduce_concatenated(fn_tile_worker *w, const fn_tile_place *place, fn_operation operation,
                            double *values) {
    if (place->concatenated > 1)
        reduce_segments(w, operation, values, false, place->concatenated,
                        place->block->slices * place->inner);
}

void fn_reduce_inner(fn_tile_worker *w, const fn_tile_place *place, fn_operation operation,
                     double *values) {
    if (place->inner > 1)
        reduce_segments(w, operation, values, true, place->block->slices, place->inner);
}
