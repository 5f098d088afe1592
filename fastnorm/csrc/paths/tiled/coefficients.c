/* Combines a block's statistics with the weight and the bias, into the coefficients of a tile's
 * kernel. */
#include <string.h>

#include "../../kernels/rescaling.h"
#include "worker.h"

/* Returns a parameter as reals: a run of `count` values for each of `runs` slices. NULL if it is
 * absent. */
static const void *convert_parameter(fn_tile_worker *w, const fn_tile_place *place,
                                     const fn_kernels *kernels, int operand, int64_t runs,
                                     int64_t count, int64_t stride) {
    const fastnorm_array *array = w->job->view->arrays.array[operand];
    if (!array) return NULL;
    const char *source = (const char *)array->data + place->offset[operand];
    if (w->job->tiling.elementwise && array->type == kernels->real &&
        stride == fn_type_size(array->type))
        return source;
    fn_converted_parameter *g = &w->parameters[operand == FN_BIAS];
    const int64_t run_stride = w->job->tiling.across.stride[operand];
    if (run_stride == stride * count) {
        count *= runs;
        runs = 1;
    }
    if (g->source == source && g->count == runs * count && g->real == kernels->real)
        return g->values;
    *g = (fn_converted_parameter){g->values, source, runs * count, kernels->real};
    for (int64_t run = 0; run < runs; run++)
        kernels->gather(g->values + run * count, source + run * run_stride, stride, array->type,
                        count);
    return g->values;
}

static void set_elementwise_parameters(fn_tile_worker *w, const fn_tile_place *place,
                                       const fn_kernels *kernels, fn_tile *tile) {
    const fn_tiling *tiling = &w->job->tiling;
    if (!tiling->elementwise) return;
    tile->weight = convert_parameter(w, place, kernels, FN_WEIGHT, 1, place->length,
                                     tiling->along.stride[FN_WEIGHT]);
    tile->bias = convert_parameter(w, place, kernels, FN_BIAS, 1, place->length,
                                   tiling->along.stride[FN_BIAS]);
}

const double *fn_segment_parameter(fn_tile_worker *w, const fn_tile_place *place, int operand) {
    const fn_tiling *tiling = &w->job->tiling;
    const int64_t slices = place->block->slices;
    if (tiling->elementwise || w->job->passes.unapplied_parameters >> operand & 1) return NULL;
    if (tiling->inner_parameters)
        return convert_parameter(w, place, w->job->f64, operand, slices, place->inner,
                                 tiling->inner.stride[operand]);
    return convert_parameter(w, place, w->job->f64, operand, 1, slices,
                             tiling->across.stride[operand]);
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
        /* The gain becomes about 1, unless the mean would then overflow. */
        const double size =
            fmax(1 / fabs(coefficients->gain[i]), fabs(coefficients->mean[i]) * 0x1p-1000);
        const double factor =
            needs_rescaling[i] && coefficients->gain[i] != 0 ? fn_factor_for(size) : 1;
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
    set_elementwise_parameters(w, place, kernels, tile);
    return any_flagged && kernels == job->f32;
}
