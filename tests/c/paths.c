/* Walks the dispatch list. It holds which path each kind of call takes, and how many of 64 threads
 * it can use, so that a call cannot move to a slow path unseen. Every path in the list needs a
 * case.
 *
 * The linker sends the operations' calls of fn_dispatch and fn_plan_work through this file. */
#include <string.h>

#include "../../fastnorm/csrc/dispatch.h"
#include "../../fastnorm/csrc/paths/quantiles/method.h"
#include "support/check.h"

enum { THREADS = 64, MOST_PATHS = 32 };
static const char
    *taken; /* the path of the call's first plan, with the tiled path's kind of tiles */
static bool was_taken[MOST_PATHS];
static int32_t most_tasks;

static const char *name_of(const fn_plan *plan) {
    if (plan->path == &fn_quantiles_path)
        return plan->job.quantiles.method == &fn_by_network     ? "quantiles: network"
               : plan->job.quantiles.method == &fn_by_selection ? "quantiles: selection"
               : plan->job.quantiles.method == &fn_by_brackets  ? "quantiles: brackets"
                                                                : "quantiles: histogram";
    if (plan->path != &fn_tiled_path) return plan->path->name;
    if (plan->job.tiled.overlaps) return "tiled: overlapped rows";
    return plan->job.tiled.tiling.by_row ? "tiled: rows" : "tiled: columns";
}

int64_t __real_fn_plan_work(fn_plan *, fn_call *, const fn_work *);
int64_t __wrap_fn_plan_work(fn_plan *plan, fn_call *call, const fn_work *work) {
    if (work->view) fn_view_simplify(work->view);
    int first = 0;
    while (fn_paths[first] && !fn_paths[first]->accepts(call, work)) first++;
    const int64_t bytes = __real_fn_plan_work(plan, call, work);
    CHECK(plan->path == fn_paths[first], "the work did not go to path %d, the first to accept it",
          first);
    was_taken[first] = true;
    if (plan->path && !taken) taken = name_of(plan);
    return bytes;
}

void __real_fn_dispatch(fn_call *, const fn_work *);
void __wrap_fn_dispatch(fn_call *call, const fn_work *work) {
    /* Planning rearranges a view, so this plan gets a copy. */
    static fn_view view;
    fn_work copy = *work;
    fn_plan plan;
    if (work->view) {
        view = *work->view;
        copy.view = &view;
    }
    __wrap_fn_plan_work(&plan, call, &copy);
    __real_fn_dispatch(call, work);
}

static void count_tasks(void *pool, fastnorm_task task, void *argument, int32_t count) {
    (void)pool;
    if (count > most_tasks) most_tasks = count;
    while (count--) task(argument, count);
}

typedef enum {
    LAYER,
    RMS,
    LAYER_BACKWARD,
    WEIGHT,
    GROUP,
    BATCH,
    LRN,
    MEAN,
    ZSCORE,
    MINMAX,
    STANDARDIZE,
    GATED,
    SOFTMAX,
    BYTE_IMAGE,
    FLOAT_IMAGE,
    MEDIAN,
    POWERS,
    ROLLING,
    EXPONENTIAL,
    SURVEY
} operation;
typedef struct {
    operation operation;
    int64_t shape[3];
    int32_t axis;     /* that the parameters follow, or that a statistic reduces */
    const char *path; /* NULL for the shortcut for a few rows, which comes before the list */
    int32_t tasks;
} expectation;

