/* Shares tiles or columns among the tasks, and stages them for the kernels. */
#include "nonlinear.h"

#include "../../staging/stage.h"
#include "kernel_arguments.h"
#include "thresholds.h"

typedef struct {
    fn_stage stage;
    double *column;
} worker;

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->nonlinear;
}

static void lay_out_worker(worker *w, const fn_nonlinear_job *job, fn_scratch *scratch) {
    const int64_t elements = job->block * job->piece;
    if (job->view) fn_lay_out_stage(&w->stage, scratch, job->target, job->view, elements, elements);
    const int64_t held = job->operation.fitted_powers ? job->view->length
                         : job->matrix                ? job->piece
                                                      : 0;
    w->column = FN_CARVE(scratch, double, held + FN_PADDING);
}

static void plan_tiles(fn_nonlinear_job *job) {
    const int64_t columns = job->view->slices;
    const int64_t length = job->view->length;
    const int64_t fewest = fn_min(columns, FN_NONLINEAR_COLUMNS);
    job->piece = fn_even_piece(length, FN_STAGED_ELEMENTS / 2 / fewest, FN_PADDING);
    job->block = fn_even_piece(columns, FN_STAGED_ELEMENTS / 2 / job->piece, 8);
    job->units = fn_divide_up(columns, job->block) * fn_divide_up(length, job->piece);
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_nonlinear_job *job = state;
    const fn_view *view = work->view;
    const int64_t elements = view ? view->slices * view->length : fn_entries(work->matrix);
    *job = (fn_nonlinear_job){*work->nonlinear,
                              view,
                              work->matrix,
                              call->target,
                              .block = 1,
                              .piece = FN_STAGED_ELEMENTS / 4,
                              .units = view ? view->slices : work->matrix->columns};
    if (view && !job->operation.fitted_powers) job->units = 0;
    if (view && !job->operation.fitted_powers && elements) plan_tiles(job);
    job->tasks.count = fn_task_count(call, job->units, FN_NONLINEAR_COST * elements);
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_nonlinear_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
}

static void map_run(fn_nonlinear_job *job, int64_t column, fn_column_run run) {
    const fn_nonlinear_kernels *kernels = job->target->f64->nonlinear;
    const fn_nonlinear *o = &job->operation;
    if (o->quantile_map)
        kernels->map_quantiles(o->quantile_map, column, run);
    else if (kernels->apply_power(o->powers[column], o->is_box_cox, o->inverse, run) && o->inverse)
        job->has_no_inverse = true;
}

static void map_tile(fn_nonlinear_job *job, worker *w, int64_t index) {
    const fn_view *view = job->view;
    const int64_t first =
        fn_next_digit(&index, fn_divide_up(view->slices, job->block)) * job->block;
    const int64_t start = index * job->piece;
    const int64_t columns = fn_min(job->block, view->slices - first);
    const int64_t count = fn_min(job->piece, view->length - start);
    const int64_t at = first * view->length + start;
    const fn_matrix result = fn_rows_at(view, FN_Y, at, view->length);
    const fn_matrix x = fn_stage_in(&w->stage, FN_X, fn_rows_at(view, FN_X, at, view->length),
                                    FASTNORM_F64, columns, count);
    const fn_matrix y = fn_result_buffer(&w->stage, FN_Y, result, FASTNORM_F64, columns, count);
    for (int64_t i = 0; i < columns; i++)
        map_run(job, first + i,
                (fn_column_run){x.data + i * x.stride, y.data + i * y.stride, count});
    fn_write_back(&w->stage, FN_Y, result, y, columns, count);
}

static void map_sparse_column(fn_nonlinear_job *job, worker *w, int64_t column) {
    const fn_kernels *f64 = &job->target->f64->data;
    const fn_sparse *m = job->matrix;
    const fn_new_entries to = job->operation.to;
    const fastnorm_type type = m->has_float32 ? FASTNORM_F32 : FASTNORM_F64;
    const int64_t size = fn_type_size(type);
    const int64_t index_size = m->has_int32_indices ? 4 : 8;
    const int64_t end = fn_start(m, column + 1);
    for (int64_t entry = fn_start(m, column); entry < end; entry += job->piece) {
        const int64_t count = fn_min(job->piece, end - entry);
        f64->gather(w->column, (const char *)m->values + entry * size, size, type, count);
        map_run(job, column, (fn_column_run){(char *)w->column, (char *)w->column, count});
        f64->scatter((char *)to.values + entry * size, size, type, w->column, count);
        if (to.indices)
            memcpy((char *)to.indices + entry * index_size,
                   (const char *)m->indices + entry * index_size, count * index_size);
    }
}

static void fit_column(fn_nonlinear_job *job, worker *w, int64_t index) {
    const fn_nonlinear_kernels *kernels = job->target->f64->nonlinear;
    const fn_view *view = job->view;
    fn_power_column column = {.is_box_cox = job->operation.is_box_cox,
                              .standardizes = job->operation.standardizes,
                              .type = fn_type_of(view->arrays.array[FN_X]),
                              .logs = w->column,
                              .least = INFINITY,
                              .greatest = -INFINITY};
    for (int64_t start = 0; start < view->length; start += job->piece) {
        const int64_t count = fn_min(job->piece, view->length - start);
        const fn_matrix x = fn_rows_at(view, FN_X, index * view->length + start, view->length);
        kernels->add_logarithms(
            &column, fn_stage_in(&w->stage, FN_X, x, FASTNORM_F64, 1, count).data, count);
    }
    job->operation.fitted_powers[index] = kernels->fit_power(&column);
}

static void run_task(void *shared, int32_t task) {
    fn_nonlinear_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w;
    lay_out_worker(&w, job, &scratch);
    void (*const run_unit)(fn_nonlinear_job *, worker *, int64_t) =
        job->operation.fitted_powers ? fit_column
        : job->matrix                ? map_sparse_column
                                     : map_tile;
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t unit; fn_next_unit(&reader, &unit);) run_unit(job, &w, unit);
}

static void run(void *state, fn_call *call) {
    fn_nonlinear_job *job = state;
    job->queue = fn_new_queue(&job->tasks, job->units, false);
    fn_run_tasks(call, run_task, job, job->tasks.count);
    if (job->has_no_inverse) call->status = FASTNORM_WARNING_NOT_FINITE;
}

const fn_path fn_nonlinear_path = {"nonlinear", accepts, plan, lay_out, run};
