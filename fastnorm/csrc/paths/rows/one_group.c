/* The shortest way to the forward kernel, for the tokens that a language model decodes in one step:
 * a few dense rows, with no view, plan, scratch or threads. */
#include <float.h>

#include "../../core/dense.h"
#include "worker.h"

/* Enough for the general way, which a single row takes if it needs a retry. That has a few buffers
 * of float64 for the row and its parameters. */
static int64_t workspace_for(int64_t width) { return 6 * (int64_t)sizeof(double) * width + 4096; }

static bool is_one_group(fn_dense_shape shape) {
    if (!fn_is_row_width(shape.width)) return false;
    return shape.count == 1 || (shape.count <= FN_MOST_GROUP_ROWS &&
                                shape.count * shape.width <= FN_ONE_GROUP_ELEMENTS);
}

/* Describes the rows, if the kernel can take all their arrays as they are. */
static const fn_kernels *describe_rows(fn_rows *r, const fn_target *target, const fastnorm_array *x,
                                       uint64_t reduced_axes, const fastnorm_array *weight,
                                       const fastnorm_array *bias, const fastnorm_array *y) {
    fn_dense_shape shape;
    if (!fn_find_dense_shape(&shape, x, reduced_axes) || !is_one_group(shape) ||
        !fn_is_dense_like(y, x) || !fn_is_dense_parameter(weight, x, shape) ||
        !fn_is_dense_parameter(bias, x, shape))
        return NULL;

    const fn_kernels *kernels = &(x->type == FASTNORM_F64 ? target->f64 : target->f32)->data;
    const fastnorm_type type = weight ? weight->type : kernels->real;
    if (!fn_is_row_mix(kernels, x->type, y->type, type) || (bias && bias->type != type))
        return NULL;
    r->count = shape.count;
    r->width = shape.width;
    r->x = (fn_matrix){x->data, shape.width * fn_type_size(x->type), x->type, NULL};
    r->y = (fn_matrix){y->data, shape.width * fn_type_size(y->type), y->type, NULL};
    r->parameters = (fn_row_parameters){
        {weight ? weight->data : NULL, bias ? bias->data : NULL}, .period = 1, .type = type};
    return kernels;
}

bool fn_run_one_group(fn_call *call, fn_operation moments, const fastnorm_array *x,
                      uint64_t reduced_axes, const fastnorm_array *weight,
                      const fastnorm_array *bias, double eps, const fastnorm_array *y,
                      const fastnorm_stats *stats) {
    const fastnorm_options *options = &call->options;
    if (options->activation || options->where || !(eps >= 0 && eps <= DBL_MAX)) return false;
    fn_rows r; /* zeroing all of it would show */
    const fn_kernels *kernels = describe_rows(&r, call->target, x, reduced_axes, weight, bias, y);
    if (!kernels) return false;
    const bool has_workspace = options->workspace || options->workspace_query;
    /* Several rows have no simple bound on their workspace, and would report some statistics before
     * a retry that may fail to allocate. */
    if (r.count > 1 && (has_workspace || stats)) return false;
    if (has_workspace && !fn_reserve_workspace(call, workspace_for(r.width))) return true;
    r.moments = moments;
    r.transform = &FN_NO_TRANSFORM;
    r.term = (fn_term){FN_NO_TERM, 0};
    r.cache_policy = FN_NO_PREFETCH;
    r.variance_factor = 1 / (double)r.width;
    r.eps = eps;
    r.stats = fn_row_stats_of(stats);
    r.row_weights = NULL;
    r.is_last_try = false;
    return !kernels->one_group(&r);
}