static const expectation EXPECTED[] = {
    {LAYER, {1, 1, 768}, 2, NULL, 1},
    {RMS, {1, 1, 32768}, 2, NULL, 1},
    {LAYER, {1, 8, 768}, 2, NULL, 1},
    {LAYER, {1, 9, 768}, 2, "rows", 1},
    {LAYER, {1, 128, 768}, 2, "rows", 6},
    {LAYER, {8, 197, 768}, 2, "rows", 64},
    {RMS, {512, 32, 128}, 2, "rows", 64},
    {RMS, {1, 50000, 32}, 2, "rows", 64},
    {RMS, {1, 50000, 31}, 2, "short", 64},
    {RMS, {1, 1, 1 << 21}, 2, "tiled: rows", 64},
    {LAYER, {8, 96, 3136}, 1, "tiled: columns", 64},
    {LAYER_BACKWARD, {1, 1, 768}, 2, "rows", 1},
    {LAYER_BACKWARD, {8, 197, 768}, 2, "rows", 32},
    {LAYER_BACKWARD, {1, 512, 4096}, 2, "rows", 32},
    {WEIGHT, {512, 512, 9}, 0, "rows", 64},
    {GROUP, {2, 320, 4096}, 1, "tiled: overlapped rows", 64},
    {GROUP, {256, 512, 9}, 1, "short", 64},
    {GROUP, {2, 4096, 320}, 2, "tiled: columns", 64},
    {BATCH, {32, 64, 784}, 1, "tiled: overlapped rows", 64},
    {BATCH, {32, 512, 49}, 1, "tiled: columns", 49},
    {BATCH, {32, 49, 512}, 2, "tiled: columns", 32},
    {BATCH, {4, 49, 512}, 2, "tiled: columns", 6},
    {LRN, {32, 96, 729}, 1, "lrn", 64},
    {MEAN, {1, 100000, 32}, 1, "tiled: columns", 64},
    {MEAN, {1, 100000, 32}, 2, "rows", 64},
    {MEAN, {1, 500000, 4}, 2, "tiled: columns", 64},
    {MEAN, {1, 4, 250000}, 1, "tiled: columns", 64},
    {MEAN, {1, 4, 20}, 1, "short", 1},
    {ZSCORE, {1, 31, 1000}, 1, "short", 1},
    {STANDARDIZE, {1, 4, 500000}, 2, "elementwise", 64},
    {STANDARDIZE, {1, 100000, 32}, 2, "tiled: columns", 64},
    {ZSCORE, {1, 100000, 32}, 1, "tiled: columns", 64},
    {ZSCORE, {1, 100000, 32}, 2, "rows", 64},
    {ZSCORE, {1, 500000, 4}, 2, "short", 64},
    {MINMAX, {1, 100000, 32}, 2, "rows", 64},
    {MINMAX, {1, 500000, 4}, 2, "short", 64},
    {GATED, {512, 32, 128}, 2, "rows", 64},
    {GATED, {8, 96, 3136}, 1, "rows", 64},
    {GATED, {1, 500000, 4}, 2, "short", 64},
    {SOFTMAX, {12, 512, 512}, 2, "softmax", 64},
    {SOFTMAX, {1, 1, 1 << 22}, 2, "softmax", 64},
    {SOFTMAX, {1, 100000, 32}, 1, "softmax", 64},
    {BYTE_IMAGE, {720, 1280, 3}, 2, "pixels", 64},
    {FLOAT_IMAGE, {720, 1280, 3}, 2, "tiled: rows", 64},
    {MEDIAN, {1, 46, 20000}, 1, "quantiles: network", 64},
    {MEDIAN, {1, 20000, 46}, 2, "quantiles: network", 64},
    {MEDIAN, {1, 20000, 128}, 1, "quantiles: selection", 64},
    {MEDIAN, {1, 1, 1 << 22}, 2, "quantiles: brackets", 64},
    {MEDIAN, {1, 1 << 20, 3}, 1, "quantiles: brackets", 64},
    {POWERS, {1, 2000, 100}, 1, "nonlinear", 64},
    {ROLLING, {1, 5000, 1000}, 1, "windows", 64},
    {ROLLING, {1, 1, 4000000}, 2, "windows", 64},
    {EXPONENTIAL, {1, 1, 4000000}, 2, "windows", 64},
    {SURVEY, {1, 20000, 100}, 1, "sparse", 64},
};

