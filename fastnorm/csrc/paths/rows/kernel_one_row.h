/* The forward kernel for a single row, as when a language model decodes one token. It does the
 * arithmetic of kernel_forward.h, with the same bits, but inlined into one function so that the
 * state stays in registers. It returns false for an unusual row, which the driver then passes to
 * the full kernel. */
#pragma once

#include "kernel_moments.h"

#ifdef FEW_LOOPS
bool KERNEL(one_row)(const fn_rows *r) {
    (void)r;
    return false;
}
#else
INLINE bool normalize_one_row(row_variant v, const fn_rows *given) {
    fn_rows r;
    forward_state f;
    r.count = 1;
    r.width = given->width;
    r.x = (fn_matrix){given->x.data, 0, v.type, NULL};
    r.y = (fn_matrix){given->y.data, 0, v.type, NULL};
    r.weight = given->weight;
    r.bias = given->bias;
    r.parameter_type = v.parameter_type;
    r.moments = v.moments;
    r.activation = FASTNORM_IDENTITY;
    r.cache_policy = FN_NO_PREFETCH;
    r.variance_factor = given->variance_factor;
    r.eps = given->eps;
    r.row_weights = NULL;
    f.rows = &r;
    f.layout.stored = f.layout.summed = 0;
    lay_out_sweep(&f.layout, &r, 1);
    if (is_centred(v)) {
        sample_row(v, &r, 0, f.sums.in_lanes);
        clear_padding_sums(&f.sums, 1);
        reduce_sums(&f.sums, 0, 1);
        set_pivots(&f, 0, f.sums.reduced, 1, 1);
    }
    v.sums = true;
    sweep_row(v, &r, &f.layout, &f, 0);
    clear_padding_sums(&f.sums, sums_of_a_row(v));
    reduce_sums(&f.sums, 0, sums_of_a_row(v));
    const row_moments m = moments_of_rows(v, &f, 0, 1);
    if (UNLIKELY(!(m.good_pivot & m.in_range)[0])) return false;
    const row_coefficients coefficients = coefficients_of_rows(v, &r, &m);
    f.centre[0] = coefficients.centre[0];
    f.scale[0] = coefficients.scale[0];
    f.shift[0] = coefficients.shift[0];
    v.sums = false;
    v.stores = true;
    sweep_row(v, &r, &f.layout, &f, 0);
    if (has_stats(&given->stats)) report_rows(&given->stats, 0, &m, 1);
    return true;
}

/* Defines the kernel for one type of x. A half type may have its weight and bias in that type too,
 * which saves converting them first. */
#define ONE_ROW(suffix, constant, name, ...)                                                       \
    NOINLINE bool name##_##suffix(const fn_rows *r) {                                              \
        const row_variant v = {.type = constant, .parameter_type = REAL_TYPE, __VA_ARGS__};        \
        const row_variant half_weight = {                                                          \
            .type = constant, .parameter_type = constant, __VA_ARGS__};                            \
        if (v.type != REAL_TYPE && r->parameter_type != REAL_TYPE)                                 \
            return normalize_one_row(half_weight, r);                                              \
        return normalize_one_row(v, r);                                                            \
    }
FOR_FLOATS(ONE_ROW, centred_one_row, .moments = FN_DEVIATIONS)
FOR_FLOATS(ONE_ROW, scaled_one_row, .moments = FN_SQUARES)

bool KERNEL(one_row)(const fn_rows *r) {
    static bool (*const centred[])(const fn_rows *) = {FOR_FLOATS(SWEEP_ENTRY, centred_one_row)};
    static bool (*const scaled[])(const fn_rows *) = {FOR_FLOATS(SWEEP_ENTRY, scaled_one_row)};
    FN_ASSERT(r->width >= STEP && r->x.data && r->y.data && r->y.type == r->x.type);
    FN_ASSERT(r->moments == FN_DEVIATIONS || (r->moments == FN_SQUARES && !r->bias));
    FN_ASSERT(r->parameter_type == REAL_TYPE || (r->parameter_type == r->x.type && r->weight));
    return (r->moments == FN_DEVIATIONS ? centred : scaled)[r->x.type](r);
}
#endif
