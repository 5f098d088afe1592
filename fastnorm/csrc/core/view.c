/* Builds a view from the caller's arrays, and simplifies it. */
#include "view.h"

static const fn_axis BLANK_AXIS = {.extent = 1};

static void count_slices(fn_view *view) {
    view->slices = view->length = 1;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        *(axis->reduced ? &view->length : &view->slices) *= axis->extent;
}

void fn_view_reduce(fn_view *view, uint64_t reduced_axes) {
    for (int32_t i = 0; i < view->rank; i++) view->axes[i].reduced = reduced_axes >> i & 1;
    view->reduces_batch = reduced_axes & 1;
    count_slices(view);
}

/* Weights that have the shape of the reduced axes lie along those axes, as in numpy.average. Any
 * others broadcast to x. */
static bool view_weights(fn_call *call, fn_view *view, const fastnorm_array *weights) {
    if (!fn_check_array(call, weights, "weights", FN_DATA_INPUT)) return false;
    int64_t shape[FASTNORM_MAX_RANK];
    int32_t rank = 0;
    for (int32_t i = 0; i < view->rank; i++)
        if (view->axes[i].reduced) shape[rank++] = view->axes[i].extent;
    if (!fn_has_shape(weights, rank, shape))
        return fn_view_broadcast(call, view, FN_FREQUENCIES, weights, "weights");
    for (int32_t i = 0, own = 0; i < view->rank; i++)
        if (view->axes[i].reduced) view->axes[i].stride[FN_FREQUENCIES] = fn_stride(weights, own++);
    view->arrays.array[FN_FREQUENCIES] = weights;
    return true;
}

bool fn_view_data(fn_call *call, fn_view *view, const fn_arrays *arrays, uint64_t reduced_axes) {
    const fastnorm_array *x = arrays->array[FN_X];
    if (!fn_check_array(call, x, arrays->names[FN_X], FN_DATA_INPUT)) return false;
    if (x->rank < 64 && reduced_axes >> x->rank)
        return fn_fail(call, FASTNORM_ERROR_SHAPE, "axes names an axis beyond the %d of %s",
                       x->rank, arrays->names[FN_X]);
    view->arrays = *arrays;
    view->rank = x->rank;
    view->simplified = false;
    view->leader = FN_X;
    view->arrangement = FN_AS_IN_MEMORY;
    view->strided = 0;
    view->quantizer = NULL;
    for (int32_t i = 0; i < x->rank; i++) {
        fn_axis *axis = &view->axes[i];
        *axis = BLANK_AXIS;
        axis->extent = x->shape[i];
        axis->stride[FN_X] = fn_stride(x, i);
    }
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        const fastnorm_array *a = arrays->array[k];
        if (!a || k == FN_X) continue;
        const fn_role role = k == FN_Y || k == FN_SUM ? FN_DATA_RESULT : FN_DATA_INPUT;
        if (!fn_check_array(call, a, arrays->names[k], role)) return false;
        if (!fn_has_shape(a, x->rank, x->shape))
            return fn_fail_shape(call, a, arrays->names[k], x->rank, x->shape, "");
        for (int32_t i = 0; i < x->rank; i++) view->axes[i].stride[k] = fn_stride(a, i);
    }
    fn_view_reduce(view, reduced_axes);
    const fastnorm_array *where = call->options.where;
    const fastnorm_array *weights = call->options.weights;
    if (where && where->type != FASTNORM_BOOL)
        return fn_fail(call, FASTNORM_ERROR_TYPE, "where must hold bools, got type %d",
                       where->type);
    return (!where || fn_view_broadcast(call, view, FN_WHERE, where, "where")) &&
           (!weights || view_weights(call, view, weights));
}

void fn_view_rows(fn_view *view, const fn_arrays *arrays, int64_t count, int64_t width) {
    fn_axis *along = &view->axes[0];
    fn_axis *across = &view->axes[1];
    view->arrays = *arrays;
    view->slices = across->extent = count;
    view->length = along->extent = width;
    view->rank = count > 1 ? 2 : 1;
    view->kept_rank = 0;
    view->simplified = true;
    view->reduces_batch = false;
    view->arrangement = FN_AS_IN_MEMORY;
    view->quantizer = NULL;
    view->strided = 0;
    for (int k = 0; k < FN_ARRAYS; k++) {
        const int64_t size = arrays->array[k] ? fn_type_size(arrays->array[k]->type) : 0;
        along->stride[k] = size;
        across->stride[k] = k < FN_DATA_OPERANDS ? size * width : 0;
    }
    along->stride[FN_SLICE] = 0;
    across->stride[FN_SLICE] = 1;
    along->reduced = true;
    across->reduced = false;
}

