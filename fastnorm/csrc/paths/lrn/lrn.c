/* Cuts local response norm into tiles, and stages each for the kernel. */
#include "lrn.h"

#include <math.h>

#include "../../core/cache_policy.h"
#include "../../core/retry.h"
#include "../../staging/stage.h"
#include "thresholds.h"

typedef struct {
    const fn_lrn_job *job;
    fn_stage stage;
    double *kernel_buffers;
    double *retried; /* a tile's results in float64 */
    bool *needs_f64; /* for each position */
} worker;

FN_INLINE void lay_out_worker(worker *w, const fn_lrn_job *job, fn_scratch *scratch) {
    const int64_t elements = job->tile_positions * job->channels.extent;
    w->job = job;
    fn_lay_out_stage(&w->stage, scratch, job->target, job->view, elements, elements);
    w->kernel_buffers = FN_CARVE(scratch, double, FN_LRN_BUFFERS * job->tile.capacity);
    w->retried = FN_CARVE(scratch, double, job->kernels == job->f64 ? 0 : elements);
    w->needs_f64 = FN_CARVE(scratch, bool, job->tile_positions);
}

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->lrn_window;
}

/* The largest square that keeps base^(beta + 1) between 2^-60 and 2^60. It is 0 if float32 will not
 * do for this window at all. */
static double square_limit(const fastnorm_window *w) {
    const double largest_base = ldexp(1, (int)(60 / (fabs(w->beta) + 1)));
    const double taps = (double)(w->before + w->after + 1);
    if (fabs(w->beta) > 2 || w->k > largest_base || w->k < 1 / largest_base) return 0;
    if (w->scale < 0x1p-40 || w->scale > 0x1p30) return 0;
    return largest_base / (w->scale * taps);
}

static void plan_tiles(fn_lrn_job *job, const fastnorm_window *window) {
    fn_lrn_tile *tile = &job->tile;
    const int64_t channels = job->channels.extent;
    const int64_t positions = fn_max(job->positions.extent, 1);
    tile->period = tile->by_row && channels < FN_LRN_SHORT_RUN ? channels : 0;
    tile->window = *window;
    tile->window.before = fn_min(window->before, channels - 1);
    tile->window.after = fn_min(window->after, channels - 1);
    tile->square_limit = square_limit(&tile->window);
    const int64_t reach = fn_max(tile->window.before, tile->window.after);
    const int64_t padded = channels + 2 * reach;
    const int64_t columns = fn_min(fn_max(FN_LRN_COLUMN_TILE / padded, 16), FN_LRN_WIDEST_STRIP);
    job->tile_positions = tile->by_row
                              ? fn_even_piece(positions, fn_divide_up(FN_LRN_ROW_TILE, padded), 4)
                              : fn_even_piece(positions, columns, 16);
    job->tiles_along = fn_divide_up(positions, job->tile_positions);
    job->tiles = job->view->length ? job->view->slices / positions * job->tiles_along : 0;
    const int64_t rows = tile->by_row ? job->tile_positions : padded;
    const int64_t width = tile->by_row ? padded : job->tile_positions;
    tile->capacity = fn_round_up(rows * (width + FN_PADDING) + reach + 5 * FN_PADDING, 16);
    tile->ahead = job->tile_positions * job->positions.stride[FN_X];
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_lrn_job *job = state;
    fn_view *view = work->view;
    const int64_t elements = view->slices * view->length;
    job->view = view;
    job->target = call->target;
    job->tile.by_row = view->axes[0].reduced;
    job->tile.backward = fn_has(view, FN_DY);
    fn_view_take(view, fn_view_find(view, 0, true), &job->channels);
    fn_view_take(view, fn_view_find(view, 0, false), &job->positions);
    plan_tiles(job, work->lrn_window);
    job->f64 = &call->target->f64->data;
    job->kernels =
        fn_fits_f32(view) && job->tile.square_limit ? &call->target->f32->data : job->f64;
    job->tasks.count = fn_task_count(call, job->tiles, elements);
    const fn_cache_policy policy =
        fn_choose_cache_policy(call->target, &view->arrays, elements, job->tasks.count);
    job->tile.prefetches_y = policy == FN_PREFETCH_ALL || policy == FN_STREAM;
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_lrn_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
}

/* Converts the tile for a kernel and runs it. Returns false, with nothing stored, if some positions
 * need float64. */
