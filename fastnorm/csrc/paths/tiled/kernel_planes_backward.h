/* The backward plane kernel: FN_GRADIENTS of one panel's rows, and FN_DX of another's. */
#pragma once

#include "../../kernels/sweeps/backward_variants.h"
#include "kernel_planes_setup.h"

bool KERNEL(planes_backward)(const fn_panel *summed, const fn_panel *stored) {
    FN_ASSERT((!summed || summed->operation == FN_GRADIENTS) &&
              (!stored || stored->operation == FN_DX));
    if (!takes_planes(summed, stored)) return false;
    const row_variant v = {.moments = FN_DEVIATIONS};
    fn_rows r;
    backward_state b;
    r.gradients = NULL, b.rows = &r;
    plan_planes(&b.walk, &r, summed, stored), clear_seam(&b.seam);
    const backward_sweeps sweeps = choose_backward_sweeps(v, &r);
    const int kinds = gradient_sums_of_a_row(v);
    for (int64_t row = 0;; row += b.walk.size) {
        b.walk.summed = b.walk.stored = row;
        const int to_sum = bundled(&b.walk, summed), to_store = bundled(&b.walk, stored);
        const int both = sweeps.overlap ? (int)at_most(to_sum, to_store) : 0;
        if (!to_sum && !to_store) break;
        for (int i = 0; i < to_sum; i++) {
            b.of_summed.centre[i] = coefficient(summed, FN_CENTRE, row + i);
            b.of_summed.gain[i] = -coefficient(summed, FN_SCALE2, row + i);
            b.of_summed.shift[i] = coefficient(summed, FN_SHIFT2, row + i);
        }
        for (int i = 0; i < to_store; i++) {
            b.of_stored.centre[i] = coefficient(stored, FN_CENTRE, row + i);
            b.scale[i] = coefficient(stored, FN_SCALE, row + i);
            b.slope[i] = -coefficient(stored, FN_SCALE2, row + i);
            b.intercept[i] = coefficient(stored, FN_SHIFT2, row + i);
        }
        if (both) sweeps.overlap(&b, 0, both);
        if (to_store > both) sweeps.store(&b, both, to_store);
        if (to_sum > both) sweeps.sum(&b, both, to_sum);
        clear_spare_packs(&b.sums, to_sum * kinds), join_sums(&b.sums, 0, to_sum * kinds);
        for (int i = 0; i < to_sum; i++) {
            summed->first[row + i] = b.sums.joined[i * kinds + GRADIENT_SUM];
            summed->second[row + i] = b.sums.joined[i * kinds + DOT_SUM];
        }
    }
    flush_seam(&b.seam);
    return true;
}
