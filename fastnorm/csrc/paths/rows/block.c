/* One block of rows: applies the mask, packs strided arrays, and runs the kernels. */
#include <math.h>
#include <string.h>

#include "../../staging/run_tile.h"
#include "worker.h"

static fn_matrix matrix(const fn_rows_job *job, const int64_t *offset, int operand) {
    return fn_matrix_in(job->view, operand, offset[operand], job->axes->stride[operand]);
}

/* A row's number in the caller's arrays of statistics. */
static int64_t slice_of(const fn_rows_job *job, const int64_t *offset, int64_t row) {
    const int64_t slice = offset[FN_SLICE] + row * job->axes->stride[FN_SLICE];
    return job->view->kept_rank ? fn_logical_slice(job->view, slice) : slice;
}

/* ---- Masks and strides ----------------------------------------------------------------------- */

/* Finds whether `where` selects the first row, and returns how many rows it treats alike. */
static int64_t count_rows_alike(const fn_rows_job *job, const int64_t *offset, int64_t count,
                                bool *is_selected) {
    const fn_matrix where = matrix(job, offset, FN_WHERE);
    fn_strided_rows bools;
    const int64_t found = fn_find_even_rows(&where, count, 1, &bools);
    int64_t alike = 1;
    *is_selected = bools.data[0];
    while (alike < found && (bools.data[alike * bools.stride] != 0) == *is_selected) alike++;
    return alike;
}

/* A row that is masked out gives zeros, and NaN for its statistics. */
static void skip_rows(const fn_rows_job *job, const int64_t *offset, fn_matrix y, int64_t count) {
    const fastnorm_stats *stats = job->norm->backward ? NULL : job->norm->stats;
    for (int64_t row = 0; row < count; row++) {
        memset(y.data + row * y.stride, 0, job->width * fn_type_size(y.type));
        if (!stats) continue;
        double *const arrays[] = {stats->mean, stats->var, stats->rstd, stats->saved};
        for (int i = 0; i < 4; i++)
            if (arrays[i]) arrays[i][slice_of(job, offset, row)] = NAN;
    }
}

/* Gives real addresses to every matrix but an int8 result. An array such as a crop is used in
 * place, so the block ends where its rows stop being evenly spaced. Returns the number of rows. */
static int64_t stage_block(const fn_row_worker *w, fn_matrix *data, int64_t count,
                           bool is_selected) {
    const fn_rows_job *job = w->job;
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        if (!data[k].strided || data[k].strided->quantizer || job->packed >> k & 1) continue;
        fn_strided_rows even;
        count = fn_find_even_rows(&data[k], count, job->width, &even);
        data[k] = (fn_matrix){even.data, even.stride, data[k].type, NULL};
    }
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        if (!(job->packed >> k & 1)) continue;
        if (k == FN_Y || k == FN_SUM)
            data[k] = fn_result_buffer(&w->stage, k, data[k], data[k].type, count, job->width);
        else if (is_selected)
            data[k] = fn_stage_in(&w->stage, k, data[k], data[k].type, count, job->width);
    }
    return count;
}

/* ---- Before and after the kernels -------------------------------------------------------------
 */

void fn_describe_rows(const fn_rows_job *job, const fn_matrix *data, int64_t count, fn_rows *r) {
    r->moments = job->norm->moments;
    r->transform = &job->transform;
    r->count = count;
    r->width = job->width;
    r->x = data[FN_X];
    r->dy = data[FN_DY];
    r->y = data[FN_Y];
    r->term = job->norm->term;
    r->term_input = data[FN_RESIDUAL];
    r->sum = data[FN_SUM];
    r->streams_sum = job->streams_sum;
    r->quantized = NULL;
    r->cache_policy = job->cache_policy;
    r->variance_factor = job->passes ? 1 : fn_variance_factor(job->norm, job->width);
    r->eps = job->norm->eps;
    r->row_weights = r->row_weight_gradients = NULL;
    r->gradients = NULL;
    r->is_last_try = false;
}

/* For the types that the row kernel cannot add. From here on, the sum takes the place of x. */
static void add_residual(const fn_row_worker *w, fn_rows *r) {
    const fn_tile tile = {.operation = FN_ADD,
                          .by_row = true,
                          .rows = r->count,
                          .width = r->width,
                          .x = r->x,
                          .residual = r->term_input,
                          .y = r->sum,
                          .transform = &FN_NO_TRANSFORM};
    fn_run_tile(w->job->kernels, &tile, &w->stage);
    r->x = r->sum;
    r->term.kind = FN_NO_TERM;
}

/* Copies the statistics from the caller's arrays for a backward call, and to them for a forward
 * one. */
