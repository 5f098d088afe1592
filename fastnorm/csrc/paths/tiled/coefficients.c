/* Parameters and statistics, brought into the form that a panel needs. */
#include <string.h>

#include "../../kernels/rescaling.h"
#include "worker.h"

int64_t fn_parameter_segments(const fn_job *job, const fn_tile_place *place) {
    return job->plan.inner_parameters ? place->inner : 1;
}

/* `runs` runs of `count` values, one for each slice. NULL for an absent parameter. */
static const void *gathered(fn_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                            int operand, int64_t runs, int64_t count, int64_t stride) {
    const fastnorm_array *array = w->job->view.arrays.array[operand];
    if (!array) return NULL;
    const char *source = (const char *)array->data + place->offset[operand];
    if (w->job->plan.elementwise && array->type == kernels->real &&
        stride == fn_type_size(array->type))
        return source;
    fn_gathered *g = &w->parameters[operand == FN_BIAS];
    const int64_t run_stride = w->job->plan.across.stride[operand];
    if (run_stride == stride * count) {
        count *= runs;
        runs = 1;
    }
    if (g->source == source && g->count == runs * count && g->real == kernels->real)
        return g->values;
    *g = (fn_gathered){g->values, source, runs * count, kernels->real};
    for (int64_t run = 0; run < runs; run++)
        kernels->gather(g->values + run * count, source + run * run_stride, stride, array->type,
                        count);
    return g->values;
}

static void cross_parameters(fn_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                             fn_tile *p) {
    const fn_plan *plan = &w->job->plan;
    if (!plan->elementwise) return;
    p->weight =
        gathered(w, place, kernels, FN_WEIGHT, 1, place->length, plan->along.stride[FN_WEIGHT]);
    p->bias = gathered(w, place, kernels, FN_BIAS, 1, place->length, plan->along.stride[FN_BIAS]);
}

static const double *segment_parameter(fn_worker *w, const fn_tile_place *place, int operand) {
    const fn_plan *plan = &w->job->plan;
    const int64_t slices = place->block->slices;
    if (plan->elementwise || w->job->passes.reads_itself >> operand & 1) return NULL;
    if (plan->inner_parameters)
        return gathered(w, place, w->job->f64, operand, slices, place->inner,
                        plan->inner.stride[operand]);
    return gathered(w, place, w->job->f64, operand, 1, slices, plan->across.stride[operand]);
}

void fn_join_to_parameters(fn_worker *w, const fn_tile_place *place, double *values) {
    fn_join_concatenated(w, place, FN_TOTALS, values);
    if (!w->job->plan.inner_parameters) fn_join_inner(w, place, FN_TOTALS, values);
}

void fn_join_weighted(fn_worker *w, const fn_tile_place *place, double *values) {
    const double *weight = segment_parameter(w, place, FN_WEIGHT);
    const int64_t count = place->block->slices * fn_parameter_segments(w->job, place);
    /* The weight of a cell that `where` leaves out may be NaN. */
    const bool selects = fn_selects(&w->job->view);
    for (int64_t i = 0; weight && i < count; i++)
        if (!selects || values[i] != 0) values[i] *= weight[i];
    if (w->job->plan.inner_parameters) fn_join_inner(w, place, FN_TOTALS, values);
}

/* The first three arrays of `spread_coefficients` take the statistics of x times a factor for each
 * cell, which is 1 unless the cell is unfit. False if all are 1. */
static bool rescale_coefficients(fn_worker *w, fn_coefficient_inputs *coefficients,
                                 const int64_t *needs_f64, int64_t count) {
    double *mean = w->spread_coefficients;
    double *mean_low = mean + w->job->segment_pitch;
    double *gain = mean_low + w->job->segment_pitch;
    bool rescales = false;
    for (int64_t i = 0; i < count; i++) {
        /* The gain becomes about 1, unless the mean would then overflow. */
        const double size =
            fmax(1 / fabs(coefficients->gain[i]), fabs(coefficients->mean[i]) * 0x1p-1000);
        const double factor = needs_f64[i] && coefficients->gain[i] != 0 ? fn_factor_for(size) : 1;
        mean[i] = coefficients->mean[i] * factor;
        mean_low[i] = coefficients->mean_low[i] * factor;
        gain[i] = coefficients->gain[i] / factor;
        w->unspread_factors[i] = factor;
        rescales |= factor != 1;
    }
    coefficients->mean = mean;
    coefficients->mean_low = mean_low;
    coefficients->gain = gain;
    return rescales;
}

