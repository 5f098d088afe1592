/* Which calls the row kernels take. That follows from one slice's length and memory order, and from
 * how the parameters lie along it: never from the batch, the alignment or the threads. */
#include "dense.h"
#include "rows.h"

/* ---- Dense arrays ---------------------------------------------------------------------------- */

bool fn_find_dense_rows(fn_row_job *job, uint64_t reduced_axes) {
    const fastnorm_array *const *a = job->arrays->array;
    const fastnorm_array *x = a[FN_X];
    fn_dense_shape shape;
    if (job->norm.backward || (job->norm.is_vector_norm && a[FN_WEIGHT]) ||
        !fn_find_dense_shape(&shape, x, reduced_axes) || !fn_is_dense_like(a[FN_Y], x) ||
        (job->norm.adds_residual &&
         !(fn_is_dense_like(a[FN_RESIDUAL], x) && fn_is_dense_like(a[FN_SUM], x))) ||
        !fn_is_dense_parameter(a[FN_WEIGHT], x, shape) ||
        !fn_is_dense_parameter(a[FN_BIAS], x, shape))
        return false;
    job->count = job->single.extent = shape.count;
    job->along.extent = shape.width;
    for (int k = 0; k < FN_ARRAYS; k++) {
        const int64_t size = a[k] ? fn_type_size(a[k]->type) : 0;
        job->along.stride[k] = size;
        job->single.stride[k] = k < FN_DATA_OPERANDS ? size * shape.width : 0;
    }
    job->single.stride[FN_SLICE] = 1;
    job->f32 = x->type != FASTNORM_F64;
    job->axes = &job->single;
    job->rank = 1;
    job->view = NULL;
    return true;
}

/* ---- Any view -------------------------------------------------------------------------------- */

bool fn_find_rows(fn_row_job *job, fn_view *view) {
    /* A quantizer needs whole rows, which the general engine would not give it. */
    const bool must = view->quantizer && view->length >= FN_SHORTEST_ROW;
    if (!view->slices || !(must || fn_is_row_width(view->length))) return false;
    fn_view_simplify(view);
    const fn_axis *along = &view->axes[0];
    if (!along->reduced || along->extent != view->length) return false;
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++)
        if (fn_has(view, k) && !along->stride[k] && !job->norm.is_vector_norm && !must)
            return false;
    /* `where` must take or leave whole rows. */
    const fn_strided *where = &view->sources[FN_WHERE];
    if (fn_has(view, FN_WHERE) && (where->axes[0].stride || where->axes[0].extent % view->length))
        return false;
    /* A weight that is the same along a row may still have a gradient for each position. */
    if (!along->stride[FN_WEIGHT] && along->stride[FN_DWEIGHT]) return false;
    job->count = view->slices;
    job->f32 = fn_fits_f32(view);
    job->along = *along;
    job->single = (fn_axis){1, {[FN_SLICE] = 1}, false};
    job->axes = view->rank > 1 ? view->axes + 1 : &job->single;
    job->rank = view->rank > 1 ? view->rank - 1 : 1;
    job->view = view;
    job->arrays = &view->arrays;
    return true;
}
