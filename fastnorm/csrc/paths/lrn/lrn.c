/* Local response norm. It has no slices to measure, so it cuts its own tiles: all channels of a
 * few positions. */
#include <inttypes.h>
#include <math.h>

#include "../../api/norm.h"
#include "../../core/cache_policy.h"
#include "../../core/queue.h"
#include "../tiled/staged.h"
#include "thresholds.h"

typedef struct {
    fn_view view;
    fn_axis channels, positions; /* taken out of the view */
    fn_lrn_tile tile;            /* what all tiles share */
    const fn_kernels *kernels, *f64;
    int64_t piece, pieces, tiles; /* positions in a tile; tiles along that axis; tiles in all */
    int32_t tasks;
    fn_stage stage;
    fn_queue queue;
    char *scratch;
} lrn_job;

static bool check_window(fn_call *call, const fastnorm_window *w) {
    if (!fn_require(call, w, "window")) return false;
    if (w->before < 0 || w->after < 0)
        return fn_fail(call, FASTNORM_ERROR_VALUE,
                       "the window must not be negative, got (%" PRId64 ", %" PRId64 ")", w->before,
                       w->after);
    return fn_check_not_negative(call, w->scale, "alpha") &&
           fn_check_not_negative(call, w->k, "k") &&
           (isfinite(w->beta) ||
            fn_fail(call, FASTNORM_ERROR_VALUE, "beta must be finite, got %g", w->beta));
}

/* The largest square that keeps base^(beta + 1) within 2^+-60; 0 if float32 will not do at all. */
static double square_limit(const fastnorm_window *w) {
    const double largest_base = ldexp(1, (int)(60 / (fabs(w->beta) + 1)));
    const double taps = (double)(w->before + w->after + 1);
    if (fabs(w->beta) > 2 || w->k > largest_base || w->k < 1 / largest_base) return 0;
    if (w->scale < 0x1p-40 || w->scale > 0x1p30) return 0;
    return largest_base / (w->scale * taps);
}

/* A task's scratch, after its stage: the kernel's buffers, then a tile in float64, then a bool for
 * each position. The last two are for positions that float32 cannot take. */
static int64_t buffer_bytes(const lrn_job *job) {
    return FN_LRN_BUFFERS * job->tile.capacity * (int64_t)sizeof(double);
}
static int64_t f64_tile_bytes(const lrn_job *job) {
    const int64_t elements = job->kernels == job->f64 ? 0 : job->piece * job->channels.extent;
    return fn_round_up(elements, 8) * (int64_t)sizeof(double);
}
static int64_t task_bytes(const lrn_job *job) {
    return job->stage.bytes + buffer_bytes(job) + f64_tile_bytes(job) + fn_round_up(job->piece, 64);
}

static void plan(fn_call *call, lrn_job *job, const fastnorm_window *window, bool backward) {
    fn_view *view = &job->view;
    fn_lrn_tile *p = &job->tile;
    fn_view_simplify(view);
    p->by_row = view->axes[0].reduced;
    fn_view_take(view, fn_view_find(view, 0, true), &job->channels);
    fn_view_take(view, fn_view_find(view, 0, false), &job->positions);
    const int64_t channels = job->channels.extent;
    const int64_t positions = fn_max(job->positions.extent, 1);
    p->period = p->by_row && channels < FN_LRN_SHORT_RUN ? channels : 0;
    p->window = *window;
    p->backward = backward;
    p->window.before = fn_min(window->before, channels - 1);
    p->window.after = fn_min(window->after, channels - 1);
    p->square_limit = square_limit(&p->window);
    const int64_t reach = fn_max(p->window.before, p->window.after);
    const int64_t padded = channels + 2 * reach;
    int64_t strip = fn_min(fn_max(FN_LRN_COLUMN_TILE / padded, 16), FN_LRN_WIDEST_STRIP);
    job->piece = p->by_row ? fn_even_piece(positions, fn_divide_up(FN_LRN_ROW_TILE, padded), 4)
                           : fn_even_piece(positions, strip, 16);
    job->pieces = fn_divide_up(positions, job->piece);
    job->tiles = view->length ? view->slices / positions * job->pieces : 0;
    const int64_t rows = p->by_row ? job->piece : padded;
    const int64_t width = p->by_row ? padded : job->piece;
    p->capacity = fn_round_up(rows * (width + FN_PADDING) + reach + 5 * FN_PADDING, 16);
    p->ahead = job->piece * job->positions.stride[FN_X];
    job->stage = fn_plan_stage(call->target, &view->arrays, view, job->piece * channels,
                               job->piece * channels);
    job->f64 = &call->target->f64->data;
    job->kernels = fn_fits_f32(view) && p->square_limit ? &call->target->f32->data : job->f64;
    job->tasks = fn_task_count(call, job->tiles, view->slices * view->length);
    const fn_cache_policy cache_policy = fn_choose_cache_policy(
        call->target, &view->arrays, view->slices * view->length, job->tasks);
    p->prefetches_y = cache_policy == FN_PREFETCH_ALL || cache_policy == FN_STREAM;
}

