/* Images to floats by a known mean and deviation. Interleaved bytes become planes in a kernel of
 * their own. Any other images are standardized by the general engine, with the same bits. */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "../../api/standardize.h"
#include "../../core/cache_policy.h"
#include "../../core/queue.h"
#include "../rows/thresholds.h"

enum { SAMPLE, CHANNEL, HEIGHT, WIDTH, AXES };

/* A batch whose axes are in that order, whatever its layout. */
typedef struct {
    fastnorm_array array;
    int64_t shape[AXES], strides[AXES];
} batch;

typedef struct {
    const fastnorm_array *images;
    int64_t count; /* of those */
    int32_t layout;
    batch y, mean, std;
    fn_standard standard;
} image_call;

static void arrange(batch *b, const fastnorm_array *a, int32_t layout) {
    static const int places[][AXES] = {[FASTNORM_NCHW] = {0, 1, 2, 3},
                                       [FASTNORM_NHWC] = {0, 3, 1, 2}};
    for (int i = 0; i < AXES; i++) {
        const int32_t axis = places[layout][i] - (AXES - a->rank);
        b->shape[i] = axis < 0 ? 1 : a->shape[axis];
        b->strides[i] = axis < 0 ? 0 : fn_stride(a, axis);
    }
    b->array = (fastnorm_array){a->data, a->type, AXES, b->shape, b->strides};
}

/* ---- Checks ---------------------------------------------------------------------------------- */

static bool check_images(fn_call *call, const fastnorm_array *images, int64_t count) {
    if (count < 1)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "images must not be an empty list, got %" PRId64,
                       count);
    for (int64_t i = 0; i < count; i++) {
        if (!fn_check_array(call, i ? &images[i] : images, "images", FN_DATA_INPUT)) return false;
        if (images[i].rank != 3 && (images[i].rank != 4 || count > 1))
            return fn_fail(
                call, FASTNORM_ERROR_SHAPE,
                "images must be an image of 3 axes, a batch of 4 or a list of images, got %d axes",
                images[i].rank);
        if (!fn_has_shape(&images[i], images->rank, images->shape))
            return fn_fail_shape(call, &images[i], "each image", images->rank, images->shape,
                                 ", as the first has");
    }
    return true;
}

static bool check_result(fn_call *call, image_call *c, const batch *x, int32_t layout,
                         const fastnorm_array *y) {
    if (layout != FASTNORM_NCHW && layout != FASTNORM_NHWC)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "result_layout must be 0 or 1, got %d", layout);
    if (!fn_check_array(call, y, "y", FN_DATA_RESULT)) return false;
    const int64_t *s = x->shape;
    const int64_t samples = s[SAMPLE] * c->count;
    const int64_t shapes[][AXES] = {{samples, s[CHANNEL], s[HEIGHT], s[WIDTH]},
                                    {samples, s[HEIGHT], s[WIDTH], s[CHANNEL]}};
    const bool single = c->count == 1 && c->images->rank == 3 && y->rank == 3;
    if (!fn_has_shape(y, AXES - single, shapes[layout] + single))
        return fn_fail_shape(call, y, "y", AXES - single, shapes[layout] + single, "");
    arrange(&c->y, y, layout);
    return true;
}

static bool check_statistic(fn_call *call, batch *b, const fastnorm_array *a, const char *name,
                            int64_t channels) {
    if (!fn_check_array(call, a, name, FN_INPUT)) return false;
    if (a->rank > 1 || (a->rank == 1 && a->shape[0] != 1 && a->shape[0] != channels))
        return fn_fail_shape(call, a, name, 1, &channels, " for the channels, or be one number");
    *b = (batch){{a->data, a->type, AXES, b->shape, b->strides},
                 {1, fn_element_count(a), 1, 1},
                 {0, a->rank ? fn_stride(a, 0) : 0}};
    return true;
}

/* ---- Interleaved bytes ----------------------------------------------------------------------- */

enum { PITCH = FN_MOST_PIXEL_BYTES + FN_PADDING };

typedef struct {
    const image_call *call;
    const fn_kernels *kernels;
    float coefficients[FN_COEFFICIENTS][PITCH];
    fn_cache_policy cache_policy;
    fn_queue queue;
} pixel_job;

