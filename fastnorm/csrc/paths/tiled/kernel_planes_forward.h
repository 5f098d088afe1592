/* The forward plane kernel. With the row loops, it stores FN_APPLY of one tile's rows and sums the
 * moments of another's.
 *
 * Those loops compute centre - x where a tile's contract has x - centre, so the scale and the sum
 * of deviations are negated. */
#pragma once

#include "../../kernels/rows/forward.h"
#include "kernel_planes_setup.h"

/* These two set the coefficients of a group, and return its loop. */
INLINE row_loop *prepare_store(planes *p) {
    row_group *g = &p->group;
    for (int i = 0; i < g->count; i++) {
        g->centre[i] = coefficient_of(p, FN_CENTRE, i);
        g->gain[i] = -coefficient_of(p, FN_SCALE, i);
        g->shift[i] = coefficient_of(p, FN_SHIFT, i);
    }
    return storing_loop(FN_DEVIATIONS, g);
}

INLINE row_loop *prepare_sums(planes *p) {
    const fn_operation moments = p->tile->operation;
    row_group *g = &p->group;
    for (int i = 0; i < g->count; i++)
        g->centre[i] = moments == FN_DEVIATIONS ? coefficient_of(p, FN_CENTRE, i) : 0;
    return summing_loop(moments, g->span.x.type);
}

INLINE void report_sums(planes *p) {
    const fn_tile *tile = p->tile;
    const row_variant v = {.moments = tile->operation};
    row_group *g = &p->group;
    reduce_sums(v, g, 0, g->count);
    for (int i = 0; i < g->count; i++) {
        double *squares = &tile->second[g->first + i];
        if (is_centred(v)) tile->first[g->first + i] = -g->sums[PLAIN_SUM][i];
        *squares = g->sums[PRODUCT_SUM][i];
        /* The contract allows a sum of squares of 0 only if every deviation is 0. */
        if (UNLIKELY(*squares == 0) &&
            WITH_CONSTANT_TYPE(differs_from, g->span.x.type, row_of(&g->span.x, i), tile->width,
                               g->centre[i]))
            *squares = BY_PRECISION(FLT_TRUE_MIN, DBL_TRUE_MIN);
    }
}

bool KERNEL(planes_forward)(const fn_tile *summed, const fn_tile *stored) {
    FN_ASSERT(!summed || (!fn_stores(summed->operation) && !fn_reads_dy(summed->operation)));
    FN_ASSERT(!stored || stored->operation == FN_APPLY);
    if (!takes_planes(summed, stored)) return false;
    planes to_sum, to_store;
    start_planes(&to_sum, summed, NULL);
    start_planes(&to_store, stored, summed);
    for (int64_t index = 0;; index++) {
        row_loop *const store = move_planes(&to_store, index) ? prepare_store(&to_store) : NULL;
        row_loop *const sum = move_planes(&to_sum, index) ? prepare_sums(&to_sum) : NULL;
        if (!store && !sum) return true;
        row_loop *const overlap =
            store && should_overlap(&to_store.group) ? overlapping_loop(sum, store) : NULL;
        store_and_sum((row_loops){sum, store, overlap}, store ? &to_store.group : NULL,
                      sum ? &to_sum.group : NULL);
        if (sum) report_sums(&to_sum);
    }
}
