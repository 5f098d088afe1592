/* Layer and RMS norm, with or without a residual or a gate. They reduce any axes, and their
 * parameters lie along those axes. */

#include "norm.h"

enum { PLAIN_OPTIONS = FN_TAKES_ACTIVATION | FN_TAKES_WHERE };

static int options_for(fn_term_kind term) {
    if (term == FN_RESIDUAL_FIRST) return FN_TAKES_ACTIVATION | FN_TAKES_SUM_STATS;
    return term ? FN_TAKES_NONE : PLAIN_OPTIONS;
}

static bool check_term(fn_call *call, const fn_norm *norm) {
    const fn_arrays *a = &norm->arrays;
    const fn_term term = norm->term;
    if (!term.kind) return true;
    if (term.gate_function != FASTNORM_GATE_SILU && term.gate_function != FASTNORM_GATE_SIGMOID)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "gating.function must be 0 or 1, got %d",
                       term.gate_function);
    const bool has_second_result = term.kind == FN_RESIDUAL_FIRST || norm->backward;
    return fn_require(call, a->array[FN_RESIDUAL], a->names[FN_RESIDUAL]) &&
           (!has_second_result || fn_require(call, a->array[FN_SUM], a->names[FN_SUM]));
}

static void check_and_dispatch(fn_call *call, fn_norm *norm, fn_operation moments, uint64_t axes) {
    const fn_term_kind term = norm->term.kind;
    fn_view view;
    norm->moments = moments;
    if (!check_term(call, norm) || !fn_view_axes(call, &view, norm, axes, axes) ||
        !fn_check_saved_stats(call, &view, norm))
        return;
    if (term && term != FN_RESIDUAL_FIRST) view.arrangement = FN_AS_ROWS;
    fn_dispatch(call, &(fn_work){.view = &view, .norm = norm});
}

static fastnorm_status norm_over_axes(fn_norm *norm, fn_operation moments, uint64_t axes,
                                      const fastnorm_options *options) {
    fn_call call;
    if (fn_begin_call(&call, options, options_for(norm->term.kind)))
        check_and_dispatch(&call, norm, moments, axes);
    return fn_end_call(&call);
}

/* ---- Forward --------------------------------------------------------------------------------- */

static fastnorm_status plain_norm(fn_operation moments, const fastnorm_array *x, uint64_t axes,
                                  const fastnorm_array *weight, const fastnorm_array *bias,
                                  double eps, const fastnorm_array *y, const fastnorm_stats *stats,
                                  const fastnorm_options *options) {
    fn_few_rows few = fn_few_rows_of(moments, x, weight, bias, eps, y);
    few.stats = stats;
    fn_call call;
    if (fn_begin_call(&call, options, PLAIN_OPTIONS) && !fn_run_one_group(&call, &few, axes)) {
        fn_norm norm = fn_forward_norm(x, weight, bias, eps, y, stats);
        check_and_dispatch(&call, &norm, moments, axes);
    }
    return fn_end_call(&call);
}

fastnorm_status fastnorm_layer_norm(const fastnorm_array *x, uint64_t axes,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y,
                                    const fastnorm_stats *stats, const fastnorm_options *options) {
    return plain_norm(FN_DEVIATIONS, x, axes, weight, bias, eps, y, stats, options);
}

fastnorm_status fastnorm_rms_norm(const fastnorm_array *x, uint64_t axes,
                                  const fastnorm_array *weight, double eps, const fastnorm_array *y,
                                  const fastnorm_stats *stats, const fastnorm_options *options) {
    return plain_norm(FN_SQUARES, x, axes, weight, NULL, eps, y, stats, options);
}

static fastnorm_status add_and_norm(fn_operation moments, const fastnorm_array *x,
                                    const fastnorm_array *residual, uint64_t axes,
                                    const fastnorm_array *weight, const fastnorm_array *bias,
                                    double eps, const fastnorm_array *y, const fastnorm_array *sum,
                                    const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin_call(&call, options, options_for(FN_RESIDUAL_FIRST))) return fn_end_call(&call);
    fn_few_rows few = fn_few_rows_of(moments, x, weight, bias, eps, y);
    few.residual = residual;
    few.sum = sum;
    few.stats = call.options.sum_stats;
    if (!residual || !fn_run_one_group(&call, &few, axes)) {
        fn_norm norm = fn_forward_norm(x, weight, bias, eps, y, few.stats);
        norm.term.kind = FN_RESIDUAL_FIRST;
        norm.arrays.array[FN_RESIDUAL] = residual;
        norm.arrays.array[FN_SUM] = sum;
        check_and_dispatch(&call, &norm, moments, axes);
    }
    return fn_end_call(&call);
}

