/* Moves a block of short slices between its array and a matrix in scratch. */
#include <string.h>

#include "worker.h"

/* Slices that lie side by side already have the shape of the matrix, and need only be copied. */
static void copy_strided(const fn_short_worker *w, const fn_transposition *t, int operand,
                         int64_t offset) {
    const fn_stage *stage = &w->stage;
    const fn_matrix m = fn_matrix_in(w->job->view, operand, offset, w->job->row_strides[operand]);
    const fn_matrix staged = (t->to_columns ? fn_stage_in : fn_result_buffer)(
        stage, operand, m, m.type, t->length, t->count);
    for (int64_t i = 0; i < t->length; i++) {
        char *const places[] = {staged.data + i * staged.stride, t->columns + i * t->pitch};
        memcpy(places[t->to_columns], places[!t->to_columns], t->count * t->size);
    }
    if (!t->to_columns) fn_write_back(stage, operand, m, staged, t->length, t->count);
}

/* Any other strided array is staged one run of adjacent positions at a time. */
static void transpose_strided(const fn_short_worker *w, const fn_transposition *whole, int operand,
                              int64_t offset) {
    const fn_stage *stage = &w->stage;
    fn_transposition t = *whole;
    t.length = t.run;
    t.positions = NULL;
    for (int64_t start = 0; start < whole->length; start += t.run) {
        const fn_matrix m =
            fn_matrix_in(w->job->view, operand, offset + whole->positions[start], whole->stride);
        const fn_matrix staged = (t.to_columns ? fn_stage_in : fn_result_buffer)(
            stage, operand, m, m.type, t.count, t.run);
        t.rows = staged.data;
        t.stride = staged.stride;
        t.columns = whole->columns + start * t.pitch;
        stage->copies->transpose(&t);
        if (!t.to_columns) fn_write_back(stage, operand, m, staged, t.count, t.run);
    }
}

/* Moves a block's slices between an array and the columns of a matrix of the same type. */
void fn_transpose_block(const fn_short_worker *w, bool to_columns, const fn_short_block *block,
                        int operand, void *columns) {
    const fn_short_job *job = w->job;
    const int64_t size = fn_type_size(fn_operand_type(job, operand));
    const int64_t outer_stride = job->grid[1].stride[operand];
    const bool is_strided = job->view->strided >> operand & 1;
    fn_transposition t = {.to_columns = to_columns,
                          .size = size,
                          .count = block->counts[0],
                          .stride = job->grid[0].stride[operand],
                          .length = job->view->length,
                          .run = job->runs[operand],
                          .positions = job->positions[operand],
                          .pitch = job->pitch * size};
    const bool is_one_run = !is_strided && outer_stride == t.stride * t.count;
    if (is_one_run) t.count *= block->counts[1];
    for (int64_t outer = 0; outer < (is_one_run ? 1 : block->counts[1]); outer++) {
        const int64_t offset = block->offset[operand] + outer * outer_stride;
        t.rows = (char *)job->view->arrays.array[operand]->data + offset;
        t.columns = (char *)columns + outer * t.count * size;
        if (is_strided && job->row_strides[operand])
            copy_strided(w, &t, operand, offset);
        else if (is_strided)
            transpose_strided(w, &t, operand, offset);
        else
            job->target->f64->copies->transpose(&t);
    }
}

/* Whether each row of a block's matrix is a run of the array, which is converted where it lies. */
static bool lie_side_by_side(const fn_short_job *job, const fn_short_block *block, int operand) {
    return block->counts[1] == 1 && !(job->view->strided >> operand & 1) &&
           job->grid[0].stride[operand] == fn_element_size(job->view, operand);
}

/* Columns beyond the last slice are zeroed. Stale bytes could be subnormals, which are slow. */
void fn_load_block(const fn_short_worker *w, const fn_kernels *kernels, const fn_short_block *block,
                   int operand, void *reals) {
    const fn_short_job *job = w->job;
    const fastnorm_type type = fn_operand_type(job, operand);
    void *const columns = type == kernels->real ? reals : w->unconverted;
    const int64_t slices = block->counts[0] * block->counts[1];
    if (columns != reals && slices == job->pitch && lie_side_by_side(job, block, operand)) {
        const char *first = (char *)job->view->arrays.array[operand]->data + block->offset[operand];
        for (int64_t i = 0; i < job->view->length; i++)
            kernels->gather((char *)reals + i * job->pitch * fn_type_size(kernels->real),
                            first + job->positions[operand][i], fn_type_size(type), type, slices);
        return;
    }
    const int64_t size = fn_type_size(type);
    for (int64_t i = 0; slices < job->pitch && i < job->view->length; i++)
        memset((char *)columns + (i * job->pitch + slices) * size, 0, (job->pitch - slices) * size);
    fn_transpose_block(w, true, block, operand, columns);
    if (columns != reals)
        kernels->gather(reals, columns, fn_type_size(type), type, fn_matrix_elements(job));
}

void fn_round_block(const fn_short_job *job, const fn_kernels *kernels, int operand, void *to,
                    const void *reals) {
    const fastnorm_type type = fn_operand_type(job, operand);
    if (to != reals) kernels->scatter(to, fn_type_size(type), type, reals, fn_matrix_elements(job));
}
