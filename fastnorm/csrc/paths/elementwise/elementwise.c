/* Decides whether the elementwise path takes a standardization, cuts it into tiles, and runs those.
 */
#include "elementwise.h"

#include <stdlib.h>

#include "../../staging/stage.h"
#include "thresholds.h"

static bool has_f32_statistics(const fn_view *view) {
    return fn_holds_f32(view->arrays.array[FN_BIAS]) && fn_holds_f32(view->arrays.array[FN_WEIGHT]);
}

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    const fn_view *view = work->view;
    if (!work->passes || !work->passes->standardization.direction ||
        work->passes->standardization.has_unit || !view->slices || !view->length ||
        fn_has_where_or_weights(view))
        return false;
    const fn_axis *first = &view->axes[0];
    const bool rounds = fn_fits_f32(view) && !has_f32_statistics(view);
    const bool is_short =
        view->length < (rounds ? FN_SHORTEST_ROUNDED_SLICE : FN_SHORTEST_TILED_SLICE);
    /* The low parts of the means cannot be staged, so they must lie in long runs like x. */
    if (work->passes->standardization.to_mean_low)
        return is_short && first->extent == view->slices &&
               first->extent >= FN_LEAST_ELEMENTWISE_WIDTH &&
               first->stride[FN_BIAS] == sizeof(double);
    if (is_short || view->rank <= 2) return is_short;
    const fn_axis *second = &view->axes[1];
    if (first->reduced == second->reduced) return first->extent < FN_LEAST_ELEMENTWISE_WIDTH;
    return first->extent * second->extent < FN_LEAST_TILED_MATRIX;
}

/* The rows of a tile follow the axis along which the mean's elements lie closest. If the mean is
 * broadcast along it, they share one row of it. If it is transposed, they use whole cache lines. */
static void plan_tiles(fn_elementwise_job *job) {
    const int64_t elements = job->view->slices * job->view->length;
    const fn_strided *mean = &job->view->layouts[FN_BIAS];
    int64_t closest = llabs(mean->axes[0].stride);
    job->rows = 1;
    job->width = elements;
    for (int64_t i = 1, width = mean->axes[0].extent; i < mean->rank; i++) {
        const int64_t stride = llabs(mean->axes[i].stride);
        /* A very short axis gives the rows only if no other has its elements close together. */
        const bool has_close_axis =
            fn_min(closest, llabs(mean->axes[1].stride)) <= 2 * FN_CACHE_LINE;
        const bool is_too_short = mean->axes[i].extent < FN_FEWEST_ELEMENTWISE_ROWS && stride &&
                                  i > 1 && has_close_axis &&
                                  (job->rows == 1 || job->rows > mean->axes[i].extent);
        if (width >= FN_LEAST_ELEMENTWISE_WIDTH && stride < closest && !is_too_short &&
            width * mean->axes[i].extent >= FN_LEAST_TILED_MATRIX) {
            closest = stride;
            job->rows = mean->axes[i].extent;
            job->width = width;
        }
        width *= mean->axes[i].extent;
    }
    const int64_t tile = job->rows == 1 ? FN_STAGED_ELEMENTS : FN_ELEMENTWISE_TILE;
    const int64_t most_rows = fn_max(FN_MOST_ELEMENTWISE_ROWS, FN_ELEMENTWISE_TILE / job->width);
    job->tile_rows = fn_even_piece(job->rows, most_rows, 8);
    job->tile_width = fn_even_piece(job->width, tile / job->tile_rows, 16);
    job->tiles_down = fn_divide_up(job->rows, job->tile_rows);
    job->tiles_across = fn_divide_up(job->width, job->tile_width);
    job->tiles = elements / (job->rows * job->width) * job->tiles_down * job->tiles_across;
}

static void lay_out_stage(fn_stage *stage, const fn_elementwise_job *job, fn_scratch *scratch) {
    const int64_t elements = job->tile_rows * job->tile_width;
    fn_lay_out_stage(stage, scratch, job->target, job->view, elements, elements);
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_elementwise_job *job = state;
    fn_view *view = work->view;
    const bool f32 = fn_fits_f32(view);
    job->view = view;
    job->standardization = work->passes->standardization;
    job->transform = work->passes->transform;
    job->target = call->target;
    job->kernels = &(f32 ? call->target->f32 : call->target->f64)->data;
    job->statistics_type = f32 && has_f32_statistics(view) ? FASTNORM_F32 : FASTNORM_F64;
    fn_view_expand_parameters(view);
    plan_tiles(job);
    job->tasks.count = fn_task_count(call, job->tiles, view->slices * view->length);
    fn_scratch measured = {0};
    fn_stage stage;
    lay_out_stage(&stage, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_elementwise_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
}

static void run_tile(const fn_elementwise_job *job, const fn_stage *stage, int64_t index) {
    const fastnorm_type real = job->kernels->real;
    const int64_t column = fn_next_digit(&index, job->tiles_across) * job->tile_width;
    const int64_t row = fn_next_digit(&index, job->tiles_down) * job->tile_rows;
    const int64_t first = (index * job->rows + row) * job->width + column;
    const int64_t rows = fn_min(job->tile_rows, job->rows - row);
    const int64_t width = fn_min(job->tile_width, job->width - column);
    const fn_matrix y = fn_rows_at(job->view, FN_Y, first, job->width);
    fn_standardized_tile tile = {.how = job->standardization, .rows = rows, .width = width};
    if (job->transform.function == FN_CLIP) tile.limits = &job->transform.limits;
    tile.x =
        fn_stage_in(stage, FN_X, fn_rows_at(job->view, FN_X, first, job->width), real, rows, width);
    tile.mean = fn_stage_repeated(stage, FN_BIAS, fn_rows_at(job->view, FN_BIAS, first, job->width),
                                  job->statistics_type, rows, width);
    tile.std =
        fn_stage_repeated(stage, FN_WEIGHT, fn_rows_at(job->view, FN_WEIGHT, first, job->width),
                          job->statistics_type, rows, width);
    tile.y = fn_result_buffer(stage, FN_Y, y, real, rows, width);
    job->kernels->standardize(&tile);
    fn_write_back(stage, FN_Y, y, tile.y, rows, width);
}

static void run_task(void *shared, int32_t task) {
    const fn_elementwise_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    fn_stage stage;
    lay_out_stage(&stage, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t index; fn_next_unit(&reader, &index);) run_tile(job, &stage, index);
}

static void run(void *state, fn_call *call) {
    fn_elementwise_job *job = state;
    job->queue = fn_new_queue(&job->tasks, job->tiles, false);
    fn_run_tasks(call, run_task, job, job->tasks.count);
}

const fn_path fn_elementwise_path = {"elementwise", accepts, plan, lay_out, run};