static bool is_interleaved(const batch *x) {
    const int64_t step = llabs(x->strides[WIDTH]);
    const int64_t reach = llabs(x->strides[CHANNEL]) * (x->shape[CHANNEL] - 1);
    return x->array.type == FASTNORM_U8 && x->shape[CHANNEL] <= FN_MOST_PIXEL_BYTES &&
           reach < step && step <= FN_MOST_PIXEL_BYTES;
}

static bool has_planes(const fn_kernels *kernels, const batch *y) {
    const int64_t size = fn_type_size(y->array.type);
    const uint64_t offsets =
        (uintptr_t)y->array.data | y->strides[SAMPLE] | y->strides[CHANNEL] | y->strides[HEIGHT];
    return fn_is_native(kernels, y->array.type) && y->strides[WIDTH] == size && offsets % size == 0;
}

/* False if the kernel does not take the call. */
static bool plan_pixels(const fn_call *call, pixel_job *job) {
    const image_call *c = job->call;
    job->kernels = &call->target->f32->data;
    if (!job->kernels->split_pixels || !fn_element_count(&c->y.array) ||
        !has_planes(job->kernels, &c->y))
        return false;
    for (int64_t i = 0; i < c->count; i++) {
        batch x;
        arrange(&x, &c->images[i], c->layout);
        if (!is_interleaved(&x)) return false;
    }
    return true;
}

/* False if float32 cannot hold them. */
static bool set_coefficients(const fn_table *f64, pixel_job *job) {
    const image_call *c = job->call;
    const int64_t channels = c->y.shape[CHANNEL];
    double mean[PITCH] = {0};
    double mean_low[PITCH] = {0};
    double gain[PITCH] = {0};
    int64_t needs_f64[PITCH];
    f64->data.gather(mean, c->mean.array.data, c->mean.strides[CHANNEL], c->mean.array.type,
                     channels);
    f64->data.gather(gain, c->std.array.data, c->std.strides[CHANNEL], c->std.array.type, channels);
    fn_standard_coefficients(&f64->slices, mean, mean_low, gain, c->standard.unit, channels);
    const fn_coefficient_inputs coefficients = {
        .mean = mean, .mean_low = mean_low, .gain = gain, .operation = FN_APPLY};
    return !f64->slices.coefficients((char *)job->coefficients, sizeof *job->coefficients,
                                     needs_f64, FASTNORM_F32, &coefficients, channels);
}

static void split_rows(const pixel_job *job, int64_t sample, int64_t first, int64_t end) {
    const image_call *c = job->call;
    const batch *y = &c->y;
    batch x;
    arrange(&x, &c->images[c->count > 1 ? sample : 0], c->layout);
    const int64_t lowest = fn_min(x.strides[CHANNEL] * (x.shape[CHANNEL] - 1), 0);
    fn_pixels p = {
        .first = (const char *)x.array.data + sample * x.strides[SAMPLE] +
                 first * x.strides[HEIGHT] + lowest,
        .rows = end - first,
        .width = x.shape[WIDTH],
        .stride = x.strides[HEIGHT],
        .step = x.strides[WIDTH],
        .channels = (int)x.shape[CHANNEL],
        .y = {(char *)y->array.data + sample * y->strides[SAMPLE] + first * y->strides[HEIGHT],
              y->strides[HEIGHT], y->array.type, NULL},
        .plane_stride = y->strides[CHANNEL],
        .coefficients = (const char *)job->coefficients,
        .pitch = sizeof *job->coefficients,
        .cache_policy = job->cache_policy};
    for (int i = 0; i < p.channels; i++) p.places[i] = (int)(i * x.strides[CHANNEL] - lowest);
    if (p.stride == p.width * p.step && p.y.stride == p.width * y->strides[WIDTH]) {
        p.width *= p.rows;
        p.rows = 1;
    }
    job->kernels->split_pixels(&p);
}

static void split_task(void *shared, int32_t task) {
    const pixel_job *job = shared;
    const int64_t height = job->call->y.shape[HEIGHT];
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    while (fn_next_run(&reader))
        for (int64_t row = reader.next, end; row < reader.end; row = end) {
            const int64_t sample = row / height;
            end = fn_min(reader.end, (sample + 1) * height);
            split_rows(job, sample, row - sample * height, end - sample * height);
        }
    if (job->cache_policy == FN_STREAM) job->kernels->finish_streaming();
}

