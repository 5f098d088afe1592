/* Sparse matrices: checking one, and scaling its entries. Each task takes a run of segments. */
#include "../../core/sparse_matrix.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

int64_t fn_first_segment(const fn_sparse *m, int64_t parts, int64_t index) {
    const int64_t entry = fn_share(fn_entries(m), parts, index);
    int64_t low = 0;
    int64_t high = fn_segments(m);
    while (index < parts && low < high) {
        const int64_t middle = (low + high) / 2;
        if (fn_start(m, middle) < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

int64_t fn_longest_segment(const fn_sparse *m) {
    int64_t longest = 0;
    for (int64_t i = 0; i < fn_segments(m); i++)
        longest = fn_max(longest, fn_start(m, i + 1) - fn_start(m, i));
    return longest;
}

#define EACH_SEGMENT(m, tasks, task, segment)                                                      \
    for (int64_t segment = fn_first_segment(m, tasks, task),                                       \
                 end_ = fn_first_segment(m, tasks, (task) + 1);                                    \
         segment < end_; segment++)

/* ---- The survey ------------------------------------------------------------------------------ */

enum { OUT_OF_RANGE = FN_HAS_DUPLICATES << 1 };

typedef struct {
    const fn_sparse *matrix;
    int32_t tasks;
    int64_t *tables, table_size;
    atomic_int findings;
} survey;

/* A power of two that leaves a hash table at most half full. */
static int64_t table_size(int64_t entries) { return 4 * fn_round_down_to_power(entries | 1); }

static bool has_duplicates(const fn_sparse *m, int64_t first, int64_t end, int64_t *table) {
    const int64_t size = table_size(end - first);
    memset(table, 0xff, size * sizeof *table);
    for (int64_t entry = first; entry < end; entry++) {
        const int64_t index = fn_index(m, entry);
        uint64_t slot = (uint64_t)index * 0x9e3779b97f4a7c15u >> (64 - __builtin_ctzll(size));
        for (; table[slot] >= 0; slot = (slot + 1) & (size - 1))
            if (table[slot] == index) return true;
        table[slot] = index;
    }
    return false;
}

FN_INLINE void survey_segments(const fn_sparse *m, survey *s, int32_t task) {
    const uint64_t limit = m->by_row ? m->columns : m->rows;
    int findings = 0;
    EACH_SEGMENT(s->matrix, s->tasks, task, segment) {
        const int64_t first = fn_start(m, segment);
        const int64_t end = fn_start(m, segment + 1);
        bool ascends = true;
        for (int64_t entry = first, previous = -1; entry < end; entry++) {
            const int64_t index = fn_index(m, entry);
            const double value = fn_value(m, entry);
            ascends &= index > previous;
            previous = index;
            if (__builtin_expect((uint64_t)index >= limit, false)) findings |= OUT_OF_RANGE;
            if (__builtin_expect(!isfinite(value), false))
                findings |= isnan(value) ? FN_HAS_NAN : FN_HAS_INFINITY;
        }
        if (!ascends && has_duplicates(s->matrix, first, end, s->tables + task * s->table_size))
            findings |= FN_HAS_DUPLICATES;
    }
    s->findings |= findings;
}

static void survey_task(void *shared, int32_t task) {
    survey *s = shared;
    FN_WITH_TYPES(s->matrix, survey_segments, s, task);
}

static bool check_starts(fn_call *call, const fn_sparse *m) {
    bool ascend = fn_start(m, 0) == 0 && fn_entries(m) <= m->capacity;
    for (int64_t i = 0; i < fn_segments(m); i++) ascend &= fn_start(m, i) <= fn_start(m, i + 1);
    return ascend || fn_fail(call, FASTNORM_ERROR_VALUE,
                             "X.indptr must ascend from 0 to at most the length of X.data");
}

fastnorm_status fn_survey_sparse(const fn_sparse *m, int32_t *findings,
                                 const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin(&call, options, FN_TAKES_NONE) || !check_starts(&call, m)) return fn_end(&call);
    survey s = {.matrix = m,
                .tasks = fn_task_count(&call, fn_segments(m), fn_entries(m)),
                .table_size = table_size(fn_longest_segment(m))};
    if (!fn_reserve(&call, s.tasks * s.table_size * (int64_t)sizeof(int64_t))) return fn_end(&call);
    s.tables = (int64_t *)call.workspace;
    fn_run_tasks(&call, survey_task, &s, s.tasks);
    *findings = s.findings;
    if (*findings & OUT_OF_RANGE)
        fn_fail(&call, FASTNORM_ERROR_VALUE, "X.indices must lie within the shape of X");
    return fn_end(&call);
}

/* ---- Scaling --------------------------------------------------------------------------------- */

typedef struct {
    const fn_sparse *matrix;
    int32_t tasks;
    fn_new_entries to;
    const double *scales; /* or NULL, for each segment's norm */
    bool multiplies;
    double limit;
    int32_t p;
} scaling;

FN_INLINE void store(const fn_sparse *m, void *to, int64_t entry, double value) {
    if (m->has_singles)
        ((float *)to)[entry] = (float)value;
    else
        ((double *)to)[entry] = value;
}

FN_INLINE void scale_segments(const fn_sparse *m, const scaling s, int32_t task) {
    EACH_SEGMENT(s.matrix, s.tasks, task, segment)
        for (int64_t entry = fn_start(m, segment), end = fn_start(m, segment + 1); entry < end;
             entry++) {
            const double x = fn_value(m, entry);
            const double scale = s.scales[m->by_row ? fn_index(m, entry) : segment];
            double y = s.multiplies ? x * scale : x / scale;
            y = y > s.limit ? s.limit : y;
            store(m, s.to.values, entry, y < -s.limit ? -s.limit : y);
        }
}

/* Of the entries times `unit`. Short chains keep the error of a long segment small. */
FN_INLINE double sum_of_powers(const fn_sparse *m, int64_t first, int64_t end, int32_t p,
                               double unit) {
    enum { CHAIN = 16 };
    double total = 0;
    double compensation = 0;
    for (; first < end; first += CHAIN) {
        double chain = -compensation;
        for (int64_t entry = first; entry < fn_min(first + CHAIN, end); entry++) {
            const double size = fabs(fn_value(m, entry)) * unit;
            chain += p == 2 ? size * size : size;
        }
        const double next = total + chain;
        compensation = (next - total) - chain;
        total = next;
    }
    return total;
}

FN_INLINE void normalize_segments(const fn_sparse *m, const scaling s, int32_t task) {
    EACH_SEGMENT(s.matrix, s.tasks, task, segment) {
        const int64_t first = fn_start(m, segment);
        const int64_t end = fn_start(m, segment + 1);
        double norm = 0;
        double unit = 1;
        if (s.p) norm = sum_of_powers(m, first, end, s.p, 1);
        for (int64_t entry = first; !s.p && entry < end; entry++)
            norm = fabs(fn_value(m, entry)) > norm ? fabs(fn_value(m, entry)) : norm;
        /* The squares left float64's range. */
        if (s.p && !(norm > 0x1p-900 && norm < 0x1p900)) {
            unit = norm < 1 ? 0x1p600 : 0x1p-600;
            norm = sum_of_powers(m, first, end, s.p, unit);
        }
        norm = norm == 0 ? 1 : s.p == 2 ? sqrt(norm) : norm;
        /* A small entry of a huge row would underflow if it shrank before the division. */
        if (unit < 1)
            for (int64_t entry = first; entry < end; entry++)
                store(m, s.to.values, entry, fn_value(m, entry) / norm * unit);
        else
            for (int64_t entry = first; entry < end; entry++)
                store(m, s.to.values, entry, fn_value(m, entry) * unit / norm);
    }
}

static void scale_task(void *shared, int32_t task) {
    const scaling *s = shared;
    const int64_t size = s->matrix->has_short_indices ? 4 : 8;
    const int64_t entries = fn_entries(s->matrix);
    const int64_t first = fn_share(entries, s->tasks, task) * size;
    const int64_t end = fn_share(entries, s->tasks, task + 1) * size;
    if (s->to.indices && end > first)
        memcpy((char *)s->to.indices + first, (const char *)s->matrix->indices + first,
               end - first);
    if (s->scales)
        FN_WITH_TYPES(s->matrix, scale_segments, *s, task);
    else
        FN_WITH_TYPES(s->matrix, normalize_segments, *s, task);
}

static fastnorm_status scale(scaling s, const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin(&call, options, FN_TAKES_NONE)) return fn_end(&call);
    s.tasks = fn_task_count(&call, fn_segments(s.matrix), fn_entries(s.matrix));
    fn_run_tasks(&call, scale_task, &s, s.tasks);
    return fn_end(&call);
}

fastnorm_status fn_scale_sparse(const fn_sparse *m, const double *scales, bool multiplies,
                                double limit, fn_new_entries to, const fastnorm_options *options) {
    return scale(
        (scaling){
            .matrix = m, .to = to, .scales = scales, .multiplies = multiplies, .limit = limit},
        options);
}

fastnorm_status fn_normalize_sparse(const fn_sparse *m, int32_t p, fn_new_entries to,
                                    const fastnorm_options *options) {
    return scale((scaling){.matrix = m, .to = to, .p = p}, options);
}
