/* Which kernels a call takes, and how many of 64 threads it can use, so that a slow path cannot
 * come back unseen. The linker sends the engine's entries through this file. */
#include <string.h>

#include "../../fastnorm/csrc/paths/rows/rows.h"
#include "../../fastnorm/csrc/paths/tiled/tiled.h"
#include "support/check.h"

enum { THREADS = 64 };
static const char *path;
static int32_t most_tasks;

bool __real_fastnorm_private_run_one_row(fn_operation, const fastnorm_array *, uint64_t,
                                         const fastnorm_array *, const fastnorm_array *, double,
                                         const fastnorm_array *, const fastnorm_stats *,
                                         const fastnorm_options *);
bool __wrap_fastnorm_private_run_one_row(fn_operation moments, const fastnorm_array *x,
                                         uint64_t axes, const fastnorm_array *weight,
                                         const fastnorm_array *bias, double eps,
                                         const fastnorm_array *y, const fastnorm_stats *stats,
                                         const fastnorm_options *options) {
    path = "token";
    return __real_fastnorm_private_run_one_row(moments, x, axes, weight, bias, eps, y, stats,
                                               options);
}

void __real_fastnorm_private_run_rows(fn_call *, fn_row_job *);
void __wrap_fastnorm_private_run_rows(fn_call *call, fn_row_job *job) {
    path = "rows";
    __real_fastnorm_private_run_rows(call, job);
}

void __real_fastnorm_private_run_shorts(fn_call *, const fn_slice_norm *, fn_view *);
void __wrap_fastnorm_private_run_shorts(fn_call *call, const fn_slice_norm *norm, fn_view *view) {
    path = "short slices";
    __real_fastnorm_private_run_shorts(call, norm, view);
}

void __real_fastnorm_private_execute(fn_call *, fn_job *);
void __wrap_fastnorm_private_execute(fn_call *call, fn_job *job) {
    __real_fastnorm_private_execute(call, job);
    path = job->overlaps ? "overlapped planes" : job->plan.by_row ? "planes" : "columns";
}

static void count_tasks(void *pool, fastnorm_task task, void *argument, int32_t count) {
    (void)pool;
    if (count > most_tasks) most_tasks = count;
    while (count--) task(argument, count);
}

typedef enum { LAYER, RMS, LAYER_BACKWARD, WEIGHT, GROUP, BATCH } norm;
typedef struct {
    norm norm;
    int64_t shape[3];
    int32_t axis; /* that the parameters follow */
    const char *path;
    int32_t tasks;
} expectation;

static const expectation EXPECTED[] = {
    {LAYER, {1, 1, 768}, 2, "token", 1},
    {RMS, {1, 1, 32768}, 2, "token", 1},
    {LAYER, {1, 8, 768}, 2, "rows", 1},
    {LAYER, {1, 128, 768}, 2, "rows", 6},
    {LAYER, {8, 197, 768}, 2, "rows", 64},
    {RMS, {512, 32, 128}, 2, "rows", 64},
    {RMS, {1, 50000, 32}, 2, "rows", 64},
    {RMS, {1, 50000, 31}, 2, "short slices", 64},
    {RMS, {1, 1, 1 << 21}, 2, "planes", 64},
    {LAYER, {8, 96, 3136}, 1, "columns", 64},
    {LAYER_BACKWARD, {1, 1, 768}, 2, "rows", 1},
    {LAYER_BACKWARD, {8, 197, 768}, 2, "rows", 32},
    {LAYER_BACKWARD, {1, 512, 4096}, 2, "rows", 32},
    {WEIGHT, {512, 512, 9}, 0, "rows", 64},
    {GROUP, {2, 320, 4096}, 1, "overlapped planes", 64},
    {GROUP, {256, 512, 9}, 1, "short slices", 64},
    {GROUP, {2, 4096, 320}, 2, "columns", 64},
    {BATCH, {32, 64, 784}, 1, "overlapped planes", 64},
    {BATCH, {32, 512, 49}, 1, "columns", 49},
    {BATCH, {32, 49, 512}, 2, "columns", 32},
};

static fastnorm_status call(const expectation *e, float *values, float *results) {
    const fastnorm_array x = {values, FASTNORM_F32, 3, e->shape, NULL};
    const fastnorm_array y = {results, FASTNORM_F32, 3, e->shape, NULL};
    const fastnorm_array weight = {values, FASTNORM_F32, 1, e->shape + e->axis, NULL};
    fastnorm_array dweight = weight;
    dweight.data = results + e->shape[0] * e->shape[1] * e->shape[2];
    const uint64_t axis = FASTNORM_AXIS(e->axis);
    const fastnorm_options o = {.layout = e->axis == 2 ? FASTNORM_NHWC : FASTNORM_NCHW,
                                .threads = THREADS,
                                .parallel_for = count_tasks};
    switch (e->norm) {
    case LAYER: return fastnorm_layer_norm(&x, axis, &weight, &weight, 1e-5, &y, NULL, &o);
    case RMS: return fastnorm_rms_norm(&x, axis, &weight, 1e-5, &y, NULL, &o);
    case LAYER_BACKWARD:
        return fastnorm_layer_norm_backward(&x, &x, axis, &weight, NULL, 1e-5, NULL, &y, &dweight,
                                            NULL, &o);
    case WEIGHT: return fastnorm_weight_norm(&x, 7 & ~axis, &weight, &y, &o);
    case GROUP: return fastnorm_group_norm(&x, 32, &weight, &weight, 1e-5, &y, NULL, &o);
    default:
        return fastnorm_batch_norm(&x, &(fastnorm_running){.training = 1}, &weight, &weight, 1e-5,
                                   &y, NULL, &o);
    }
}

int main(void) {
    for (const expectation *e = EXPECTED; e < EXPECTED + COUNT(EXPECTED); e++) {
        const int64_t count = e->shape[0] * e->shape[1] * e->shape[2];
        float *values = malloc(count * sizeof(float));
        float *results = malloc(2 * count * sizeof(float));
        for (int64_t i = 0; i < count; i++) values[i] = (float)(i % 4) - 1.5f;
        path = "none";
        most_tasks = 1;
        CHECK(call(e, values, results) == FASTNORM_OK, "case %d", (int)(e - EXPECTED));
        CHECK(!strcmp(path, e->path) && most_tasks == e->tasks, "case %d: %s, %d tasks",
              (int)(e - EXPECTED), path, most_tasks);
        free(values);
        free(results);
    }
    return 0;
}
