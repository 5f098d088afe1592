/* Parameters and statistics, brought into the form that a panel needs. */
#include "worker.h"

int64_t fn_parameter_cells(const fn_job *job, const fn_tile *tile) {
    return job->plan.inner_parameters ? tile->inner : 1;
}

/* `runs` runs of `count` values, one for each slice. NULL for an absent parameter. */
static const void *gathered(fn_worker *w, const fn_tile *tile, const fn_kernels *kernels,
                            int operand, int64_t runs, int64_t count, int64_t stride) {
    const fastnorm_array *array = w->job->view.arrays.array[operand];
    if (!array) return NULL;
    const char *source = (const char *)array->data + tile->offset[operand];
    if (w->job->plan.crossed && array->type == kernels->real && stride == fn_type_size(array->type))
        return source;
    fn_gathered *g = &w->parameters[operand == FN_BIAS];
    const int64_t run_stride = w->job->plan.across.stride[operand];
    if (run_stride == stride * count) count *= runs, runs = 1;
    if (g->source == source && g->count == runs * count && g->real == kernels->real)
        return g->values;
    *g = (fn_gathered){g->values, source, runs * count, kernels->real};
    for (int64_t run = 0; run < runs; run++)
        kernels->gather(g->values + run * count, source + run * run_stride, stride, array->type,
                        count);
    return g->values;
}

static void cross_parameters(fn_worker *w, const fn_tile *tile, const fn_kernels *kernels,
                             fn_panel *p) {
    const fn_plan *plan = &w->job->plan;
    if (!plan->crossed) return;
    p->weight =
        gathered(w, tile, kernels, FN_WEIGHT, 1, tile->length, plan->along.stride[FN_WEIGHT]);
    p->bias = gathered(w, tile, kernels, FN_BIAS, 1, tile->length, plan->along.stride[FN_BIAS]);
}

static const double *cell_parameter(fn_worker *w, const fn_tile *tile, int operand) {
    const fn_plan *plan = &w->job->plan;
    const int64_t slices = tile->block->slices;
    if (plan->crossed || w->job->recipe.reads_parameters) return NULL;
    if (plan->inner_parameters)
        return gathered(w, tile, w->job->wide, operand, slices, tile->inner,
                        plan->inner.stride[operand]);
    return gathered(w, tile, w->job->wide, operand, 1, slices, plan->across.stride[operand]);
}

void fn_join_to_parameters(fn_worker *w, const fn_tile *tile, double *values) {
    fn_join_splices(w, tile, FN_TOTALS, values);
    if (!w->job->plan.inner_parameters) fn_join_inner(w, tile, FN_TOTALS, values);
}

void fn_join_weighted(fn_worker *w, const fn_tile *tile, double *values) {
    const double *weight = cell_parameter(w, tile, FN_WEIGHT);
    const int64_t count = tile->block->slices * fn_parameter_cells(w->job, tile);
    /* The weight of a cell that `where` leaves out may be NaN. */
    const bool selects = fn_selects(&w->job->view);
    for (int64_t i = 0; weight && i < count; i++)
        if (!selects || values[i] != 0) values[i] *= weight[i];
    if (w->job->plan.inner_parameters) fn_join_inner(w, tile, FN_TOTALS, values);
}

bool fn_set_lines(fn_worker *w, const fn_tile *tile, const fn_kernels *kernels, fn_panel *p) {
    const fn_job *job = w->job;
    const fn_block *block = tile->block;
    fn_lines lines = {block->record.mean,
                      block->record.mean_low,
                      block->gain,
                      cell_parameter(w, tile, FN_WEIGHT),
                      cell_parameter(w, tile, FN_BIAS),
                      NULL,
                      NULL,
                      fn_reads_dy(p->operation)};
    if (p->operation == FN_GRADIENTS || p->operation == FN_PARAMETERS)
        lines.gain2 = block->gain;
    else if (p->operation == FN_DX)
        lines.gain2 = block->dx_slope, lines.bias2 = block->dx_intercept;
    else if (!fn_is_activation(p->formula->curve))
        lines.gain2 = block->curve_scale, lines.bias2 = block->curve_shift;
    const int64_t own = fn_parameter_cells(job, tile), count = block->slices * own;
    if (own > 1) {
        const double **per_slice[] = {&lines.mean, &lines.mean_low, &lines.gain, &lines.gain2,
                                      &lines.bias2};
        for (int i = 0; i < FN_COEFFICIENTS && *per_slice[i]; i++) {
            double *cells = w->spread_lines + i * job->cell_pitch;
            job->wide->spread(cells, *per_slice[i], block->slices, own, 1);
            *per_slice[i] = cells;
        }
    }
    char *final = (char *)(kernels == job->kernels ? w->coefficients : w->wide_coefficients);
    char *rounded = count == tile->cells ? final : (char *)w->unspread;
    int64_t *flags = kernels == job->kernels ? w->unfit : w->wide_unfit;
    const bool unfit =
        job->slices->coefficients(rounded, p->pitch, flags, kernels->real, &lines, count);
    for (int i = 0; rounded != final && i < (lines.gain2 ? FN_COEFFICIENTS : FN_SCALE2); i++)
        kernels->spread(final + i * p->pitch, rounded + i * p->pitch, count,
                        own > 1 ? 1 : tile->inner, tile->splices);
    p->coefficients = final;
    cross_parameters(w, tile, kernels, p);
    return unfit;
}

bool fn_needs_wide(const fn_worker *w, const fn_tile *tile, int64_t cell) {
    if (tile->splices > 1) cell %= tile->block->slices * tile->inner;
    const bool shared = !w->job->plan.inner_parameters && tile->inner > 1;
    return w->unfit[shared ? cell / tile->inner : cell];
}
