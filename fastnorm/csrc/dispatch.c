/* The list of paths. The first that accepts a piece of work takes it. */
#include "dispatch.h"

const fn_path *const fn_paths[] = {
    &fn_rows_path,        /* norms, scalings and statistics over rows of adjacent elements */
    &fn_short_path,       /* the same over short slices */
    &fn_elementwise_path, /* known statistics that few elements share */
    &fn_softmax_path,     /* softmax over any axes */
    &fn_lrn_path,         /* local response norm */
    &fn_pixels_path,      /* images of interleaved bytes, to planes of floats */
    &fn_quantiles_path,   /* quantiles over any axes, and of sparse columns */
    &fn_nonlinear_path,   /* the quantile and power transforms of a table */
    &fn_windows_path,     /* moving windows along one axis */
    &fn_sparse_path,      /* all other work on sparse matrices */
    &fn_tiled_path,       /* every other norm, statistic and scaling */
    NULL,
};

int64_t fn_plan_work(fn_plan *plan, fn_call *call, const fn_work *work) {
    if (work->view) fn_view_simplify(work->view);
    const fn_path *const *path = fn_paths;
    while (*path && !(*path)->accepts(call, work)) path++;
    plan->path = *path;
    if (!plan->path) return 0;
    fn_scratch measured = {0};
    plan->path->plan(&plan->job, call, work);
    plan->path->lay_out(&plan->job, &measured);
    return measured.bytes;
}

void fn_run_plan(fn_plan *plan, fn_call *call, char *workspace) {
    plan->path->lay_out(&plan->job, &(fn_scratch){workspace, 0});
    plan->path->run(&plan->job, call);
}

void fn_dispatch(fn_call *call, const fn_work *work) {
    fn_plan plan;
    const int64_t bytes = fn_plan_work(&plan, call, work);
    FN_ASSERT(plan.path);
    /* A call can be so short that malloc would show. */
    const bool is_on_stack = bytes <= FN_STACK_SCRATCH_BYTES && !call->options.workspace &&
                             !call->options.workspace_query;
    _Alignas(FN_CACHE_LINE) char stack[is_on_stack && bytes ? bytes : 1];
    if (!is_on_stack && !fn_reserve_workspace(call, bytes)) return;
    plan.path->lay_out(&plan.job, &(fn_scratch){is_on_stack ? stack : call->workspace, 0});
    plan.path->run(&plan.job, call);
}
