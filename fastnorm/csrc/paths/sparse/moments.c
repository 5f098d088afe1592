/* The moments of a sparse matrix's columns. */
#include <math.h>
#include <string.h>

#include "../../kernels/rescaling.h"
#include "operations.h"
#include "thresholds.h"

/* The weight of a column's zeros is that of all rows minus that of its entries, which may cancel to
 * any degree. So each weight is split into two parts, on grids coarse enough that no sum of parts
 * is ever rounded. What the finer grid drops of a weight is under 2^-100 of the total, times the
 * number of rows. */
typedef struct {
    double coarse, fine;
} split;

/* The running statistics of a column, in one cache line. Welford's update about a pivot loses
 * nothing to an offset or a spike. */
typedef struct {
    double weight, pivot, mean, m2; /* `mean` is measured from the pivot */
    double min, max;
    /* The weight of the stored entries, NaN included. Without weights, it counts only the NaN. */
    split stored;
} tally;

_Static_assert(sizeof(tally) == FN_TALLY_BYTES, "the plan must reserve whole tallies");

static const tally EMPTY = {.min = INFINITY, .max = -INFINITY};

typedef struct {
    const fn_sparse *matrix;
    const double *weights;
    split rounders; /* adding one of these rounds to its grid */
    split all_weight;
    bool has_nan;
    const fastnorm_moments *moments;
    const double *factors; /* for each column, in a second run: see rescaling.h */
    tally *tallies;
    int64_t chunks, most_columns;
    int64_t first_column, columns; /* that have the tallies now */
    int32_t tasks;
} tally_job;

FN_INLINE split split_weight(split rounders, double weight) {
    const double coarse = (weight + rounders.coarse) - rounders.coarse;
    return (split){coarse, ((weight - coarse) + rounders.fine) - rounders.fine};
}

FN_INLINE split sum_of(split a, split b) { return (split){a.coarse + b.coarse, a.fine + b.fine}; }

/* Moves the pivot onto the mean, and leaves in `mean` what rounding takes from it. */
FN_INLINE void recentre(tally *t) {
    const double pivot = t->pivot + t->mean;
    const double from_mean = pivot - t->pivot;
    t->mean = (t->pivot - (pivot - from_mean)) + (t->mean - from_mean);
    t->pivot = pivot;
}

FN_INLINE void add_extremes(tally *t, double x) {
    t->min = x < t->min ? x : t->min;
    t->max = x > t->max ? x : t->max;
}

/* The first value can stay the pivot, since it lies within sqrt(count) standard deviations of the
 * mean. */
FN_INLINE void add_entry(tally *t, double x) {
    if (__builtin_expect(isnan(x), false)) {
        t->stored.coarse++;
        return;
    }
    add_extremes(t, x);
    const double before = t->weight++;
    if (before == 0) t->pivot = x;
    const double d = (x - t->pivot) - t->mean;
    const double step = d * (1 / t->weight);
    t->mean += step;
    t->m2 += before * d * step;
}

/* A value of small weight may lie any number of deviations from the mean, so the pivot moves to
 * heavy values, and to the mean when that drifts away. */
FN_INLINE void add_weighted_entry(tally *t, double x, double weight, split parts) {
    if (weight == 0) return;
    t->stored = sum_of(t->stored, parts);
    add_extremes(t, x);
    if (isnan(x)) return;
    const double before = t->weight;
    const double d = (x - t->pivot) - t->mean;
    t->weight += weight;
    if (__builtin_expect(weight > before, false)) {
        const double step = d * (before / t->weight);
        t->pivot = x;
        t->mean = -step;
        t->m2 += step * d * weight;
        return;
    }
    const double step = d * (weight / t->weight);
    t->mean += step;
    t->m2 += before * d * step;
    if (__builtin_expect(t->mean * t->mean * t->weight > 64 * t->m2, false)) recentre(t);
}

/* Chan's merge, about the pivot of the side with more weight. */
static tally merged(tally a, tally b) {
    tally t = a.weight < b.weight ? b : a;
    const tally *less = a.weight < b.weight ? &a : &b;
    if (less->weight > 0) {
        const double d = (less->pivot - t.pivot) + (less->mean - t.mean);
        const double step = d * (less->weight / (a.weight + b.weight));
        t.m2 += less->m2 + t.weight * d * step;
        t.mean += step;
        t.weight += less->weight;
    }
    t.min = a.min < b.min ? a.min : b.min;
    t.max = a.max > b.max ? a.max : b.max;
    t.stored = sum_of(a.stored, b.stored);
    return t;
}

