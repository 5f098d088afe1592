/* The backward plane kernel. With the backward sweeps, it sums FN_GRADIENTS of one tile's rows
 * while it stores FN_DX of another's.
 *
 * The sweeps compute centre - x where a tile's contract has x - centre, so FN_SCALE2 is negated. */
#pragma once

#include "../../kernels/sweeps/backward_variants.h"
#include "kernel_planes_setup.h"

bool KERNEL(planes_backward)(const fn_tile *summed, const fn_tile *stored) {
    FN_ASSERT((!summed || summed->operation == FN_GRADIENTS) &&
              (!stored || stored->operation == FN_DX));
    if (!takes_planes(summed, stored)) return false;
    const row_variant v = {.moments = FN_DEVIATIONS};
    fn_rows r;
    backward_state b;
    r.gradients = NULL;
    b.rows = &r;
    plan_planes(&b.layout, &r, summed, stored);
    clear_boundary_line(&b.boundary_line);
    const backward_sweeps sweeps = choose_backward_sweeps(v, &r);
    const int sums_per_row = gradient_sums_of_a_row(v);
    for (int64_t row = 0;; row += b.layout.group_rows) {
        b.layout.summed = b.layout.stored = row;
        const int to_sum = rows_in_group(&b.layout, summed);
        const int to_store = rows_in_group(&b.layout, stored);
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
        clear_padding_sums(&b.sums, to_sum * sums_per_row);
        reduce_sums(&b.sums, 0, to_sum * sums_per_row);
        for (int i = 0; i < to_sum; i++) {
            summed->first[row + i] = b.sums.reduced[i * sums_per_row + GRADIENT_SUM];
            summed->second[row + i] = b.sums.reduced[i * sums_per_row + DOT_SUM];
        }
    }
    flush_boundary_line(&b.boundary_line);
    return true;
}
