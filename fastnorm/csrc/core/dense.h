/* Quick tests for the commonest arguments: dense float arrays whose last axes are reduced. They
 * spare a small call the general checks. A test that fails says nothing about the arguments. They
 * then take the general checks, which give any error its message. */
#pragma once

#include "array.h"

typedef struct {
    int64_t count, width; /* of the rows */
    int32_t kept_rank;
} fn_dense_shape;

/* Whether `a` is a valid, aligned array of floats with this shape, in row-major order. */
FN_INLINE bool fn_is_dense(const fastnorm_array *a, int32_t rank, const int64_t *shape) {
    if (!a || a->rank != rank || !a->shape || !a->data || !fn_is_float(a->type)) return false;
    int64_t stride = fn_type_size(a->type);
    if ((uintptr_t)a->data & (stride - 1)) return false;
    for (int32_t i = 0; a->shape != shape && i < rank; i++)
        if (a->shape[i] != shape[i]) return false;
    for (int32_t i = rank - 1; a->strides && i >= 0; stride *= shape[i--])
        if (a->strides[i] != stride && shape[i] > 1) return false;
    return true;
}

/* Whether x is dense, and its slices are rows of at least two elements. */
static inline bool fn_find_dense_shape(fn_dense_shape *found, const fastnorm_array *x,
                                       uint64_t reduced_axes) {
    enum { MOST_ROWS = INT32_MAX, WIDEST = 1 << 20 }; /* so that no size overflows */
    if (!x || x->rank < 1 || x->rank > FASTNORM_MAX_RANK || !x->shape || !reduced_axes)
        return false;
    const int32_t kept = __builtin_ctzll(reduced_axes);
    if (reduced_axes != fn_all_axes(x) >> kept << kept) return false;
    int64_t count = 1;
    int64_t width = 1;
    for (int32_t i = 0; i < x->rank; i++) {
        const int64_t extent = x->shape[i];
        if (extent < 1 || extent > MOST_ROWS) return false;
        if (i < kept)
            count *= extent;
        else
            width *= extent;
        if (count > MOST_ROWS || width > WIDEST) return false;
    }
    *found = (fn_dense_shape){count, width, kept};
    return width > 1 && fn_is_dense(x, x->rank, x->shape);
}

static inline bool fn_is_dense_like(const fastnorm_array *a, const fastnorm_array *x) {
    return fn_is_dense(a, x->rank, x->shape);
}

/* Whether a parameter is absent, or dense and of a row's shape. */
FN_INLINE bool fn_is_dense_parameter(const fastnorm_array *optional, const fastnorm_array *x,
                                     fn_dense_shape shape) {
    return !optional ||
           fn_is_dense(optional, x->rank - shape.kept_rank, x->shape + shape.kept_rank);
}
