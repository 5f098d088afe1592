/* Decides whether the row path takes a norm, plans it, and shares its rows among the tasks. */
#include "rows.h"

#include <string.h>

#include "../../core/cache_policy.h"
#include "worker.h"

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    const fn_view *view = work->view;
    if (!work->norm || work->norm->has_channels || !view->slices) return false;
    /* The tiled path has no loops for a gate or a late residual, nor whole rows for a quantizer. */
    if (view->arrangement == FN_AS_ROWS) return view->length >= FN_SHORTEST_ROW;
    const fn_axis *along = &view->axes[0];
    if (!fn_is_row_width(view->length) || !along->reduced || along->extent != view->length)
        return false;
    /* The tiled path folds a parameter that is constant along a row into the row's scale. */
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++)
        if (fn_has(view, k) && !along->stride[k] && !work->norm->is_vector_norm) return false;
    /* `where` must select whole rows. */
    const fn_strided *where = &view->layouts[FN_WHERE];
    if (fn_has(view, FN_WHERE) && (where->axes[0].stride || where->axes[0].extent % view->length))
        return false;
    /* A weight with a stride of 0 may still want a gradient for each position. */
    return along->stride[FN_WEIGHT] || !along->stride[FN_DWEIGHT];
}

/* ---- Planning -------------------------------------------------------------------------------- */

/* Moves innermost the kept axes along which rows share a gradient, so that the rows of a set are
 * consecutive. */
static void plan_sets(fn_rows_job *job, fn_view *view) {
    const int32_t first = (int32_t)(job->axes - view->axes);
    for (int32_t i = first, inner = first; i < view->rank; i++) {
        const fn_axis axis = view->axes[i];
        if (!fn_shares_gradient(view, &axis)) continue;
        for (int32_t place = i; place > inner; place--) view->axes[place] = view->axes[place - 1];
        view->axes[inner++] = axis;
        job->set_rows *= axis.extent;
    }
    int64_t copies = fn_affordable_copies(view);
    if (job->set_rows == view->slices &&
        view->slices * view->length >= FN_WANTED_CHUNKS * FN_PARALLEL_ELEMENTS)
        copies = fn_max(copies, fn_min(view->slices / FN_LEAST_CHUNK_ROWS, FN_WANTED_CHUNKS));
    job->chunks = job->gradients.copies = fn_count_chunks(job->set_rows, copies);
}

/* The units of the queue are the chunks of all sets, or subtrees of the chunks of a single set. */
static int64_t count_units(const fn_rows_job *job) {
    if (job->gradients.has_subtrees) return job->gradients.copies;
    return job->set_rows == 1 ? job->view->slices : job->view->slices / job->set_rows * job->chunks;
}

static unsigned find_packed(const fn_view *view) {
    unsigned packed = 0;
    for (int k = 0; view->strided && k < FN_DATA_OPERANDS; k++) {
        const fn_strided *s = &view->layouts[k];
        if (!(view->strided >> k & 1) || s->quantizer) continue;
        if (!s->usable_in_place || s->axes[0].extent % view->length) packed |= 1u << k;
    }
    return packed;
}

static int64_t rows_within(const fn_view *view, int64_t elements) {
    if (view->slices == 1) return 1;
    return fn_min(fn_min(fn_divide_up(elements, view->length), FN_MOST_BLOCK_ROWS), view->slices);
}

/* Parameters may vary along the innermost kept axis and repeat along the next, as those of
 * attention heads do. If one period of them is small, the two axes are joined, so that a block
 * spans many. */
static void plan_parameters(fn_rows_job *job, fn_view *view, bool wants_gradients) {
    fn_axis *axes = &view->axes[job->axes - view->axes];
    const bool vary = !job->has_row_weights && (axes->stride[FN_WEIGHT] || axes->stride[FN_BIAS]);
    job->parameter_strides[0] = vary ? axes->stride[FN_WEIGHT] : 0;
    job->parameter_strides[1] = vary ? axes->stride[FN_BIAS] : 0;
    job->period = 0;
    job->shares_parameters = !vary && axes->extent >= FN_FEW_ROWS;
    if (!vary || wants_gradients || axes + 1 == view->axes + view->rank ||
        axes[1].stride[FN_WEIGHT] || axes[1].stride[FN_BIAS] ||
        axes->extent * job->width > FN_STAGED_ELEMENTS)
        return;
    job->period = axes->extent;
    job->shares_parameters = axes[1].extent >= FN_FEW_ROWS;
    axes->extent *= axes[1].extent;
    axes->stride[FN_WEIGHT] = axes->stride[FN_BIAS] = 0;
    axes[1].extent = 1;
}

