/* From a block of rows in any arrays to runs of them that the row kernels can take. */
#include <math.h>
#include <string.h>

#include "worker.h"

static fn_matrix matrix(const fn_row_job *job, const int64_t *offset, int operand) {
    return fn_matrix_in(job->arrays, job->view, operand, offset[operand],
                        job->axes->stride[operand]);
}

/* How many rows `where` treats as it does the first. */
static int64_t rows_alike(const fn_row_job *job, const int64_t *offset, int64_t count,
                          bool *selected) {
    const fn_matrix where = matrix(job, offset, FN_WHERE);
    fn_strided_rows bools;
    const int64_t found = fn_find_sheet(&where, count, 1, &bools);
    int64_t alike = 1;
    *selected = bools.data[0];
    while (alike < found && (bools.data[alike * bools.stride] != 0) == *selected) alike++;
    return alike;
}

static void leave_out(const fn_row_job *job, const int64_t *offset, fn_matrix y, int64_t count) {
    const fastnorm_stats *stats = job->norm.backward ? NULL : job->norm.stats;
    for (int64_t row = 0; row < count; row++) {
        memset(y.data + row * y.stride, 0, job->along.extent * fn_type_size(y.type));
        if (!stats) continue;
        double *const arrays[] = {stats->mean, stats->var, stats->rstd, stats->saved};
        const int64_t slice =
            fn_logical_slice(job->view, offset[FN_SLICE] + row * job->axes->stride[FN_SLICE]);
        for (int i = 0; i < 4; i++)
            if (arrays[i]) arrays[i][slice] = NAN;
    }
}

/* Returns how many rows it took: as many as lie evenly in every array that is not brought. */
static int64_t run_some(fn_row_worker *w, const int64_t *offset, int64_t count, double *dfactors) {
    const fn_row_layout *l = w->layout;
    const fn_row_job *job = l->job;
    const int64_t width = job->along.extent;
    fn_matrix given[FN_DATA_OPERANDS], data[FN_DATA_OPERANDS];
    bool selected = true;
    if (fn_has(job->view, FN_WHERE)) count = rows_alike(job, offset, count, &selected);
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        fn_strided_rows sheet;
        data[k] = given[k] = matrix(job, offset, k);
        if (!given[k].strided || l->packed >> k & 1) continue;
        count = fn_find_sheet(&given[k], count, width, &sheet);
        data[k] = (fn_matrix){sheet.data, sheet.stride, given[k].type, NULL};
    }
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        if (!(l->packed >> k & 1)) continue;
        data[k] = fn_adjoining(fn_buffer(&w->stage, k), width, given[k].type);
        if (selected && k != FN_Y && k != FN_SUM)
            fn_bring(w->stage.copies, &given[k], count, width, data[k].data);
    }
    if (selected)
        fn_run_readable_rows(w, offset, data, count, dfactors);
    else
        leave_out(job, offset, data[FN_Y], count);
    for (int k = FN_Y; k <= FN_SUM; k++)
        if (l->packed >> k & 1) fn_send(w->stage.copies, &given[k], count, width, data[k].data);
    return count;
}

void fn_run_row_block(fn_row_worker *w, const int64_t *offset, int64_t count, double *dfactors) {
    const fn_row_job *job = w->layout->job;
    if (!job->view || !job->view->strided) {
        fn_matrix data[FN_DATA_OPERANDS];
        for (int k = 0; k < FN_DATA_OPERANDS; k++) data[k] = matrix(job, offset, k);
        fn_run_readable_rows(w, offset, data, count, dfactors);
        return;
    }
    for (int64_t row = 0; row < count;) {
        int64_t moved[FN_OPERANDS];
        for (int k = 0; k < FN_OPERANDS; k++) moved[k] = offset[k] + row * job->axes->stride[k];
        row += run_some(w, moved, count - row,
                        dfactors ? dfactors + row * job->axes->stride[FN_DWEIGHT] : NULL);
    }
}
