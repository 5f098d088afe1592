/* Who does which rows.
 *
 * A group is a run of rows that share no element of a parameter's gradient with any other group.
 * Its rows are cut into shards, which add into different copies. Both follow from the shape alone.
 * Without gradients, each row is a group.
 *
 * The shards' copies are added in pairs. Where all rows are one group, a task takes a branch of
 * that tree and adds as it goes, so that there need not be a copy for each shard. */
#include <string.h>

#include "../../core/queue.h"
#include "worker.h"

typedef struct {
    _Alignas(64) fn_row_layout layout;
    int64_t group_rows, chunks;
    int64_t branch,
        depth; /* shards in a branch, and the copies of its own that a task needs for it */
    fn_queue queue;
    char *scratch;
    double *gradients, *own_gradients;
} row_schedule;

static bool is_shared(const fn_row_job *job, const fn_axis *axis) {
    return (job->arrays->array[FN_DWEIGHT] && !axis->stride[FN_DWEIGHT]) ||
           (job->arrays->array[FN_DBIAS] && !axis->stride[FN_DBIAS]);
}

/* Moves the axes within a group inwards. */
static void plan_groups(row_schedule *s, fn_row_job *job) {
    for (int32_t i = 0, inner = 0; i < job->rank; i++) {
        const fn_axis axis = job->axes[i];
        if (!is_shared(job, &axis)) continue;
        for (int32_t place = i; place > inner; place--) job->axes[place] = job->axes[place - 1];
        job->axes[inner++] = axis;
        s->group_rows *= axis.extent;
    }
    const int64_t copies = fn_affordable_copies(job->arrays, job->count * job->along.extent);
    const int64_t shared =
        s->group_rows == job->count &&
                job->count * job->along.extent >= FN_WANTED_CHUNKS * FN_PARALLEL_ELEMENTS
            ? fn_min(job->count / FN_LEAST_CHUNK_ROWS, FN_WANTED_CHUNKS)
            : 1;
    s->chunks = fn_round_down_to_power(
        fn_min(fn_min(fn_max(copies, shared), FN_MOST_CHUNKS), s->group_rows));
}

/* Then a task clears the copies that it fills. */
static bool has_branches(const row_schedule *s) {
    return s->chunks > 1 && s->group_rows == s->layout.job->count;
}

static void plan_branches(row_schedule *s, int32_t tasks) {
    const int64_t wanted = tasks == 1 ? 1 : 4 * tasks;
    while (has_branches(s) && s->chunks / (2 * s->branch) >= wanted) {
        s->branch *= 2;
        s->depth++;
    }
}

/* Returns how many rows follow along the innermost axis, this one included. */
static int64_t locate_row(const fn_row_job *job, int64_t row, int64_t *offset) {
    int64_t following = job->axes->extent;
    memset(offset, 0, FN_OPERANDS * sizeof *offset);
    for (const fn_axis *axis = job->axes; row; axis++) {
        const int64_t position = fn_next_digit(&row, axis->extent);
        if (axis == job->axes) following -= position;
        for (int k = 0; k < FN_OPERANDS; k++) offset[k] += position * axis->stride[k];
    }
    return following;
}

static void run_range(const row_schedule *s, fn_row_worker *w, int64_t row, int64_t end,
                      double *copy) {
    const fn_row_layout *l = &s->layout;
    const fn_row_job *job = l->job;
    const int64_t *strides = job->axes->stride;
    const bool each_its_own = !l->has_factors && (strides[FN_WEIGHT] || strides[FN_BIAS] ||
                                                  strides[FN_DWEIGHT] || strides[FN_DBIAS]);
    double *open[2] = {NULL, NULL};
    for (int64_t count; row < end; row += count) {
        int64_t offset[FN_OPERANDS];
        count = fn_min(fn_min(locate_row(job, row, offset), end - row),
                       each_its_own ? 1 : l->block_rows);
        if (l->copies.pitch) {
            double *to[2];
            fn_locate_gradients(job->arrays, copy, to);
            to[0] += offset[FN_DWEIGHT];
            to[1] += offset[FN_DBIAS];
            if (to[0] != open[0] || to[1] != open[1]) fn_flush_row_gradients(w, open);
            open[0] = to[0];
            open[1] = to[1];
        }
        fn_run_row_block(w, offset, count, open[0]);
    }
    if (l->has_gradients) fn_flush_row_gradients(w, open);
}

