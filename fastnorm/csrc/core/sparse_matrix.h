/* Access to a sparse matrix of any index and value type, and the description of an operation on
 * one. */
#pragma once

#include "../private.h"
#include "integers.h"

static inline int64_t fn_segments(const fn_sparse *m) { return m->by_row ? m->rows : m->columns; }

FN_INLINE int64_t fn_index_in(const fn_sparse *m, const void *indices, int64_t i) {
    return m->has_int32_indices ? ((const int32_t *)indices)[i] : ((const int64_t *)indices)[i];
}
FN_INLINE int64_t fn_start(const fn_sparse *m, int64_t segment) {
    return fn_index_in(m, m->starts, segment);
}
FN_INLINE int64_t fn_index(const fn_sparse *m, int64_t entry) {
    return fn_index_in(m, m->indices, entry);
}
FN_INLINE double fn_value(const fn_sparse *m, int64_t entry) {
    return m->has_float32 ? ((const float *)m->values)[entry] : ((const double *)m->values)[entry];
}

static inline int64_t fn_entries(const fn_sparse *m) { return fn_start(m, fn_segments(m)); }

/* Inlines `loop` once for each combination of types. The four branches look alike, but in each the
 * compiler knows the two flags of `typed`, and drops the tests on them. */
#define FN_WITH_TYPES(matrix, loop, ...)                                                           \
    do {                                                                                           \
        fn_sparse typed = *(matrix);                                                               \
        if (typed.has_float32 && typed.has_int32_indices)                                          \
            loop(&typed, __VA_ARGS__);                                                             \
        else if (typed.has_float32)                                                                \
            loop(&typed, __VA_ARGS__);                                                             \
        else if (typed.has_int32_indices)                                                          \
            loop(&typed, __VA_ARGS__);                                                             \
        else                                                                                       \
            loop(&typed, __VA_ARGS__);                                                             \
    } while (0)

/* Cuts the segments into `parts` runs with nearly equal entries, and returns where the index-th
 * starts. */
int64_t fn_first_segment(const fn_sparse *, int64_t parts, int64_t index);

int64_t fn_longest_segment(const fn_sparse *);

/* A loop over the segments of one of so many tasks. */
#define FN_EACH_SEGMENT(m, tasks, task, segment)                                                   \
    for (int64_t segment = fn_first_segment(m, tasks, task),                                       \
                 end_ = fn_first_segment(m, tasks, (task) + 1);                                    \
         segment < end_; segment++)

/* The description of an operation on a sparse matrix. private.h explains the arguments. */
typedef struct {
    enum { FN_SPARSE_SURVEY, FN_SPARSE_MOMENTS, FN_SPARSE_SCALING } kind;
    /* For a survey. */
    int32_t *findings;
    /* For moments. */
    const fastnorm_moments *moments;
    bool has_nan;
    const double *weights;
    double total_weight;
    /* For scaling. Without `scales`, each segment is divided by its norm of order `p`, where 0
     * means the largest magnitude. */
    fn_new_entries to;
    const double *scales;
    bool multiplies;
    double limit;
    int32_t p;
} fn_sparse_operation;

/* A finding of the survey, which its caller turns into an error. */
enum { FN_HAS_BAD_INDEX = FN_HAS_DUPLICATES << 1 };
