#include "gradient_sums.h"

#include <string.h>

static int64_t size_of(const fn_arrays *arrays, int operand) {
    return arrays->array[operand] ? fn_element_count(arrays->array[operand]) : 0;
}

fn_copies fn_lay_out_copies(const fn_target *target, const fn_arrays *arrays, bool f32) {
    const int64_t elements =
        fn_round_up(size_of(arrays, FN_DWEIGHT) + size_of(arrays, FN_DBIAS), 8);
    return (fn_copies){arrays, target->f64, elements, f32 ? 0 : elements,
                       f32 ? elements : 2 * elements};
}

int64_t fn_affordable_copies(const fn_arrays *arrays, int64_t elements) {
    const int64_t terms =
        elements / fn_max(fn_max(size_of(arrays, FN_DWEIGHT), size_of(arrays, FN_DBIAS)), 1);
    const int64_t few = fn_min(terms / FN_ELEMENTS_PER_FEW_GRADIENTS, FN_FEW_GRADIENTS);
    return fn_max(fn_max(terms / FN_ELEMENTS_PER_GRADIENT, few), 1);
}

void fn_locate_gradients(const fn_arrays *arrays, double *copy, double **starts) {
    starts[0] = copy;
    starts[1] = copy + size_of(arrays, FN_DWEIGHT);
}

typedef struct {
    const fn_copies *copies;
    double *first;
    int64_t count;
    int32_t tasks;
} copy_job;

static void run_on_copies(const fn_call *call, fastnorm_task task, copy_job job) {
    const int64_t doubles = job.count * job.copies->pitch;
    job.tasks = (int32_t)fn_min(job.tasks, fn_divide_up(doubles, FN_COPIED_DOUBLES));
    if (doubles < FN_PARALLEL_COPIED_DOUBLES) job.tasks = 1;
    fn_run_tasks(call, task, &job, job.tasks);
}

/* Where a task's run of whole cache lines starts. */
static int64_t start_of(const copy_job *job, int64_t doubles, int32_t task) {
    return fn_share(doubles / 8, job->tasks, task) * 8;
}

static void clear_run(void *shared, int32_t task) {
    const copy_job *job = shared;
    const int64_t doubles = job->count * job->copies->pitch;
    const int64_t start = start_of(job, doubles, task);
    memset(job->first + start, 0, (start_of(job, doubles, task + 1) - start) * sizeof(double));
}

void fn_clear_copies(const fn_call *call, const fn_copies *c, double *first, int64_t count,
                     int32_t tasks) {
    run_on_copies(call, clear_run, (copy_job){c, first, count, tasks});
}

static void store_run(void *shared, int32_t task) {
    const copy_job *job = shared;
    const fn_copies *c = job->copies;
    const int64_t start = start_of(job, c->elements, task);
    const int64_t end = start_of(job, c->elements, task + 1);
    double *const run = job->first + start;
    for (int64_t apart = 1; apart < job->count; apart *= 2)
        for (int64_t i = 0; i + apart < job->count; i += 2 * apart)
            c->f64->slices.accumulate(run + i * c->pitch, 1, 0, run + (i + apart) * c->pitch,
                                      end - start);
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++) {
        const fastnorm_array *to = c->arrays->array[k];
        const int64_t origin = k == FN_DBIAS ? size_of(c->arrays, FN_DWEIGHT) : 0;
        const int64_t from = fn_max(start, origin);
        const int64_t count = fn_min(end, origin + size_of(c->arrays, k)) - from;
        if (count > 0)
            c->f64->data.scatter((char *)to->data + (from - origin) * fn_type_size(to->type),
                                 fn_type_size(to->type), to->type, job->first + from, count);
    }
}

void fn_store_gradients(const fn_call *call, const fn_copies *c, double *first, int64_t count,
                        int32_t tasks) {
    run_on_copies(call, store_run, (copy_job){c, first, count, tasks});
}