static double *row_of(const tally_job *job, int row) {
    return job->moments->rows + row * job->moments->slices;
}

FN_INLINE double scaled_value(const fn_sparse *m, const tally_job *job, int64_t entry,
                              int64_t column) {
    return job->factors ? fn_value(m, entry) * job->factors[column] : fn_value(m, entry);
}

static void report_rescaled(const tally_job *job, int64_t column, tally t) {
    const double factor = job->factors[column];
    if (factor == 1) return;
    row_of(job, FASTNORM_MOMENT_MEAN)[column] = t.pivot / factor;
    row_of(job, FASTNORM_MOMENT_MEAN_LOW)[column] = t.mean / factor;
    row_of(job, FASTNORM_MOMENT_M2)[column] =
        fn_m2_of_std(sqrt(t.m2 / t.weight) / factor, t.weight);
}

/* Adds the column's zeros, and stores its moments. */
static void report(const tally_job *job, int64_t column, tally t) {
    const split all = job->all_weight;
    if (!job->weights) t.stored.coarse += t.weight;
    const double zeros = (all.coarse - t.stored.coarse) + (all.fine - t.stored.fine);
    if (zeros > 0) t = merged(t, (tally){.weight = zeros});
    recentre(&t);
    if (job->factors) {
        report_rescaled(job, column, t);
        return;
    }
    /* Without NaN all columns have one count, which their own sums would round differently. */
    const double count = job->has_nan ? t.weight : all.coarse + all.fine;
    const double rows[] = {[FASTNORM_MOMENT_COUNT] = count,     [FASTNORM_MOMENT_MEAN] = t.pivot,
                           [FASTNORM_MOMENT_MEAN_LOW] = t.mean, [FASTNORM_MOMENT_M2] = t.m2,
                           [FASTNORM_MOMENT_MIN] = t.min,       [FASTNORM_MOMENT_MAX] = t.max};
    for (int row = 0; row < FASTNORM_MOMENT_ROWS; row++) row_of(job, row)[column] = rows[row];
}

FN_INLINE void tally_columns(const fn_sparse *m, const tally_job *job, int32_t task) {
    const int64_t end = fn_first_segment(job->matrix, job->tasks, task + 1);
    for (int64_t column = fn_first_segment(job->matrix, job->tasks, task); column < end; column++) {
        tally t = EMPTY;
        const int64_t first = fn_start(m, column);
        const int64_t last = fn_start(m, column + 1);
        if (!job->weights)
            for (int64_t entry = first; entry < last; entry++)
                add_entry(&t, scaled_value(m, job, entry, column));
        else
            for (int64_t entry = first; entry < last; entry++) {
                const double weight = job->weights[fn_index(m, entry)];
                add_weighted_entry(&t, scaled_value(m, job, entry, column), weight,
                                   split_weight(job->rounders, weight));
            }
        report(job, column, t);
    }
}

FN_INLINE void tally_rows(const fn_sparse *m, const tally_job *job, int64_t chunk, bool weighted) {
    enum { AHEAD = 16 };
    tally *const tallies = job->tallies + chunk * job->columns;
    const tally_job j = *job; /* a copy, which no store can alias */
    const int64_t end = fn_first_segment(job->matrix, job->chunks, chunk + 1);
    const int64_t prefetched =
        j.columns == m->columns && j.columns > FN_CACHED_TALLIES ? fn_entries(m) : 0;
    for (int64_t column = 0; column < job->columns; column++) tallies[column] = EMPTY;
    for (int64_t row = fn_first_segment(job->matrix, job->chunks, chunk); row < end; row++) {
        const double weight = weighted ? job->weights[row] : 1;
        const split parts = split_weight(job->rounders, weight);
        for (int64_t entry = fn_start(m, row), last = fn_start(m, row + 1); entry < last; entry++) {
            if (entry + AHEAD < prefetched)
                __builtin_prefetch(tallies + fn_index(m, entry + AHEAD));
            const uint64_t column = fn_index(m, entry) - j.first_column;
            if (column >= (uint64_t)j.columns) continue;
            const double x = scaled_value(m, &j, entry, fn_index(m, entry));
            if (weighted)
                add_weighted_entry(tallies + column, x, weight, parts);
            else
                add_entry(tallies + column, x);
        }
    }
}

