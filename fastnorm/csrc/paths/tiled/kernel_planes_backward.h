/* The backward plane kernel. With the row loops, it stores FN_DX of one tile's rows and sums
 * FN_GRADIENTS of another's.
 *
 * Those loops compute centre - x where a tile's contract has x - centre, so FN_SCALE2 is negated.
 */
#pragma once

#include "../../kernels/rows/backward.h"
#include "kernel_planes_setup.h"

/* These two set the coefficients of a group, and return its loop. */
INLINE row_loop *prepare_gradient_store(planes *p) {
    row_group *g = &p->group;
    for (int i = 0; i < g->count; i++) {
        g->centre[i] = coefficient_of(p, FN_CENTRE, i);
        g->scale[i] = coefficient_of(p, FN_SCALE, i);
        g->slope[i] = -coefficient_of(p, FN_SCALE2, i);
        g->intercept[i] = coefficient_of(p, FN_SHIFT2, i);
    }
    return choose_backward_loops(FN_DEVIATIONS, &p->rows).store;
}

INLINE row_loop *prepare_gradient_sums(planes *p) {
    row_group *g = &p->group;
    for (int i = 0; i < g->count; i++) {
        g->centre[i] = coefficient_of(p, FN_CENTRE, i);
        g->gain[i] = -coefficient_of(p, FN_SCALE2, i);
        g->shift[i] = coefficient_of(p, FN_SHIFT2, i);
    }
    g->has_huge_dy = 0;
    const bool has_parameters = p->tile->weight.data || p->tile->bias.data;
    const fastnorm_type type = g->span.x.type;
    return (has_parameters ? sum_centred_gradients : sum_centred_dx)[MIX(type, type, REAL_TYPE)];
}

INLINE void report_gradient_sums(planes *p) {
    row_group *g = &p->group;
    reduce_sums((row_variant){.moments = FN_DEVIATIONS}, g, 0, g->count);
    for (int i = 0; i < g->count; i++) {
        p->tile->first[g->first + i] = g->has_huge_dy >> i & 1 ? NAN : g->sums[PLAIN_SUM][i];
        p->tile->second[g->first + i] = g->sums[PRODUCT_SUM][i];
    }
}

bool KERNEL(planes_backward)(const fn_tile *summed, const fn_tile *stored) {
    FN_ASSERT((!summed || summed->operation == FN_GRADIENTS) &&
              (!stored || stored->operation == FN_DX));
    if (!takes_planes(summed, stored)) return false;
    planes to_sum, to_store;
    start_planes(&to_sum, summed, NULL);
    start_planes(&to_store, stored, summed);
    for (int64_t index = 0;; index++) {
        row_loop *const store =
            move_planes(&to_store, index) ? prepare_gradient_store(&to_store) : NULL;
        row_loop *const sum = move_planes(&to_sum, index) ? prepare_gradient_sums(&to_sum) : NULL;
        if (!store && !sum) return true;
        row_loop *const overlap = store && should_overlap(&to_store.group)
                                      ? choose_backward_loops(FN_DEVIATIONS, &to_store.rows).overlap
                                      : NULL;
        store_and_sum((row_loops){sum, store, overlap}, store ? &to_store.group : NULL,
                      sum ? &to_sum.group : NULL);
        if (sum) report_gradient_sums(&to_sum);
    }
}
