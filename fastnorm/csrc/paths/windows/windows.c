/* Cuts series into blocks, tiles and segments, and shares the segments among tasks. */
#include "../../core/series_moments.h"
#include "thresholds.h"
#include "worker.h"

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->windows;
}

/* ---- Planning -------------------------------------------------------------------------------- */

static int64_t count_strips(const fn_windows_job *job) { return job->matrices * job->strips; }

/* Picks the size with the least remainder, since every block reads that many more rows. */
static int64_t block_for_long_window(int64_t window) {
    int64_t best = FN_CARRIED_BLOCK;
    for (int64_t block = best; block > FN_CARRIED_BLOCK * 2 / 3; block--)
        if (window % block < window % best) best = block;
    return best;
}

static void plan_blocks(fn_windows_job *job) {
    const fn_windows *windows = &job->windows;
    const int64_t length = job->view->length;
    if (fn_rolls(job)) {
        const int64_t window = windows->before + 1 + windows->after;
        job->block = window > FN_LONGEST_ROLLING_BLOCK ? block_for_long_window(window) : window;
        job->group = window / job->block - 1;
        job->leaving_rows = window - 1 - job->group * job->block;
        return;
    }
    job->block = FN_CARRIED_BLOCK;
    if (length > job->block || windows->earlier || windows->totals)
        job->group =
            fn_round_up(fn_divide_up(length, job->block * FN_MOST_WINDOW_GROUPS), FN_WINDOW_RUNS);
}

static void plan_tiles(fn_windows_job *job) {
    const int64_t length = job->view->length;
    job->runs = job->columns <= FN_FEW_SERIES ? FN_WINDOW_RUNS : 1;
    job->run = job->block;
    if (!job->group) {
        const int64_t rows = fn_min(FN_WINDOW_RUN, length / job->runs);
        job->run *= fn_max(rows / job->block, 1);
    }
    job->run = fn_min(job->run, length);
    const int64_t widest = FN_WINDOW_TILE / fn_max(job->run, job->leaving_rows);
    job->strip = fn_even_piece(job->columns, widest, FN_WINDOW_LANES);
    job->strips = fn_divide_up(job->columns, job->strip);
}

/* A segment that carries blocks must first measure those before it, so such segments are few. */
static void plan_segments(fn_windows_job *job, fn_call *call) {
    const fn_view *view = job->view;
    const int64_t unit =
        fn_rolls(job) || !job->group ? job->run * job->runs : job->group * job->block;
    const int64_t units = fn_divide_up(view->length, unit);
    const int64_t tasks = fn_task_count(call, count_strips(job) * units,
                                        FN_WINDOW_COST * view->slices * view->length);
    const int64_t wanted = tasks * (job->group || tasks == 1 ? 1 : FN_SEGMENTS_PER_TASK);
    job->segment = unit * fn_divide_up(units, fn_divide_up(wanted, count_strips(job)));
    job->segments = fn_divide_up(view->length, job->segment);
    job->tasks.count = (int32_t)fn_min(tasks, count_strips(job) * job->segments);
    if (!fn_rolls(job) && job->segments > 1)
        job->measured_groups = (job->segments - 1) * job->segment / unit;
}

static bool overwrites_x(const fn_view *view, int operand) {
    const fn_arrays *arrays = &view->arrays;
    return fn_has(view, operand) && arrays->array[operand]->data == arrays->array[FN_X]->data;
}

static double *carve_rows(fn_scratch *scratch, int64_t elements) {
    return (double *)fn_carve_buffer(scratch, elements * sizeof(double));
}

