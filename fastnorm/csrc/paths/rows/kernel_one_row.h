/* The forward kernel for a single row, as in decoding. It takes the same steps, with the same bits,
 * in one function that keeps all in registers. */
#pragma once

#include "kernel_moments.h"

#ifdef FEW_LOOPS
bool KERNEL(token)(const fn_rows *r) { return (void)r, false; }
#else
INLINE bool normalize_token(row_variant v, const fn_rows *given) {
    fn_rows r;
    forward_state f;
    r.count = 1, r.width = given->width, r.x = (fn_matrix){given->x.data, 0, v.type, NULL},
    r.y = (fn_matrix){given->y.data, 0, v.type, NULL};
    r.weight = given->weight, r.bias = given->bias, r.parameter_type = v.parameter_type;
    r.moments = v.moments, r.activation = FASTNORM_IDENTITY, r.traffic = FN_PLAIN;
    r.share = given->share, r.eps = given->eps, r.factors = NULL;
    f.rows = &r, f.walk.stored = f.walk.summed = 0;
    plan_walk(&f.walk, &r, 1);
    if (is_centred(v)) {
        sample_row(v, &r, 0, f.sums.packs);
        clear_spare_packs(&f.sums, 1), join_sums(&f.sums, 0, 1);
        set_pivots(&f, 0, f.sums.joined, 1, 1);
    }
    v.sums = true, sweep_row(v, &r, &f.walk, &f, 0);
    clear_spare_packs(&f.sums, sums_of_a_row(v)), join_sums(&f.sums, 0, sums_of_a_row(v));
    const row_moments m = moments_of_rows(v, &f, 0, 1);
    if (RARELY(!(m.good_pivot & m.in_range)[0])) return false;
    const row_lines lines = lines_of_rows(v, &r, &m);
    f.centre[0] = lines.centre[0], f.scale[0] = lines.scale[0], f.shift[0] = lines.shift[0];
    v.sums = false, v.stores = true, sweep_row(v, &r, &f.walk, &f, 0);
    if (has_stats(&given->stats)) report_rows(&given->stats, 0, &m, 1);
    return true;
}

#define TOKEN(suffix, constant, name, ...)                                                         \
    OUTLINE bool name##_##suffix(const fn_rows *r) {                                               \
        const row_variant v = {.type = constant, .parameter_type = REAL_TYPE, __VA_ARGS__};        \
        const row_variant by_halves = {.type = constant, .parameter_type = constant, __VA_ARGS__}; \
        if (v.type != REAL_TYPE && r->parameter_type != REAL_TYPE)                                 \
            return normalize_token(by_halves, r);                                                  \
        return normalize_token(v, r);                                                              \
    }
FOR_FLOATS(TOKEN, centred_token, .moments = FN_DEVIATIONS)
FOR_FLOATS(TOKEN, scaled_token, .moments = FN_SQUARES)

bool KERNEL(token)(const fn_rows *r) {
    static bool (*const centred[])(const fn_rows *) = {FOR_FLOATS(SWEEP_ENTRY, centred_token)};
    static bool (*const scaled[])(const fn_rows *) = {FOR_FLOATS(SWEEP_ENTRY, scaled_token)};
    FN_ASSERT(r->width >= STEP && r->x.data && r->y.data && r->y.type == r->x.type);
    FN_ASSERT(r->moments == FN_DEVIATIONS || (r->moments == FN_SQUARES && !r->bias));
    FN_ASSERT(r->parameter_type == REAL_TYPE || (r->parameter_type == r->x.type && r->weight));
    return (r->moments == FN_DEVIATIONS ? centred : scaled)[r->x.type](r);
}
#endif
