/* Chooses an axis to cut into batches, and describes the arrays of one. */
#include "batches.h"

#include <stdlib.h>

/* An axis that is long enough is better the further out it lies in memory. */
static bool is_better(const fn_axis *a, const fn_axis *b, int64_t batches) {
    if (a->extent < batches || b->extent < batches) return a->extent > b->extent;
    return llabs(a->stride[FN_X]) > llabs(b->stride[FN_X]);
}

fn_batches fn_plan_batches(const fn_view *view, int64_t wanted) {
    const int64_t count = fn_divide_up(view->slices, wanted);
    int32_t best = -1;
    for (int32_t i = 0; count > 1 && i < view->rank; i++)
        if (!view->axes[i].reduced &&
            (best < 0 || is_better(view->axes + i, view->axes + best, count)))
            best = i;
    if (best < 0) return (fn_batches){-1, 1, 1, view->slices};
    const int64_t extent = view->axes[best].extent;
    const int64_t piece = fn_even_piece(extent, fn_divide_up(extent, count), 16);
    return (fn_batches){best, extent, piece, view->slices / extent * piece};
}

/* `axis` is negative if the array lacks it. An axis of length 1 broadcasts, and is not cut. */
static fastnorm_array cut(const fastnorm_array *a, int32_t axis, int64_t start, int64_t extent,
                          int64_t *shape, int64_t *strides) {
    char *data = a->data;
    for (int32_t i = 0; i < a->rank; i++) {
        shape[i] = a->shape[i];
        strides[i] = fn_stride(a, i);
    }
    if (axis >= 0 && shape[axis] > 1) {
        data += start * strides[axis];
        shape[axis] = extent;
    }
    return (fastnorm_array){data, a->type, a->rank, shape, strides};
}

void fn_cut_batch(fn_slice_batch *batch, const fn_batches *plan, int64_t start,
                  const fastnorm_array *x, const fastnorm_array *y, const fastnorm_array *where) {
    const int64_t extent = fn_min(plan->piece, plan->extent - start);
    batch->x = cut(x, plan->axis, start, extent, batch->shape, batch->strides[0]);
    batch->y = cut(y, plan->axis, start, extent, batch->shape, batch->strides[1]);
    if (where)
        batch->where = cut(where, plan->axis - (x->rank - where->rank), start, extent,
                           batch->where_shape, batch->strides[2]);
}
