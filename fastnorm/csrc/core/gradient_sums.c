/* The copies in which the gradients of weight and bias are summed. */
#include "gradient_sums.h"

#include <string.h>

enum { LINE_DOUBLES = FN_CACHE_LINE / sizeof(double) };

static int64_t size_of(const fn_arrays *arrays, int operand) {
    return arrays->array[operand] ? fn_element_count(arrays->array[operand]) : 0;
}

void fn_plan_gradients(fn_gradient_sums *g, const fn_target *target, const fn_view *view,
                       bool f32) {
    g->arrays = &view->arrays;
    g->f64 = target->f64;
    g->elements =
        fn_round_up(size_of(g->arrays, FN_DWEIGHT) + size_of(g->arrays, FN_DBIAS), LINE_DOUBLES);
    g->to_compensation = f32 ? 0 : g->elements;
    g->pitch = g->elements + g->to_compensation;
    g->copies = 1;
    g->has_subtrees = false;
    g->depth = 0;
}

int64_t fn_affordable_copies(const fn_view *view) {
    const int64_t size =
        fn_max(size_of(&view->arrays, FN_DWEIGHT), size_of(&view->arrays, FN_DBIAS));
    const int64_t terms = view->slices * view->length / fn_max(size, 1);
    const int64_t few = fn_min(terms / FN_TERMS_PER_FIRST_COPIES, FN_FIRST_COPIES);
    return fn_max(fn_max(terms / FN_TERMS_PER_COPY, few), 1);
}

void fn_locate_gradients(const fn_gradient_sums *g, double *copy, double **starts) {
    starts[0] = copy;
    starts[1] = copy + size_of(g->arrays, FN_DWEIGHT);
}

void fn_plan_subtrees(fn_gradient_sums *g, int32_t tasks) {
    const int64_t wanted = tasks == 1 ? 1 : FN_SUBTREES_PER_TASK * tasks;
    g->has_subtrees = true;
    while (g->copies / 2 >= wanted) {
        g->copies /= 2;
        g->depth++;
    }
}

/* The unfinished sums form a stack, which grows and shrinks as the bits of a counter do. Its bottom
 * is the subtree's own copy. */
void fn_sum_subtree(const fn_gradient_sums *g, int32_t task, int64_t subtree,
                    fn_chunk_runner *run_chunk, void *worker) {
    const int64_t chunks = (int64_t)1 << g->depth;
    double *stack[FN_MOST_CHUNKS];
    stack[0] = fn_gradient_copy(g, subtree);
    for (int64_t i = 0; i < g->depth; i++)
        stack[i + 1] = g->stacks + (task * g->depth + i) * g->pitch;
    for (int64_t i = 0; i < chunks; i++) {
        int top = __builtin_popcountll(i);
        memset(stack[top], 0, g->pitch * sizeof(double));
        run_chunk(worker, subtree * chunks + i, stack[top]);
        for (int64_t pairs = i; pairs & 1; pairs /= 2, top--)
            g->f64->statistics.accumulate(stack[top - 1], 1, 0, stack[top], g->elements);
    }
}

/* ---- Clearing and summing all copies, in parallel if they are large -------------------------- */

typedef struct {
    const fn_gradient_sums *sums;
    int32_t tasks;
} copy_job;

static void run_on_copies(const fn_call *call, fastnorm_task task, const fn_gradient_sums *g,
                          int32_t most_tasks) {
    const int64_t doubles = g->copies * g->pitch;
    copy_job job = {g, 1};
    if (doubles >= FN_PARALLEL_COPIED_DOUBLES)
        job.tasks = (int32_t)fn_min(most_tasks, fn_divide_up(doubles, FN_COPIED_DOUBLES));
    fn_run_tasks(call, task, &job, job.tasks);
}

/* Each task takes whole cache lines. */
static int64_t start_of(const copy_job *job, int64_t doubles, int32_t task) {
    return fn_split_point(doubles / LINE_DOUBLES, job->tasks, task) * LINE_DOUBLES;
}

static void clear_task(void *shared, int32_t task) {
    const copy_job *job = shared;
    const int64_t doubles = job->sums->copies * job->sums->pitch;
    const int64_t start = start_of(job, doubles, task);
    const int64_t end = start_of(job, doubles, task + 1);
    memset(job->sums->first_copy + start, 0, (end - start) * sizeof(double));
}

void fn_clear_gradients(const fn_call *call, const fn_gradient_sums *g, int32_t tasks) {
    if (g->elements && !g->has_subtrees) run_on_copies(call, clear_task, g, tasks);
}

/* A task sums one range of elements over all copies, so the tasks do not change the order. */
static void store_task(void *shared, int32_t task) {
    const copy_job *job = shared;
    const fn_gradient_sums *g = job->sums;
    const int64_t start = start_of(job, g->elements, task);
    const int64_t end = start_of(job, g->elements, task + 1);
    for (int64_t apart = 1; apart < g->copies; apart *= 2)
        for (int64_t i = 0; i + apart < g->copies; i += 2 * apart)
            g->f64->statistics.accumulate(fn_gradient_copy(g, i) + start, 1, 0,
                                          fn_gradient_copy(g, i + apart) + start, end - start);
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++) {
        const fastnorm_array *to = g->arrays->array[k];
        const int64_t origin = k == FN_DBIAS ? size_of(g->arrays, FN_DWEIGHT) : 0;
        const int64_t from = fn_max(start, origin);
        const int64_t count = fn_min(end, origin + size_of(g->arrays, k)) - from;
        if (count > 0)
            g->f64->data.scatter((char *)to->data + (from - origin) * fn_type_size(to->type),
                                 fn_type_size(to->type), to->type, g->first_copy + from, count);
    }
}

void fn_store_gradients(const fn_call *call, const fn_gradient_sums *g, int32_t tasks) {
    if (g->elements) run_on_copies(call, store_task, g, tasks);
}
