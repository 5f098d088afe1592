/* Parameters and statistics, brought into the form that a panel needs. */
#include <string.h>

#include "../../kernels/rescaling.h"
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
    if (plan->crossed || w->job->recipe.reads_itself >> operand & 1) return NULL;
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

/* The first three arrays of `spread_lines` take the statistics of x times a factor for each cell,
 * which is 1 unless the cell is unfit. False if all are 1. */
static bool rescale_lines(fn_worker *w, fn_lines *lines, const int64_t *unfit, int64_t count) {
    double *mean = w->spread_lines;
    double *mean_low = mean + w->job->cell_pitch;
    double *gain = mean_low + w->job->cell_pitch;
    bool rescales = false;
    for (int64_t i = 0; i < count; i++) {
        /* The gain becomes about 1, unless the mean would then overflow. */
        const double size = fmax(1 / fabs(lines->gain[i]), fabs(lines->mean[i]) * 0x1p-1000);
        const double factor = unfit[i] && lines->gain[i] != 0 ? fn_factor_for(size) : 1;
        mean[i] = lines->mean[i] * factor;
        mean_low[i] = lines->mean_low[i] * factor;
        gain[i] = lines->gain[i] / factor;
        w->unspread_factors[i] = factor;
        rescales |= factor != 1;
    }
    lines->mean = mean;
    lines->mean_low = mean_low;
    lines->gain = gain;
    return rescales;
}

/* Terms that overflowed float32 may have cancelled, so that no coefficient shows them. Given
 * statistics are left out: there the kernel avoids overflow element by element. */
static bool mark_overflowed(const fn_job *job, const fn_block *block, int64_t *unfit,
                            int64_t cells_in_slice) {
    if (!job->recipe.sums_gradients || job->recipe.formula.feedback == FN_BY_NOTHING) return false;
    if (!memchr((const void *)block->overflowed, true, block->slices * sizeof *block->overflowed))
        return false;
    for (int64_t cell = 0; cell < block->slices * cells_in_slice; cell++)
        if (block->overflowed[cell / cells_in_slice]) unfit[cell] = -1;
    return true;
}

/* A load waits for a streamed store whose address agrees in the low 12 bits. Columns walk their
 * coefficients in step with y, so these start well away from it, whichever way the walk goes. */
static char *clear_of_streamed_stores(const fn_job *job, const fn_panel *p, char *scratch) {
    enum { DISTANCE = 320 };
    if (!fn_streams_columns(job) || !fn_stores(p->operation)) return scratch;
    return scratch + (((uintptr_t)p->y.data + DISTANCE - (uintptr_t)scratch) % FN_PAGE_BYTES & -64);
}

bool fn_set_lines(fn_worker *w, const fn_tile *tile, const fn_kernels *kernels, fn_panel *p) {
    const fn_job *job = w->job;
    const fn_block *block = tile->block;
    fn_lines lines = {.mean = block->record.mean,
                      .mean_low = block->record.mean_low,
                      .gain = block->gain,
                      .weight = cell_parameter(w, tile, FN_WEIGHT),
                      .bias = cell_parameter(w, tile, FN_BIAS),
                      .operation = p->operation,
                      .feedback = job->recipe.formula.feedback};
    if (p->operation == FN_DX)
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
    char *final = kernels == job->kernels
                      ? clear_of_streamed_stores(job, p, (char *)w->coefficients)
                      : (char *)w->wide_coefficients;
    char *rounded = count == tile->cells ? final : (char *)w->unspread;
    int64_t *flags = kernels == job->kernels ? w->unfit : w->wide_unfit;
    const int64_t repeats = own > 1 ? 1 : tile->inner;
    bool unfit = job->slices->coefficients(rounded, p->pitch, flags, kernels->real, &lines, count);
    if (kernels == job->narrow) {
        if (p->operation == FN_DX) unfit |= mark_overflowed(job, block, flags, own);
    } else if (unfit && lines.feedback != FN_BY_SIGN && rescale_lines(w, &lines, flags, count)) {
        job->slices->coefficients(rounded, p->pitch, flags, kernels->real, &lines, count);
        kernels->spread(w->factors, w->unspread_factors, count, repeats, tile->splices);
        p->factors = w->factors;
    }
    const int used = lines.gain2 || fn_reads_dy(p->operation) ? FN_COEFFICIENTS : FN_SCALE2;
    for (int i = 0; rounded != final && i < used; i++)
        kernels->spread(final + i * p->pitch, rounded + i * p->pitch, count, repeats,
                        tile->splices);
    p->coefficients = final;
    cross_parameters(w, tile, kernels, p);
    return unfit && kernels == job->narrow;
}

bool fn_needs_wide(const fn_worker *w, const fn_tile *tile, int64_t cell) {
    if (tile->splices > 1) cell %= tile->block->slices * tile->inner;
    const bool shared = !w->job->plan.inner_parameters && tile->inner > 1;
    return w->unfit[shared ? cell / tile->inner : cell];
}