bool fn_view_broadcast(fn_call *call, fn_view *view, int operand, const fastnorm_array *a,
                       const char *name) {
    const fastnorm_array *x = view->arrays.array[FN_X];
    if (!fn_check_array(call, a, name, operand < FN_SHAPED_OPERANDS ? FN_DATA_INPUT : FN_INPUT))
        return false;
    const int32_t missing = x->rank - a->rank;
    for (int32_t i = 0; i < a->rank; i++) {
        if (missing < 0 || (a->shape[i] != 1 && a->shape[i] != x->shape[missing + i]))
            return fn_fail_shape(call, a, name, x->rank, x->shape, ", or broadcast to it");
        view->axes[missing + i].stride[operand] = fn_stride(a, i);
    }
    view->arrays.array[operand] = a;
    return true;
}

static bool broadcasts(const fastnorm_array *a, const fastnorm_array *x) {
    for (int32_t i = 0; a->rank == x->rank && i < a->rank; i++)
        if (a->shape[i] != 1 && a->shape[i] != x->shape[i]) return false;
    return a->rank == x->rank;
}

bool fn_view_parameter(fn_call *call, fn_view *view, int k, uint64_t axes, bool may_broadcast) {
    const int gradient_k = k == FN_WEIGHT ? FN_DWEIGHT : FN_DBIAS;
    const fastnorm_array *x = view->arrays.array[FN_X];
    const fastnorm_array *a = view->arrays.array[k];
    const fastnorm_array *gradient = view->arrays.array[gradient_k];
    if (!a && !gradient) return true;
    const char *name = view->arrays.names[k];
    const char *gradient_name = view->arrays.names[gradient_k];
    if (!fn_check_array(call, a, name, FN_INPUT)) return false;
    int64_t shape[FASTNORM_MAX_RANK];
    int32_t rank = 0;
    for (int32_t i = 0; i < x->rank; i++)
        if (axes >> i & 1) shape[rank++] = x->shape[i];
    if (may_broadcast && broadcasts(a, x))
        axes = ~(uint64_t)0;
    else if (!fn_has_shape(a, rank, shape))
        return fn_fail_shape(call, a, name, rank, shape,
                             may_broadcast ? ", or the input's rank and broadcast to it" : "");
    if (gradient && !fn_check_array(call, gradient, gradient_name, FN_DENSE_RESULT)) return false;
    if (gradient && !fn_has_shape(gradient, a->rank, a->shape))
        return fn_fail_shape(call, gradient, gradient_name, a->rank, a->shape, "");
    int64_t step = 1;
    for (int32_t i = x->rank - 1, own = a->rank - 1; i >= 0; i--) {
        if (!(axes >> i & 1)) continue;
        view->axes[i].stride[k] = fn_stride(a, own);
        view->axes[i].stride[gradient_k] = gradient && a->shape[own] > 1 ? step : 0;
        step *= a->shape[own--];
    }
    return true;
}

bool fn_view_parameters(fn_call *call, fn_view *view, uint64_t axes, bool may_broadcast) {
    return fn_view_parameter(call, view, FN_WEIGHT, axes, may_broadcast) &&
           fn_view_parameter(call, view, FN_BIAS, axes, may_broadcast);
}

void fn_view_keep(fn_view *view, unsigned operands) {
    for (int k = 0; k < FN_ARRAYS; k++) {
        if (operands >> k & 1) continue;
        view->arrays.array[k] = NULL;
        for (int32_t i = 0; i < view->rank; i++) view->axes[i].stride[k] = 0;
    }
}

void fn_view_split(fn_view *view, int32_t axis, int64_t groups) {
    fn_axis *whole = &view->axes[axis];
    fn_axis *members = whole + 1;
    for (int32_t i = view->rank++; i > axis; i--) view->axes[i] = view->axes[i - 1];
    members->extent = whole->extent / groups;
    members->reduced = true;
    whole->extent = groups;
    for (int k = 0; k < FN_OPERANDS; k++) whole->stride[k] *= members->extent;
    count_slices(view);
}

int32_t fn_view_find(const fn_view *view, int32_t start, bool reduced) {
    for (int32_t i = start; i < view->rank; i++)
        if (view->axes[i].reduced == reduced) return i;
    return -1;
}

void fn_view_take(fn_view *view, int32_t index, fn_axis *axis) {
    *axis = *(index < 0 ? &BLANK_AXIS : &view->axes[index]);
    if (index >= 0) view->axes[index].extent = 1;
}

int64_t fn_logical_slice(const fn_view *view, int64_t slice) {
    int64_t logical = view->kept_rank ? 0 : slice;
    for (int32_t i = 0; i < view->kept_rank; slice /= view->kept[i++].extent)
        logical += slice % view->kept[i].extent * view->kept[i].step;
    return logical;
}

void fn_add_offsets(int64_t *offset, const fn_view *view, bool reduced, int64_t index) {
    for (const fn_axis *axis = view->axes; index; axis++) {
        if (axis->reduced != reduced || axis->extent == 1) continue;
        const int64_t position = index % axis->extent;
        index /= axis->extent;
        fn_step_along(offset, axis, position);
    }
}

bool fn_fits_f32(const fn_view *view) {
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        const fastnorm_array *a = view->arrays.array[k];
        if (a && !fn_holds_f32(a)) return false;
    }
    return true;
}
