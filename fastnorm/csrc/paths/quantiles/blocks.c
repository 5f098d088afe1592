/* Stages slices as rows. Those that share cache lines, as the columns of a table do, are staged
 * together in a block, so that each line is read once. */
#include <stdlib.h>

#include "method.h"

/* The bytes in x from a slice to the next. */
static int64_t slice_stride(const fn_view *view) {
    const fn_strided *x = &view->layouts[FN_X];
    int64_t left = view->length;
    int32_t axis = 0;
    for (; axis < x->rank - 1 && left >= x->axes[axis].extent; axis++) left /= x->axes[axis].extent;
    return llabs(left * x->axes[axis].stride);
}

void fn_plan_blocks(fn_quantiles_job *job, int64_t most) {
    const int64_t neighbours = FN_BLOCK_ROW_BYTES / fn_max(slice_stride(job->view), 1);
    most = fn_max(fn_min(fn_min(most, neighbours), FN_MOST_BLOCK_SLICES), 1);
    job->block = fn_even_piece(job->slices, most, 8);
    const int64_t longest =
        fn_min(FN_QUANTILE_TILE / job->block, FN_QUANTILE_PIECE_BYTES / fn_real_size(job));
    job->piece = fn_even_piece(job->length, longest, FN_PADDING);
}

void fn_lay_out_block_stage(fn_stage *stage, const fn_quantiles_job *job, fn_scratch *scratch) {
    const int64_t elements = job->block * job->piece;
    const bool converts = fn_type_of(job->view->arrays.array[FN_X]) != job->kernels->real;
    fn_lay_out_stage(stage, scratch, job->target, job->view, elements, converts * elements);
}

fn_quantile_tile fn_stage_tile(const fn_quantiles_job *job, const fn_stage *stage,
                               fastnorm_type type, int64_t first_slice, int64_t slices,
                               int64_t start, int64_t width) {
    fn_quantile_tile tile = {first_slice, width, fn_rows_from(job, FN_X, first_slice, start),
                             fn_rows_from(job, FN_WHERE, first_slice, start)};
    tile.x = fn_stage_in(stage, FN_X, tile.x, type, slices, width);
    if (tile.where.data)
        tile.where = fn_stage_repeated(stage, FN_WHERE, tile.where, FASTNORM_BOOL, slices, width);
    return tile;
}

fn_slice_piece fn_piece_of(const fn_quantiles_job *job, const fn_quantile_tile *tile, int64_t row) {
    fn_slice_piece piece = {tile->x.data + row * tile->x.stride, tile->width, NULL, NULL};
    if (tile->where.data) piece.where = tile->where.data + row * tile->where.stride;
    if (job->wanted.centres)
        piece.centre = job->wanted.centres + fn_logical_slice(job->view, tile->first_slice + row);
    return piece;
}

bool fn_next_batch(fn_quantiles_job *job) {
    job->first = job->end;
    job->end = fn_min(job->first + job->batch, job->slices);
    return job->first < job->end;
}

static int64_t part_length(const fn_quantiles_job *job) {
    const int64_t share = (job->end - job->first) * job->length / job->tasks.count;
    const int64_t elements = fn_min(FN_PART_ELEMENTS * job->block, share);
    return fn_divide_up(elements, job->block * job->piece) * job->piece;
}

int64_t fn_count_parts(const fn_quantiles_job *job) {
    return fn_divide_up(job->end - job->first, job->block) *
           fn_divide_up(job->length, part_length(job));
}

fn_part fn_locate_part(const fn_quantiles_job *job, int64_t index) {
    const int64_t length = part_length(job);
    const int64_t start = fn_next_digit(&index, fn_divide_up(job->length, length)) * length;
    const int64_t first = job->first + index * job->block;
    return (fn_part){first, fn_min(job->block, job->end - first), start,
                     fn_min(start + length, job->length)};
}