/* A short row leaves the processor no time to prefetch by itself. A sum that has its own array
 * bypasses the cache if the inputs alone would fill it. */
static void plan_caches(fn_rows_job *job) {
    const fn_view *view = job->view;
    const fastnorm_array *const *a = view->arrays.array;
    const int64_t elements = view->slices * job->width;
    const int64_t size = fn_element_size(view, FN_X);
    job->cache_policy =
        fn_choose_cache_policy(job->target, &view->arrays, elements, job->tasks.count);
    if (job->cache_policy == FN_NO_PREFETCH && job->width * size <= FN_PREFETCHED_ROW_BYTES &&
        elements * size >= FN_PREFETCHED_ROWS_BYTES)
        job->cache_policy = FN_PREFETCH_INPUTS;
    job->streams_sum = job->cache_policy == FN_STREAM &&
                       job->norm->term.kind == FN_RESIDUAL_FIRST && !view->strided &&
                       2 * elements * size >= FN_STREAMED_BYTES &&
                       a[FN_SUM]->data != a[FN_X]->data && a[FN_SUM]->data != a[FN_RESIDUAL]->data;
}

static bool parameters_vary(const fn_rows_job *job) {
    return !job->period && (job->parameter_strides[0] || job->parameter_strides[1]);
}

/* Decides what must be staged, which limits the size of a block. */
static void plan_blocks(fn_rows_job *job) {
    const fn_view *view = job->view;
    fn_matrix data[FN_DATA_OPERANDS];
    for (int k = 0; k < FN_DATA_OPERANDS; k++) data[k] = fn_matrix_in(view, k, 0, 0);
    fn_rows r;
    fn_describe_rows(job, data, 1, &r);
    const bool backward = job->norm->backward;
    const bool has_loops = fn_has_row_loops(job->kernels, &r, backward);
    const bool adds = r.term.kind == FN_RESIDUAL_FIRST;
    job->adds_in_kernel =
        adds && has_loops && fn_adds_rows(job->kernels, r.x.type, r.term_input.type, r.sum.type);
    job->packed = find_packed(view);
    if (job->packed & 1 << FN_Y) job->cache_policy = fn_policy_for_buffer(job->cache_policy);
    const bool converts = !has_loops || (backward && (r.term.kind || job->transform.function));
    /* A backward call without statistics and a statistic's extremes read a block twice. */
    if (converts || job->packed || adds != job->adds_in_kernel || parameters_vary(job) ||
        job->measures_first || job->passes)
        job->block_rows = rows_within(view, FN_STAGED_ELEMENTS);
    else
        job->block_rows = fn_min(view->slices, FN_MOST_BLOCK_ROWS);
    /* A retry converts one row. */
    job->converted_rows = converts ? job->block_rows : 1;
}

FN_INLINE void lay_out_precision(fn_row_precision *p, fn_scratch *scratch, const fn_rows_job *job,
                                 const fn_kernels *kernels, int64_t block_rows) {
    p->kernels = kernels;
    for (int i = 0; i < 2; i++) {
        const bool is_used = !job->has_row_weights && fn_has(job->view, FN_WEIGHT + i);
        const int64_t rows = !job->parameter_strides[i] ? 1
                             : job->period              ? job->period
                                                        : block_rows;
        p->parameters[i].buffer =
            fn_carve(scratch, is_used * fn_row_buffer_bytes(job, kernels, rows));
        p->parameters[i].source = NULL;
    }
    /* Each of the two gradients has subtotals and totals. */
    p->gradient_buffers = fn_carve(scratch, job->has_elementwise_gradients * 4 *
                                                fn_row_buffer_bytes(job, kernels, 1));
    p->has_sums = false;
}

