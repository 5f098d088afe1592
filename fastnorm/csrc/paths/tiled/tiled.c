/* What a job settles before it runs: its plan, its kernels, its tasks, and how they go about it. */
#include "tiled.h"

#include "../../core/cache_policy.h"
#include "../../runtime/threads.h"

/* Counted in elements. */
static int64_t work_of(const fn_view *view) {
    const int64_t slices = fn_min(view->slices, FN_PARALLEL_ELEMENTS * FN_MAX_THREADS);
    return view->slices * view->length + slices * FN_ELEMENTS_PER_SLICE;
}

static int64_t most_segments(const fn_plan *plan) {
    return plan->concatenated * plan->across_piece * plan->inner_piece;
}

static void size_scratch(const fn_call *call, fn_job *job) {
    const fn_plan *plan = &job->plan;
    job->slice_pitch = fn_round_up(plan->across_piece, 8) + FN_PADDING;
    job->segment_pitch = fn_round_up(most_segments(plan), 8) + FN_PADDING;
    job->sums_pitch = fn_max(job->segment_pitch,
                             plan->elementwise * fn_round_up(plan->along_piece, 8) + FN_PADDING);
    const int64_t place = most_segments(plan) * plan->along_piece;
    const int64_t staged =
        fn_min(place, plan->by_row && !plan->elementwise ? FN_LONGEST_TILE_ROW : FN_STAGED_TILE);
    job->stage = fn_plan_stage(call->target, &job->view.arrays, &job->view, staged, staged);
}

static fn_cache_policy choose_traffic(const fn_call *call, const fn_job *job) {
    const fn_view *view = &job->view;
    const fn_plan *plan = &job->plan;
    const fn_cache_policy usual = fn_choose_cache_policy(call->target, &view->arrays,
                                                         view->slices * view->length, job->tasks);
    const int64_t row_bytes = most_segments(plan) * fn_type_size(view->arrays.array[FN_X]->type);
    const bool is_strip =
        !plan->by_row && plan->across_pieces > 1 && row_bytes < FN_FORESEEN_ROW_BYTES;
    return is_strip && usual != FN_STREAM ? FN_PREFETCH_ALL : usual;
}

/* What a task does about its next block while it stores this one. */
static void plan_turns(fn_job *job) {
    const fn_plan *plan = &job->plan;
    const fn_passes *r = &job->passes;
    const bool has_turns = !job->phased && plan->blocks > 1 && (r->measures || r->sums_gradients);
    const bool sweeps_agree = r->emits == FN_EMITS_DX
                                  ? r->sums_gradients
                                  : r->emits == FN_EMITS_Y && r->measures == FN_HAS_MOMENTS;
    const bool is_small = plan->across_piece * job->view.length <= FN_PREFETCHED_BLOCK;
    const bool goes_across = plan->strands == 1 || plan->chunks == plan->blocks;
    job->overlaps = has_turns && plan->by_row && !plan->elementwise && sweeps_agree;
    job->next = has_turns && is_small && goes_across && !(job->view.strided & 1 << FN_X)
                    ? plan->across_piece * plan->across.stride[FN_X]
                    : 0;
}

/* Not in place: a slice that float32 cannot take needs x and dy again. */
static bool can_keep_upstream(const fn_job *job) {
    const fastnorm_array *const *a = job->view.arrays.array;
    const fn_passes *r = &job->passes;
    if (!r->sums_gradients || r->emits != FN_EMITS_DX ||
        r->transform.dx_term != FN_DX_BY_DEVIATION || r->transform.function == FASTNORM_IDENTITY ||
        r->transform.function == FASTNORM_RELU || r->transform.function == FASTNORM_LEAKY_RELU ||
        job->view.strided)
        return false;
    const fastnorm_type real = job->kernels->real;
    return a[FN_X]->type == real && a[FN_DY]->type == real && a[FN_Y]->type == real &&
           a[FN_Y]->data != a[FN_X]->data && a[FN_Y]->data != a[FN_DY]->data;
}

int64_t fn_prepare(fn_call *call, fn_job *job) {
    fn_view *view = &job->view;
    const fn_plan *plan = &job->plan;
    fn_make_plan(&job->plan, view, fn_task_count(call, FN_MAX_THREADS, work_of(view)));
    job->f32 = &call->target->f32->data;
    job->f64 = &call->target->f64->data;
    job->slices = &call->target->f64->slices;
    job->kernels = !job->passes.in_float64 && fn_fits_f32(view) ? job->f32 : job->f64;
    job->copies = fn_lay_out_copies(call->target, &view->arrays, job->kernels == job->f32);
    job->tasks = fn_task_count(call, plan->chunks * plan->parts, work_of(view));
    job->phased = job->tasks > 1 && plan->parts > 1 &&
                  plan->chunks < FN_FUSED_CHUNKS * job->tasks && plan->chunks % job->tasks;
    job->cache_policy = choose_traffic(call, job);
    job->saves_activation_gradient = can_keep_upstream(job);
    size_scratch(call, job);
    plan_turns(job);
    return fn_workspace_bytes(job);
}

void fn_execute(fn_call *call, fn_job *job) {
    if (fn_reserve(call, fn_prepare(call, job))) fn_run(call, job, call->workspace);
}
