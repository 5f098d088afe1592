/* The moments of a sparse matrix's columns. A column's entries go into a tally, and its zeros join
 * that in one step. Compressed rows are cut into shards with tallies of their own, whose number
 * follows from the shape, so that the threads change no bit. */
#include <math.h>
#include <string.h>

#include "sparse.h"

/* One cache line. Welford's update about the first value loses nothing to an offset or a spike. */
typedef struct {
    double weight, pivot, mean, m2; /* `mean` is from the pivot */
    double min, max;
    double stored_weight; /* with NaN */
    int64_t stored;
} tally;

static const tally EMPTY = {.min = INFINITY, .max = -INFINITY};

typedef struct {
    const fn_sparse *matrix;
    const double *weights;
    double all_weight;
    const fastnorm_moments *moments;
    tally *tallies;
    int64_t shards;
    int32_t tasks;
} tally_job;

FN_INLINE void add_entry(tally *t, double x, double weight) {
    t->stored++, t->stored_weight += weight;
    t->min = x < t->min ? x : t->min, t->max = x > t->max ? x : t->max;
    if (isnan(x) || weight == 0) return;
    const double before = t->weight;
    if (before == 0) t->pivot = x;
    const double d = (x - t->pivot) - t->mean, step = d * (weight / (t->weight += weight));
    t->mean += step, t->m2 += before * d * step;
}

/* Chan's formula, from the side with more weight. */
static tally merged(tally a, tally b) {
    tally t = a.weight < b.weight ? b : a;
    const tally *less = a.weight < b.weight ? &a : &b;
    if (less->weight > 0) {
        const double d = (less->pivot - t.pivot) + (less->mean - t.mean),
                     step = d * (less->weight / (a.weight + b.weight));
        t.m2 += less->m2 + t.weight * d * step, t.mean += step, t.weight += less->weight;
    }
    t.min = a.min < b.min ? a.min : b.min, t.max = a.max > b.max ? a.max : b.max;
    t.stored = a.stored + b.stored, t.stored_weight = a.stored_weight + b.stored_weight;
    return t;
}

static void report(const tally_job *job, int64_t column, tally t) {
    const double zeros = job->all_weight - t.stored_weight;
    if (t.stored < job->matrix->rows) t = merged(t, (tally){.weight = zeros > 0 ? zeros : 0});
    const double mean = t.pivot + t.mean, from_mean = mean - t.pivot;
    const double rows[] = {[FASTNORM_MOMENT_COUNT] = t.weight,
                           [FASTNORM_MOMENT_MEAN] = mean,
                           [FASTNORM_MOMENT_MEAN_LOW] =
                               (t.pivot - (mean - from_mean)) + (t.mean - from_mean),
                           [FASTNORM_MOMENT_M2] = t.m2,
                           [FASTNORM_MOMENT_MIN] = t.min,
                           [FASTNORM_MOMENT_MAX] = t.max};
    for (int row = 0; row < FASTNORM_MOMENT_ROWS; row++)
        job->moments->rows[row * job->moments->slices + column] = rows[row];
}

FN_INLINE void tally_columns(const fn_sparse *m, const tally_job *job, int32_t task) {
    const int64_t end = fn_first_segment(job->matrix, job->tasks, task + 1);
    for (int64_t column = fn_first_segment(job->matrix, job->tasks, task); column < end; column++) {
        tally t = EMPTY;
        for (int64_t entry = fn_start(m, column), last = fn_start(m, column + 1); entry < last;
             entry++)
            add_entry(&t, fn_value(m, entry), job->weights ? job->weights[fn_index(m, entry)] : 1);
        report(job, column, t);
    }
}

FN_INLINE void tally_rows(const fn_sparse *m, const tally_job *job, int64_t shard) {
    enum { AHEAD = 16 };
    tally *const tallies = job->tallies + shard * m->columns;
    const int64_t end = fn_first_segment(job->matrix, job->shards, shard + 1),
                  entries = fn_entries(m);
    for (int64_t column = 0; column < m->columns; column++) tallies[column] = EMPTY;
    for (int64_t row = fn_first_segment(job->matrix, job->shards, shard); row < end; row++) {
        const double weight = job->weights ? job->weights[row] : 1;
        for (int64_t entry = fn_start(m, row), last = fn_start(m, row + 1); entry < last; entry++) {
            if (entry + AHEAD < entries) __builtin_prefetch(tallies + fn_index(m, entry + AHEAD));
            add_entry(tallies + fn_index(m, entry), fn_value(m, entry), weight);
        }
    }
}

static void tally_task(void *shared, int32_t task) {
    const tally_job *job = shared;
    if (!job->matrix->by_row) FN_WITH_TYPES(job->matrix, tally_columns, job, task);
    for (int64_t shard = task; shard < job->shards; shard += job->tasks)
        FN_WITH_TYPES(job->matrix, tally_rows, job, shard);
}

static void merge_task(void *shared, int32_t task) {
    const tally_job *job = shared;
    const int64_t columns = job->matrix->columns, end = fn_share(columns, job->tasks, task + 1);
    for (int64_t column = fn_share(columns, job->tasks, task); column < end; column++) {
        tally t = job->tallies[column];
        for (int64_t shard = 1; shard < job->shards; shard++)
            t = merged(t, job->tallies[shard * columns + column]);
        report(job, column, t);
    }
}

static bool add_weights(fn_call *call, tally_job *job) {
    double excess = 0;
    job->all_weight = job->weights ? 0 : (double)job->matrix->rows;
    for (int64_t row = 0; job->weights && row < job->matrix->rows; row++) {
        if (!fn_check_not_negative(call, job->weights[row], "sample_weight")) return false;
        const double term = job->weights[row] - excess, next = job->all_weight + term;
        excess = (next - job->all_weight) - term, job->all_weight = next;
    }
    return true;
}

fastnorm_status fn_sparse_moments(const fn_sparse *m, const double *weights,
                                  const fastnorm_moments *moments,
                                  const fastnorm_options *options) {
    fn_call call;
    tally_job job = {.matrix = m, .weights = weights, .moments = moments};
    if (!fn_begin(&call, options, FN_TAKES_NONE) || !add_weights(&call, &job)) return fn_end(&call);
    const int64_t affordable =
        fn_entries(m) / fn_max(FN_ENTRIES_PER_TALLY * m->columns, FN_PARALLEL_ELEMENTS);
    job.shards =
        m->by_row ? fn_round_down_to_power(fn_min(fn_max(affordable, 1), FN_MOST_SHARDS)) : 0;
    job.tasks = fn_task_count(&call, m->by_row ? job.shards : m->columns, fn_entries(m));
    if (!fn_reserve(&call, job.shards * m->columns * (int64_t)sizeof(tally))) return fn_end(&call);
    job.tallies = (tally *)call.workspace;
    fn_run_tasks(&call, tally_task, &job, job.tasks);
    job.tasks = fn_task_count(&call, m->columns, job.shards * m->columns);
    if (m->by_row) fn_run_tasks(&call, merge_task, &job, job.tasks);
    return fn_end(&call);
}
