/* One block of rows: applies the mask, packs strided arrays, adds the residual, and runs the
 * passes. */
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

/* Gives every matrix real addresses. An array such as a crop is used in place, so the block ends
 * where its rows stop being evenly spaced. Returns the number of rows. */
static int64_t stage_block(const fn_row_worker *w, fn_matrix *data, int64_t count,
                           bool is_selected) {
    const fn_rows_job *job = w->job;
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        if (!data[k].strided || job->packed >> k & 1) continue;
        fn_strided_rows even;
        count = fn_find_even_rows(&data[k], count, job->width, &even);
        data[k] = (fn_matrix){even.data, even.stride, data[k].type, NULL};
    }
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        if (!data[k].strided) continue;
        if (k == FN_Y || k == FN_SUM)
            data[k] = fn_result_buffer(&w->stage, k, data[k], data[k].type, count, job->width);
        else if (is_selected)
            data[k] = fn_stage_in(&w->stage, k, data[k], data[k].type, count, job->width);
    }
    return count;
}

/* ---- The passes ------------------------------------------------------------------------------ */

/* Sets only what every kernel reads, since zeroing the whole struct would show in a small call. */
static void describe_rows(const fn_row_worker *w, const int64_t *offset, const fn_matrix *data,
                          int64_t count, fn_rows *r) {
    const fn_rows_job *job = w->job;
    r->moments = job->norm->moments;
    r->activation = job->options->activation;
    r->negative_slope = job->options->negative_slope;
    r->count = count;
    r->width = job->width;
    r->x = data[FN_X];
    r->dy = data[FN_DY];
    r->y = data[FN_Y];
    r->addends[0].data = NULL;
    r->weight = r->bias = r->row_weights = r->row_weight_gradients = NULL;
    r->is_last_try = false;
    r->cache_policy = job->cache_policy;
    r->variance_factor = fn_variance_factor(job->norm, job->width);
    r->eps = job->norm->eps;
    r->stats = job->buffers_stats
                   ? w->stats
                   : fn_row_stats_from(fn_row_stats_of(job->norm->stats), offset[FN_SLICE]);
}

/* From here on, x + residual takes the place of x. */
static void add_residual(const fn_row_worker *w, const fn_matrix *data, fn_rows *r) {
    r->x = data[FN_SUM];
    if (w->job->adds_in_kernel) {
        r->addends[0] = data[FN_X];
        r->addends[1] = data[FN_RESIDUAL];
        return;
    }
    const fn_tile tile = {.operation = FN_ADD,
                          .by_row = true,
                          .rows = r->count,
                          .width = r->width,
                          .x = data[FN_X],
                          .residual = data[FN_RESIDUAL],
                          .y = data[FN_SUM],
                          .transform = &FN_NO_TRANSFORM};
    fn_run_tile(w->job->kernels, &tile, &w->stage);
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

/* A block of one row tries the kernel that has no pipeline to start. False if that did not do it.
 */
static bool run_one_row(const fn_rows_job *job, const int64_t *offset, fn_rows *r) {
    const fastnorm_array *const *a = job->view->arrays.array;
    if (r->count > 1 || job->adds_in_kernel || job->norm->backward || r->activation ||
        job->norm->is_vector_norm || r->x.type != r->y.type ||
        !fn_is_native(job->kernels, r->x.type))
        return false;
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++)
        if (a[k] && job->along->stride[k] != fn_type_size(a[k]->type)) return false;
    return fn_set_one_row_parameters(r, job->kernels->real, a[FN_WEIGHT], offset[FN_WEIGHT],
                                     a[FN_BIAS], offset[FN_BIAS]) &&
           job->kernels->one_row(r);
}

/* Gets a block ready for its storing pass. */
static void prepare_rows(fn_row_worker *w, const int64_t *offset, const fn_matrix *data,
                         fn_rows *r) {
    const fn_rows_job *job = w->job;
    if (job->norm->adds_residual) add_residual(w, data, r);
    if (job->measures_first)
        fn_run_row_pass(w, FN_MEASURE_ROWS, offset, r);
    else if (job->buffers_stats && job->norm->backward)
        copy_stats(w, offset, r->count);
    if (job->has_row_weights) {
        const fn_matrix weights = matrix(job, offset, FN_WEIGHT);
        job->f64->gather(w->row_weights, weights.data, weights.stride, weights.type, r->count);
        r->row_weights = w->row_weights;
        if (job->gradients.elements) r->row_weight_gradients = w->row_weight_gradients;
    }
}

/* Passes on what the kernel has left for each row. */
static void finish_rows(const fn_row_worker *w, const int64_t *offset, const fn_rows *r,
                        double *drow_weights) {
    const fn_rows_job *job = w->job;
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
        describe_rows(w, offset, data, count, &r);
        prepare_rows(w, offset, data, &r);
        if (!run_one_row(job, offset, &r))
            fn_run_row_pass(w, job->norm->backward ? FN_BACKWARD_ROWS : FN_FORWARD_ROWS, offset,
                            &r);
        finish_rows(w, offset, &r, drow_weights);
    } else {
        skip_rows(job, offset, data[FN_Y], count);
    }
    for (int k = FN_Y; k <= FN_SUM; k++)
        if (job->packed >> k & 1)
            fn_write_back(&w->stage, k, matrix(job, offset, k), data[k], count, job->width);
    return count;
}
