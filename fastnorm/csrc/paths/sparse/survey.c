/* Checks the indices of a sparse matrix, and finds whether it holds NaN, infinity or duplicates. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "operations.h"
#include "thresholds.h"

typedef struct {
    const fn_sparse_job *job;
    atomic_int findings;
} survey;

/* A power of two that leaves a hash table at most half full. A small one is much emptier, since
 * each collision costs a mispredicted branch. */
static int64_t table_size(const fn_sparse *m) {
    const int64_t least = 4 * fn_round_down_to_power(fn_longest_segment(m) | 1);
    return fn_max(least, fn_min(16 * least, FN_SPARSE_TABLE));
}

/* Checks a segment whose indices are not sorted. The table uses Fibonacci hashing and linear
 * probing. It holds the numbers of entries, so those of earlier segments count as empty slots. */
FN_INLINE int survey_unsorted(const fn_sparse *m, int64_t first, int64_t end, int64_t *table,
                              int64_t size) {
    const uint64_t limit = m->by_row ? m->columns : m->rows;
    int findings = 0;
    for (int64_t entry = first; entry < end; entry++) {
        const uint64_t index = fn_index(m, entry);
        uint64_t slot = index * 0x9e3779b97f4a7c15u >> (64 - __builtin_ctzll(size));
        if (index >= limit) return FN_HAS_BAD_INDEX;
        while (table[slot] >= first && fn_index(m, table[slot]) != (int64_t)index)
            slot = (slot + 1) & (size - 1);
        if (table[slot] >= first) findings = FN_HAS_DUPLICATES;
        table[slot] = entry;
    }
    return findings;
}

FN_INLINE bool ascends(const fn_sparse *m, int64_t first, int64_t end) {
    int64_t previous = -1;
    _Pragma("GCC unroll 4") for (int64_t entry = first; entry < end; entry++) {
        if (fn_index(m, entry) <= previous) return false;
        previous = fn_index(m, entry);
    }
    return previous < (m->by_row ? m->columns : m->rows);
}

/* The sum shows whether to look at each value. It may also have overflowed. */
FN_INLINE int survey_values(const fn_sparse *m, int64_t first, int64_t end) {
    double sum = 0;
    int64_t entry = first;
    int findings = 0;
    for (; entry + 4 <= end; entry += 4)
        sum += (fn_value(m, entry) + fn_value(m, entry + 1)) +
               (fn_value(m, entry + 2) + fn_value(m, entry + 3));
    for (entry = isfinite(sum) ? entry : first; entry < end; entry++)
        if (!isfinite(fn_value(m, entry)))
            findings |= isnan(fn_value(m, entry)) ? FN_HAS_NAN : FN_HAS_INFINITY;
    return findings;
}

FN_INLINE void survey_segments(const fn_sparse *m, survey *s, int32_t task) {
    const fn_tasks *tasks = &s->job->tasks;
    int64_t *const table = (int64_t *)fn_scratch_of_task(tasks, task).base;
    const int64_t size = s->job->table_size;
    bool has_table = false;
    int findings = 0;
    FN_EACH_SEGMENT(s->job->matrix, tasks->count, task, segment) {
        const int64_t first = fn_start(m, segment);
        const int64_t end = fn_start(m, segment + 1);
        findings |= survey_values(m, first, end);
        if (ascends(m, first, end)) continue;
        if (!has_table) memset(table, 0xff, size * sizeof *table);
        has_table = true;
        findings |= survey_unsorted(m, first, end, table, size);
    }
    s->findings |= findings;
}

static void survey_task(void *shared, int32_t task) {
    survey *s = shared;
    FN_WITH_TYPES(s->job->matrix, survey_segments, s, task);
}

void fn_plan_survey(fn_sparse_job *job) {
    job->table_size = table_size(job->matrix);
    job->tasks.bytes_each = fn_round_up(job->table_size * sizeof(int64_t), FN_CACHE_LINE);
}

void fn_run_survey(const fn_sparse_job *job, fn_call *call) {
    survey s = {.job = job};
    fn_run_tasks(call, survey_task, &s, job->tasks.count);
    *job->operation->findings = s.findings;
}
