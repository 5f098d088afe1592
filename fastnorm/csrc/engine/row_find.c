/* Which calls the row kernels take. That follows from one slice's length and memory order, and from
 * how the parameters lie along it: never from the batch, the alignment or the threads. */
#include "row_job.h"

static bool is_row_width(int64_t width) {
    return width >= FN_SHORTEST_ROW && width <= FN_LONGEST_ROW;
}

/* ---- Dense arrays ---------------------------------------------------------------------------- */

/* Whether `a` is a valid array of floats with this shape, in row-major order. */
static inline bool is_dense(const fastnorm_array *a, int32_t rank, const int64_t *shape) {
    if (!a || a->rank != rank || !a->shape || !a->data || !fn_is_float(a->type)) return false;
    int64_t stride = fn_type_size(a->type);
    if ((uintptr_t)a->data & (stride - 1)) return false;
    for (int32_t i = rank - 1; i >= 0; stride *= shape[i--])
        if (a->shape[i] != shape[i] || (a->strides && a->strides[i] != stride && shape[i] > 1))
            return false;
    return true;
}

static inline bool take_data(fn_row_job *job, int operand) {
    const fastnorm_array *x = job->arrays->array[FN_X], *a = job->arrays->array[operand];
    if (!is_dense(a, x->rank, x->shape) || a->type != x->type) return false;
    job->single.stride[operand] = job->along.extent * fn_type_size(a->type);
    return true;
}

static inline bool take_parameter(fn_row_job *job, int operand, int32_t kept) {
    const fastnorm_array *x = job->arrays->array[FN_X], *a = job->arrays->array[operand];
    if (!a) return true;
    if (job->by_length || !is_dense(a, x->rank - kept, x->shape + kept)) return false;
    job->along.stride[operand] = fn_type_size(a->type);
    return true;
}

bool fn_find_dense_rows(fn_row_job *job, uint64_t reduced_axes) {
    enum { MOST_ROWS = INT32_MAX }; /* so that no size overflows */
    const fastnorm_array *x = job->arrays->array[FN_X];
    if (job->backward || !x || x->rank < 1 || x->rank > FASTNORM_MAX_RANK || !x->shape ||
        !reduced_axes)
        return false;
    const int32_t kept = __builtin_ctzll(reduced_axes);
    if (reduced_axes != fn_all_axes(x) >> kept << kept) return false;
    int64_t count = 1, width = 1;
    for (int32_t i = 0; i < x->rank; i++) {
        const int64_t extent = x->shape[i];
        if (extent < 1 || extent > MOST_ROWS) return false;
        if (i < kept)
            count *= extent;
        else
            width *= extent;
        if (count > MOST_ROWS || width > FN_LONGEST_ROW) return false;
    }
    job->count = count, job->narrow = x->type != FASTNORM_F64;
    job->along = (fn_axis){.extent = width},
    job->single = (fn_axis){count, {[FN_SLICE] = 1}, false};
    job->axes = &job->single, job->rank = 1, job->reordering = NULL;
    return is_row_width(width) && take_data(job, FN_X) && take_data(job, FN_Y) &&
           (!job->adds_residual || (take_data(job, FN_RESIDUAL) && take_data(job, FN_SUM))) &&
           take_parameter(job, FN_WEIGHT, kept) && take_parameter(job, FN_BIAS, kept);
}

/* ---- Any view -------------------------------------------------------------------------------- */

bool fn_find_rows(fn_row_job *job, fn_view *view) {
    if (!view->slices || !is_row_width(view->length)) return false;
    fn_view_simplify(view);
    const fn_axis *along = &view->axes[0];
    if (!along->reduced || along->extent != view->length) return false;
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++)
        if (fn_has(view, k) && !along->stride[k] && !job->by_length) return false;
    /* A weight that is the same along a row may still have a gradient for each position. */
    if (!along->stride[FN_WEIGHT] && along->stride[FN_DWEIGHT]) return false;
    job->count = view->slices, job->narrow = fn_is_narrow(view);
    job->along = *along, job->single = (fn_axis){1, {[FN_SLICE] = 1}, false};
    job->axes = view->rank > 1 ? view->axes + 1 : &job->single;
    job->rank = view->rank > 1 ? view->rank - 1 : 1;
    job->reordering = view->kept_rank ? view : NULL;
    return true;
}
