/* How short slices are cut into blocks, and who does which. A shard is a run of blocks that add
 * into the same copy of the gradients. Both follow from the shape alone. */
#include "short.h"
#include "../../core/queue.h"

typedef struct {
    fn_short_job job;
    int64_t blocks, chunks;
    fn_queue queue;
    double *scratch, *gradients;
} short_schedule;

static void plan_blocks(short_schedule *s, fn_view *view) {
    fn_short_job *job = &s->job;
    int64_t lanes = fn_min(fn_max(FN_SHORT_BLOCK / view->length & -16, 16), FN_MOST_SHORT_SLICES);
    s->blocks = view->slices;
    for (int32_t k = 0, axis = -1; k < 2; k++) {
        if (k == 0 || axis >= 0) axis = fn_view_find(view, axis + 1, false);
        fn_view_take(view, axis, &job->grid[k]);
        job->piece[k] = fn_even_piece(job->grid[k].extent, lanes, 16);
        job->pieces[k] = fn_divide_up(job->grid[k].extent, job->piece[k]);
        s->blocks = s->blocks / job->grid[k].extent * job->pieces[k];
        lanes /= job->piece[k];
    }
    job->pitch = fn_round_up(job->piece[0] * job->piece[1], 16);
    s->chunks = s->blocks;
    if (job->copies.pitch) {
        const int64_t copies = fn_affordable_copies(&view->arrays, view->slices * view->length);
        s->chunks = fn_round_down_to_power(
            fn_min(fn_min(copies, FN_MOST_CHUNKS), fn_divide_up(s->blocks, FN_CHUNK_BLOCKS)));
    }
}

static void list_positions(fn_short_job *job, int operand, int64_t *offsets) {
    const fn_view *view = job->view;
    int64_t listed = 1;
    int64_t run = 1;
    offsets[0] = 0;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        if (!axis->reduced) continue;
        const int64_t stride = axis->stride[operand];
        if (run == listed && stride == run * fn_type_size(view->arrays.array[operand]->type))
            run *= axis->extent;
        for (int64_t i = listed; i < listed * axis->extent; i++)
            offsets[i] = offsets[i - listed] + stride;
        listed *= axis->extent;
    }
    job->positions[operand] = offsets;
    job->runs[operand] = run;
}

/* The outer axis of the grid changes first, since its blocks tend to share their parameters. */
static void locate_block(const fn_short_job *job, int64_t index, fn_short_block *block) {
    *block = (fn_short_block){0};
    for (int k = 2; k--;) {
        const int64_t start = fn_next_digit(&index, job->pieces[k]) * job->piece[k];
        block->counts[k] = fn_min(job->piece[k], job->grid[k].extent - start);
        for (int i = 0; i < FN_OPERANDS; i++) block->offset[i] += start * job->grid[k].stride[i];
    }
    fn_advance(block->offset, job->view, false, index);
}

static void run_task(void *shared, int32_t task) {
    const short_schedule *s = shared;
    fn_short_worker w = {.job = &s->job,
                         .scratch = s->scratch + task * fn_short_worker_doubles(&s->job)};
    fn_queue_reader reader = {.queue = &s->queue, .task = task};
    for (int64_t chunk; fn_next_unit(&reader, &chunk);) {
        w.copy = s->gradients + chunk * s->job.copies.pitch;
        const int64_t end = fn_share(s->blocks, s->chunks, chunk + 1);
        for (int64_t i = fn_share(s->blocks, s->chunks, chunk); i < end; i++) {
            fn_short_block block;
            locate_block(&s->job, i, &block);
            fn_run_short_block(&w, &block);
        }
        fn_flush_short_gradients(&w);
    }
}

void fn_run_shorts(fn_call *call, const fn_slice_norm *norm, fn_view *view) {
    _Alignas(64) char small[FN_STACK_SCRATCH_BYTES];
    short_schedule s;
    fn_short_job *job = &s.job;
    const bool f32 = fn_fits_f32(view);
    job->norm = norm;
    job->view = view;
    job->f64 = &call->target->f64->data;
    job->copy_kernels = call->target->f64->copies;
    job->kernels = f32 ? &call->target->f32->data : job->f64;
    job->copies = fn_lay_out_copies(call->target, &view->arrays, f32);
    fn_view_simplify(view);
    plan_blocks(&s, view);
    const int32_t tasks = fn_task_count(call, s.chunks, view->slices * view->length);
    const int64_t doubles = tasks * fn_short_worker_doubles(job) + s.chunks * job->copies.pitch;
    char *workspace = fn_reserve_or_use(
        call, tasks * (int64_t)sizeof(fn_cursor) + 8 * (doubles + FN_ARRAYS * view->length), small,
        sizeof small);
    if (!workspace) return;
    s.scratch = (double *)(workspace + tasks * sizeof(fn_cursor));
    s.gradients = s.scratch + tasks * fn_short_worker_doubles(job);
    for (int k = 0; k < FN_ARRAYS; k++)
        if (fn_has(view, k))
            list_positions(job, k, (int64_t *)(s.scratch + doubles) + k * view->length);
    if (job->copies.pitch) fn_clear_copies(call, &job->copies, s.gradients, s.chunks, tasks);
    s.queue = fn_new_queue((fn_cursor *)workspace, tasks, s.chunks, false);
    fn_run_tasks(call, run_task, &s, tasks);
    if (job->copies.pitch) fn_store_gradients(call, &job->copies, s.gradients, s.chunks, tasks);
}
