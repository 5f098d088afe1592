/* Combines a block's statistics with the weight and the bias, into the coefficients of a tile's
 * kernel. */
#include <string.h>

#include "../../kernels/rescaling.h"
#include "worker.h"

const double *fn_segment_parameter(fn_tile_worker *w, const fn_tile_place *place, int operand) {
    const fn_tiled_job *job = w->job;
    const fn_tiling *tiling = &job->tiling;
    const fastnorm_array *array = job->view->arrays.array[operand];
    const int direction = job->passes.standardization.direction;
    const bool is_statistic = direction == FN_STANDARDIZES || (direction && operand == FN_WEIGHT);
    if (!array || tiling->elementwise || is_statistic) return NULL;
    const char *source = (const char *)array->data + place->offset[operand];
    const int64_t own = fn_parameter_segments(job, place);
    const int64_t count = place->block->slices * own;
    fn_converted_parameter *p = &w->parameters[operand == FN_BIAS];
    if (p->source == source && p->count == count) return p->values;
    *p = (fn_converted_parameter){p->values, source, count};
    const int64_t slice_stride = tiling->across.stride[operand];
    const int64_t stride = own > 1 ? tiling->inner.stride[operand] : slice_stride;
    const int64_t run = slice_stride == stride * own ? count : own;
    for (int64_t i = 0; i < count; i += run)
        job->f64->gather(p->values + i, source + i / own * slice_stride, stride, array->type, run);
    return p->values;
}

/* Changes the inputs to the statistics of x times a factor, which is 1 unless they are flagged. The
 * new values take the first three arrays of `repeated_stats`. Returns false if all factors are
 * 1. */
static bool rescale_coefficients(fn_tile_worker *w, fn_coefficient_inputs *coefficients,
                                 const bool *needs_rescaling, int64_t count) {
    double *mean = w->repeated_stats;
    double *mean_low = mean + w->job->segment_pitch;
    double *gain = mean_low + w->job->segment_pitch;
    bool rescales = false;
    for (int64_t i = 0; i < count; i++) {
        const double factor = needs_rescaling[i]
                                  ? fn_factor_for_gain(coefficients->mean[i], coefficients->gain[i])
                                  : 1;
        mean[i] = coefficients->mean[i] * factor;
        mean_low[i] = coefficients->mean_low[i] * factor;
        gain[i] = coefficients->gain[i] / factor;
        w->distinct_factors[i] = factor;
        rescales |= factor != 1;
    }
    coefficients->mean = mean;
    coefficients->mean_low = mean_low;
    coefficients->gain = gain;
    return rescales;
}

/* Flags the slices whose gradient terms overflowed float32. Those terms may have cancelled in the
 * sums, so the coefficients need not show it. With running statistics the kernel avoids overflow by
 * itself. */
static bool mark_overflowed(const fn_tiled_job *job, const fn_block *block, bool *needs_f64,
                            int64_t segments_in_slice) {
    if (!job->passes.sums_gradients || job->passes.transform.dx_term == FN_DX_FIXED_STATISTICS)
        return false;
    if (!memchr((const void *)block->overflowed, true, block->slices * sizeof *block->overflowed))
        return false;
    for (int64_t segment = 0; segment < block->slices * segments_in_slice; segment++)
        if (block->overflowed[segment / segments_in_slice]) needs_f64[segment] = true;
    return true;
}

/* Avoids 4K aliasing: a load waits for a streamed store whose address agrees with it in the low 12
 * bits. A kernel on columns reads its coefficients in step with y, so they start well away from y
 * modulo a page. */
static char *clear_of_streamed_stores(const fn_tiled_job *job, const fn_tile *tile, char *scratch) {
    enum { DISTANCE = 320 };
    if (!fn_streams_columns(job) || !fn_stores(tile->operation)) return scratch;
    return scratch +
           (((uintptr_t)tile->y.data + DISTANCE - (uintptr_t)scratch) % FN_PAGE_BYTES & -64);
}

/* Each distinct set of coefficients is computed once, and then repeated for the segments that share
 * it. */
bool fn_set_coefficients(fn_tile_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                         fn_tile *tile) {
    const fn_tiled_job *job = w->job;
    const fn_block *block = place->block;
    fn_coefficient_inputs inputs = {.mean = block->stats.mean,
                                    .mean_low = block->stats.mean_low,
                                    .gain = block->gain,
                                    .weight = fn_segment_parameter(w, place, FN_WEIGHT),
                                    .bias = fn_segment_parameter(w, place, FN_BIAS),
                                    .operation = tile->operation,
                                    .dx_term = job->passes.transform.dx_term};
    if (tile->operation == FN_DX) {
        inputs.gain2 = block->dx_slope;
        inputs.bias2 = block->dx_intercept;
    } else if (!fn_is_activation(tile->transform->function)) {
        inputs.gain2 = block->transform_scale;
        inputs.bias2 = block->transform_shift;
    }
    const int64_t own = fn_parameter_segments(job, place);
    const int64_t count = block->slices * own;
    if (own > 1) {
        const double **per_slice[] = {&inputs.mean, &inputs.mean_low, &inputs.gain, &inputs.gain2,
                                      &inputs.bias2};
        for (int i = 0; i < FN_COEFFICIENTS && *per_slice[i]; i++) {
            double *segments = w->repeated_stats + i * job->segment_pitch;
            job->f64->repeat(segments, *per_slice[i], block->slices, own, 1);
            *per_slice[i] = segments;
        }
    }
    char *final = kernels == job->kernels
                      ? clear_of_streamed_stores(job, tile, (char *)w->coefficients)
                      : (char *)w->retry_coefficients;
    char *rounded = count == place->segments ? final : (char *)w->distinct_coefficients;
    bool *flags = fn_flags_of(w, kernels);
    const int64_t repeats = own > 1 ? 1 : place->inner;
    bool any_flagged =
        job->statistics->coefficients(rounded, tile->pitch, flags, kernels->real, &inputs, count);
    if (kernels == job->f32) {
        if (tile->operation == FN_DX) any_flagged |= mark_overflowed(job, block, flags, own);
    } else if (any_flagged && inputs.dx_term != FN_DX_BY_SIGN &&
               rescale_coefficients(w, &inputs, flags, count)) {
        job->statistics->coefficients(rounded, tile->pitch, flags, kernels->real, &inputs, count);
        kernels->repeat(w->factors, w->distinct_factors, count, repeats, place->concatenated);
        tile->factors = w->factors;
    }
    const int used = inputs.gain2 || fn_reads_dy(tile->operation) ? FN_COEFFICIENTS : FN_SCALE2;
    for (int i = 0; rounded != final && i < used; i++)
        kernels->repeat(final + i * tile->pitch, rounded + i * tile->pitch, count, repeats,
                        place->concatenated);
    tile->coefficients = final;
    return any_flagged && kernels == job->f32;
}

const bool *fn_flags_of_segments(fn_tile_worker *w, const fn_tile_place *place) {
    const int64_t in_one_row = place->block->slices * place->inner;
    const int64_t sharing = place->inner / fn_parameter_segments(w->job, place);
    for (int64_t segment = 0; segment < place->segments; segment++)
        w->spare_flags[segment] = w->needs_f64[segment % in_one_row / sharing];
    return w->spare_flags;
}
