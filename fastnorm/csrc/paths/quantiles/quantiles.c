/* Exact quantiles of columns. A task copies one column at a time into scratch, and partitions it
 * until the wanted ranks are in place. */
#include <math.h>
#include <stdatomic.h>

#include "../../core/array.h"
#include "../../core/sparse_matrix.h"

/* ---- Selection ------------------------------------------------------------------------------- */

static void sort_few(double *values, int64_t count) {
    for (int64_t i = 1, place; i < count; i++) {
        const double value = values[i];
        for (place = i; place && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

/* Moves the values below `limit` to the front, with no branch on them, and returns their number. */
static int64_t partition(double *values, int64_t count, double limit) {
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i];
        values[i] = values[below];
        values[below] = value;
        below += value < limit;
    }
    return below;
}

/* A value near this rank, from scattered places, so that no order of the data is slow. */
static double pivot_near(const double *values, int64_t count, int64_t rank, uint64_t *state) {
    enum { MOST_SAMPLED = 63 };
    double sample[MOST_SAMPLED];
    const int sampled = count < 256 ? 3 : count < 16384 ? 15 : MOST_SAMPLED;
    for (int i = 0; i < sampled; i++) {
        *state = *state * 6364136223846793005u + 1442695040888963407u;
        sample[i] = values[(*state >> 12) % count];
    }
    sort_few(sample, sampled);
    /* Toward the middle, so that the rank falls into the smaller part. */
    const int place = (int)(rank * sampled / count);
    const int margin = sampled / 8 + 1;
    return sample[2 * rank < count ? fn_min(place + margin, sampled / 2)
                                   : fn_max(place - margin, sampled / 2)];
}

/* Puts the values of these ascending ranks, which lie from `first` to `end`, in their places. */
static void select_ranks(double *values, int64_t first, int64_t end, const int64_t *ranks,
                         int count, uint64_t *state) {
    enum { FEW = 12 };
    while (count && end - first > FEW) {
        const double pivot =
            pivot_near(values + first, end - first, ranks[count / 2] - first, state);
        const int64_t cut = first + partition(values + first, end - first, pivot);
        /* If nothing is below the pivot, its equals are in place. */
        const int64_t rest = cut > first ? cut
                                         : first + partition(values + first, end - first,
                                                             nextafter(pivot, INFINITY));
        int before = 0;
        while (before < count && ranks[before] < rest) before++;
        if (before == count && cut > first) {
            end = cut;
            continue;
        }
        if (cut > first) select_ranks(values, first, cut, ranks, before, state);
        first = rest;
        ranks += before;
        count -= before;
    }
    if (count) sort_few(values + first, end - first);
}

/* ---- One column ------------------------------------------------------------------------------ */

typedef struct {
    const fn_quantiles *wanted;
    const fn_sparse *sparse; /* or else: */
    const fastnorm_array *x;
    const fn_table *f64;
    int64_t rows, columns, pitch; /* the last is the doubles of a task's scratch */
    double *scratch;
    atomic_llong next_column;
    atomic_bool has_infinity;
} quantile_job;

enum { PIECE = 2048 };

/* The values that a column has beside its NaN: `count` in scratch, and `zeros` that are not stored.
 */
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

static column read_dense(const quantile_job *job, int64_t index, double *scratch) {
    const fastnorm_array *x = job->x;
    const int64_t size = fn_type_size(x->type);
    const int64_t step = fn_stride(x, 0);
    column c = {.values = scratch + PIECE + FN_PADDING};
    for (int64_t row = 0; row < job->rows; row += PIECE) {
        const int64_t count = fn_min(PIECE, job->rows - row);
        const fn_strided_rows sheet = {(char *)x->data + index * fn_stride(x, 1) + row * step,
                                       size,
                                       count,
                                       step,
                                       1,
                                       0,
                                       x->type & FASTNORM_SWAPPED};
        double *const piece = c.values + c.count;
        job->f64->copies->pack((char *)scratch, &sheet);
        job->f64->data.gather(piece, (char *)scratch, size, fn_type_of(x), count);
        for (int64_t i = 0; i < count; i++) append(&c, piece[i]);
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

/* Among the values in scratch, or -1 for a zero that is not stored. */
static int64_t place_of(const column *c, int64_t rank) {
    return rank < c->negatives ? rank : rank < c->negatives + c->zeros ? -1 : rank - c->zeros;
}

static void find_quantiles(const quantile_job *job, int64_t index, const column *c) {
    const fn_quantiles *q = job->wanted;
    const int64_t last = c->count + c->zeros - 1;
    int64_t places[2 * FN_MOST_QUANTILES], ranks[2 * FN_MOST_QUANTILES];
    int count = 0;
    for (int i = 0; i < 2 * q->count && last >= 0; i++) {
        places[i] = place_of(c, fn_min((int64_t)(q->shares[i / 2] * (double)last) + i % 2, last));
        if (places[i] < 0) continue;
        int at = count++;
        for (; at && ranks[at - 1] > places[i]; at--) ranks[at] = ranks[at - 1];
        ranks[at] = places[i];
    }
    uint64_t state = 1;
    select_ranks(c->values, 0, c->count, ranks, count, &state);
    for (int i = 0; i < q->count; i++) {
        double *const to = &q->values[i * job->columns + index];
        *to = NAN;
        if (last < 0) continue;
        const double position = q->shares[i] * (double)last;
        const double t = position - floor(position);
        const double a = places[2 * i] < 0 ? 0 : c->values[places[2 * i]];
        const double b = places[2 * i + 1] < 0 ? 0 : c->values[places[2 * i + 1]];
        *to = isinf(b - a) ? a * (1 - t) + b * t
              : t < 0.5    ? a + (b - a) * t
                           : b - (b - a) * (1 - t);
    }
}

/* ---- The calls ------------------------------------------------------------------------------- */

/* Neighbouring columns share their cache lines, so the tasks take them in turns. */
static void run_task(void *shared, int32_t task) {
    quantile_job *job = shared;
    double *const scratch = job->scratch + task * job->pitch;
    const int64_t run = fn_max(PIECE / fn_max(job->rows, 1), 1);
    for (int64_t first; (first = atomic_fetch_add(&job->next_column, run)) < job->columns;)
        for (int64_t i = first; i < fn_min(first + run, job->columns); i++) {
            const column c =
                job->sparse ? read_sparse(job->sparse, i, scratch) : read_dense(job, i, scratch);
            if (c.has_infinity)
                job->has_infinity = true;
            else
                find_quantiles(job, i, &c);
        }
}

static void run(fn_call *call, quantile_job *job, int64_t elements, int64_t longest) {
    for (int32_t i = 0; i < job->wanted->count; i++)
        if (!(job->wanted->shares[i] >= 0 && job->wanted->shares[i] <= 1)) {
            fn_fail(call, FASTNORM_ERROR_VALUE, "a quantile must be from 0 to 1, got %g",
                    job->wanted->shares[i]);
            return;
        }
    const int32_t tasks = fn_task_count(call, job->columns, elements);
    job->f64 = call->target->f64;
    job->pitch = fn_round_up(longest + PIECE + 2 * FN_PADDING, 8);
    if (!fn_reserve(call, tasks * job->pitch * (int64_t)sizeof(double))) return;
    job->scratch = (double *)call->workspace;
    fn_run_tasks(call, run_task, job, tasks);
    if (job->has_infinity)
        fn_fail(call, FASTNORM_ERROR_VALUE, "X must hold finite values or NaN, got infinity");
}

fastnorm_status fn_dense_quantiles(const fastnorm_array *x, const fn_quantiles *wanted,
                                   const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin(&call, options, FN_TAKES_NONE) || !fn_check_array(&call, x, "X", FN_DATA_INPUT))
        return fn_end(&call);
    FN_ASSERT(x->rank == 2 && wanted->count <= FN_MOST_QUANTILES);
    quantile_job job = {.wanted = wanted, .x = x, .rows = x->shape[0], .columns = x->shape[1]};
    run(&call, &job, job.rows * job.columns, job.rows);
    return fn_end(&call);
}

fastnorm_status fn_sparse_quantiles(const fn_sparse *m, const fn_quantiles *wanted,
                                    const fastnorm_options *options) {
    fn_call call;
    FN_ASSERT(!m->by_row && wanted->count <= FN_MOST_QUANTILES);
    quantile_job job = {.wanted = wanted,
                        .sparse = m,
                        .rows = fn_entries(m) / fn_max(m->columns, 1),
                        .columns = m->columns};
    if (fn_begin(&call, options, FN_TAKES_NONE))
        run(&call, &job, fn_entries(m), fn_longest_segment(m));
    return fn_end(&call);
}
