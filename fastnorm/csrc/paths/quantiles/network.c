/* The method for short slices. They are the columns of the view's matrices, and a sorting network
 * takes one in each lane. Each quantile is then read from two rows of the sorted tile. */
#include <math.h>

#include "method.h"

typedef struct {
    fn_stage stage;
    fn_sorted_columns tile; /* with its scratch set */
    /* For each column of a tile. */
    double *centres, *counts, *nan_counts, *lower, *upper, *weights;
} worker;

static int64_t matrix_columns(const fn_view *view) {
    return view->axes[0].reduced ? 1 : view->axes[0].extent;
}

static int64_t tiles_across(const fn_quantiles_job *job) {
    return fn_divide_up(matrix_columns(job->view), job->block);
}

static int64_t count_tiles(const fn_quantiles_job *job) {
    return job->slices / matrix_columns(job->view) * tiles_across(job);
}

static void lay_out_worker(worker *w, const fn_quantiles_job *job, fn_scratch *scratch) {
    const int64_t width = fn_round_up(job->block, FN_PADDING);
    fn_sorted_columns *t = &w->tile;
    fn_lay_out_block_stage(&w->stage, job, scratch);
    /* A walk down the columns would find a power of two in few sets of the cache. */
    t->pitch = width * fn_real_size(job) | FN_CACHE_LINE;
    t->sorted = fn_carve(scratch, fn_network_rows(job->length) * t->pitch);
    t->counts = fn_carve(scratch, t->pitch);
    t->nan_counts = fn_carve(scratch, t->pitch);
    double **const arrays[] = {&w->centres, &w->counts, &w->nan_counts,
                               &w->lower,   &w->upper,  &w->weights};
    for (int i = 0; i < 6; i++) *arrays[i] = FN_CARVE(scratch, double, width + FN_PADDING);
}

static int64_t plan(fn_quantiles_job *job, fn_call *call) {
    const int64_t rows = fn_network_rows(job->length);
    const int64_t row_bytes = fn_max(FN_NETWORK_TILE_BYTES / rows, FN_NETWORK_ROW_BYTES);
    job->piece = job->length;
    job->block =
        fn_even_piece(matrix_columns(job->view), row_bytes / fn_real_size(job), FN_PADDING);
    job->tasks.count = fn_quantile_tasks(call, count_tiles(job), job->slices * rows);
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    return measured.bytes;
}

/* Where no column lacks a value, all have their quantile in the same rows. */
static void read_rows(const fn_quantiles_job *job, worker *w, double q) {
    const fn_sorted_columns *t = &w->tile;
    const fn_kernels *f64 = &job->target->f64->data;
    const fastnorm_type real = job->kernels->real;
    const fn_rank_pair pair = fn_ranks_of(q, job->length, job->wanted.method);
    f64->gather(w->lower, t->sorted + pair.lower * t->pitch, fn_real_size(job), real, t->width);
    f64->gather(w->upper, t->sorted + pair.upper * t->pitch, fn_real_size(job), real, t->width);
    f64->gather(w->weights, (const char *)&pair.weight, 0, FASTNORM_F64, t->width);
}

/* Sets `counts`, with 0 for a column that NaN spoils. */
static void read_counts(fn_quantiles_job *job, worker *w) {
    const fn_sorted_columns *t = &w->tile;
    const fn_kernels *f64 = &job->target->f64->data;
    f64->gather(w->counts, t->counts, fn_real_size(job), job->kernels->real, t->width);
    f64->gather(w->nan_counts, t->nan_counts, fn_real_size(job), job->kernels->real, t->width);
    const bool omits_nan = job->wanted.omits_nan;
    bool has_empty = false;
    for (int64_t i = 0; i < t->width; i++) {
        if (!omits_nan && w->nan_counts[i] > 0)
            w->counts[i] = 0;
        else
            has_empty |= w->counts[i] < 1;
    }
    if (has_empty) job->has_empty_slice = true;
}

FN_INLINE double sorted_value(const fn_sorted_columns *t, bool is_f32, int64_t row,
                              int64_t column) {
    const void *values = t->sorted + row * t->pitch;
    return is_f32 ? ((const float *)values)[column] : ((const double *)values)[column];
}

static void read_each_column(const fn_quantiles_job *job, const worker *w, double q) {
    const fn_sorted_columns *t = &w->tile;
    const bool is_f32 = job->kernels->real == FASTNORM_F32;
    const int32_t method = job->wanted.method;
    for (int64_t i = 0; i < t->width; i++) {
        const int64_t count = (int64_t)w->counts[i];
        const fn_rank_pair pair = fn_ranks_of(q, fn_max(count, 1), method);
        w->lower[i] = count ? sorted_value(t, is_f32, pair.lower, i) : NAN;
        w->upper[i] = sorted_value(t, is_f32, pair.upper, i);
        w->weights[i] = pair.weight;
    }
}

static void run_tile(fn_quantiles_job *job, worker *w, int64_t index) {
    const fn_view *view = job->view;
    const int64_t columns = matrix_columns(view);
    const int64_t first = fn_next_digit(&index, tiles_across(job)) * job->block;
    const int64_t at = index * columns * job->length + first;
    const fn_block block = {.view = view,
                            .f64 = job->target->f64,
                            .slices = fn_min(job->block, columns - first),
                            .offset[FN_SLICE] = index * columns + first};
    fn_sorted_columns *t = &w->tile;
    t->width = block.slices;
    t->x = fn_stage_in(&w->stage, FN_X, fn_rows_at(view, FN_X, at, columns), job->kernels->real,
                       t->rows, t->width);
    if (fn_has(view, FN_WHERE))
        t->where = fn_stage_repeated(&w->stage, FN_WHERE, fn_rows_at(view, FN_WHERE, at, columns),
                                     FASTNORM_BOOL, t->rows, t->width);
    if (t->centres) fn_read_slices(&block, w->centres, fn_doubles(job->wanted.centres));
    const bool is_full = job->kernels->quantiles->sort_columns(t);
    if (!is_full) read_counts(job, w);
    const int64_t size = fn_type_size(job->wanted.type);
    for (const fn_level *level = job->levels; level < job->levels + job->wanted.count; level++) {
        char *const row = (char *)job->wanted.result + level->row * job->slices * size;
        if (is_full)
            read_rows(job, w, level->q);
        else
            read_each_column(job, w, level->q);
        fn_interpolate(job, w->lower, w->upper, w->weights, t->width);
        fn_write_slices(&block, (fn_per_slice){row, size, job->wanted.type}, w->lower);
    }
}

static void run_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w = {.tile = {.rows = job->length, .ahead = FN_NETWORK_ROW_BYTES}};
    lay_out_worker(&w, job, &scratch);
    if (job->wanted.centres) w.tile.centres = w.centres;
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t tile; fn_next_unit(&reader, &tile);) run_tile(job, &w, tile);
}

static void run(fn_quantiles_job *job, const fn_call *call) {
    fn_share_units(job, call, run_task, count_tiles(job));
}

const fn_quantile_method fn_by_network = {plan, NULL, run};