static fn_matrix as_reals(const fn_kernels *kernels, const fn_stage *stage, const fn_lrn_tile *p,
                          fn_matrix m, int buffer) {
    if (m.type == kernels->real) return m;
    const fn_matrix reals = fn_adjoining(fn_buffer(stage, buffer), p->width, kernels->real);
    fn_to_reals(kernels, reals, m, p->rows, p->width);
    return reals;
}

/* False, with nothing stored, if some positions need the wide kernel. */
static bool run_kernel(const fn_kernels *kernels, const fn_stage *stage, fn_lrn_tile p,
                       fn_matrix y) {
    if (p.x.type != kernels->real) p.ahead = 0;
    p.x = as_reals(kernels, stage, &p, p.x, FN_REAL_X);
    if (p.backward) p.dy = as_reals(kernels, stage, &p, p.dy, FN_REAL_OTHER);
    const bool converts = y.type != kernels->real;
    p.y = converts ? fn_adjoining(fn_buffer(stage, FN_REAL_X), p.width, kernels->real) : y;
    if (!kernels->lrn(&p)) return false;
    if (converts) fn_from_reals(kernels, y, p.y, p.rows, p.width);
    return true;
}

/* Runs the tile in both precisions. Only the positions that need float64 take its results, so that
 * none changes the bits of another. It comes first, since y may be x. */
static void run_in_both_precisions(const lrn_job *job, const fn_stage *stage, fn_lrn_tile p,
                                   fn_matrix y, int64_t positions) {
    const int64_t channels = job->channels.extent;
    const fn_matrix f64_y = fn_adjoining(p.scratch + buffer_bytes(job), p.width, FASTNORM_F64);
    run_kernel(job->f64, stage, p, f64_y);
    p.square_limit = INFINITY;
    run_kernel(job->kernels, stage, p, y);
    for (int64_t first = 0, end; first < positions; first = end + 1) {
        for (end = first; end < positions && p.exceeds_limit[end];) end++;
        if (end == first) continue;
        /* A position is a column, a row, or one of the runs of channels in a single row. */
        const bool is_row = p.by_row && p.width == channels;
        const int64_t columns = p.by_row ? channels : 1;
        fn_matrix to = y;
        fn_matrix from = f64_y;
        to.data += first * (is_row ? to.stride : columns * fn_type_size(to.type));
        from.data += first * columns * fn_type_size(from.type);
        fn_from_reals(job->f64, to, from, is_row ? end - first : p.rows,
                      is_row ? channels : (end - first) * columns);
    }
}

