/* Cuts a softmax into tiles, stages each for the kernel, and shares them among tasks. */
#include "softmax.h"

#include "../../staging/stage.h"
#include "kernel_arguments.h"
#include "plan.h"

typedef struct {
    fn_stage stage;
    fn_softmax_tile tile; /* with its scratch set */
    fn_true_run *true_runs;
} worker;

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->softmax;
}

/* ---- Planning -------------------------------------------------------------------------------- */

static int64_t count_tiles(const fn_softmax_job *job) {
    return job->matrices * job->tiles_across * job->pieces;
}

static int64_t sums_pitch(const fn_softmax_job *job) {
    return fn_round_up(job->view->slices, FN_PADDING);
}

static void plan_tiles(fn_softmax_job *job, fn_call *call) {
    const fn_view *view = job->view;
    const int64_t length = view->length;
    const bool is_reduced_innermost = view->axes[0].reduced;
    job->by_row = is_reduced_innermost && length >= FN_SHORTEST_ROW;
    job->matrix_slices = is_reduced_innermost ? view->slices : view->axes[0].extent;
    job->matrices = view->slices / job->matrix_slices;
    job->piece = job->by_row ? fn_row_piece(length, job->kernels->real)
                             : fn_even_piece(length, FN_SOFTMAX_COLUMN, 16);
    job->pieces = fn_divide_up(length, job->piece);
    const int64_t most =
        job->by_row ? fn_max(FN_STAGED_ELEMENTS / 2 / job->piece, 1)
                    : fn_max(FN_SOFTMAX_COLUMN_TILE / job->piece, FN_SOFTMAX_FEWEST_COLUMNS);
    job->tile_slices = fn_even_piece(job->matrix_slices, most, 16);
    job->tiles_across = fn_divide_up(job->matrix_slices, job->tile_slices);
    job->tasks.count =
        fn_task_count(call, count_tiles(job), FN_SOFTMAX_COST * view->slices * length);
}

FN_INLINE void lay_out_worker(worker *w, const fn_softmax_job *job, fn_scratch *scratch) {
    const fn_view *view = job->view;
    const fastnorm_type real = job->kernels->real;
    const int64_t elements = job->tile_slices * job->piece;
    bool converts = false;
    for (int k = 0; k < FN_DATA_OPERANDS; k++)
        converts |= fn_has(view, k) && fn_type_of(view->arrays.array[k]) != real;
    fn_lay_out_stage(&w->stage, scratch, job->target, view, elements, converts * elements);
    fn_softmax_tile *t = &w->tile;
    const int64_t width =
        fn_round_up(job->by_row ? job->piece : job->tile_slices, FN_SOFTMAX_PADDING);
    /* A walk down the columns would find a power of two in few sets of the cache. */
    t->pitch = width * fn_type_size(real) | (job->by_row ? 0 : FN_CACHE_LINE);
    const int64_t rows =
        job->by_row ? fn_min(job->tile_slices, fn_group_rows(t->pitch)) : job->piece;
    t->exponentials = fn_carve(scratch, rows * t->pitch);
    t->selected =
        fn_carve(scratch, (job->softmax.logarithm || job->softmax.backward) * rows * t->pitch);
    t->coefficients = fn_carve(scratch, !job->by_row * FN_SOFTMAX_SUMS * t->pitch);
    w->true_runs = FN_CARVE(scratch, fn_true_run, job->by_row * job->tile_slices);
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_softmax_job *job = state;
    const fn_view *view = work->view;
    const bool f32 = fn_fits_f32(view) && fn_is_f32_scale(work->softmax->scale);
    *job = (fn_softmax_job){view, *work->softmax, call->target,
                            &(f32 ? call->target->f32 : call->target->f64)->data, .pieces = 1};
    if (!view->slices || !view->length) return;
    plan_tiles(job, call);
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_softmax_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
    if (job->pieces > 1)
        job->sums = FN_CARVE(scratch, double, job->pieces * FN_SOFTMAX_SUMS * sums_pitch(job));
}

