/* What a job settles before it runs: its plan, its kernels, its tasks, and how they go about it. */
#include "tiled.h"

#include "../../core/cache_policy.h"
#include "../../runtime/threads.h"

/* Counted in elements. */
static int64_t work_of(const fn_view *view) {
    const int64_t slices = fn_min(view->slices, FN_PARALLEL_ELEMENTS * FN_MAX_THREADS);
    return view->slices * view->length + slices * FN_ELEMENTS_PER_SLICE;
}

static int64_t most_cells(const fn_plan *plan) {
    return plan->splices * plan->across_piece * plan->inner_piece;
}

static void size_scratch(const fn_call *call, fn_job *job) {
    const fn_plan *plan = &job->plan;
    job->slice_pitch = fn_round_up(plan->across_piece, 8) + FN_SPARE;
    job->cell_pitch = fn_round_up(most_cells(plan), 8) + FN_SPARE;
    job->sums_pitch =
        fn_max(job->cell_pitch, plan->crossed * fn_round_up(plan->along_piece, 8) + FN_SPARE);
    const int64_t tile = most_cells(plan) * plan->along_piece;
    const int64_t staged =
        fn_min(tile, plan->by_row && !plan->crossed ? FN_LONGEST_TILE_ROW : FN_STAGED_TILE);
    job->stage = fn_plan_stage(call->target, &job->view.arrays, &job->view, staged, staged);
}

static fn_traffic choose_traffic(const fn_call *call, const fn_job *job) {
    const fn_view *view = &job->view;
    const fn_plan *plan = &job->plan;
    const fn_traffic usual =
        fn_choose_traffic(call->target, &view->arrays, view->slices * view->length, job->tasks);
    const int64_t row_bytes = most_cells(plan) * fn_type_size(view->arrays.array[FN_X]->type);
    const bool is_strip =
        !plan->by_row && plan->across_pieces > 1 && row_bytes < FN_FORESEEN_ROW_BYTES;
    return is_strip && usual != FN_STREAM ? FN_FETCH_ALL : usual;
}

/* What a task does about its next block while it stores this one. */
static void plan_turns(fn_job *job) {
    const fn_plan *plan = &job->plan;
    const fn_recipe *r = &job->recipe;
    const bool has_turns = !job->phased && plan->blocks > 1 && (r->measures || r->sums_gradients);
    const bool sweeps_agree = r->emits == FN_EMITS_DX
                                  ? r->sums_gradients
                                  : r->emits == FN_EMITS_Y && r->measures == FN_HAS_MOMENTS;
    const bool is_small = plan->across_piece * job->view.length <= FN_FETCHED_BLOCK;
    const bool goes_across = plan->strands == 1 || plan->shards == plan->blocks;
    job->overlaps = has_turns && plan->by_row && !plan->crossed && sweeps_agree;
    job->next = has_turns && is_small && goes_across && !(job->view.sourced & 1 << FN_X)
                    ? plan->across_piece * plan->across.stride[FN_X]
                    : 0;
}

/* Not in place: a slice that float32 cannot take needs x and dy again. */
static bool can_keep_upstream(const fn_job *job) {
    const fastnorm_array *const *a = job->view.arrays.array;
    const fn_recipe *r = &job->recipe;
    if (!r->sums_gradients || r->emits != FN_EMITS_DX || r->formula.feedback != FN_BY_DEVIATION ||
        r->formula.curve == FASTNORM_IDENTITY || r->formula.curve == FASTNORM_RELU ||
        r->formula.curve == FASTNORM_LEAKY_RELU || job->view.sourced)
        return false;
    const fastnorm_type real = job->kernels->real;
    return a[FN_X]->type == real && a[FN_DY]->type == real && a[FN_Y]->type == real &&
           a[FN_Y]->data != a[FN_X]->data && a[FN_Y]->data != a[FN_DY]->data;
}

int64_t fn_prepare(fn_call *call, fn_job *job) {
    fn_view *view = &job->view;
    const fn_plan *plan = &job->plan;
    fn_make_plan(&job->plan, view, fn_task_count(call, FN_MAX_THREADS, work_of(view)));
    job->narrow = &call->target->narrow->panels;
    job->wide = &call->target->wide->panels;
    job->slices = &call->target->wide->slices;
    job->kernels = !job->recipe.in_float64 && fn_is_narrow(view) ? job->narrow : job->wide;
    job->copies = fn_lay_out_copies(call->target, &view->arrays, job->kernels == job->narrow);
    job->tasks = fn_task_count(call, plan->shards * plan->parts, work_of(view));
    job->phased = job->tasks > 1 && plan->parts > 1 &&
                  plan->shards < FN_FUSED_SHARDS * job->tasks && plan->shards % job->tasks;
    job->traffic = choose_traffic(call, job);
    job->keeps_upstream = can_keep_upstream(job);
    size_scratch(call, job), plan_turns(job);
    return fn_workspace_bytes(job);
}

void fn_execute(fn_call *call, fn_job *job) {
    if (fn_reserve(call, fn_prepare(call, job))) fn_run(call, job, call->workspace);
}
