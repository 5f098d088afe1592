/* Scales the entries of a sparse matrix: by a scale for each column, or by each segment's norm. */
#include <math.h>
#include <string.h>

#include "operations.h"

/* Every processor divides two at once. */
typedef double pair __attribute__((vector_size(16)));

FN_INLINE void store(const fn_sparse *m, void *to, int64_t entry, double value) {
    if (m->has_float32)
        ((float *)to)[entry] = (float)value;
    else
        ((double *)to)[entry] = value;
}

FN_INLINE void scale_segments(const fn_sparse *m, const fn_sparse_job *job, int32_t task) {
    const fn_sparse_operation s = *job->operation;
    FN_EACH_SEGMENT(job->matrix, job->tasks.count, task, segment)
        for (int64_t entry = fn_start(m, segment), end = fn_start(m, segment + 1); entry < end;
             entry++) {
            const double x = fn_value(m, entry);
            const double scale = s.scales[m->by_row ? fn_index(m, entry) : segment];
            double y = s.multiplies ? x * scale : x / scale;
            y = y > s.limit ? s.limit : y;
            store(m, s.to.values, entry, y < -s.limit ? -s.limit : y);
        }
}

/* Sums |entry * unit|^p by Kahan summation over blocks, so that the error does not grow with the
 * segment. */
FN_INLINE double sum_of_powers(const fn_sparse *m, int64_t first, int64_t end, int32_t p,
                               double unit) {
    enum { SUBTOTAL_TERMS = 16 }; /* [bits] */
    double total = 0;
    double compensation = 0;
    for (; first < end; first += SUBTOTAL_TERMS) {
        double subtotal = -compensation;
        for (int64_t entry = first; entry < fn_min(first + SUBTOTAL_TERMS, end); entry++) {
            const double size = fabs(fn_value(m, entry)) * unit;
            subtotal += p == 2 ? size * size : size;
        }
        const double next = total + subtotal;
        compensation = (next - total) - subtotal;
        total = next;
    }
    return total;
}

FN_INLINE void normalize_segments(const fn_sparse *m, const fn_sparse_job *job, int32_t task) {
    const fn_sparse_operation s = *job->operation;
    FN_EACH_SEGMENT(job->matrix, job->tasks.count, task, segment) {
        const int64_t first = fn_start(m, segment);
        const int64_t end = fn_start(m, segment + 1);
        double norm = 0;
        double unit = 1;
        if (s.p) norm = sum_of_powers(m, first, end, s.p, 1);
        for (int64_t entry = first; !s.p && entry < end; entry++)
            norm = fabs(fn_value(m, entry)) > norm ? fabs(fn_value(m, entry)) : norm;
        /* The sum is near the ends of float64's range, so it is done again at another scale. */
        if (s.p && !(norm > 0x1p-900 && norm < 0x1p900)) {
            unit = norm < 1 ? 0x1p600 : 0x1p-600;
            norm = sum_of_powers(m, first, end, s.p, unit);
        }
        norm = norm == 0 ? 1 : s.p == 2 ? sqrt(norm) : norm;
        /* A small entry of a huge row would underflow if it shrank before the division. */
        const double before = unit < 1 ? 1 : unit;
        const double after = unit < 1 ? unit : 1;
        int64_t entry = first;
        for (; entry + 2 <= end; entry += 2) {
            const pair y =
                (pair){fn_value(m, entry), fn_value(m, entry + 1)} * before / norm * after;
            store(m, s.to.values, entry, y[0]);
            store(m, s.to.values, entry + 1, y[1]);
        }
        if (entry < end) store(m, s.to.values, entry, fn_value(m, entry) * before / norm * after);
    }
}

static void scale_task(void *shared, int32_t task) {
    const fn_sparse_job *job = shared;
    const fn_sparse *m = job->matrix;
    char *const new_indices = job->operation->to.indices;
    const int64_t size = m->has_int32_indices ? 4 : 8;
    const int64_t first = fn_split_point(fn_entries(m), job->tasks.count, task) * size;
    const int64_t end = fn_split_point(fn_entries(m), job->tasks.count, task + 1) * size;
    if (new_indices && end > first)
        memcpy(new_indices + first, (const char *)m->indices + first, end - first);
    if (job->operation->scales)
        FN_WITH_TYPES(m, scale_segments, job, task);
    else
        FN_WITH_TYPES(m, normalize_segments, job, task);
}

void fn_run_sparse_scaling(const fn_sparse_job *job, fn_call *call) {
    fn_run_tasks(call, scale_task, (void *)job, job->tasks.count);
}
