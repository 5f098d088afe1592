/* Decides whether the short path takes a norm, cuts it into blocks, and shares those among tasks.
 */
#include "short.h"

#include "thresholds.h"
#include "worker.h"

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    const fn_norm *norm = work->norm;
    const fn_view *view = work->view;
    if (!norm || norm->running || fn_has_where_or_weights(view) || !view->slices || !view->length)
        return false;
    if (norm->has_channels && norm->plane_length < FN_SHORTEST_ROW)
        return view->length <= FN_LONGEST_SHORT_SLICE;
    /* The short slices of a summary have been arranged as columns. */
    const int64_t columns = view->axes[0].reduced ? 1 : view->axes[0].extent;
    if (work->passes && work->passes->summary && columns >= FN_SHORTEST_ROW &&
        columns * view->length >= FN_LEAST_SUMMARIZED_TILE)
        return false;
    return view->length < FN_SHORTEST_ROW;
}

/* The innermost kept axis, unless it and the next hold so few slices that a longer one is better.
 */
static int32_t first_grid_axis(const fn_view *view) {
    const int32_t first = fn_view_find(view, 0, false);
    const int32_t second = first < 0 ? -1 : fn_view_find(view, first + 1, false);
    if (second < 0) return first;
    int64_t slices = view->axes[first].extent * view->axes[second].extent;
    const int64_t fewest = fn_max(FN_FEWEST_SHORT_SLICES, FN_LEAST_MATRIX / view->length);
    int32_t chosen = first;
    for (int32_t i = second + 1; i < view->rank && slices < fewest; i++)
        if (!view->axes[i].reduced && view->axes[i].extent > 2 * slices) {
            chosen = i;
            slices = view->axes[i].extent;
        }
    return chosen;
}

static void plan_blocks(fn_short_job *job, fn_view *view) {
    int64_t room = fn_max(FN_SHORT_BLOCK / view->length & -FN_LANE_MULTIPLE, FN_LANE_MULTIPLE);
    room = fn_min(room, FN_MOST_SHORT_SLICES);
    job->blocks = view->slices;
    for (int32_t k = 0, axis = first_grid_axis(view); k < 2; k++) {
        if (k && axis >= 0) axis = fn_view_find(view, axis + 1, false);
        fn_view_take(view, axis, &job->grid[k]);
        job->block_extent[k] = fn_even_piece(job->grid[k].extent, room, FN_LANE_MULTIPLE);
        job->blocks_along[k] = fn_divide_up(job->grid[k].extent, job->block_extent[k]);
        job->blocks = job->blocks / job->grid[k].extent * job->blocks_along[k];
        room /= job->block_extent[k];
    }
    job->pitch = fn_round_up(job->block_extent[0] * job->block_extent[1], FN_LANE_MULTIPLE);
}