static void tally_task(void *shared, int32_t task) {
    const tally_job *job = shared;
    if (!job->matrix->by_row) FN_WITH_TYPES(job->matrix, tally_columns, job, task);
    for (int64_t chunk = task; chunk < job->chunks; chunk += job->tasks)
        if (job->weights)
            FN_WITH_TYPES(job->matrix, tally_rows, job, chunk, true);
        else
            FN_WITH_TYPES(job->matrix, tally_rows, job, chunk, false);
}

static void merge_task(void *shared, int32_t task) {
    const tally_job *job = shared;
    const int64_t columns = job->columns;
    const int64_t end = fn_split_point(columns, job->tasks, task + 1);
    for (int64_t column = fn_split_point(columns, job->tasks, task); column < end; column++) {
        tally t = job->tallies[column];
        for (int64_t chunk = 1; chunk < job->chunks; chunk++)
            t = merged(t, job->tallies[chunk * columns + column]);
        report(job, job->first_column + column, t);
    }
}

static void sum_weights(tally_job *job, double total) {
    const int64_t rows = job->matrix->rows;
    job->all_weight = (split){job->weights ? 0 : (double)rows, 0};
    if (!job->weights) return;
    /* Each rounder exceeds every sum of its parts. The fine parts have either sign, and each is at
     * most half a step of the coarse grid. */
    int total_bits, row_bits;
    frexp(total, &total_bits);
    frexp((double)rows, &row_bits);
    job->rounders = (split){ldexp(1, total_bits), ldexp(3, total_bits - 53 + row_bits)};
    for (int64_t row = 0; row < rows; row++)
        job->all_weight = sum_of(job->all_weight, split_weight(job->rounders, job->weights[row]));
}

static void run(fn_call *call, tally_job *job, int32_t tally_tasks) {
    const fn_sparse *m = job->matrix;
    for (int64_t first = 0; first < m->columns; first += job->most_columns) {
        job->first_column = first;
        job->columns = fn_min(job->most_columns, m->columns - first);
        job->tasks = tally_tasks;
        fn_run_tasks(call, tally_task, job, job->tasks);
        job->tasks = fn_task_count(call, job->columns, job->chunks * job->columns);
        if (m->by_row) fn_run_tasks(call, merge_task, job, job->tasks);
    }
}

/* Whether a column's values differ, and yet their squares left the range. */
static bool needs_factor(const tally_job *job, int64_t column) {
    return !fn_squares_fit(row_of(job, FASTNORM_MOMENT_M2)[column],
                           row_of(job, FASTNORM_MOMENT_COUNT)[column]) &&
           row_of(job, FASTNORM_MOMENT_MIN)[column] < row_of(job, FASTNORM_MOMENT_MAX)[column];
}

/* The factors borrow the row of M2's low parts, which is otherwise all zeros. */
static void run_rescaled(fn_call *call, tally_job *job, int32_t tally_tasks) {
    double *factors = row_of(job, FASTNORM_MOMENT_M2_LOW);
    for (int64_t column = 0; column < job->matrix->columns; column++)
        factors[column] = needs_factor(job, column)
                              ? fn_factor_for_sums(row_of(job, FASTNORM_MOMENT_MIN)[column],
                                                   row_of(job, FASTNORM_MOMENT_MAX)[column],
                                                   row_of(job, FASTNORM_MOMENT_COUNT)[column])
                              : 1;
    job->factors = factors;
    run(call, job, tally_tasks);
    memset(factors, 0, job->matrix->columns * sizeof(double));
}

void fn_run_sparse_moments(const fn_sparse_job *planned, fn_call *call) {
    const fn_sparse_operation *operation = planned->operation;
    const fn_sparse *m = planned->matrix;
    tally_job job = {.matrix = m,
                     .weights = operation->weights,
                     .has_nan = operation->has_nan,
                     .moments = operation->moments,
                     .tallies = planned->tallies,
                     .chunks = planned->chunks,
                     .most_columns = m->by_row ? planned->tallied_columns : m->columns};
    sum_weights(&job, operation->total_weight);
    run(call, &job, planned->tasks.count);
    int64_t column = 0;
    while (column < m->columns && !needs_factor(&job, column)) column++;
    if (column < m->columns) run_rescaled(call, &job, planned->tasks.count);
}
