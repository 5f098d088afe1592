/* Copies a block's values from and to the caller's arrays with one value for each slice, and
 * finalizes the moments of slices that a path has measured whole. */
#include "passes.h"

#include "../kernels/rescaling.h"

fn_slice_run fn_find_slice_run(const fn_block *block, int64_t i) {
    const fn_view *view = block->view;
    const int64_t slice = block->offset[FN_SLICE] + i;
    if (!view->kept_rank) return (fn_slice_run){slice, 1, block->slices - i};
    const int64_t left = view->kept[0].extent - slice % view->kept[0].extent;
    return (fn_slice_run){fn_logical_slice(view, slice), view->kept[0].step,
                          fn_min(left, block->slices - i)};
}

void fn_read_slices(const fn_block *block, double *to, fn_per_slice from) {
    if (!from.data) fn_fill(to, 0, block->slices);
    for (int64_t i = 0; from.data && i < block->slices;) {
        const fn_slice_run run = fn_find_slice_run(block, i);
        block->f64->data.gather(to + i, (char *)from.data + run.first * from.stride,
                                run.step * from.stride, from.type, run.count);
        i += run.count;
    }
}

void fn_write_slices(const fn_block *block, fn_per_slice to, const double *from) {
    for (int64_t i = 0; to.data && i < block->slices;) {
        const fn_slice_run run = fn_find_slice_run(block, i);
        block->f64->data.scatter((char *)to.data + run.first * to.stride, run.step * to.stride,
                                 to.type, from + i, run.count);
        i += run.count;
    }
}

bool fn_complete_moments(fn_block *block, const fn_passes *passes) {
    const fn_slice_stats *stats = &block->stats;
    const double count = (double)block->view->length;
    bool has_nan = false;
    const bool is_unusual = block->f64->statistics.complete_moments(stats, count, block->slices);
    for (int64_t i = 0; is_unusual && i < block->slices; i++) {
        const double m2 = stats->m2[i];
        if (fn_squares_fit(m2, count)) continue;
        if (m2 > 0) stats->m2[i] = fn_m2_of_std(fn_std_of_m2(m2, count), count);
        has_nan |= isnan(m2);
    }
    return has_nan || passes->measures & FN_HAS_EXTREMES;
}

void fn_finalize_moments(fn_block *block, const fn_passes *passes, bool has_extremes,
                         atomic_int *status) {
    const fn_slice_stats *stats = &block->stats;
    for (int64_t i = 0; has_extremes && i < block->slices; i++)
        fn_mend_infinite_mean(stats, i, stats->min[i], stats->max[i]);
    passes->finalize(block, passes->context);
    if (block->status) *status = block->status;
}
