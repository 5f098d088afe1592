/* The shortest way to a forward kernel, for the tokens that a language model decodes in one step: a
 * few dense rows, with no view, plan, scratch or threads. */
#include <float.h>

#include "../../core/dense.h"
#include "../../targets/flat/tables.h"
#include "worker.h"

/* Enough for the general way, which a single row takes if it is unaligned or needs a retry. That
 * has a few buffers of float64 for the row and its parameters. */
static int64_t workspace_for(int64_t width) { return 6 * (int64_t)sizeof(double) * width + 4096; }

static bool is_one_group(fn_dense_shape shape) {
    if (!fn_is_row_width(shape.width)) return false;
    return shape.count == 1 || (shape.count <= FN_MOST_GROUP_ROWS &&
                                shape.count * shape.width <= FN_ONE_GROUP_ELEMENTS);
}

static bool are_dense(const fn_few_rows *a, fn_dense_shape shape) {
    return (a->quantized || fn_is_dense_like(a->y, a->x)) &&
           (!a->residual ||
            (fn_is_dense_like(a->residual, a->x) && fn_is_dense_like(a->sum, a->x))) &&
           fn_is_dense_parameter(a->weight, a->x, shape) &&
           fn_is_dense_parameter(a->bias, a->x, shape);
}

static bool is_f32(const fastnorm_array *optional) {
    return !optional || optional->type == FASTNORM_F32;
}

static void *data_of(const fastnorm_array *optional) { return optional ? optional->data : NULL; }

static bool run_flat_kernel(const fn_few_rows *a, fn_dense_shape shape) {
    if (a->stats || !is_f32(a->x) || !is_f32(a->y) || !is_f32(a->weight) || !is_f32(a->bias) ||
        !is_f32(a->residual) || !is_f32(a->sum))
        return false;
    const fn_flat_norm f = {.moments = a->moments,
                            .rows = shape.count,
                            .width = shape.width,
                            .eps = a->eps,
                            .x = a->x->data,
                            .weight = data_of(a->weight),
                            .bias = data_of(a->bias),
                            .y = data_of(a->y),
                            .residual = data_of(a->residual),
                            .sum = data_of(a->sum),
                            .quantized = a->quantized};
    fn_flat_norm_kernel_for(fn_chosen_isa(), a->moments, true)(&f);
    return true;
}

static bool run_group_kernel(const fn_target *target, const fn_few_rows *a, fn_dense_shape shape) {
    const fastnorm_array *x = a->x;
    const fastnorm_array *y = a->y;
    const fn_kernels *kernels = &(x->type == FASTNORM_F64 ? target->f64 : target->f32)->data;
    const fastnorm_type type = a->weight ? a->weight->type : kernels->real;
    if (!fn_is_row_mix(kernels, x->type, y->type, type) || (a->bias && a->bias->type != type))
        return false;
    fn_rows r; /* zeroing all of it would show */
    r.count = shape.count;
    r.width = shape.width;
    r.x = (fn_matrix){x->data, shape.width * fn_type_size(x->type), x->type, NULL};
    r.y = (fn_matrix){y->data, shape.width * fn_type_size(y->type), y->type, NULL};
    r.parameters =
        (fn_row_parameters){{data_of(a->weight), data_of(a->bias)}, .period = 1, .type = type};
    r.moments = a->moments;
    r.transform = &FN_NO_TRANSFORM;
    r.term = (fn_term){FN_NO_TERM, 0};
    r.cache_policy = FN_NO_PREFETCH;
    r.variance_factor = 1 / (double)r.width;
    r.eps = a->eps;
    r.stats = fn_row_stats_of(a->stats);
    r.row_weights = NULL;
    r.is_last_try = false;
    return !kernels->one_group(&r);
}

bool fn_run_one_group(fn_call *call, const fn_few_rows *a, uint64_t reduced_axes) {
    const fastnorm_options *options = &call->options;
    fn_dense_shape shape;
    if (options->activation || options->where || !(a->eps >= 0 && a->eps <= DBL_MAX) ||
        !fn_find_dense_shape(&shape, a->x, reduced_axes) || !is_one_group(shape) ||
        !are_dense(a, shape))
        return false;
    const bool is_fused = a->residual || a->quantized;
    const bool has_workspace = options->workspace || options->workspace_query;
    /* Only for one plain row is there a simple bound on the workspace. */
    if (has_workspace && (is_fused || shape.count > 1)) return false;
    /* Several rows would report some statistics before a retry that may fail to allocate. */
    if (a->stats && shape.count > 1) return false;
    if (has_workspace && !fn_reserve_workspace(call, workspace_for(shape.width))) return true;
    if (is_fused) return run_flat_kernel(a, shape);
    /* The group kernel takes the roots of several rows at once. */
    return (shape.count == 1 && run_flat_kernel(a, shape)) ||
           run_group_kernel(call->target, a, shape);
}
