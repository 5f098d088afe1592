/* Checks the indices of a sparse matrix, and finds whether it holds NaN, infinity or duplicates. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "operations.h"

typedef struct {
    const fn_sparse_job *job;
    atomic_int findings;
} survey;

/* A power of two that leaves a hash table at most half full. */
static int64_t table_size(int64_t entries) { return 4 * fn_round_down_to_power(entries | 1); }

/* For a segment whose indices are not sorted. The table uses Fibonacci hashing and linear
 * probing. */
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
    int64_t *const table = (int64_t *)fn_scratch_of_task(&s->job->tasks, task).base;
    int findings = 0;
    FN_EACH_SEGMENT(s->job->matrix, s->job->tasks.count, task, segment) {
        const int64_t first = fn_start(m, segment);
        const int64_t end = fn_start(m, segment + 1);
        bool ascends = true;
        for (int64_t entry = first, previous = -1; entry < end; entry++) {
            const int64_t index = fn_index(m, entry);
            const double value = fn_value(m, entry);
            ascends &= index > previous;
            previous = index;
            if (__builtin_expect((uint64_t)index >= limit, false)) findings |= FN_HAS_BAD_INDEX;
            if (__builtin_expect(!isfinite(value), false))
                findings |= isnan(value) ? FN_HAS_NAN : FN_HAS_INFINITY;
        }
        if (!ascends && has_duplicates(s->job->matrix, first, end, table))
            findings |= FN_HAS_DUPLICATES;
    }
    s->findings |= findings;
}

static void survey_task(void *shared, int32_t task) {
    survey *s = shared;
    FN_WITH_TYPES(s->job->matrix, survey_segments, s, task);
}

int64_t fn_survey_bytes(const fn_sparse *m) {
    return fn_round_up(table_size(fn_longest_segment(m)) * sizeof(int64_t), FN_CACHE_LINE);
}

void fn_run_survey(const fn_sparse_job *job, fn_call *call) {
    survey s = {.job = job};
    fn_run_tasks(call, survey_task, &s, job->tasks.count);
    *job->operation->findings = s.findings;
}
