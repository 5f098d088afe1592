/* Chooses a method for the quantiles, puts them in order, and runs it. */
#include "method.h"

static const fn_kernels *choose_kernels(const fn_call *call, const fn_work *work) {
    /* Float32 cannot hold the distances from a centre. */
    const bool f32 = work->view
                         ? fn_holds_f32(work->view->arrays.array[FN_X]) && !work->quantiles->centres
                         : work->matrix->has_float32;
    return &(f32 ? call->target->f32 : call->target->f64)->data;
}

/* The network sorts whole slices, so it gains on selection with each further quantile. The longer
 * they are, the more of its lanes must be in use. */
fn_arrangement fn_arrangement_for_quantiles(const fn_view *view, const fn_quantiles *wanted) {
    if (wanted->histograms || wanted->counted) return FN_ALWAYS_AS_ROWS;
    const int64_t longest = FN_NETWORK_LENGTH * (1 + fn_min(wanted->count / 3, 3));
    const bool suits_network =
        view->length <= longest && view->length <= FN_NETWORK_LENGTH_PER_SLICE * view->slices;
    return suits_network ? FN_AS_COLUMNS : FN_AS_ROWS;
}

/* Brackets compare each element twice for each quantile. A histogram costs the same for any number.
 */
static bool suits_histogram(const fn_quantiles_job *job) {
    const int64_t size = fn_element_size(job->view, FN_X);
    const int64_t count = job->wanted.count;
    return size <= 2 && !job->wanted.centres && count >= FN_FEWEST_HISTOGRAM_QUANTILES &&
           job->length >= ((int64_t)FN_ELEMENTS_PER_BIN << 8 * size) / count;
}

static const fn_quantile_method *choose_method(const fn_quantiles_job *job) {
    if (job->matrix) return &fn_by_selection;
    if (job->wanted.histograms || job->wanted.counted) return &fn_by_histogram;
    if (job->view->arrangement == FN_AS_COLUMNS) return &fn_by_network;
    if (job->length <= FN_LONGEST_COPIED_SLICE) return &fn_by_selection;
    return suits_histogram(job) ? &fn_by_histogram : &fn_by_brackets;
}

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->quantiles;
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_quantiles_job *job = state;
    const fn_view *view = work->view;
    *job = (fn_quantiles_job){.wanted = *work->quantiles,
                              .view = view,
                              .matrix = work->matrix,
                              .slices = view ? view->slices : work->matrix->columns,
                              .length = view ? view->length : fn_longest_segment(work->matrix),
                              .target = call->target,
                              .kernels = choose_kernels(call, work)};
    const bool wants_nothing = !job->wanted.count && !job->wanted.counted;
    if (!job->slices || wants_nothing || (view && !view->length)) return;
    job->method = choose_method(job);
    job->tasks.bytes_each = job->method->plan(job, call);
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_quantiles_job *job = state;
    job->levels = FN_CARVE(scratch, fn_level, job->wanted.count);
    fn_lay_out_tasks(&job->tasks, scratch);
    if (job->method && job->method->lay_out) job->method->lay_out(job, scratch);
}

static void sift_down(fn_level *heap, int64_t parent, int64_t count) {
    const fn_level sinking = heap[parent];
    for (int64_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && heap[child + 1].q > heap[child].q;
        if (heap[child].q <= sinking.q) break;
        heap[parent] = heap[child];
    }
    heap[parent] = sinking;
}

/* Heapsort, since qsort may allocate, which a call with a workspace must not. */
static void sort_levels(fn_level *levels, int64_t count) {
    for (int64_t i = count / 2; i--;) sift_down(levels, i, count);
    for (int64_t last = count - 1; last > 0; last--) {
        const fn_level largest = levels[0];
        levels[0] = levels[last];
        levels[last] = largest;
        sift_down(levels, 0, last);
    }
}

static void run(void *state, fn_call *call) {
    fn_quantiles_job *job = state;
    for (int64_t i = 0; i < job->wanted.count; i++)
        job->levels[i] = (fn_level){job->wanted.q[i], i};
    sort_levels(job->levels, job->wanted.count);
    if (job->method)
        job->method->run(job, call);
    else
        for (int64_t i = 0; job->wanted.count && i < job->slices; i++)
            fn_store_if_undefined(job, i, 0, false);
    if (job->has_empty_slice) call->status = FASTNORM_WARNING_EMPTY;
}

const fn_path fn_quantiles_path = {"quantiles", accepts, plan, lay_out, run};