/* Surveys a sparse matrix in which every entry is stored. */
static fastnorm_status survey(int64_t rows, int64_t columns, float *values,
                              const fastnorm_options *o) {
    int32_t *indices = malloc(rows * columns * sizeof *indices);
    int32_t *starts = malloc((rows + 1) * sizeof *starts);
    for (int64_t i = 0; i < rows * columns; i++) indices[i] = (int32_t)(i % columns);
    for (int64_t i = 0; i <= rows; i++) starts[i] = (int32_t)(i * columns);
    const fn_sparse matrix = {true,   rows, columns, rows * columns, values, indices,
                              starts, true, true};
    int32_t findings;
    const fastnorm_status status = fn_survey_sparse(&matrix, &findings, o);
    free(indices);
    free(starts);
    return status;
}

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
    const fastnorm_array table = {values, FASTNORM_F32, 2, e->shape + 1, NULL};
    const fastnorm_array image = {values, e->operation == BYTE_IMAGE ? FASTNORM_U8 : FASTNORM_F32,
                                  3, e->shape, NULL};
    const int64_t planes_shape[] = {e->shape[2], e->shape[0], e->shape[1]};
    const fastnorm_array planes = {results, FASTNORM_F32, 3, planes_shape, NULL};
    const int64_t slices = e->shape[0] * e->shape[1] * e->shape[2] / e->shape[e->axis];
    const fastnorm_array means = {results, FASTNORM_F32, 1, &slices, NULL};
    const fastnorm_window window = {.before = 2, .after = 2, .scale = 1e-4, .beta = 0.75, .k = 1};
    const fastnorm_moving_window moving = {
        e->operation == ROLLING ? FASTNORM_TRAILING : FASTNORM_SPAN, 100, 30, 1};
    switch (e->operation) {
    case LAYER: return fastnorm_layer_norm(&x, axis, &weight, &weight, 1e-5, &y, NULL, &o);
    case RMS: return fastnorm_rms_norm(&x, axis, &weight, 1e-5, &y, NULL, &o);
    case LAYER_BACKWARD:
        return fastnorm_layer_norm_backward(&x, &x, axis, &weight, NULL, 1e-5, NULL, &y, &dweight,
                                            NULL, &o);
    case WEIGHT: return fastnorm_weight_norm(&x, 7 & ~axis, &weight, &y, &o);
    case GROUP: return fastnorm_group_norm(&x, 32, &weight, &weight, 1e-5, &y, NULL, &o);
    case BATCH:
        return fastnorm_batch_norm(&x, &(fastnorm_running){.training = 1}, &weight, &weight, 1e-5,
                                   &y, NULL, &o);
    case LRN: return fastnorm_local_response_norm(&x, &window, &y, &o);
    case MEAN: return fastnorm_mean_var(&x, axis, 0, &means, NULL, NULL, &o);
    case ZSCORE: return fastnorm_zscore(&x, axis, 0, 0, NULL, &y, NULL, &o);
    case MINMAX:
        return fastnorm_scale(&x, axis, &(fastnorm_scaling){FASTNORM_MINMAX, .high = 1}, NULL, &y,
                              &o);
    case STANDARDIZE: return fastnorm_standardize(&x, &weight, &weight, &y, &o);
    case GATED: return fastnorm_gated_rms_norm(&x, &x, axis, &weight, 1e-5, NULL, &y, &o);
    case SOFTMAX: return fastnorm_softmax(&x, axis, 1, &y, &o);
    case BYTE_IMAGE:
    case FLOAT_IMAGE:
        return fastnorm_normalize_images(&image, 1, &weight, &weight, 255, FASTNORM_NCHW, &planes,
                                         &o);
    case MEDIAN: return fastnorm_quantile(&x, axis, &(double){0.5}, 1, FASTNORM_LINEAR, &means, &o);
    case ROLLING:
    case EXPONENTIAL: return fastnorm_moving_zscore(&x, e->axis, &moving, 0, 0, 1, NULL, &y, &o);
    case POWERS: return fn_fit_powers(&table, false, true, (fn_power *)results, &o);
    default: return survey(e->shape[1], e->shape[2], values, &o);
    }
}

static void check_case(const expectation *e) {
    const int number = (int)(e - EXPECTED);
    const int64_t count = e->shape[0] * e->shape[1] * e->shape[2];
    float *values = malloc(count * sizeof(float));
    float *results = malloc(2 * count * sizeof(float));
    for (int64_t i = 0; i < count; i++) values[i] = (float)(i % 4) - 1.5f;
    taken = NULL;
    most_tasks = 1;
    CHECK(call(e, values, results) == FASTNORM_OK, "case %d", number);
    const bool is_expected = taken && e->path ? !strcmp(taken, e->path) : taken == e->path;
    CHECK(is_expected && most_tasks == e->tasks, "case %d: %s, %d tasks", number,
          taken ? taken : "no path", most_tasks);
    free(values);
    free(results);
}

int main(void) {
    /* The portable kernels have no loop for pixels. */
    const bool has_all_kernels = strcmp(fastnorm_isa(), "portable");
    for (const expectation *e = EXPECTED; e < EXPECTED + COUNT(EXPECTED); e++)
        if (has_all_kernels || e->operation != BYTE_IMAGE) check_case(e);
    for (int i = 0; fn_paths[i]; i++)
        CHECK(was_taken[i] || (!has_all_kernels && fn_paths[i] == &fn_pixels_path),
              "no case takes the path %s", fn_paths[i]->name);
    return 0;
}