/* Terms that overflowed float32 may have cancelled, so that no coefficient shows them. Given
 * statistics are left out: there the kernel avoids overflow element by element. */
static bool mark_overflowed(const fn_job *job, const fn_block *block, int64_t *needs_f64,
                            int64_t segments_in_slice) {
    if (!job->passes.sums_gradients || job->passes.transform.dx_term == FN_DX_FIXED_STATISTICS)
        return false;
    if (!memchr((const void *)block->overflowed, true, block->slices * sizeof *block->overflowed))
        return false;
    for (int64_t segment = 0; segment < block->slices * segments_in_slice; segment++)
        if (block->overflowed[segment / segments_in_slice]) needs_f64[segment] = -1;
    return true;
}

/* A load waits for a streamed store whose address agrees in the low 12 bits. Columns walk their
 * coefficients in step with y, so these start well away from it, whichever way the walk goes. */
static char *clear_of_streamed_stores(const fn_job *job, const fn_tile *p, char *scratch) {
    enum { DISTANCE = 320 };
    if (!fn_streams_columns(job) || !fn_stores(p->operation)) return scratch;
    return scratch + (((uintptr_t)p->y.data + DISTANCE - (uintptr_t)scratch) % FN_PAGE_BYTES & -64);
}

bool fn_set_coefficients(fn_worker *w, const fn_tile_place *place, const fn_kernels *kernels,
                         fn_tile *p) {
    const fn_job *job = w->job;
    const fn_block *block = place->block;
    fn_coefficient_inputs coefficients = {.mean = block->record.mean,
                                          .mean_low = block->record.mean_low,
                                          .gain = block->gain,
                                          .weight = segment_parameter(w, place, FN_WEIGHT),
                                          .bias = segment_parameter(w, place, FN_BIAS),
                                          .operation = p->operation,
                                          .dx_term = job->passes.transform.dx_term};
    if (p->operation == FN_DX) {
        coefficients.gain2 = block->dx_slope;
        coefficients.bias2 = block->dx_intercept;
    } else if (!fn_is_activation(p->transform->function)) {
        coefficients.gain2 = block->transform_scale;
        coefficients.bias2 = block->transform_shift;
    }
    const int64_t own = fn_parameter_segments(job, place);
    const int64_t count = block->slices * own;
    if (own > 1) {
        const double **per_slice[] = {&coefficients.mean, &coefficients.mean_low,
                                      &coefficients.gain, &coefficients.gain2, &coefficients.bias2};
        for (int i = 0; i < FN_COEFFICIENTS && *per_slice[i]; i++) {
            double *segments = w->spread_coefficients + i * job->segment_pitch;
            job->f64->spread(segments, *per_slice[i], block->slices, own, 1);
            *per_slice[i] = segments;
        }
    }
    char *final = kernels == job->kernels
                      ? clear_of_streamed_stores(job, p, (char *)w->coefficients)
                      : (char *)w->f64_coefficients;
    char *rounded = count == place->segments ? final : (char *)w->unspread;
    int64_t *flags = kernels == job->kernels ? w->needs_f64 : w->f64_unfit;
    const int64_t repeats = own > 1 ? 1 : place->inner;
    bool needs_f64 =
        job->slices->coefficients(rounded, p->pitch, flags, kernels->real, &coefficients, count);
    if (kernels == job->f32) {
        if (p->operation == FN_DX) needs_f64 |= mark_overflowed(job, block, flags, own);
    } else if (needs_f64 && coefficients.dx_term != FN_DX_BY_SIGN &&
               rescale_coefficients(w, &coefficients, flags, count)) {
        job->slices->coefficients(rounded, p->pitch, flags, kernels->real, &coefficients, count);
        kernels->spread(w->factors, w->unspread_factors, count, repeats, place->concatenated);
        p->factors = w->factors;
    }
    const int used = coefficients.gain2 || fn_reads_dy(p->operation) ? FN_COEFFICIENTS : FN_SCALE2;
    for (int i = 0; rounded != final && i < used; i++)
        kernels->spread(final + i * p->pitch, rounded + i * p->pitch, count, repeats,
                        place->concatenated);
    p->coefficients = final;
    cross_parameters(w, place, kernels, p);
    return needs_f64 && kernels == job->f32;
}

bool fn_needs_f64(const fn_worker *w, const fn_tile_place *place, int64_t segment) {
    if (place->concatenated > 1) segment %= place->block->slices * place->inner;
    const bool shared = !w->job->plan.inner_parameters && place->inner > 1;
    return w->needs_f64[shared ? segment / place->inner : segment];
}