static void run_tile(const lrn_job *job, const fn_stage *stage, fn_lrn_tile p,
                     const int64_t *offset, int64_t start, int64_t count) {
    const fn_axis *rows = p.by_row ? &job->positions : &job->channels;
    fn_matrix m[FN_Y + 1];
    for (int k = FN_X; k <= FN_Y; k++)
        m[k] = fn_matrix_in(&job->view.arrays, &job->view, k,
                            offset[k] + start * job->positions.stride[k], rows->stride[k]);
    p.rows = p.by_row ? count : job->channels.extent;
    p.width = p.by_row ? job->channels.extent : count;
    if (p.period && fn_continues(&job->positions, &job->channels, p.period, FN_DATA_OPERANDS)) {
        p.width *= count;
        p.rows = 1;
    }
    p.x = m[FN_X];
    p.dy = m[FN_DY];
    if (p.x.strided) p.ahead = 0;
    if (!fn_resolve(&p.x, p.rows, p.width))
        p.x = fn_bring(stage->copies, &p.x, p.rows, p.width, fn_buffer(stage, FN_X));
    if (p.backward && !fn_resolve(&p.dy, p.rows, p.width))
        p.dy = fn_bring(stage->copies, &p.dy, p.rows, p.width, fn_buffer(stage, FN_DY));
    const bool sends = !fn_resolve(&m[FN_Y], p.rows, p.width);
    const fn_matrix y =
        sends ? fn_adjoining(fn_buffer(stage, FN_Y), p.width, m[FN_Y].type) : m[FN_Y];
    if (!run_kernel(job->kernels, stage, p, y)) run_in_both_precisions(job, stage, p, y, count);
    if (sends) fn_send(stage->copies, &m[FN_Y], p.rows, p.width, y.data);
}

static void run_tiles(void *shared, int32_t task) {
    const lrn_job *job = shared;
    fn_lrn_tile p = job->tile;
    fn_stage stage = job->stage;
    stage.scratch = job->scratch + task * task_bytes(job);
    p.scratch = stage.scratch + stage.bytes;
    p.exceeds_limit = (bool *)(p.scratch + buffer_bytes(job) + f64_tile_bytes(job));
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t tile; fn_next_unit(&reader, &tile);) {
        int64_t offset[FN_OPERANDS] = {0};
        fn_advance(offset, &job->view, false, tile / job->pieces);
        const int64_t start = tile % job->pieces * job->piece;
        run_tile(job, &stage, p, offset, start, fn_min(job->piece, job->positions.extent - start));
    }
}

static fastnorm_status respond(fn_norm norm, const fastnorm_window *window,
                               const fastnorm_options *options) {
    fn_call call;
    lrn_job job;
    int32_t channel_axis;
    if (fn_begin(&call, options, FN_TAKES_NONE) && check_window(&call, window) &&
        fn_find_channel_axis(&call, norm.arrays.array[FN_X], 2, &channel_axis) &&
        fn_view_norm(&call, &job.view, &norm, FASTNORM_AXIS(channel_axis))) {
        plan(&call, &job, window, norm.backward);
        if (fn_reserve(&call, job.tasks * (task_bytes(&job) + (int64_t)sizeof(fn_cursor)))) {
            job.queue = fn_new_queue((fn_cursor *)call.workspace, job.tasks, job.tiles, false);
            job.scratch = (char *)(job.queue.cursors + job.tasks);
            fn_run_tasks(&call, run_tiles, &job, job.tasks);
        }
    }
    return fn_end(&call);
}

fastnorm_status fastnorm_local_response_norm(const fastnorm_array *x, const fastnorm_window *window,
                                             const fastnorm_array *y,
                                             const fastnorm_options *options) {
    return respond(fn_forward(x, NULL, NULL, 0, y, NULL), window, options);
}

fastnorm_status fastnorm_local_response_norm_backward(const fastnorm_array *dy,
                                                      const fastnorm_array *x,
                                                      const fastnorm_window *window,
                                                      const fastnorm_array *dx,
                                                      const fastnorm_options *options) {
    return respond(fn_backward(dy, x, NULL, NULL, 0, NULL, dx, NULL, NULL), window, options);
}
