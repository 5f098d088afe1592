/* Plans a tiled job: its tiles, its kernels, its tasks, and what it does about the caches. */
#include "tiled.h"

#include "../../core/cache_policy.h"
#include "worker.h"

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->norm || work->passes;
}

/* In elements. Each slice also costs something, however short it is. */
static int64_t cost_of(const fn_view *view) {
    const int64_t slices = fn_min(view->slices, FN_PARALLEL_ELEMENTS * FN_MAX_THREADS);
    return view->slices * view->length + slices * FN_ELEMENTS_PER_SLICE;
}

/* A block that is a narrow strip of columns defeats the processor's own prefetcher. */
static fn_cache_policy choose_cache_policy(const fn_tiled_job *job) {
    const fn_view *view = job->view;
    const fn_tiling *tiling = &job->tiling;
    const fn_cache_policy usual = fn_choose_cache_policy(
        job->target, &view->arrays, view->slices * view->length, job->tasks.count);
    const int64_t row_bytes =
        fn_most_segments(tiling) * fn_type_size(view->arrays.array[FN_X]->type);
    const bool is_strip =
        !tiling->by_row && tiling->across_pieces > 1 && row_bytes < FN_WIDE_ROW_BYTES;
    return is_strip && usual != FN_STREAM ? FN_PREFETCH_ALL : usual;
}

/* While a task stores one block, it may sum or prefetch its next one. */
static void plan_pipelining(fn_tiled_job *job) {
    const fn_tiling *tiling = &job->tiling;
    const fn_passes *passes = &job->passes;
    const bool has_next_block =
        !job->phased && tiling->blocks > 1 && (passes->measures || passes->sums_gradients);
    const bool can_overlap =
        passes->stores == FN_STORES_DX
            ? passes->sums_gradients
            : passes->stores == FN_STORES_Y && passes->measures == FN_HAS_MOMENTS;
    const bool is_small = tiling->across_piece * job->view->length <= FN_PREFETCHED_BLOCK;
    const bool next_is_adjacent = tiling->block_stride == 1 || tiling->chunks == tiling->blocks;
    job->overlaps = has_next_block && tiling->by_row && !tiling->elementwise && can_overlap;
    job->next_block_bytes =
        has_next_block && is_small && next_is_adjacent && !(job->view->strided & 1 << FN_X)
            ? tiling->across_piece * tiling->across.stride[FN_X]
            : 0;
}

/* It pays for smooth activations only. It cannot be done in place, since a retry needs x and dy. */
static bool can_save_activation_gradient(const fn_tiled_job *job) {
    const fastnorm_array *const *a = job->view->arrays.array;
    const fn_passes *passes = &job->passes;
    const int32_t function = passes->transform.function;
    if (!passes->sums_gradients || passes->stores != FN_STORES_DX ||
        passes->transform.dx_term != FN_DX_BY_DEVIATION || function == FASTNORM_IDENTITY ||
        function == FASTNORM_RELU || function == FASTNORM_LEAKY_RELU || job->view->strided)
        return false;
    const fastnorm_type real = job->kernels->real;
    return a[FN_X]->type == real && a[FN_DY]->type == real && a[FN_Y]->type == real &&
           a[FN_Y]->data != a[FN_X]->data && a[FN_Y]->data != a[FN_DY]->data;
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_tiled_job *job = state;
    fn_view *view = work->view;
    fn_tiling *tiling = &job->tiling;
    job->view = view;
    job->passes =
        work->passes ? *work->passes : fn_passes_of_norm(work->norm, view, &call->options);
    job->target = call->target;
    job->f32 = &call->target->f32->data;
    job->f64 = &call->target->f64->data;
    job->statistics = &call->target->f64->statistics;
    job->kernels = !job->passes.in_float64 && fn_fits_f32(view) ? job->f32 : job->f64;

    fn_plan_tiling(tiling, view, fn_task_count(call, FN_MAX_THREADS, cost_of(view)));
    fn_plan_gradients(&job->gradients, call->target, view, job->kernels == job->f32);
    job->gradients.copies = tiling->chunk_copies * tiling->part_copies;
    const int32_t tasks = fn_task_count(call, tiling->chunks * tiling->parts, cost_of(view));
    job->tasks.count = tasks;
    /* Tasks share blocks only if whole chunks would load them unevenly. */
    job->phased = tasks > 1 && tiling->parts > 1 && tiling->chunks < FN_CHUNKS_PER_TASK * tasks &&
                  tiling->chunks % tasks;

    job->cache_policy = choose_cache_policy(job);
    job->saves_activation_gradient = can_save_activation_gradient(job);
    plan_pipelining(job);
    fn_size_tile_scratch(job);
}

const fn_path fn_tiled_path = {"tiled", accepts, plan, fn_lay_out_schedule, fn_run_schedule};