/* ---- Running --------------------------------------------------------------------------------- */

/* The rows of an operand from this element on, in the view's dense order. */
static fn_matrix matrix_at(const fn_softmax_job *job, int operand, int64_t element) {
    const int64_t width = job->by_row ? job->view->length : job->matrix_slices;
    return fn_rows_at(job->view, operand, element, width);
}

static void stage_where(worker *w, fn_matrix where) {
    fn_softmax_tile *t = &w->tile;
    t->where = fn_stage_in(&w->stage, FN_WHERE, where, where.type, t->rows, t->width);
    t->true_runs = w->true_runs;
    where = t->where;
    for (int64_t row = 0; t->by_row && row < t->rows; row++, where.data += where.stride)
        w->true_runs[row] = row && !where.stride
                                ? w->true_runs[0]
                                : fn_find_true_run(w->stage.copies, where, t->width);
}

static void run_tile(const fn_softmax_job *job, worker *w, int64_t index) {
    const fastnorm_type real = job->kernels->real;
    const int64_t length = job->view->length;
    const int64_t piece = fn_next_digit(&index, job->pieces);
    const int64_t first = fn_next_digit(&index, job->tiles_across) * job->tile_slices;
    const int64_t start = piece * job->piece;
    const int64_t slices = fn_min(job->tile_slices, job->matrix_slices - first);
    const int64_t elements = fn_min(job->piece, length - start);
    const int64_t at = job->by_row ? first * length + start
                                   : (index * length + start) * job->matrix_slices + first;
    fn_softmax_tile *t = &w->tile;
    t->rows = job->by_row ? slices : elements;
    t->width = job->by_row ? elements : slices;
    t->x = fn_stage_in(&w->stage, FN_X, matrix_at(job, FN_X, at), real, t->rows, t->width);
    if (job->softmax.backward)
        t->dy = fn_stage_in(&w->stage, FN_DY, matrix_at(job, FN_DY, at), real, t->rows, t->width);
    if (fn_has(job->view, FN_WHERE)) stage_where(w, matrix_at(job, FN_WHERE, at));
    const fn_matrix y = matrix_at(job, FN_Y, at);
    if (job->stores) t->y = fn_result_buffer(&w->stage, FN_Y, y, real, t->rows, t->width);
    /* The merge leaves a slice's sums in the place of its first piece. */
    if (job->sums)
        t->sums = job->sums + !job->stores * piece * FN_SOFTMAX_SUMS * t->sums_pitch +
                  index * job->matrix_slices + first;
    job->kernels->softmax(t);
    if (job->stores) fn_write_back(&w->stage, FN_Y, y, t->y, t->rows, t->width);
}

static void run_task(void *shared, int32_t task) {
    const fn_softmax_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w;
    w.tile = (fn_softmax_tile){.softmax = job->softmax,
                               .by_row = job->by_row,
                               .measures = job->measures,
                               .stores = job->stores,
                               .sums_pitch = sums_pitch(job)};
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t tile; fn_next_unit(&reader, &tile);) run_tile(job, &w, tile);
}

/* A second loop goes backwards, and so starts on what is still in the cache. */
static void run_loop(fn_softmax_job *job, const fn_call *call, bool measures, bool stores) {
    job->measures = measures;
    job->stores = stores;
    job->queue = fn_new_queue(&job->tasks, count_tiles(job), !measures);
    fn_run_tasks(call, run_task, job, job->tasks.count);
}

static void run(void *state, fn_call *call) {
    fn_softmax_job *job = state;
    if (!count_tiles(job)) return;
    run_loop(job, call, true, job->pieces == 1);
    if (job->pieces == 1) return;
    job->target->f64->statistics.merge_softmax(&job->softmax, job->sums, sums_pitch(job),
                                               job->view->slices, job->pieces);
    run_loop(job, call, false, true);
}

const fn_path fn_softmax_path = {"softmax", accepts, plan, lay_out, run};
