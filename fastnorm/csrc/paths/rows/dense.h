/* Quick checks for dense rows, which spare a small call its view. False says only that the arrays
 * must go the long way, where any error gets its message. */
#pragma once

#include <float.h>

#include "../../core/array.h"
#include "../short/thresholds.h"
#include "thresholds.h"

typedef struct {
    int64_t count, width;
    int32_t kept_rank;
} fn_dense_shape;

static inline bool fn_is_row_width(int64_t width) {
    return width >= FN_SHORTEST_ROW && width <= FN_LONGEST_ROW;
}

/* Whether `a` is a valid array of floats with this shape, in row-major order. */
static inline __attribute__((always_inline)) bool fn_is_dense(const fastnorm_array *a, int32_t rank,
                                                              const int64_t *shape) {
    if (!a || a->rank != rank || !a->shape || !a->data || !fn_is_float(a->type)) return false;
    int64_t stride = fn_type_size(a->type);
    if ((uintptr_t)a->data & (stride - 1)) return false;
    for (int32_t i = 0; a->shape != shape && i < rank; i++)
        if (a->shape[i] != shape[i]) return false;
    for (int32_t i = rank - 1; a->strides && i >= 0; stride *= shape[i--])
        if (a->strides[i] != stride && shape[i] > 1) return false;
    return true;
}

/* For an x whose last axes are reduced. */
static inline bool fn_find_dense_shape(fn_dense_shape *found, const fastnorm_array *x,
                                       uint64_t reduced_axes) {
    enum { MOST_ROWS = INT32_MAX }; /* so that no size overflows */
    if (!x || x->rank < 1 || x->rank > FASTNORM_MAX_RANK || !x->shape || !reduced_axes)
        return false;
    const int32_t kept = __builtin_ctzll(reduced_axes);
    if (reduced_axes != fn_all_axes(x) >> kept << kept) return false;
    int64_t count = 1;
    int64_t width = 1;
    for (int32_t i = 0; i < x->rank; i++) {
        const int64_t extent = x->shape[i];
        if (extent < 1 || extent > MOST_ROWS) return false;
        if (i < kept ? (count *= extent) > MOST_ROWS : (width *= extent) > FN_LONGEST_ROW)
            return false;
    }
    *found = (fn_dense_shape){count, width, kept};
    return fn_is_row_width(width) && fn_is_dense(x, x->rank, x->shape);
}

static inline bool fn_is_dense_like(const fastnorm_array *a, const fastnorm_array *x) {
    return fn_is_dense(a, x->rank, x->shape) && a->type == x->type;
}

static inline __attribute__((always_inline)) bool
fn_is_dense_parameter(const fastnorm_array *optional, const fastnorm_array *x,
                      fn_dense_shape shape) {
    return !optional ||
           fn_is_dense(optional, x->rank - shape.kept_rank, x->shape + shape.kept_rank);
}
