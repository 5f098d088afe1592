/* What the calls on sparse matrices share. */
#pragma once

#include "../api/private.h"
#include "call.h"

#define FN_INLINE static inline __attribute__((always_inline))

static inline int64_t fn_segments(const fn_sparse *m) { return m->by_row ? m->rows : m->columns; }

FN_INLINE int64_t fn_index_in(const fn_sparse *m, const void *indices, int64_t i) {
    return m->has_short_indices ? ((const int32_t *)indices)[i] : ((const int64_t *)indices)[i];
}
FN_INLINE int64_t fn_start(const fn_sparse *m, int64_t segment) {
    return fn_index_in(m, m->starts, segment);
}
FN_INLINE int64_t fn_index(const fn_sparse *m, int64_t entry) {
    return fn_index_in(m, m->indices, entry);
}
FN_INLINE double fn_value(const fn_sparse *m, int64_t entry) {
    return m->has_singles ? ((const float *)m->values)[entry] : ((const double *)m->values)[entry];
}

static inline int64_t fn_entries(const fn_sparse *m) { return fn_start(m, fn_segments(m)); }

/* Calls `loop` on a private copy of the matrix whose types are constants. */
#define FN_WITH_TYPES(matrix, loop, ...)                                                           \
    do {                                                                                           \
        fn_sparse typed = *(matrix);                                                               \
        if (typed.has_singles && typed.has_short_indices)                                          \
            loop(&typed, __VA_ARGS__);                                                             \
        else if (typed.has_singles)                                                                \
            loop(&typed, __VA_ARGS__);                                                             \
        else if (typed.has_short_indices)                                                          \
            loop(&typed, __VA_ARGS__);                                                             \
        else                                                                                       \
            loop(&typed, __VA_ARGS__);                                                             \
    } while (0)

/* The first segment of the index-th of `parts` runs of them, which have nearly equal entries. */
int64_t fn_first_segment(const fn_sparse *, int64_t parts, int64_t index);

int64_t fn_longest_segment(const fn_sparse *);