static void run_pixels(fn_call *call, pixel_job *job, int32_t tasks, char *workspace) {
    const image_call *c = job->call;
    const fn_arrays arrays = {{[FN_X] = c->images, [FN_Y] = &c->y.array}, NULL};
    const int64_t elements = fn_element_count(&c->y.array);
    const int64_t rows = c->y.shape[SAMPLE] * c->y.shape[HEIGHT];
    const bool may_fit = elements * fn_type_size(c->y.array.type) < FN_STREAMED_PLANE_BYTES;
    job->cache_policy =
        may_fit ? FN_NO_PREFETCH : fn_choose_cache_policy(call->target, &arrays, elements, tasks);
    job->queue = fn_new_queue((fn_cursor *)workspace, tasks, rows, false);
    if (tasks > 1) job->queue.run = fn_max(job->queue.run, FN_LEAST_ROW_RUN / (elements / rows));
    fn_run_tasks(call, split_task, job, tasks);
}

/* ---- Any images ------------------------------------------------------------------------------ */

typedef struct {
    batch x, y;
    fn_job job;
} engine_job;

/* Returns the bytes of workspace. */
static int64_t prepare_image(fn_call *call, const image_call *c, int64_t index, engine_job *e) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "images", [FN_Y] = "y"};
    const fn_arrays arrays = {{[FN_X] = &e->x.array, [FN_Y] = &e->y.array}, names};
    arrange(&e->x, &c->images[index], c->layout);
    arrange(&e->y, &c->y.array, FASTNORM_NCHW);
    e->y.shape[SAMPLE] = e->x.shape[SAMPLE];
    if (index) e->y.array.data = (char *)e->y.array.data + index * e->y.strides[SAMPLE];
    fn_describe_standardizing(call, &e->job, &arrays, &c->standard);
    e->job.view.leader = FN_Y;
    return fn_prepare(call, &e->job);
}

static void run(fn_call *call, const image_call *c) {
    const int64_t elements = fn_element_count(&c->y.array);
    const int64_t jobs = elements ? c->count : 0;
    pixel_job pixels = {.call = c};
    engine_job e;
    const bool interleaved = plan_pixels(call, &pixels);
    const int32_t tasks = fn_task_count(call, c->y.shape[SAMPLE] * c->y.shape[HEIGHT], elements);
    /* A workspace must do for any values of the statistics. */
    const bool splits = interleaved && !call->options.workspace_query &&
                        set_coefficients(call->target->f64, &pixels);
    int64_t bytes = tasks * (int64_t)sizeof(fn_cursor);
    for (int64_t i = 0; (!splits || call->options.workspace) && i < jobs; i++)
        bytes = fn_max(bytes, prepare_image(call, c, i, &e));
    if (!fn_reserve(call, bytes)) return;
    if (splits) run_pixels(call, &pixels, tasks, call->workspace);
    for (int64_t i = 0; !splits && i < jobs; i++) {
        if (jobs > 1) prepare_image(call, c, i, &e);
        fn_run(call, &e.job, call->workspace);
    }
}

fastnorm_status fastnorm_normalize_images(const fastnorm_array *images, int64_t count,
                                          const fastnorm_array *mean, const fastnorm_array *std,
                                          double max_value, int32_t result_layout,
                                          const fastnorm_array *y,
                                          const fastnorm_options *options) {
    fn_call call;
    batch first;
    if (!fn_begin(&call, options, FN_TAKES_NONE) || !check_images(&call, images, count))
        return fn_end(&call);
    image_call c = {.images = images, .count = count, .layout = call.options.layout};
    c.standard = (fn_standard){&c.mean.array, &c.std.array, max_value};
    arrange(&first, images, c.layout);
    if ((max_value >= DBL_MIN && max_value <= DBL_MAX) ||
        fn_fail(&call, FASTNORM_ERROR_VALUE, "max_value must be positive and finite, got %g",
                max_value))
        if (check_statistic(&call, &c.mean, mean, "mean", first.shape[CHANNEL]) &&
            check_statistic(&call, &c.std, std, "std", first.shape[CHANNEL]) &&
            check_result(&call, &c, &first, result_layout, y))
            run(&call, &c);
    return fn_end(&call);
}
