/* The quantile methods at sizes that the other tests do not reach, within the workspace that they
 * ask for. A sample that misleads the brackets must cost only another round. */
#include <math.h>
#include <string.h>

#include "../../fastnorm/csrc/paths/quantiles/kernel_arguments.h"
#include "support/pool.h"
#include "support/problem.h"

enum { MOST_LEVELS = 60 };
/* The first round samples a slice of SAMPLE * RUN + 1 elements once in each run. */
enum { SAMPLE = 1250, RUN = 100 };

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void count_loops(void *loops, fastnorm_task task, void *argument, int32_t count) {
    ++*(int *)loops;
    run_backwards(NULL, task, argument, count);
}

/* Compares the lower quantiles of each column with a sorted copy. Returns the parallel loops. */
static int check_columns(const fastnorm_array *x, int levels) {
    const int64_t length = x->shape[0];
    const int64_t columns = x->shape[1];
    double q[MOST_LEVELS];
    for (int i = 0; i < levels; i++) q[i] = (levels - i - 0.5) / levels;
    double *found = malloc(levels * columns * sizeof(double));
    const fastnorm_array result = {found, FASTNORM_F64, 2, (int64_t[]){levels, columns}, NULL};
    int loops = 0;
    fastnorm_options o = {
        .nan_policy = FASTNORM_NAN_OMIT, .threads = 3, .parallel_for = count_loops, .pool = &loops};
    o.workspace_query = &o.workspace_bytes;
    fastnorm_quantile(x, 1, q, levels, FASTNORM_LOWER, &result, &o);
    o.workspace_query = NULL;
    o.workspace =
        memset(guarded(WORKSPACE_SLOT, o.workspace_bytes, BEFORE_GUARD), 0xff, o.workspace_bytes);
    CHECK(fastnorm_quantile(x, 1, q, levels, FASTNORM_LOWER, &result, &o) == FASTNORM_OK,
          "refused");
    double *sorted = malloc(length * sizeof(double));
    for (int64_t column = 0; column < columns; column++) {
        int64_t count = 0;
        for (int64_t i = column; i < length * columns; i += columns) {
            sorted[count] =
                (double)load_element((char *)x->data + i * element_size(x->type), x->type);
            count += !isnan(sorted[count]);
        }
        qsort(sorted, count, sizeof(double), compare);
        for (int i = 0; i < levels; i++)
            CHECK(found[i * columns + column] == sorted[(int64_t)(q[i] * (double)(count - 1))],
                  "type %d, length %d, column %d, q %g", x->type, (int)length, (int)column, q[i]);
    }
    free(sorted);
    free(found);
    return loops;
}

static fastnorm_array noise(fastnorm_type type, const int64_t *shape) {
    const int64_t count = shape[0] * shape[1];
    char *data = guarded(X, count * element_size(type), BEFORE_GUARD);
    for (int64_t i = 0; i < count; i++)
        store_element(data + i * element_size(type), type, fn_random_share(i + 7777) * 100);
    return (fastnorm_array){data, type, 2, shape, NULL};
}

/* Puts these two values in turn wherever the first round samples. */
static void check_misled(float even, float odd) {
    const int64_t shape[] = {SAMPLE * RUN + 1, 1};
    const double run = (double)shape[0] / SAMPLE;
    const fastnorm_array x = noise(FASTNORM_F32, shape);
    const int usual = check_columns(&x, 1);
    for (int64_t i = 0; i < SAMPLE; i++)
        ((float *)x.data)[(int64_t)((i + fn_random_share(i)) * run)] = i % 2 ? odd : even;
    CHECK(check_columns(&x, 1) == 2 * usual && usual, "%g and %g did not take two rounds", even,
          odd);
}

/* A period that equals the distance between samples must not bias them. */
static void check_periodic(void) {
    const int64_t shape[] = {SAMPLE * RUN + 1, 1};
    const fastnorm_array x = noise(FASTNORM_F32, shape);
    const int usual = check_columns(&x, 1);
    for (int64_t i = 0; i < shape[0]; i++) ((float *)x.data)[i] = (float)(i % RUN);
    CHECK(check_columns(&x, 1) == usual, "periodic data took another round");
}

/* At any size, scratch stays under a tenth of the input and 8 MiB for each thread. */
static void check_scratch(fastnorm_type type, int64_t length, int64_t columns, int levels) {
    static const double q[MOST_LEVELS] = {0.5, 0.25, 0.75, 0.6};
    static char data;
    const fastnorm_array x = {&data, type, 2, (int64_t[]){length, columns}, NULL};
    const fastnorm_array y = {&data, FASTNORM_F32, 2, x.shape, NULL};
    const fastnorm_array result = {&data, FASTNORM_F32, 2, (int64_t[]){levels, columns}, NULL};
    for (int32_t threads = 1; threads <= 64; threads *= 8) {
        size_t bytes[2];
        fastnorm_options o = {
            .threads = threads, .parallel_for = run_backwards, .workspace_query = bytes};
        CHECK(!fastnorm_quantile(&x, 1, q, levels, FASTNORM_LINEAR, &result, &o), "refused");
        o.workspace_query++;
        CHECK(!fastnorm_robust_scale(&x, 1, levels % 2, 0, NULL, &y, &o), "refused");
        const size_t limit = length * columns * element_size(type) / 10 + ((size_t)threads << 23);
        CHECK(bytes[0] < limit && bytes[1] < limit,
              "type %d, %lld x %lld, %d levels, %d threads: %zu and %zu bytes", type,
              (long long)length, (long long)columns, levels, threads, bytes[0], bytes[1]);
    }
}

int main(void) {
    static const fastnorm_type types[] = {FASTNORM_F32, FASTNORM_F64, FASTNORM_U8, FASTNORM_F16};
    static const int64_t shapes[][2] = {{130, 37}, {3001, 9}, {33001, 1}, {33001, 3}};
    require_isa();
    for (int t = 0; t < COUNT(types); t++) {
        for (int i = 0; i < COUNT(shapes); i++) {
            const fastnorm_array x = noise(types[t], shapes[i]);
            check_columns(&x, 2);
            check_columns(&x, MOST_LEVELS);
        }
        for (int64_t length = 2; length <= INT64_C(1) << 33; length *= 2)
            for (int64_t columns = 1; columns <= 1 << 20 && length * columns <= INT64_C(1) << 36;
                 columns *= 4) {
                check_scratch(types[t], length + 1, columns, 1);
                check_scratch(types[t], length, columns, 4);
                check_scratch(types[t], length + 1, columns, MOST_LEVELS);
            }
    }
    check_periodic();
    check_misled(-1, -1);
    check_misled(101, 101);
    check_misled(-1, 101);
    check_misled(NAN, NAN);
    return 0;
}
