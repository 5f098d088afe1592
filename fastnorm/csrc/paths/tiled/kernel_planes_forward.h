/* The forward plane kernel: moments of one panel's rows, and FN_APPLY of another's. */
#pragma once

#include "../../kernels/sweeps/forward_variants.h"
#include "kernel_planes_setup.h"

INLINE void set_plane_lines(forward_state *f, const fn_panel *p, int count) {
    for (int i = 0; i < count; i++) {
        const int64_t row = f->walk.stored + i;
        f->centre[i] = coefficient(p, FN_CENTRE, row), f->scale[i] = -coefficient(p, FN_SCALE, row);
        f->shift[i] = coefficient(p, FN_SHIFT, row);
    }
}

INLINE void report_plane_sums(row_variant v, forward_state *f, const fn_panel *p, int count) {
    const int kinds = sums_of_a_row(v);
    clear_spare_packs(&f->sums, count * kinds), join_sums(&f->sums, 0, count * kinds);
    for (int i = 0; i < count; i++) {
        const int64_t row = f->walk.summed + i;
        const double *sums = &f->sums.joined[i * kinds];
        if (is_centred(v)) p->first[row] = -sums[DEVIATION_SUM];
        p->second[row] = sums[SQUARE_SUM];
        if (RARELY(sums[SQUARE_SUM] == 0) &&
            EACH_FLOAT(differs_from, p->x.type, row_of(&p->x, row), p->width, f->pivot[i]))
            p->second[row] = BY_PRECISION(FLT_TRUE_MIN, DBL_TRUE_MIN);
    }
}

bool KERNEL(planes_forward)(const fn_panel *summed, const fn_panel *stored) {
    FN_ASSERT(!summed || (!fn_stores(summed->operation) && !fn_reads_dy(summed->operation)));
    FN_ASSERT(!stored || stored->operation == FN_APPLY);
    if (!takes_planes(summed, stored)) return false;
    fn_rows r;
    forward_state f;
    f.rows = &r;
    /* No sweep writes the samples, which are joined with the sums. */
    for (int i = 0; summed && i < at_most(summed->rows, MOST_BUNDLED); i++)
        f.sums.packs[i * MOST_KINDS + SAMPLE_SUM] = (pack){0};
    plan_planes(&f.walk, &r, summed, stored), clear_seam(&f.seam);
    const row_variant centred = {.moments = FN_DEVIATIONS},
                      v = {.moments = summed ? summed->operation : FN_DEVIATIONS};
    forward_sweep *const overlap = is_centred(v) && stored ? overlapping_sweep(v, &r) : NULL;
    for (f.walk.summed = f.walk.stored = 0;; f.walk.stored = f.walk.summed += f.walk.size) {
        const int to_sum = bundled(&f.walk, summed), to_store = bundled(&f.walk, stored);
        if (!to_sum && !to_store) break;
        for (int i = 0; i < MOST_BUNDLED && i < f.walk.size; i++)
            f.pivot[i] =
                is_centred(v) && i < to_sum ? coefficient(summed, FN_CENTRE, f.walk.summed + i) : 0;
        set_plane_lines(&f, stored, to_store);
        const int both =
            overlap && !needs_centres(v, &f, to_store) ? (int)at_most(to_sum, to_store) : 0;
        if (both) overlap(&f, 0, both);
        if (to_store > both) storing_sweep(centred, &r)(&f, both, to_store);
        if (to_sum > both) summing_sweep(v, &r)(&f, both, to_sum);
        report_plane_sums(v, &f, summed, to_sum);
    }
    flush_seam(&f.seam);
    return true;
}