static void copy_stats(const fn_row_worker *w, const int64_t *offset, int64_t count) {
    const fastnorm_stats *s = w->job->norm->stats;
    const bool backward = w->job->norm->backward;
    double *const callers[] = {s->mean, s->saved, backward ? NULL : s->var, s->rstd};
    double *const buffers[] = {w->stats.mean, w->stats.mean_low, w->stats.var, w->stats.rstd};
    for (int64_t row = 0; row < count; row++) {
        const int64_t slice = slice_of(w->job, offset, row);
        for (int i = 0; i < 4; i++) {
            if (backward)
                buffers[i][row] = callers[i] ? callers[i][slice] : 0;
            else if (callers[i])
                callers[i][slice] = buffers[i][row];
        }
    }
}

/* The kernel has left each row's mean and m2 in `measured`. */
static void finalize_statistic(fn_row_worker *w, const int64_t *offset, const fn_rows *r) {
    const fn_rows_job *job = w->job;
    fn_block *block = &w->measured;
    block->slices = r->count;
    block->offset[FN_SLICE] = offset[FN_SLICE];
    const bool needs_extremes = fn_complete_moments(block, job->passes);
    const fn_tile tile = {.operation = FN_EXTREMES,
                          .by_row = true,
                          .rows = r->count,
                          .width = r->width,
                          .x = r->x,
                          .transform = &FN_NO_TRANSFORM,
                          .first = block->stats.min,
                          .second = block->stats.max,
                          .count = block->var};
    if (needs_extremes)
        fn_run_tile(fn_fits_f32(job->view) ? &job->target->f32->data : job->f64, &tile, &w->stage);
    fn_finalize_moments(block, job->passes, needs_extremes, job->status);
}

/* Gets a block ready for the kernels. */
static void prepare_rows(fn_row_worker *w, const int64_t *offset, fn_rows *r) {
    const fn_rows_job *job = w->job;
    const fn_slice_stats *measured = &w->measured.stats;
    r->scratch = w->intermediate;
    if (job->passes)
        r->stats = (fn_row_stats){measured->mean, measured->mean_low, measured->m2, NULL};
    else if (job->buffers_stats)
        r->stats = w->stats;
    else
        r->stats = fn_row_stats_from(fn_row_stats_of(job->norm->stats), offset[FN_SLICE]);
    if (r->term.kind == FN_RESIDUAL_FIRST && !job->adds_in_kernel) add_residual(w, r);
    if (job->buffers_stats && job->norm->backward && !job->measures_first)
        copy_stats(w, offset, r->count);
    if (job->has_row_weights) {
        const fn_matrix weights = matrix(job, offset, FN_WEIGHT);
        job->f64->gather(w->row_weights, weights.data, weights.stride, weights.type, r->count);
        r->row_weights = w->row_weights;
        if (job->gradients.elements) r->row_weight_gradients = w->row_weight_gradients;
    }
}

/* Passes on what the kernel has left for each row. */
static void finish_rows(fn_row_worker *w, const int64_t *offset, const fn_rows *r,
                        double *drow_weights) {
    const fn_rows_job *job = w->job;
    if (job->passes) finalize_statistic(w, offset, r);
    if (job->buffers_stats && !job->norm->backward) copy_stats(w, offset, r->count);
    if (r->row_weight_gradients)
        fn_add_partial_sums(&job->gradients, drow_weights, job->axes->stride[FN_DWEIGHT],
                            job->gradients.to_compensation, FASTNORM_F64, r->row_weight_gradients,
                            r->count);
}

int64_t fn_run_row_block(fn_row_worker *w, const int64_t *offset, int64_t count,
                         double *drow_weights) {
    const fn_rows_job *job = w->job;
    fn_matrix data[FN_DATA_OPERANDS];
    for (int k = 0; k < FN_DATA_OPERANDS; k++) data[k] = matrix(job, offset, k);
    bool is_selected = true;
    if (fn_has(job->view, FN_WHERE)) count = count_rows_alike(job, offset, count, &is_selected);
    if (job->view->strided) count = stage_block(w, data, count, is_selected);
    if (is_selected) {
        fn_rows r;
        fn_describe_rows(job, data, count, &r);
        prepare_rows(w, offset, &r);
        fn_run_rows(w, offset, &r);
        finish_rows(w, offset, &r, drow_weights);
    } else {
        skip_rows(job, offset, data[FN_Y], count);
    }
    for (int k = FN_Y; k <= FN_SUM; k++)
        if (job->packed >> k & 1)
            fn_write_back(&w->stage, k, matrix(job, offset, k), data[k], count, job->width);
    return count;
}
