/* Compiles the variants of the backward sweep, and chooses among them. An overlapping sweep both
 * sums and stores, and the others do one or the other. The `gradients` variants also accumulate
 * dweight and dbias. */
#pragma once

#include "backward.h"

#define BACKWARD_SWEEPS(name, ...) SWEEPS(name, backward_state, sweep_gradient_rows, __VA_ARGS__)
#define EACH_BACKWARD_SWEEP(name, ...)                                                             \
    OVERLAPPING(overlap_##name, backward_state, sweep_gradient_rows, __VA_ARGS__);                 \
    BACKWARD_SWEEPS(sum_##name, .sums = true, __VA_ARGS__);                                        \
    BACKWARD_SWEEPS(store_##name, .stores = true, __VA_ARGS__)
EACH_BACKWARD_SWEEP(centred_dx, .moments = FN_DEVIATIONS);
EACH_BACKWARD_SWEEP(centred_gradients, .moments = FN_DEVIATIONS, .gradients = true);
EACH_BACKWARD_SWEEP(scaled_dx, .moments = FN_SQUARES);
EACH_BACKWARD_SWEEP(scaled_gradients, .moments = FN_SQUARES, .gradients = true);
BACKWARD_SWEEPS(store_signed_dx, .moments = FN_MAGNITUDES, .stores = true);

typedef void backward_sweep(backward_state *, int first, int end);
/* `overlap` is NULL if the rows must be summed and stored in separate loops. */
typedef struct {
    backward_sweep *overlap, *sum, *store;
} backward_sweeps;

INLINE backward_sweeps choose_backward_sweeps(row_variant v, const fn_rows *r) {
    const fastnorm_type type = r->x.type;
#define ALL_THREE(name)                                                                            \
    (backward_sweeps) { overlap_##name[type], sum_##name[type], store_##name[type] }
    if (is_centred(v)) return r->gradients ? ALL_THREE(centred_gradients) : ALL_THREE(centred_dx);
    if (v.moments == FN_SQUARES)
        return r->gradients ? ALL_THREE(scaled_gradients) : ALL_THREE(scaled_dx);
    return (backward_sweeps){NULL, sum_scaled_dx[type], store_signed_dx[type]};
}
