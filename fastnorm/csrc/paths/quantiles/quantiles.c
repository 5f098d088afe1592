/* Reads each column into scratch, selects the ranks around each quantile, and interpolates. */
#include "quantiles.h"

#include <math.h>

#include "../../staging/stage.h"
#include "select.h"

/* The elements that are staged at a time. A task also takes short columns until it has so many. */
enum { PIECE = 2048 };

typedef struct {
    fn_stage stage;
    double *values;
    /* The elements of a dense table, column after column: those that are staged and not yet read,
     * and the index of the one after them. */
    const char *staged;
    int64_t unread, next;
} worker;

static void lay_out_worker(worker *w, const fn_quantiles_job *job, fn_scratch *scratch) {
    if (job->view) fn_lay_out_stage(&w->stage, scratch, job->target, job->view, PIECE, PIECE);
    w->values = FN_CARVE(scratch, double, job->longest);
}

/* A column without its NaN: `count` values in scratch, and for a sparse column the `zeros` that are
 * not stored. */
typedef struct {
    double *values;
    int64_t count, negatives, zeros;
    bool has_infinity;
} column;

FN_INLINE void append(column *c, double value) {
    c->values[c->count] = value;
    c->count += !isnan(value);
    c->has_infinity |= fabs(value) == INFINITY;
}

/* Reads the next column. Short ones are staged together, but never beyond the element `end`. */
static column read_dense(worker *w, const fn_view *view, int64_t end) {
    const int64_t size = fn_type_size(view->arrays.array[FN_X]->type);
    column c = {.values = w->values};
    for (int64_t left = view->length, count; left > 0; left -= count) {
        if (!w->unread) {
            const fn_matrix piece = fn_matrix_in(view, FN_X, w->next * size, 0);
            w->unread = fn_min(PIECE, end - w->next);
            w->staged = fn_stage_in(&w->stage, FN_X, piece, FASTNORM_F64, 1, w->unread).data;
            w->next += w->unread;
        }
        count = fn_min(left, w->unread);
        for (int64_t i = 0; i < count; i++) {
            double value; /* the array need not be aligned */
            memcpy(&value, w->staged + i * sizeof value, sizeof value);
            append(&c, value);
        }
        w->staged += count * sizeof(double);
        w->unread -= count;
    }
    return c;
}

static column read_sparse(const fn_sparse *m, int64_t index, double *scratch) {
    const int64_t first = fn_start(m, index);
    const int64_t end = fn_start(m, index + 1);
    column c = {.values = scratch, .zeros = m->rows - (end - first)};
    for (int64_t entry = first; entry < end; entry++) {
        append(&c, fn_value(m, entry));
        c.negatives += fn_value(m, entry) < 0;
    }
    return c;
}

/* Converts a rank in the whole column to one among the values in scratch. It is -1 for a zero that
 * is not stored. */
static int64_t place_of(const column *c, int64_t rank) {
    return rank < c->negatives ? rank : rank < c->negatives + c->zeros ? -1 : rank - c->zeros;
}

static void find_quantiles(const fn_quantiles_job *job, int64_t index, const column *c) {
    const fn_quantiles *q = job->wanted;
    const int64_t last = c->count + c->zeros - 1;
    int64_t places[2 * FN_MOST_QUANTILES], ranks[2 * FN_MOST_QUANTILES];
    int count = 0;
    for (int i = 0; i < 2 * q->count && last >= 0; i++) {
        places[i] = place_of(c, fn_min((int64_t)(q->levels[i / 2] * (double)last) + i % 2, last));
        if (places[i] < 0) continue;
        int at = count++;
        for (; at && ranks[at - 1] > places[i]; at--) ranks[at] = ranks[at - 1];
        ranks[at] = places[i];
    }
    fn_select_ranks(c->values, c->count, ranks, count);
    for (int i = 0; i < q->count; i++) {
        double *const to = &q->values[i * job->columns + index];
        *to = NAN;
        if (last < 0) continue;
        const double position = q->levels[i] * (double)last;
        const double t = position - floor(position);
        const double a = places[2 * i] < 0 ? 0 : c->values[places[2 * i]];
        const double b = places[2 * i + 1] < 0 ? 0 : c->values[places[2 * i + 1]];
        *to = isinf(b - a) ? a * (1 - t) + b * t
              : t < 0.5    ? a + (b - a) * t
                           : b - (b - a) * (1 - t);
    }
}

/* Neighbouring columns share their cache lines, so the tasks take them in turn, not in ranges. */
static void run_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w;
    lay_out_worker(&w, job, &scratch);
    for (int64_t first; (first = atomic_fetch_add(&job->next_column, job->run)) < job->columns;) {
        const int64_t end = fn_min(first + job->run, job->columns);
        w.unread = 0;
        w.next = first * job->longest;
        for (int64_t i = first; i < end; i++) {
            const column c = job->view ? read_dense(&w, job->view, end * job->longest)
                                       : read_sparse(job->matrix, i, w.values);
            if (c.has_infinity)
                job->has_infinity = true;
            else
                find_quantiles(job, i, &c);
        }
    }
}

static bool accepts(const fn_call *call, const fn_work *work) {
    (void)call;
    return work->quantiles;
}

static void plan(void *state, fn_call *call, const fn_work *work) {
    fn_quantiles_job *job = state;
    const fn_view *view = work->view;
    const int64_t elements = view ? view->slices * view->length : fn_entries(work->matrix);
    *job = (fn_quantiles_job){.wanted = work->quantiles,
                              .target = call->target,
                              .view = view,
                              .matrix = work->matrix,
                              .columns = view ? view->slices : work->matrix->columns,
                              .longest = view ? view->length : fn_longest_segment(work->matrix)};
    const int64_t mean_length = elements / fn_max(job->columns, 1);
    job->run = fn_max(PIECE / fn_max(mean_length, 1), 1);
    job->tasks.count = fn_task_count(call, job->columns, elements);
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    job->tasks.bytes_each = measured.bytes;
}

static void lay_out(void *state, fn_scratch *scratch) {
    fn_quantiles_job *job = state;
    fn_lay_out_tasks(&job->tasks, scratch);
}

static void run(void *state, fn_call *call) {
    fn_quantiles_job *job = state;
    fn_run_tasks(call, run_task, job, job->tasks.count);
    if (job->has_infinity)
        fn_fail(call, FASTNORM_ERROR_VALUE, "X must hold finite values or NaN, got infinity");
}

const fn_path fn_quantiles_path = {"quantiles", accepts, plan, lay_out, run};