static bool run_kernel(const fn_kernels *kernels, const fn_stage *stage,
                       const fn_lrn_tile *packed) {
    const fastnorm_type real = kernels->real;
    if (packed->x.type == real && packed->y.type == real &&
        (!packed->backward || packed->dy.type == real))
        return kernels->lrn(packed);
    fn_lrn_tile tile = *packed;
    if (tile.x.type != real) tile.ahead = 0;
    tile.x = fn_stage_in(stage, FN_X, tile.x, real, tile.rows, tile.width);
    if (tile.backward) tile.dy = fn_stage_in(stage, FN_DY, tile.dy, real, tile.rows, tile.width);
    tile.y = fn_result_buffer(stage, FN_Y, tile.y, real, tile.rows, tile.width);
    if (!kernels->lrn(&tile)) return false;
    fn_write_back(stage, FN_Y, packed->y, tile.y, tile.rows, tile.width);
    return true;
}

/* Runs the whole tile in both precisions, float64 first since y may be x. */
static void retry_tile(const worker *w, fn_lrn_tile tile, int64_t positions) {
    const int64_t channels = w->job->channels.extent;
    const fn_matrix y = tile.y;
    const fn_matrix retried = fn_dense_matrix(w->retried, tile.width, FASTNORM_F64);
    tile.y = retried;
    run_kernel(w->job->f64, &w->stage, &tile);
    tile.y = y;
    tile.square_limit = INFINITY;
    run_kernel(w->job->kernels, &w->stage, &tile);
    /* A position is a row, a column, or one of the runs of channels in a single row. */
    const bool is_row = tile.by_row && tile.width == channels;
    const int64_t columns = tile.by_row ? channels : 1;
    FN_EACH_RUN(run, w->needs_f64, positions, true) {
        const int64_t count = run.end - run.first;
        fn_matrix to = y;
        fn_matrix from = retried;
        to.data += run.first * (is_row ? to.stride : columns * fn_type_size(to.type));
        from.data += run.first * columns * fn_type_size(from.type);
        fn_write_back(&w->stage, FN_Y, to, from, is_row ? count : tile.rows,
                      is_row ? channels : count * columns);
    }
}

/* Strided arrays are packed once, for both precisions. */
static void pack_tile(const fn_stage *stage, fn_lrn_tile *t) {
    if (t->x.strided) t->ahead = 0;
    t->x = fn_stage_in(stage, FN_X, t->x, t->x.type, t->rows, t->width);
    t->dy = fn_stage_in(stage, FN_DY, t->dy, t->dy.type, t->rows, t->width);
    t->y = fn_result_buffer(stage, FN_Y, t->y, t->y.type, t->rows, t->width);
}

static void run_tile(const worker *w, const int64_t *offset, int64_t positions) {
    const fn_lrn_job *job = w->job;
    const fn_stage *stage = &w->stage;
    fn_lrn_tile tile = job->tile;
    tile.scratch = (char *)w->kernel_buffers;
    tile.needs_f64 = w->needs_f64;
    tile.rows = tile.by_row ? positions : job->channels.extent;
    tile.width = tile.by_row ? job->channels.extent : positions;
    /* Short rows with no gaps between them become one long row. */
    if (tile.period &&
        fn_continues(&job->positions, &job->channels, tile.period, FN_DATA_OPERANDS)) {
        tile.width *= positions;
        tile.rows = 1;
    }
    const int64_t *stride = tile.by_row ? job->positions.stride : job->channels.stride;
    tile.x = fn_matrix_in(job->view, FN_X, offset[FN_X], stride[FN_X]);
    tile.dy = fn_matrix_in(job->view, FN_DY, offset[FN_DY], stride[FN_DY]);
    tile.y = fn_matrix_in(job->view, FN_Y, offset[FN_Y], stride[FN_Y]);
    if (job->view->strided) pack_tile(stage, &tile);
    if (!run_kernel(job->kernels, stage, &tile)) retry_tile(w, tile, positions);
    if (job->view->strided)
        fn_write_back(stage, FN_Y, fn_matrix_in(job->view, FN_Y, offset[FN_Y], stride[FN_Y]),
                      tile.y, tile.rows, tile.width);
}

static void run_task(void *shared, int32_t task) {
    const fn_lrn_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w;
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t index; fn_next_unit(&reader, &index);) {
        const int64_t start = fn_next_digit(&index, job->tiles_along) * job->tile_positions;
        int64_t offset[FN_OPERANDS] = {0};
        fn_step_along(offset, &job->positions, start);
        fn_add_offsets(offset, job->view, false, index);
        run_tile(&w, offset, fn_min(job->tile_positions, job->positions.extent - start));
    }
}

static void run(void *state, fn_call *call) {
    fn_lrn_job *job = state;
    job->queue = fn_new_queue(&job->tasks, job->tiles, false);
    fn_run_tasks(call, run_task, job, job->tasks.count);
}

const fn_path fn_lrn_path = {"lrn", accepts, plan, lay_out, run};