fastnorm_status fastnorm_add_layer_norm(const fastnorm_array *x, const fastnorm_array *residual,
                                        uint64_t axes, const fastnorm_array *weight,
                                        const fastnorm_array *bias, double eps,
                                        const fastnorm_array *y, const fastnorm_array *sum,
                                        const fastnorm_options *options) {
    return add_and_norm(FN_DEVIATIONS, x, residual, axes, weight, bias, eps, y, sum, options);
}

fastnorm_status fastnorm_add_rms_norm(const fastnorm_array *x, const fastnorm_array *residual,
                                      uint64_t axes, const fastnorm_array *weight, double eps,
                                      const fastnorm_array *y, const fastnorm_array *sum,
                                      const fastnorm_options *options) {
    return add_and_norm(FN_SQUARES, x, residual, axes, weight, NULL, eps, y, sum, options);
}

fastnorm_status fastnorm_rms_norm_add(const fastnorm_array *x, const fastnorm_array *residual,
                                      uint64_t axes, const fastnorm_array *weight, double eps,
                                      const fastnorm_array *y, const fastnorm_options *options) {
    fn_norm norm = fn_forward_norm(x, weight, NULL, eps, y, NULL);
    norm.term.kind = FN_RESIDUAL_LAST;
    norm.arrays.array[FN_RESIDUAL] = residual;
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}

static void add_gate(fn_norm *norm, const fastnorm_array *gate, const fastnorm_gating *gating) {
    static const char *const forward_names[FN_ARRAYS] = {
        [FN_X] = "x", [FN_GATE] = "gate", [FN_Y] = "y", [FN_WEIGHT] = "weight"};
    static const char *const backward_names[FN_ARRAYS] = {
        [FN_X] = "x",         [FN_DY] = "dy",         [FN_GATE] = "gate",      [FN_Y] = "dx",
        [FN_DGATE] = "dgate", [FN_WEIGHT] = "weight", [FN_DWEIGHT] = "dweight"};
    norm->term = (fn_term){gating && gating->first ? FN_GATE_FIRST : FN_GATE_LAST,
                           gating ? gating->function : FASTNORM_GATE_SILU};
    norm->arrays.array[FN_GATE] = gate;
    norm->arrays.names = norm->backward ? backward_names : forward_names;
}

fastnorm_status fastnorm_gated_rms_norm(const fastnorm_array *x, const fastnorm_array *gate,
                                        uint64_t axes, const fastnorm_array *weight, double eps,
                                        const fastnorm_gating *gating, const fastnorm_array *y,
                                        const fastnorm_options *options) {
    fn_norm norm = fn_forward_norm(x, weight, NULL, eps, y, NULL);
    add_gate(&norm, gate, gating);
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}

/* ---- Backward -------------------------------------------------------------------------------- */

fastnorm_status fastnorm_layer_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, uint64_t axes, const fastnorm_array *weight,
    const fastnorm_array *bias, double eps, const fastnorm_stats *stats, const fastnorm_array *dx,
    const fastnorm_array *dweight, const fastnorm_array *dbias, const fastnorm_options *options) {
    fn_norm norm = fn_backward_norm(dy, x, weight, bias, eps, stats, dx, dweight, dbias);
    return norm_over_axes(&norm, FN_DEVIATIONS, axes, options);
}

fastnorm_status fastnorm_rms_norm_backward(const fastnorm_array *dy, const fastnorm_array *x,
                                           uint64_t axes, const fastnorm_array *weight, double eps,
                                           const fastnorm_stats *stats, const fastnorm_array *dx,
                                           const fastnorm_array *dweight,
                                           const fastnorm_options *options) {
    fn_norm norm = fn_backward_norm(dy, x, weight, NULL, eps, stats, dx, dweight, NULL);
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}

fastnorm_status fastnorm_gated_rms_norm_backward(
    const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *gate, uint64_t axes,
    const fastnorm_array *weight, double eps, const fastnorm_gating *gating,
    const fastnorm_array *dx, const fastnorm_array *dgate, const fastnorm_array *dweight,
    const fastnorm_options *options) {
    fn_norm norm = fn_backward_norm(dy, x, weight, NULL, eps, NULL, dx, dweight, NULL);
    add_gate(&norm, gate, gating);
    norm.arrays.array[FN_DGATE] = dgate;
    return norm_over_axes(&norm, FN_SQUARES, axes, options);
}
