/* True division by a size, which takes the largest value to exactly 1, and the extremes of a whole
 * array. */
#include <math.h>

#include "private.h"
#include "statistics.h"

static void set_divisors(const fn_job *job, fn_block *block) {
    const fn_slice_stats *r = &block->record;
    const double *given = job->passes.context;
    if (given) fn_read_slices(job, block, block->transform_scale, fn_doubles(given));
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
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y}, FN_STATISTICS_NAMES};
    fn_call call;
    fn_job job;
    job.passes = (fn_passes){.measures = divisors ? 0 : FN_HAS_EXTREMES,
                             .emits = FN_EMITS_Y,
                             .transform = {.function = FN_RATIO, .low = low, .high = high},
                             .finalize = set_divisors,
                             .context = divisors};
    if (fn_begin(&call, options, FN_TAKES_NONE) &&
        fn_view_data(&call, &job.view, &arrays, FASTNORM_AXIS(divisors ? 0 : 1)))
        fn_execute(&call, &job);
    return fn_end(&call);
}

static void keep_extremes(const fn_job *job, fn_block *block) {
    double *const *to = job->passes.context;
    *to[0] = block->record.min[0];
    *to[1] = block->record.max[0];
}

fastnorm_status fn_extremes(const fastnorm_array *x, double *least, double *greatest,
                            const fastnorm_options *options) {
    const fn_arrays arrays = {{x}, FN_STATISTICS_NAMES};
    double *const to[] = {least, greatest};
    fn_call call;
    fn_job job;
    job.passes = (fn_passes){
        .measures = FN_HAS_EXTREMES, .reports = true, .finalize = keep_extremes, .context = to};
    if (fn_begin(&call, options, FN_TAKES_NAN_POLICY) &&
        fn_check_array(&call, x, "x", FN_DATA_INPUT) &&
        fn_view_data(&call, &job.view, &arrays, fn_all_axes(x)))
        fn_execute_screened(&call, &job);
    return fn_end(&call);
}
