/* Two calls for the scikit-learn transformers. One divides, since multiplying by a reciprocal would
 * not take the largest value to exactly 1. The other finds the extremes of a whole array. */
#include <math.h>

#include "statistics.h"

static void set_divisors(fn_block *block, const void *context) {
    const fn_slice_stats *r = &block->stats;
    const double *given = context;
    if (given) fn_read_slices(block, block->transform_scale, fn_doubles(given));
    for (int64_t i = 0; !given && i < block->slices; i++) {
        const double largest = -r->min[i] > r->max[i] ? -r->min[i] : r->max[i];
        block->transform_scale[i] = largest == 0 ? 1 : largest;
    }
    fn_fill(r->mean, 0, block->slices);
    fn_fill(r->mean_low, 0, block->slices);
    fn_fill(block->gain, 1, block->slices);
    fn_fill(block->transform_shift, 0, block->slices);
}

fastnorm_status fn_divide(const fastnorm_array *x, const double *divisors, double low, double high,
                          const fastnorm_array *y, const fastnorm_options *options) {
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, fn_statistics_names};
    fn_call call;
    fn_view view;
    const fn_passes passes = {.measures = divisors ? 0 : FN_HAS_EXTREMES,
                              .stores = FN_STORES_Y,
                              .transform = {.function = FN_RATIO, .limits = {low, high}},
                              .finalize = set_divisors,
                              .context = divisors};
    if (fn_begin_call(&call, options, FN_TAKES_NONE) &&
        fn_view_data(&call, &view, &arrays, FASTNORM_AXIS(divisors ? 0 : 1)))
        fn_dispatch(&call, &(fn_work){.view = &view, .passes = &passes});
    return fn_end_call(&call);
}

static void keep_extremes(fn_block *block, const void *context) {
    double *const *to = context;
    *to[0] = block->stats.min[0];
    *to[1] = block->stats.max[0];
}

fastnorm_status fn_extremes(const fastnorm_array *x, double *least, double *greatest,
                            const fastnorm_options *options) {
    const fn_arrays arrays = {{x}, fn_statistics_names};
    double *const to[] = {least, greatest};
    fn_call call;
    fn_view view;
    const fn_passes passes = {.measures = FN_HAS_EXTREMES,
                              .finalizes_empty_slices = true,
                              .finalize = keep_extremes,
                              .context = to};
    if (fn_begin_call(&call, options, FN_TAKES_NAN_POLICY) &&
        fn_check_array(&call, x, "x", FN_DATA_INPUT) &&
        fn_view_data(&call, &view, &arrays, fn_all_axes(x)))
        fn_dispatch_passes(&call, &view, passes, NULL);
    return fn_end_call(&call);
}
