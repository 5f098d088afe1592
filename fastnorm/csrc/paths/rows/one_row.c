/* The shortest way to a kernel, for one token of a language model: a single dense row, with no
 * view, plan, scratch or threads. */
#include <float.h>

#include "../../core/dense.h"
#include "worker.h"

static bool run_one_row(fn_operation moments, const fastnorm_array *x, uint64_t reduced_axes,
                        const fastnorm_array *weight, const fastnorm_array *bias, double eps,
                        const fastnorm_array *y, const fastnorm_stats *stats,
                        const fastnorm_options *options) {
    fn_dense_shape shape;
    if (!fn_find_dense_shape(&shape, x, reduced_axes) || shape.count != 1 ||
        !fn_is_row_width(shape.width) || !fn_is_dense_like(y, x) ||
        !fn_is_dense_parameter(weight, x, shape) || !fn_is_dense_parameter(bias, x, shape) ||
        !(eps >= 0 && eps <= DBL_MAX))
        return false;
    /* A call with a workspace takes the general way, so that one which is too small is always
     * reported, and not only when a row is retried. */
    fn_call call;
    if (options && (options->activation || options->workspace_query || options->workspace ||
                    !fn_begin_call(&call, options, FN_TAKES_NONE)))
        return false;
    const fn_target *target = fn_chosen_target();
    if (!target) return false;
    const fn_kernels *kernels = &(x->type == FASTNORM_F64 ? target->f64 : target->f32)->data;
    fn_rows r;
    r.moments = moments;
    r.width = shape.width;
    r.variance_factor = 1 / (double)shape.width;
    r.eps = eps;
    r.x = (fn_matrix){x->data, 0, x->type, NULL};
    r.y = (fn_matrix){y->data, 0, x->type, NULL};
    r.stats = fn_row_stats_of(stats);
    return fn_is_native(kernels, x->type) &&
           fn_set_one_row_parameters(&r, kernels->real, weight, 0, bias, 0) && kernels->one_row(&r);
}

bool fn_run_one_row(fn_operation moments, const fastnorm_array *x, uint64_t reduced_axes,
                    const fastnorm_array *weight, const fastnorm_array *bias, double eps,
                    const fastnorm_array *y, const fastnorm_stats *stats,
                    const fastnorm_options *options) {
    const fn_float_mode mode = fn_enter_standard_mode();
    const bool is_done =
        run_one_row(moments, x, reduced_axes, weight, bias, eps, y, stats, options);
    fn_return_to_mode(mode);
    return is_done;
}
