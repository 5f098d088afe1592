/* The method for slices of middling length, and for sparse columns. A task copies a slice into
 * scratch without its missing values, and selects the ranks there. The zeros that a sparse column
 * does not store are only counted. */
#include "method.h"

typedef struct {
    fn_stage stage;
    fn_rank_list list;
    char *values; /* a row for each slice of a block */
    char *spare;
    int64_t pitch;
} worker;

static void lay_out_worker(worker *w, const fn_quantiles_job *job, fn_scratch *scratch) {
    if (job->view) fn_lay_out_block_stage(&w->stage, job, scratch);
    fn_lay_out_rank_list(&w->list, job, scratch);
    w->pitch = fn_round_up((job->length + 2 * FN_PADDING) * fn_real_size(job), FN_CACHE_LINE);
    w->values = fn_carve(scratch, job->block * w->pitch);
    w->spare = fn_carve(scratch, w->pitch);
}

static int64_t plan(fn_quantiles_job *job, fn_call *call) {
    const int64_t elements = job->view ? job->slices * job->length : fn_entries(job->matrix);
    job->tasks.count = fn_quantile_tasks(call, job->slices, elements + job->slices);
    job->block = 1;
    if (job->view) {
        const int64_t fitting = FN_COPIED_BLOCK_BYTES / (job->length * fn_real_size(job));
        fn_plan_blocks(job, fn_min(fitting, fn_divide_up(job->slices, job->tasks.count)));
    }
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    return measured.bytes;
}

static void select_listed(const fn_quantiles_job *job, worker *w, int64_t slice, char *values,
                          int64_t count) {
    fn_rank_list *list = &w->list;
    job->kernels->quantiles->select(values, w->spare, count, list->ranks, list->values,
                                    list->count);
    fn_store_quantiles(list, job, slice);
}

static void run_block(fn_quantiles_job *job, worker *w, int64_t first) {
    const int64_t slices = fn_min(job->block, job->slices - first);
    int64_t counts[FN_MOST_BLOCK_SLICES] = {0};
    bool has_nan[FN_MOST_BLOCK_SLICES] = {0};
    /* Integers without a mask lack no value, so they are converted straight into their place. */
    const fastnorm_type own = fn_type_of(job->view->arrays.array[FN_X]);
    const bool keeps_all =
        !fn_is_float(own) && !fn_has(job->view, FN_WHERE) && !job->wanted.centres;
    const fastnorm_type type = keeps_all ? own : job->kernels->real;
    for (int64_t start = 0; start < job->length; start += job->piece) {
        const int64_t width = fn_min(job->piece, job->length - start);
        const fn_quantile_tile tile =
            fn_stage_tile(job, &w->stage, type, first, slices, start, width);
        for (int64_t i = 0; i < slices; i++) {
            const fn_slice_piece piece = fn_piece_of(job, &tile, i);
            char *const end = w->values + i * w->pitch + counts[i] * fn_real_size(job);
            if (keeps_all) job->kernels->gather(end, piece.x, fn_type_size(type), type, width);
            counts[i] +=
                keeps_all ? width : job->kernels->quantiles->collect(end, &piece, has_nan + i);
        }
    }
    for (int64_t i = 0; i < slices; i++) {
        if (fn_store_if_undefined(job, first + i, counts[i], has_nan[i])) continue;
        fn_list_ranks(&w->list, job, counts[i], 0, job->wanted.count);
        select_listed(job, w, first + i, w->values + i * w->pitch, counts[i]);
    }
}

/* One zero among the values stands for all that are not stored. */
static void run_sparse_column(fn_quantiles_job *job, worker *w, int64_t column) {
    const fn_quantile_kernels *kernels = job->kernels->quantiles;
    const fn_sparse *m = job->matrix;
    const int64_t size = fn_real_size(job);
    const int64_t stored = fn_start(m, column + 1) - fn_start(m, column);
    const int64_t zeros = job->wanted.skips_implicit_zeros ? 0 : m->rows - stored;
    const fn_slice_piece piece = {(char *)m->values + fn_start(m, column) * size, stored, NULL,
                                  NULL};
    bool has_nan = false;
    const int64_t count = kernels->collect(w->values, &piece, &has_nan);
    if (fn_store_if_undefined(job, column, count + zeros, has_nan)) return;
    fn_list_ranks(&w->list, job, count + zeros, 0, job->wanted.count);
    if (zeros) {
        fn_filter at_zero = {.candidates = w->spare};
        kernels->filter(&at_zero, w->values, count, (fn_prefetched){(uintptr_t)w->values, 1});
        memset(w->values + count * size, 0, size);
        for (int64_t *rank = w->list.ranks; rank < w->list.ranks + w->list.count; rank++)
            if (*rank > at_zero.below) *rank = fn_max(*rank - zeros + 1, at_zero.below);
    }
    select_listed(job, w, column, w->values, count + (zeros > 0));
}

static void run_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w;
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t unit; fn_next_unit(&reader, &unit);)
        (job->view ? run_block : run_sparse_column)(job, &w, unit * job->block);
}

static void run(fn_quantiles_job *job, const fn_call *call) {
    fn_share_units(job, call, run_task, fn_divide_up(job->slices, job->block));
}

const fn_quantile_method fn_by_selection = {plan, NULL, run};