FN_INLINE void lay_out_worker(fn_short_worker *w, const fn_short_job *job, fn_scratch *scratch) {
    const fn_view *view = job->view;
    const int64_t matrix = fn_matrix_doubles(job);
    const bool has_dgate = job->norm->backward && job->norm->term.kind;
    w->job = job;
    w->centre = FN_CARVE(scratch, double, job->pitch);
    w->rest = FN_CARVE(scratch, double, job->pitch);
    w->var = FN_CARVE(scratch, double, job->pitch);
    w->rstd = FN_CARVE(scratch, double, job->pitch);
    w->factors = FN_CARVE(scratch, double, job->pitch);
    w->needs_f64 = FN_CARVE(scratch, bool, job->pitch);
    w->x = FN_CARVE(scratch, double, matrix);
    w->unconverted = FN_CARVE(scratch, double, matrix);
    w->results = FN_CARVE(scratch, double, matrix);
    w->weight = fn_has(view, FN_WEIGHT) ? FN_CARVE(scratch, double, matrix) : NULL;
    w->bias = fn_has(view, FN_BIAS) ? FN_CARVE(scratch, double, matrix) : NULL;
    w->dy = job->norm->backward ? FN_CARVE(scratch, double, matrix) : NULL;
    w->term_input = job->norm->term.kind ? FN_CARVE(scratch, double, matrix) : NULL;
    w->ungated = has_dgate ? FN_CARVE(scratch, double, matrix) : NULL;
    w->dgate = has_dgate ? FN_CARVE(scratch, double, matrix) : NULL;
    if (job->passes)
        fn_lay_out_measured_block(&w->measured, scratch, view, job->target, job->pitch);
    w->dx = job->norm->backward ? FN_CARVE(scratch, double, matrix) : NULL;
    for (int i = 0; i < 2; i++)
        if (fn_has(view, FN_DWEIGHT + i))
            w->sums[i] = FN_CARVE(scratch, double, matrix + fn_matrix_compensation(job));
    if (view->strided)
        fn_lay_out_stage(&w->stage, scratch, job->target, view, fn_matrix_elements(job), 0);
    w->parameters_of = w->sums_of = (fn_short_block){0};
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_short_job *job = state;
    fn_view *view = work->view;
    const bool f32 = fn_norm_fits_f32(work);
    job->norm = work->norm;
    job->view = view;
    job->passes = fn_has(view, FN_Y) ? NULL : work->passes;
    job->transform = fn_transform_of(work->norm, &call->options);
    job->target = call->target;
    job->f64 = &call->target->f64->data;
    job->kernels = f32 ? &call->target->f32->data : job->f64;
    plan_blocks(job, view);
    fn_plan_gradients(&job->gradients, call->target, view, f32);
    job->chunks = job->blocks;
    if (job->gradients.elements)
        job->chunks = job->gradients.copies =
            fn_count_chunks(fn_divide_up(job->blocks, FN_CHUNK_BLOCKS), fn_affordable_copies(view));
    job->tasks.count = fn_task_count(call, job->chunks, view->slices * view->length);
    if (job->gradients.elements) fn_plan_subtrees(&job->gradients, job->tasks.count);
    fn_scratch measured = {0};
    fn_short_worker worker;
    lay_out_worker(&worker, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_short_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
    fn_lay_out_gradients(&job->gradients, scratch, job->tasks.count);
    job->status = FN_CARVE(scratch, atomic_int, 1);
    for (int k = 0; k < FN_ARRAYS; k++)
        if (fn_has(job->view, k)) job->positions[k] = FN_CARVE(scratch, int64_t, job->view->length);
}

static void list_positions(fn_short_job *job, int operand) {
    const fn_view *view = job->view;
    const int64_t size = fn_type_size(view->arrays.array[operand]->type);
    int64_t *offsets = job->positions[operand];
    int64_t listed = 1;
    int64_t run = 1;
    offsets[0] = 0;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        if (!axis->reduced) continue;
        const int64_t stride = axis->stride[operand];
        if (run == listed && stride == run * size) run *= axis->extent;
        for (int64_t i = listed; i < listed * axis->extent; i++)
            offsets[i] = offsets[i - listed] + stride;
        listed *= axis->extent;
    }
    job->runs[operand] = run;
    const int64_t stride = listed > 1 ? offsets[1] : job->pitch * size;
    bool is_matrix = job->grid[0].stride[operand] == size && stride > 0;
    for (int64_t i = 0; i < listed; i++) is_matrix &= offsets[i] == i * stride;
    job->row_strides[operand] = is_matrix ? stride : 0;
}

/* The outer axis of the grid changes fastest, since blocks along it tend to share their parameters.
 */
static void run_block(fn_short_worker *w, int64_t index) {
    const fn_short_job *job = w->job;
    fn_short_block block = {0};
    for (int k = 1; k >= 0; k--) {
        const int64_t start = fn_next_digit(&index, job->blocks_along[k]) * job->block_extent[k];
        block.counts[k] = fn_min(job->block_extent[k], job->grid[k].extent - start);
        fn_step_along(block.offset, &job->grid[k], start);
    }
    fn_add_offsets(block.offset, job->view, false, index);
    fn_run_short_block(w, &block);
}

static void run_chunk(void *worker, int64_t chunk, double *copy) {
    fn_short_worker *w = worker;
    const fn_short_job *job = w->job;
    const int64_t end = fn_split_point(job->blocks, job->chunks, chunk + 1);
    w->copy = copy;
    for (int64_t i = fn_split_point(job->blocks, job->chunks, chunk); i < end; i++) run_block(w, i);
    fn_flush_short_gradients(w);
}

static void run_task(void *shared, int32_t task) {
    const fn_short_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    fn_short_worker w;
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t unit; fn_next_unit(&reader, &unit);)
        if (job->gradients.elements)
            fn_sum_subtree(&job->gradients, task, unit, run_chunk, &w);
        else
            run_block(&w, unit);
}

static void run(void *state, fn_call *call) {
    fn_short_job *job = state;
    for (int k = 0; k < FN_ARRAYS; k++)
        if (fn_has(job->view, k)) list_positions(job, k);
    const int64_t units = job->gradients.elements ? job->gradients.copies : job->blocks;
    job->queue = fn_new_queue(&job->tasks, units, false);
    atomic_init(job->status, FASTNORM_OK);
    fn_run_tasks(call, run_task, job, job->tasks.count);
    if (*job->status) call->status = *job->status;
    fn_store_gradients(call, &job->gradients, job->tasks.count);
}

const fn_path fn_short_path = {"short", accepts, plan, lay_out, run};