static void lay_out_worker(fn_window_worker *w, const fn_windows_job *job, fn_scratch *scratch) {
    const int64_t lanes = job->strip * job->runs;
    const int64_t elements = job->run * lanes;
    const bool rolls_blocks = fn_rolls(job) && job->group;
    const int64_t read = (job->run + job->leaving_rows) * lanes;
    *w = (fn_window_worker){.job = job};
    fn_lay_out_stage(&w->stage, scratch, job->target, job->view, elements, 0);
    w->inputs[FN_ENTERING] = carve_rows(scratch, read);
    w->inputs[FN_LEAVING] = carve_rows(scratch, rolls_blocks * read);
    w->inputs[FN_OWN] = carve_rows(scratch, (rolls_blocks && job->windows.after) * elements);
    for (int i = 0; i < 2; i++)
        w->results[i] = carve_rows(scratch, fn_has(job->view, FN_Y + i) * elements);
    w->in_order = carve_rows(scratch, (job->runs > 1) * read);
    w->suffixes =
        carve_rows(scratch, fn_rolls(job) * job->block * FN_SUFFIX_MEMBERS * FN_WINDOW_LANES);
    if (!job->group) return;
    w->measured = FN_CARVE(scratch, fn_series_moments, lanes);
    w->carried = FN_CARVE(scratch, fn_series_moments, lanes);
    w->older = FN_CARVE(scratch, fn_series_moments, (fn_rolls(job) ? job->group : 1) * job->strip);
    w->recent = FN_CARVE(scratch, fn_series_moments, job->strip);
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_windows_job *job = state;
    const fn_view *view = work->view;
    *job = (fn_windows_job){*work->windows, view, call->target,
                            .decay = fn_decay_over(call->target, work->windows->rate, 1)};
    if (!view->slices || !view->length) return;
    job->columns = view->axes[0].reduced ? 1 : view->axes[0].extent;
    job->matrices = view->slices / job->columns;
    plan_blocks(job);
    plan_tiles(job);
    plan_segments(job, call);
    if (fn_rolls(job) && (overwrites_x(view, FN_Y) || overwrites_x(view, FN_SUM)))
        job->saved_elements = (job->windows.before + job->windows.after) * job->strip + FN_PADDING;
    fn_scratch measured = {0};
    fn_window_worker w;
    lay_out_worker(&w, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_windows_job *job = state;
    const int64_t savers = job->segments > 1 ? count_strips(job) * job->segments : job->tasks.count;
    fn_lay_out_tasks(&job->tasks, scratch);
    job->group_moments =
        FN_CARVE(scratch, fn_series_moments, job->measured_groups * job->view->slices);
    job->saved = FN_CARVE(scratch, double, savers * job->saved_elements);
}

/* ---- Running --------------------------------------------------------------------------------- */

static fn_window_rows moved(fn_window_rows rows, int64_t steps) {
    rows.start += steps;
    return rows;
}

static void run_tile(fn_window_worker *w, fn_window_rows rows, bool stores) {
    const fn_windows_job *job = w->job;
    const fn_window_kernels *kernels = job->target->f64->windows;
    const int64_t before = job->windows.before;
    const int64_t after = job->windows.after;
    fn_window_tile tile = {.windows = &job->windows,
                           .decay = job->decay,
                           .rows = rows.rows,
                           .width = w->width * rows.runs,
                           .block = job->block,
                           .leaving_rows = job->leaving_rows,
                           .carried = w->carried,
                           .results = {w->results[0], w->results[1]},
                           .suffixes = w->suffixes};
    if (job->group) {
        tile.own = tile.entering = fn_load_window_rows(w, FN_ENTERING, moved(rows, after), 0);
        kernels->measure(&tile, w->measured);
        fn_carry_blocks(w, rows);
        if (!stores) return;
        if (fn_rolls(job))
            tile.leaving = fn_load_window_rows(w, FN_LEAVING, moved(rows, -before),
                                               job->leaving_rows - rows.rows);
        if (after) tile.own = fn_load_window_rows(w, FN_OWN, rows, 0);
    } else {
        /* The three inputs overlap, so they are loaded as one. */
        tile.leaving = fn_load_window_rows(w, FN_ENTERING, moved(rows, -before), job->leaving_rows);
        tile.own = tile.leaving + before * tile.width;
        tile.entering = tile.own + after * tile.width;
    }
    /* The kernel is bound by its divisions, so it has time to prefetch the next input, and the
     * place of its own results. */
    tile.prefetched =
        (fn_byte_runs[]){fn_locate_window_rows(w, FN_X, moved(rows, rows.runs * rows.rows + after)),
                         fn_locate_window_rows(w, FN_Y, rows)};
    kernels->compute(&tile);
    fn_write_window_rows(w, rows);
}

/* Only whole runs share a tile. */
static void run_rows(fn_window_worker *w, int64_t start, int64_t end, bool stores) {
    const fn_windows_job *job = w->job;
    while (start < end) {
        const int64_t runs = fn_max(fn_min((end - start) / job->run, job->runs), 1);
        const fn_window_rows rows = {start, fn_min(job->run, end - start), runs};
        run_tile(w, rows, stores);
        start += rows.rows * runs;
    }
}

/* A unit of work is one of the pieces, of `rows` rows each, that a strip is cut into. Returns the
 * index of that piece. */
static int64_t take_unit(fn_window_worker *w, int64_t unit, int64_t rows, int64_t pieces) {
    const fn_windows_job *job = w->job;
    const int64_t column = fn_next_digit(&unit, job->strips) * job->strip;
    const int64_t index = fn_next_digit(&unit, pieces);
    w->series = unit * job->columns + column;
    w->width = fn_min(job->strip, job->columns - column);
    w->stored_end = w->start = index * rows;
    w->end = fn_min(w->start + rows, job->view->length);
    return index;
}

static fn_series_moments *moments_of_group(const fn_window_worker *w, int64_t group) {
    return w->job->group_moments + group * w->job->view->slices + w->series;
}

static void measure_group(fn_window_worker *w, int64_t unit, int32_t task) {
    const fn_windows_job *job = w->job;
    const int64_t group = take_unit(w, unit, job->group * job->block, job->measured_groups);
    (void)task;
    fn_start_carrying(w, false);
    run_rows(w, w->start, w->end, false);
    for (int64_t i = 0; i < w->width; i++) moments_of_group(w, group)[i] = w->older[i];
}

static void take_segment(fn_window_worker *w, int64_t unit, int32_t task) {
    const fn_windows_job *job = w->job;
    take_unit(w, unit, job->segment, job->segments);
    if (job->saved_elements)
        w->saved = job->saved + (job->segments > 1 ? unit : task) * job->saved_elements;
}

static void save_borders(fn_window_worker *w, int64_t unit, int32_t task) {
    take_segment(w, unit, task);
    fn_save_window_borders(w);
}

static void carry_into_segment(fn_window_worker *w) {
    const fn_windows_job *job = w->job;
    fn_start_carrying(w, true);
    if (fn_rolls(job)) {
        /* Blocks that end before the array are empty. */
        const int64_t first = -(job->windows.after + job->block - 1) / job->block * job->block;
        run_rows(w, fn_max(w->start - job->group * job->block, first), w->start, false);
        return;
    }
    for (int64_t group = 0; group < w->start / (job->group * job->block); group++)
        fn_carry_group(w, moments_of_group(w, group));
}

static void run_segment(fn_window_worker *w, int64_t unit, int32_t task) {
    const fn_windows_job *job = w->job;
    fn_series_moments *const totals = job->windows.totals;
    take_segment(w, unit, task);
    if (job->group) carry_into_segment(w);
    run_rows(w, w->start, w->end, !totals);
    for (int64_t i = 0; totals && w->end == job->view->length && i < w->width; i++)
        totals[fn_logical_slice(job->view, w->series + i)] = fn_carried_total(w, i, w->end);
}

typedef void unit_runner(fn_window_worker *, int64_t unit, int32_t task);
typedef struct {
    const fn_windows_job *job;
    unit_runner *run_unit;
    fn_queue queue;
} parallel_loop;

static void run_task(void *shared, int32_t task) {
    const parallel_loop *loop = shared;
    fn_scratch scratch = fn_scratch_of_task(&loop->job->tasks, task);
    fn_window_worker w;
    lay_out_worker(&w, loop->job, &scratch);
    fn_queue_reader reader = {.queue = &loop->queue, .task = task};
    for (int64_t unit; fn_next_unit(&reader, &unit);) loop->run_unit(&w, unit, task);
}

static void run_loop(const fn_windows_job *job, const fn_call *call, unit_runner *run_unit,
                     int64_t units_per_strip) {
    const int64_t units = count_strips(job) * units_per_strip;
    parallel_loop loop = {job, run_unit, fn_new_queue(&job->tasks, units, false)};
    fn_run_tasks(call, run_task, &loop, job->tasks.count);
}

static void run(void *state, fn_call *call) {
    const fn_windows_job *job = state;
    if (job->measured_groups) run_loop(job, call, measure_group, job->measured_groups);
    if (job->saved_elements && job->segments > 1) run_loop(job, call, save_borders, job->segments);
    if (job->segments) run_loop(job, call, run_segment, job->segments);
}

const fn_path fn_windows_path = {"windows", accepts, plan, lay_out, run};
