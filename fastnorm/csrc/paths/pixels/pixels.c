/* Decides whether the pixel kernel takes some images, and shares their rows among the tasks. */
#include "pixels.h"

#include <stdlib.h>

#include "../../core/cache_policy.h"
#include "thresholds.h"

static bool is_interleaved(const fn_batch *x) {
    const int64_t step = llabs(x->strides[FN_WIDTH]);
    const int64_t reach = llabs(x->strides[FN_CHANNEL]) * (x->shape[FN_CHANNEL] - 1);
    return x->array.type == FASTNORM_U8 && x->shape[FN_CHANNEL] <= FN_MOST_PIXEL_BYTES &&
           reach < step && step <= FN_MOST_PIXEL_BYTES;
}

static bool has_aligned_planes(const fn_kernels *kernels, const fn_batch *y) {
    const int64_t size = fn_type_size(y->array.type);
    const uint64_t offsets = (uintptr_t)y->array.data | y->strides[FN_SAMPLE] |
                             y->strides[FN_CHANNEL] | y->strides[FN_HEIGHT];
    return fn_is_native(kernels, y->array.type) && y->strides[FN_WIDTH] == size &&
           offsets % size == 0;
}

static bool accepts(const fn_call *call, const fn_work *work) {
    const fn_images *images = work->images;
    const fn_kernels *kernels = &call->target->f32->data;
    if (!images || !kernels->split_pixels || !fn_element_count(&images->y.array) ||
        !has_aligned_planes(kernels, &images->y))
        return false;
    for (int64_t i = 0; i < images->count; i++) {
        fn_batch x;
        fn_arrange_batch(&x, &images->inputs[i], images->layout);
        if (!is_interleaved(&x)) return false;
    }
    return true;
}

static int64_t count_rows(const fn_batch *y) { return y->shape[FN_SAMPLE] * y->shape[FN_HEIGHT]; }

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_pixels_job *job = state;
    const fn_batch *y = &work->images->y;
    const fn_arrays arrays = {{[FN_X] = work->images->inputs, [FN_Y] = &y->array}, NULL};
    const int64_t elements = fn_element_count(&y->array);
    job->images = work->images;
    job->kernels = &call->target->f32->data;
    job->tasks = (fn_tasks){.count = fn_task_count(call, count_rows(y), elements)};
    job->cache_policy =
        elements * fn_type_size(y->array.type) < FN_STREAMED_RESULT_BYTES
            ? FN_NO_PREFETCH
            : fn_choose_cache_policy(call->target, &arrays, elements, job->tasks.count);
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_pixels_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
}

static void run_rows(const fn_pixels_job *job, int64_t sample, int64_t first, int64_t end) {
    const fn_images *images = job->images;
    const fn_batch *y = &images->y;
    fn_batch x;
    fn_arrange_batch(&x, &images->inputs[images->count > 1 ? sample : 0], images->layout);
    /* Channels may run backwards, as in a view that turns BGR into RGB. */
    const int64_t lowest = fn_min(x.strides[FN_CHANNEL] * (x.shape[FN_CHANNEL] - 1), 0);
    const int64_t x_offset = sample * x.strides[FN_SAMPLE] + first * x.strides[FN_HEIGHT] + lowest;
    const int64_t y_offset = sample * y->strides[FN_SAMPLE] + first * y->strides[FN_HEIGHT];
    fn_pixels p = {
        .first = (const char *)x.array.data + x_offset,
        .rows = end - first,
        .width = x.shape[FN_WIDTH],
        .stride = x.strides[FN_HEIGHT],
        .step = x.strides[FN_WIDTH],
        .channels = (int)x.shape[FN_CHANNEL],
        .y = {(char *)y->array.data + y_offset, y->strides[FN_HEIGHT], y->array.type, NULL},
        .plane_stride = y->strides[FN_CHANNEL],
        .coefficients = (const char *)images->coefficients,
        .pitch = sizeof *images->coefficients,
        .cache_policy = job->cache_policy};
    for (int i = 0; i < p.channels; i++) p.places[i] = (int)(i * x.strides[FN_CHANNEL] - lowest);
    /* Rows with no gaps between them become one long row. */
    if (p.stride == p.width * p.step && p.y.stride == p.width * y->strides[FN_WIDTH]) {
        p.width *= p.rows;
        p.rows = 1;
    }
    job->kernels->split_pixels(&p);
}

static void run_task(void *shared, int32_t task) {
    const fn_pixels_job *job = shared;
    const int64_t height = job->images->y.shape[FN_HEIGHT];
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    while (fn_next_run(&reader))
        for (int64_t row = reader.next, end; row < reader.end; row = end) {
            const int64_t sample = row / height;
            end = fn_min(reader.end, (sample + 1) * height);
            run_rows(job, sample, row - sample * height, end - sample * height);
        }
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

static void run(void *state, fn_call *call) {
    fn_pixels_job *job = state;
    job->queue = fn_new_queue(&job->tasks, count_rows(&job->images->y), false);
    fn_take_long_runs(&job->queue, fn_element_count(&job->images->y.array));
    fn_run_tasks(call, run_task, job, job->tasks.count);
}

const fn_path fn_pixels_path = {"pixels", accepts, plan, lay_out, run};
