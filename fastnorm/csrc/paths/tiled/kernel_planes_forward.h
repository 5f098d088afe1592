/* The forward plane kernel. With the forward sweeps, it sums the moments of one tile's rows while
 * it stores FN_APPLY of another's.
 *
 * The sweeps compute centre - x where a tile's contract has x - centre, so the scale and the sum of
 * deviations are negated. */
#pragma once

#include "../../kernels/sweeps/forward_variants.h"
#include "kernel_planes_setup.h"

INLINE void set_plane_coefficients(forward_state *f, const fn_tile *p, int count) {
    for (int i = 0; i < count; i++) {
        const int64_t row = f->layout.stored + i;
        f->centre[i] = coefficient(p, FN_CENTRE, row);
        f->scale[i] = -coefficient(p, FN_SCALE, row);
        f->shift[i] = coefficient(p, FN_SHIFT, row);
    }
}

INLINE void report_plane_sums(row_variant v, forward_state *f, const fn_tile *p, int count) {
    const int sums_per_row = sums_of_a_row(v);
    clear_padding_sums(&f->sums, count * sums_per_row);
    reduce_sums(&f->sums, 0, count * sums_per_row);
    for (int i = 0; i < count; i++) {
        const int64_t row = f->layout.summed + i;
        const double *sums = &f->sums.reduced[i * sums_per_row];
        if (is_centred(v)) p->first[row] = -sums[DEVIATION_SUM];
        p->second[row] = sums[SQUARE_SUM];
        /* The contract allows a sum of squares of 0 only if every deviation is 0. */
        if (UNLIKELY(sums[SQUARE_SUM] == 0) &&
            WITH_CONSTANT_TYPE(differs_from, p->x.type, row_of(&p->x, row), p->width, f->pivot[i]))
            p->second[row] = BY_PRECISION(FLT_TRUE_MIN, DBL_TRUE_MIN);
    }
}

bool KERNEL(planes_forward)(const fn_tile *summed, const fn_tile *stored) {
    FN_ASSERT(!summed || (!fn_stores(summed->operation) && !fn_reads_dy(summed->operation)));
    FN_ASSERT(!stored || stored->operation == FN_APPLY);
    if (!takes_planes(summed, stored)) return false;
    fn_rows r;
    forward_state f;
    f.rows = &r;
    /* No sweep writes the samples here, but they are reduced along with the sums. */
    for (int i = 0; summed && i < at_most(summed->rows, MAX_GROUP_ROWS); i++)
        f.sums.in_lanes[i * MAX_SUMS_PER_ROW + SAMPLE_SUM] = (vec512){0};
    plan_planes(&f.layout, &r, summed, stored);
    clear_boundary_line(&f.boundary_line);
    const row_variant centred = {.moments = FN_DEVIATIONS};
    const row_variant v = {.moments = summed ? summed->operation : FN_DEVIATIONS};
    forward_sweep *const overlap = is_centred(v) && stored ? overlapping_sweep(v, &r) : NULL;
    for (f.layout.summed = f.layout.stored = 0;;
         f.layout.stored = f.layout.summed += f.layout.group_rows) {
        const int to_sum = rows_in_group(&f.layout, summed);
        const int to_store = rows_in_group(&f.layout, stored);
        if (!to_sum && !to_store) break;
        for (int i = 0; i < MAX_GROUP_ROWS && i < f.layout.group_rows; i++)
            f.pivot[i] = is_centred(v) && i < to_sum
                             ? coefficient(summed, FN_CENTRE, f.layout.summed + i)
                             : 0;
        set_plane_coefficients(&f, stored, to_store);
        const int both =
            overlap && !needs_centres(v, &f, to_store) ? (int)at_most(to_sum, to_store) : 0;
        if (both) overlap(&f, 0, both);
        if (to_store > both) storing_sweep(centred, &r)(&f, both, to_store);
        if (to_sum > both) summing_sweep(v, &r)(&f, both, to_sum);
        report_plane_sums(v, &f, summed, to_sum);
    }
    flush_boundary_line(&f.boundary_line);
    return true;
}