/* A gated backward pass needs room for a block, and a retry for a row of float64. */
static int64_t intermediate_bytes(const fn_rows_job *job) {
    if (!job->view->quantizer && !fn_is_gate(job->norm->term) && !job->streams_sum) return 0;
    const int64_t row_bytes = job->width * fn_type_size(job->kernels->real);
    const int64_t bytes = job->norm->backward ? job->block_rows * row_bytes
                                              : fn_row_scratch_bytes(job->block_rows, row_bytes);
    return fn_max(bytes, fn_row_scratch_bytes(1, job->width * (int64_t)sizeof(double)));
}

FN_INLINE void lay_out_worker(fn_row_worker *w, const fn_rows_job *job, fn_scratch *scratch) {
    w->job = job;
    lay_out_precision(&w->first_try, scratch, job, job->kernels, job->block_rows);
    w->retry.has_sums = false;
    if (fn_retries_apart(job)) lay_out_precision(&w->retry, scratch, job, job->f64, 1);
    fn_lay_out_stage(&w->stage, scratch, job->target, job->view,
                     (job->packed ? job->block_rows : job->converted_rows) * job->width,
                     job->converted_rows * fn_round_up(job->width, FN_ROW_MULTIPLE));
    w->stage.row_multiple = FN_ROW_MULTIPLE;
    w->intermediate = fn_carve_buffer(scratch, intermediate_bytes(job));
    w->rescaled = fn_carve(scratch, (job->kernels == job->f64) * job->width * sizeof(double));
    if (job->passes)
        fn_lay_out_measured_block(&w->measured, scratch, job->view, job->target, job->block_rows);
    if (!job->buffers_stats && !job->has_row_weights) return;
    const int64_t rows = job->block_rows + FN_PADDING;
    w->stats.mean = FN_CARVE(scratch, double, rows);
    w->stats.mean_low = FN_CARVE(scratch, double, rows);
    w->stats.var = FN_CARVE(scratch, double, rows);
    w->stats.rstd = FN_CARVE(scratch, double, rows);
    w->row_weights = FN_CARVE(scratch, double, rows);
    w->row_weight_gradients = FN_CARVE(scratch, double, rows);
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_rows_job *job = state;
    fn_view *view = work->view;
    const fn_norm *norm = work->norm;
    const bool f32 = fn_norm_fits_f32(work);
    const bool wants_gradients = fn_has(view, FN_DWEIGHT) || fn_has(view, FN_DBIAS);
    const int64_t elements = view->slices * view->length;
    job->norm = norm;
    job->passes = fn_has(view, FN_Y) ? NULL : work->passes;
    job->view = view;
    job->transform = fn_transform_of(norm, &call->options);
    job->target = call->target;
    job->f64 = &call->target->f64->data;
    job->kernels = f32 ? &call->target->f32->data : job->f64;
    job->width = view->length;
    job->along = &view->axes[0];
    if (view->slices == 1) view->axes[view->rank++] = (fn_axis){1, {[FN_SLICE] = 1}, false};
    job->axes = &view->axes[fn_view_find(view, 1, false)];

    job->set_rows = job->chunks = 1;
    fn_plan_gradients(&job->gradients, call->target, view, f32);
    if (wants_gradients) plan_sets(job, view);
    job->tasks.count = fn_task_count(call, count_units(job), elements);
    if (job->chunks > 1 && job->set_rows == view->slices)
        fn_plan_subtrees(&job->gradients, job->tasks.count);

    plan_caches(job);
    job->has_row_weights =
        norm->is_vector_norm && fn_has(view, FN_WEIGHT) && !job->along->stride[FN_WEIGHT];
    job->has_elementwise_gradients = wants_gradients && !job->has_row_weights;
    job->measures_first = norm->backward && !norm->stats;
    job->buffers_stats = job->measures_first ||
                         (norm->stats && (view->kept_rank || job->axes->stride[FN_SLICE] != 1));
    plan_parameters(job, view, wants_gradients);
    plan_blocks(job);
    fn_scratch measured = {0};
    fn_row_worker worker;
    lay_out_worker(&worker, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_rows_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
    fn_lay_out_gradients(&job->gradients, scratch, job->tasks.count);
    job->status = FN_CARVE(scratch, atomic_int, 1);
}

/* ---- Running --------------------------------------------------------------------------------- */

/* Sets a row's offsets. Returns how many rows are left along the innermost axis, this one included.
 */
static int64_t locate_row(const fn_rows_job *job, int64_t row, int64_t *offset) {
    int64_t left = job->axes->extent;
    memset(offset, 0, FN_OPERANDS * sizeof *offset);
    for (const fn_axis *axis = job->axes; row; axis++) {
        const int64_t position = fn_next_digit(&row, axis->extent);
        if (axis == job->axes) left -= position;
        fn_step_along(offset, axis, position);
    }
    return left;
}

static void flush_gradients(fn_row_worker *w, double *const *to) {
    if (w->first_try.has_sums) fn_flush_row_gradients(w->job, &w->first_try, to);
    if (w->retry.has_sums) fn_flush_row_gradients(w->job, &w->retry, to);
}

/* Cuts consecutive rows into blocks whose rows share their gradients of the weight and bias. */
static void run_rows(fn_row_worker *w, int64_t row, int64_t end, double *copy) {
    const fn_rows_job *job = w->job;
    const int64_t *stride = job->axes->stride;
    const bool gradients_vary = !job->has_row_weights && (stride[FN_DWEIGHT] || stride[FN_DBIAS]);
    double *sums[2] = {NULL, NULL}; /* the place in the copy that the partial sums belong to */
    int64_t offset[FN_OPERANDS];
    for (int64_t left = 0; row < end;) {
        if (!left) left = locate_row(job, row, offset);
        if (job->gradients.elements) {
            double *next[2];
            fn_locate_gradients(&job->gradients, copy, next);
            next[0] += offset[FN_DWEIGHT];
            next[1] += offset[FN_DBIAS];
            if (next[0] != sums[0] || next[1] != sums[1]) flush_gradients(w, sums);
            sums[0] = next[0];
            sums[1] = next[1];
        }
        const int64_t most = gradients_vary ? 1 : fn_min(fn_min(left, end - row), job->block_rows);
        const int64_t taken = fn_run_row_block(w, offset, most, sums[0]);
        row += taken;
        left -= taken;
        if (left) fn_step_along(offset, job->axes, taken);
    }
    flush_gradients(w, sums);
}

/* Chunks are numbered through all sets. */
static void run_chunk(void *worker, int64_t index, double *copy) {
    fn_row_worker *w = worker;
    const fn_rows_job *job = w->job;
    const int64_t first = index / job->chunks * job->set_rows;
    const int64_t chunk = index % job->chunks;
    run_rows(w, first + fn_split_point(job->set_rows, job->chunks, chunk),
             first + fn_split_point(job->set_rows, job->chunks, chunk + 1), copy);
}

static void run_task(void *shared, int32_t task) {
    const fn_rows_job *job = shared;
    const fn_gradient_sums *gradients = &job->gradients;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    fn_row_worker w;
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    if (job->chunks == 1) {
        while (fn_next_run(&reader))
            run_rows(&w, reader.next * job->set_rows, reader.end * job->set_rows,
                     fn_gradient_copy(gradients, 0));
    } else {
        for (int64_t unit; fn_next_unit(&reader, &unit);)
            if (gradients->has_subtrees)
                fn_sum_subtree(gradients, task, unit, run_chunk, &w);
            else
                run_chunk(&w, unit, fn_gradient_copy(gradients, unit % job->chunks));
    }
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

static void run(void *state, fn_call *call) {
    fn_rows_job *job = state;
    fn_clear_gradients(call, &job->gradients, job->tasks.count);
    job->queue = fn_new_queue(&job->tasks, count_units(job), false);
    fn_take_long_runs(&job->queue, job->view->slices * job->width);
    atomic_init(job->status, FASTNORM_OK);
    fn_run_tasks(call, run_task, job, job->tasks.count);
    if (*job->status) call->status = *job->status;
    fn_store_gradients(call, &job->gradients, job->tasks.count);
}

const fn_path fn_rows_path = {"rows", accepts, plan, lay_out, run};