static void set_up_worker(fn_row_worker *w, const row_schedule *s, int32_t task) {
    w->layout = &s->layout;
    w->scratch = s->scratch + task * s->layout.scratch_bytes;
    w->stage = s->layout.stage;
    w->stage.scratch = w->scratch + s->layout.stage_at;
    for (int i = 0; i < 2; i++) {
        w->states[i].sources[0] = w->states[i].sources[1] = NULL;
        w->states[i].has_sums = false;
    }
}

static void run_chunk(const row_schedule *s, fn_row_worker *w, int64_t index, double *copy) {
    const int64_t first = index / s->chunks * s->group_rows;
    const int64_t chunk = index % s->chunks;
    run_range(s, w, first + fn_share(s->group_rows, s->chunks, chunk),
              first + fn_share(s->group_rows, s->chunks, chunk + 1), copy);
}

/* The unfinished sums are a stack, whose bottom is the branch's own copy. */
static void run_branch(const row_schedule *s, fn_row_worker *w, int32_t task, int64_t branch) {
    const fn_copies *c = &s->layout.copies;
    double *stack[FN_MOST_CHUNKS] = {s->gradients + branch * c->pitch};
    for (int64_t i = 0; i < s->depth; i++)
        stack[i + 1] = s->own_gradients + (task * s->depth + i) * c->pitch;
    for (int64_t i = 0; i < s->branch; i++) {
        int top = __builtin_popcountll(i);
        memset(stack[top], 0, c->pitch * sizeof(double));
        run_chunk(s, w, branch * s->branch + i, stack[top]);
        for (int64_t pairs = i; pairs & 1; pairs /= 2, top--)
            fn_add_copy(c, stack[top - 1], stack[top]);
    }
}

static void run_task(void *shared, int32_t task) {
    const row_schedule *s = shared;
    fn_row_worker w;
    set_up_worker(&w, s, task);
    fn_queue_reader reader = {.queue = &s->queue, .task = task};
    while (fn_next_run(&reader)) {
        if (s->chunks == 1)
            run_range(s, &w, reader.next * s->group_rows, reader.end * s->group_rows, s->gradients);
        for (int64_t unit = reader.next; s->chunks > 1 && unit < reader.end; unit++) {
            if (has_branches(s))
                run_branch(s, &w, task, unit);
            else
                run_chunk(s, &w, unit, s->gradients + unit % s->chunks * s->layout.copies.pitch);
        }
    }
    if (s->layout.cache_policy == FN_STREAM) s->layout.kernels->finish_streaming();
}

void fn_run_rows(fn_call *call, fn_row_job *job) {
    _Alignas(64) char small[FN_STACK_SCRATCH_BYTES];
    row_schedule s;
    s.group_rows = s.chunks = s.branch = 1;
    s.depth = 0;
    const bool has_gradients = job->arrays->array[FN_DWEIGHT] || job->arrays->array[FN_DBIAS];
    if (has_gradients) plan_groups(&s, job);
    int64_t units = has_gradients ? job->count / s.group_rows * s.chunks : job->count;
    const int64_t elements = job->count * job->along.extent;
    const int32_t tasks = fn_task_count(call, units, elements);
    fn_lay_out_rows(&s.layout, job, call->target, tasks);
    const fn_copies *c = &s.layout.copies;
    plan_branches(&s, tasks);
    const int64_t copies = s.chunks >> s.depth;
    units >>= s.depth;
    const int64_t bytes = tasks * ((int64_t)sizeof(fn_cursor) + s.layout.scratch_bytes) +
                          (copies + tasks * s.depth) * c->pitch * (int64_t)sizeof(double);
    char *workspace = fn_reserve_or_use(call, bytes, small, sizeof small);
    if (!workspace) return;
    s.scratch = workspace + tasks * sizeof(fn_cursor);
    s.gradients = (double *)(s.scratch + tasks * s.layout.scratch_bytes);
    s.own_gradients = s.gradients + copies * c->pitch;
    if (has_gradients && !has_branches(&s)) fn_clear_copies(call, c, s.gradients, copies, tasks);
    s.queue = fn_new_queue((fn_cursor *)workspace, tasks, units, false);
    if (tasks > 1) s.queue.run = fn_max(s.queue.run, FN_LEAST_ROW_RUN / (elements / units));
    fn_run_tasks(call, run_task, &s, tasks);
    if (has_gradients) fn_store_gradients(call, c, s.gradients, copies, tasks);
}
