/* One block of short slices, from the arrays to the kernels and back. If any slice needs float64,
 * the whole block is run again by the float64 kernels, and only the flagged slices take their
 * results. */
#include <math.h>
#include <string.h>

#include "../../core/retry.h"
#include "../../kernels/rescaling.h"
#include "kernel_arguments.h"
#include "worker.h"

/* Whether two blocks cover the same elements of two operands. */
static bool agree_in(const fn_short_block *a, const fn_short_block *b, int first, int second) {
    return a->counts[0] == b->counts[0] && a->counts[1] == b->counts[1] &&
           a->offset[first] == b->offset[first] && a->offset[second] == b->offset[second];
}

static void load_parameters(fn_short_worker *w, const fn_kernels *kernels,
                            const fn_short_block *block) {
    const bool is_retry = kernels != w->job->kernels;
    if (!is_retry && agree_in(&w->parameters_of, block, FN_WEIGHT, FN_BIAS)) return;
    if (w->weight) fn_load_block(w, kernels, block, FN_WEIGHT, w->weight);
    if (w->bias) fn_load_block(w, kernels, block, FN_BIAS, w->bias);
    w->parameters_of = is_retry ? (fn_short_block){0} : *block;
}

/* ---- A residual or a gate -------------------------------------------------------------------- */

static fn_matrix as_one_row(const fn_kernels *kernels, const void *reals) {
    return fn_dense_matrix((void *)reals, 0, kernels->real);
}

static void add_residual(const fn_short_worker *w, const fn_kernels *kernels, void *to) {
    kernels->map(&(fn_tile){.operation = FN_ADD,
                            .by_row = true,
                            .rows = 1,
                            .width = fn_matrix_elements(w->job),
                            .x = as_one_row(kernels, to),
                            .residual = as_one_row(kernels, w->term_input),
                            .y = as_one_row(kernels, to),
                            .transform = &FN_NO_TRANSFORM});
}

static void store_sum(const fn_short_worker *w, const fn_short_block *block) {
    const fn_kernels *kernels = w->job->kernels;
    fn_load_block(w, kernels, block, FN_X, w->x);
    fn_load_block(w, kernels, block, FN_RESIDUAL, w->term_input);
    add_residual(w, kernels, w->x);
    fn_round_block(w->job, kernels, FN_SUM, w->results, w->x);
    fn_transpose_block(w, false, block, FN_SUM, w->results);
}

/* Multiplies a matrix by f(gate). If it is a gradient, the gate is replaced by its own. */
static void apply_gate(const fn_short_worker *w, const fn_kernels *kernels, void *reals,
                       bool is_gradient) {
    kernels->gate(&(fn_gated_rows){
        w->job->norm->term.gate_function, 1, fn_matrix_elements(w->job),
        .gate = as_one_row(kernels, w->term_input), .a = as_one_row(kernels, reals),
        .b = as_one_row(kernels, w->ungated), .y = as_one_row(kernels, reals),
        .dgate = as_one_row(kernels, is_gradient ? w->term_input : NULL)});
}

/* ---- Statistics ------------------------------------------------------------------------------ */

/* A slice's number in the caller's arrays of statistics. */
static int64_t slice_in(const fn_short_job *job, const fn_short_block *block, int64_t inner,
                        int64_t outer) {
    const int64_t slice = block->offset[FN_SLICE] + inner * job->grid[0].stride[FN_SLICE] +
                          outer * job->grid[1].stride[FN_SLICE];
    return job->view->kept_rank ? fn_logical_slice(job->view, slice) : slice;
}

#define EACH_SLICE(block, lane, inner, outer)                                                      \
    for (int64_t outer = 0, lane = 0; outer < (block)->counts[1]; outer++)                         \
        for (int64_t inner = 0; inner < (block)->counts[0]; inner++, lane++)

/* Takes the statistics that a backward call was given. Returns whether any slice needs float64. */
static bool read_stats(const fn_short_job *job, const fn_kernels *kernels,
                       const fn_short_block *block, const fn_short_slices *s) {
    const fastnorm_stats *stats = job->norm->stats;
    const bool centred = s->moments == FN_DEVIATIONS;
    bool any_needs_f64 = false;
    void *const arrays[] = {s->centre, s->rest, s->rstd};
    for (int i = 0; i < 3; i++) memset(arrays[i], 0, job->pitch * fn_type_size(kernels->real));
    EACH_SLICE(block, lane, inner, outer) {
        const int64_t slice = slice_in(job, block, inner, outer);
        const double mean = centred ? stats->mean[slice] : 0;
        const double low = centred && stats->saved ? stats->saved[slice] : 0;
        const double rstd = stats->rstd[slice];
        if (kernels->real == FASTNORM_F64) {
            ((double *)s->centre)[lane] = mean;
            ((double *)s->rest)[lane] = low;
            ((double *)s->rstd)[lane] = rstd;
        } else if (fabs(mean) < 0x1p102 && (rstd == 0 || (rstd > 0x1p-64 && rstd < 0x1p56))) {
            const float centre = (float)mean;
            ((float *)s->centre)[lane] = centre;
            ((float *)s->rest)[lane] = (float)((mean - centre) + low);
            ((float *)s->rstd)[lane] = (float)rstd;
        } else {
            any_needs_f64 = s->needs_f64[lane] = true;
        }
    }
    return any_needs_f64;
}

static double real_at(const fn_kernels *kernels, const void *reals, int64_t i) {
    return kernels->real == FASTNORM_F32 ? ((const float *)reals)[i] : ((const double *)reals)[i];
}

static void write_stats(const fn_short_worker *w, const fn_kernels *kernels,
                        const fn_short_block *block, const fn_short_slices *s) {
    const fastnorm_stats *stats = w->job->norm->stats;
    const bool is_retry = kernels != w->job->kernels;
    EACH_SLICE(block, lane, inner, outer) {
        if (is_retry && !w->needs_f64[lane]) continue;
        const int64_t slice = slice_in(w->job, block, inner, outer);
        const double centre = real_at(kernels, s->centre, lane);
        const double rest = real_at(kernels, s->rest, lane);
        const double mean = centre + rest;
        const double factor = s->factors ? w->factors[lane] : 1;
        const double inverse = s->factors ? 1 / factor : 1;
        if (stats->mean) stats->mean[slice] = mean * inverse;
        if (stats->saved) stats->saved[slice] = ((centre - mean) + rest) * inverse;
        if (stats->var) stats->var[slice] = real_at(kernels, s->var, lane) * inverse * inverse;
        if (stats->rstd) stats->rstd[slice] = real_at(kernels, s->rstd, lane) * factor;
    }
}

/* Passes the moments of a statistic to its `finalize`. A block's slices have consecutive numbers,
 * since it spans the inner axis of the grid before it takes more of the outer. */
static void finalize_statistic(fn_short_worker *w, const fn_short_block *from,
                               const fn_short_slices *s) {
    const fn_short_job *job = w->job;
    fn_block *block = &w->measured;
    const fn_slice_stats *to = &block->stats;
    block->slices = s->count;
    block->offset[FN_SLICE] = from->offset[FN_SLICE];
    for (int64_t i = 0; s->factors && i < s->count; i++) {
        if (w->factors[i] == 1) continue;
        to->mean[i] /= w->factors[i];
        to->mean_low[i] /= w->factors[i];
        to->m2[i] = fn_unscaled_m2(to->m2[i], (double)s->length, w->factors[i]);
    }
    const bool needs_extremes = fn_complete_moments(block, job->passes);
    if (needs_extremes && s->factors) fn_load_block(w, job->f64, from, FN_X, s->x);
    if (needs_extremes)
        job->f64->sums(&(fn_tile){.operation = FN_EXTREMES,
                                  .rows = s->length,
                                  .width = s->count,
                                  .x = fn_dense_matrix(s->x, s->pitch, FASTNORM_F64),
                                  .transform = &FN_NO_TRANSFORM,
                                  .first = to->min,
                                  .second = to->max});
    fn_finalize_moments(block, job->passes, needs_extremes, job->status);
}

static void rescale(const fn_kernels *f64, const fn_short_slices *s, double *matrix) {
    for (double *row = matrix; row < matrix + s->length * s->pitch; row += s->pitch)
        f64->multiply(row, row, s->factors, 1, s->count);
}

/* Rescales the slices that left float64's range, whose rstd is NaN, and measures all again. */
static void measure_rescaled(const fn_short_worker *w, fn_short_slices *s) {
    const fn_kernels *f64 = w->job->f64;
    const double *rstd = s->rstd;
    fn_find_rescaling(f64, fn_dense_matrix(s->x, s->pitch, FASTNORM_F64), false, s->length,
                      s->count, s->eps, w->factors, s->rest);
    for (int64_t i = 0; i < s->pitch; i++)
        if (i >= s->count || !isnan(rstd[i])) w->factors[i] = 1;
    s->factors = w->factors;
    rescale(f64, s, s->x);
    f64->short_measure(s);
}

/* ---- Gradients of the parameters ------------------------------------------------------------- */

void fn_flush_short_gradients(fn_short_worker *w) {
    const fn_short_job *job = w->job;
    const fn_short_block *block = &w->sums_of;
    if (!block->counts[0]) return;
    double *starts[2];
    fn_locate_gradients(&job->gradients, w->copy, starts);
    for (int i = 0; i < 2; i++) {
        const int k = FN_DWEIGHT + i;
        for (int64_t position = 0; fn_has(job->view, k) && position < job->view->length; position++)
            for (int64_t outer = 0; outer < block->counts[1]; outer++) {
                double *to = starts[i] + block->offset[k] + job->positions[k][position] +
                             outer * job->grid[1].stride[k];
                const double *from = w->sums[i] + position * job->pitch + outer * block->counts[0];
                fn_add_partial_sums(&job->gradients, to, job->grid[0].stride[k],
                                    job->gradients.to_compensation, FASTNORM_F64, from,
                                    block->counts[0]);
            }
    }
    w->sums_of.counts[0] = 0;
}

/* Adds the terms that the backward kernel left. In a block with a retry, each of the two runs
 * zeroes the terms of the slices that belong to the other. */
static void add_terms(fn_short_worker *w, const fn_kernels *kernels, const fn_short_block *block,
                      bool has_retry) {
    const fn_short_job *job = w->job;
    const int64_t size = fn_type_size(kernels->real);
    const bool starts_anew = !agree_in(&w->sums_of, block, FN_DWEIGHT, FN_DBIAS);
    if (starts_anew) {
        fn_flush_short_gradients(w);
        w->sums_of = *block;
    }
    char *const terms[] = {w->x, w->dy};
    for (int i = 0; i < 2; i++) {
        if (!fn_has(job->view, FN_DWEIGHT + i)) continue;
        if (starts_anew)
            memset(w->sums[i], 0,
                   (fn_matrix_compensation(job) + fn_matrix_elements(job)) * sizeof(double));
        if (has_retry)
            FN_EACH_RUN(run, w->needs_f64, job->pitch, kernels == job->kernels)
                for (int64_t at = run.first; at < fn_matrix_elements(job); at += job->pitch)
                    memset(terms[i] + at * size, 0, (run.end - run.first) * size);
        fn_add_partial_sums(&job->gradients, w->sums[i], 1, fn_matrix_compensation(job),
                            kernels->real, terms[i], fn_matrix_elements(job));
    }
}

/* ---- A block --------------------------------------------------------------------------------- */

/* Where an operand of this block starts, or of a later one. It serves only for prefetching. */
static uintptr_t address_of(const fn_short_job *job, const fn_short_block *block, int operand,
                            int64_t blocks_later) {
    const int k = job->blocks_along[1] > 1;
    if (!fn_has(job->view, operand)) operand = FN_X;
    return (uintptr_t)job->view->arrays.array[operand]->data + block->offset[operand] +
           blocks_later * job->block_extent[k] * job->grid[k].stride[operand];
}

static fn_short_slices describe_slices(const fn_short_worker *w, const fn_short_block *block) {
    const fn_short_job *job = w->job;
    const fn_norm *norm = job->norm;
    return (fn_short_slices){.moments = norm->moments,
                             .transform = job->transform,
                             .is_vector_norm = norm->is_vector_norm,
                             .variance_factor =
                                 job->passes ? 1 : fn_variance_factor(norm, job->view->length),
                             .eps = norm->eps,
                             .length = job->view->length,
                             .count = block->counts[0] * block->counts[1],
                             .pitch = job->pitch,
                             .parameter_pitch = job->pitch,
                             .x = w->x,
                             .dy = norm->backward ? w->dy : NULL,
                             .y = norm->backward ? w->dx : w->x,
                             .weight = w->weight,
                             .bias = w->bias,
                             .centre = w->centre,
                             .rest = w->rest,
                             .var = w->var,
                             .rstd = w->rstd,
                             .needs_f64 = w->needs_f64,
                             .prefetched_y = address_of(job, block, FN_Y, 0),
                             .prefetched_x = address_of(job, block, FN_X, 1),
                             .prefetched_dy = address_of(job, block, FN_DY, 1),
                             .prefetched_bytes = fn_type_size(fn_operand_type(job, FN_X))};
}

/* Loads the inputs, and finds the statistics. Returns whether any slice needs float64. */
static bool load_and_measure(fn_short_worker *w, const fn_kernels *kernels,
                             const fn_short_block *block, fn_short_slices *s) {
    const fn_short_job *job = w->job;
    const fn_norm *norm = job->norm;
    const fn_term_kind term = norm->term.kind;
    fn_load_block(w, kernels, block, term == FN_RESIDUAL_FIRST ? FN_SUM : FN_X, w->x);
    if (norm->backward) fn_load_block(w, kernels, block, FN_DY, w->dy);
    if (term && term != FN_RESIDUAL_FIRST)
        fn_load_block(w, kernels, block, FN_RESIDUAL, w->term_input);
    load_parameters(w, kernels, block);
    if (term == FN_GATE_FIRST && norm->backward)
        memcpy(w->ungated, w->x, fn_matrix_elements(job) * fn_type_size(kernels->real));
    if (term == FN_GATE_FIRST) apply_gate(w, kernels, w->x, false);
    const bool is_out_of_range = norm->backward && norm->stats ? read_stats(job, kernels, block, s)
                                                               : kernels->short_measure(s);
    if (kernels != job->f64) return is_out_of_range;
    /* Float32 data leaves float64's range only through NaN or infinity, which no scale mends. */
    if (is_out_of_range && kernels == job->kernels) measure_rescaled(w, s);
    return false;
}

static bool run_forward(const fn_short_worker *w, const fn_kernels *kernels,
                        const fn_short_block *block, const fn_short_slices *s) {
    const fn_norm *norm = w->job->norm;
    const bool any_needs_f64 = kernels->short_forward(s);
    if (norm->term.kind == FN_GATE_LAST) apply_gate(w, kernels, s->y, false);
    if (norm->term.kind == FN_RESIDUAL_LAST) add_residual(w, kernels, s->y);
    if (norm->stats) write_stats(w, kernels, block, s);
    return any_needs_f64;
}

/* Leaves any dgate in place of the gate. */
static bool run_backward(const fn_short_worker *w, const fn_kernels *kernels,
                         const fn_short_slices *s) {
    const fn_term_kind term = w->job->norm->term.kind;
    if (term == FN_GATE_LAST) {
        fn_short_slices forward = *s;
        forward.y = w->ungated;
        kernels->short_forward(&forward);
        apply_gate(w, kernels, s->dy, true);
    }
    const bool any_needs_f64 = kernels->short_backward(s);
    if (s->factors) rescale(kernels, s, s->y);
    if (term == FN_GATE_FIRST) apply_gate(w, kernels, s->y, true);
    return any_needs_f64;
}

/* Rounds a result to its array's type. A retry gives only the flagged slices their results. */
static void keep_result(const fn_short_worker *w, const fn_kernels *kernels, int operand, void *to,
                        const void *reals) {
    const fn_short_job *job = w->job;
    const bool is_retry = kernels != job->kernels;
    /* `unconverted` is free once the inputs are loaded. */
    fn_round_block(job, kernels, operand, is_retry ? w->unconverted : to, reals);
    if (is_retry)
        fn_take_retried(fn_dense_matrix(to, job->pitch, fn_operand_type(job, operand)),
                        w->unconverted, job->view->length, w->needs_f64, job->pitch);
}

/* Leaves y in `results`, in the array's type. Returns whether any slice needs float64. */
static bool run_kernels(fn_short_worker *w, const fn_kernels *kernels,
                        const fn_short_block *block) {
    const fn_short_job *job = w->job;
    fn_short_slices s = describe_slices(w, block);
    if (fn_operand_type(job, FN_Y) == kernels->real) s.y = w->results;
    bool any_needs_f64 = load_and_measure(w, kernels, block, &s);
    any_needs_f64 |=
        job->norm->backward ? run_backward(w, kernels, &s) : run_forward(w, kernels, block, &s);
    if (job->gradients.elements)
        add_terms(w, kernels, block, any_needs_f64 || kernels != job->kernels);
    keep_result(w, kernels, FN_Y, w->results, s.y);
    if (w->dgate) keep_result(w, kernels, FN_DGATE, w->dgate, w->term_input);
    return any_needs_f64;
}

static char *start_of(const fn_short_job *job, const fn_short_block *block, int operand) {
    const fastnorm_array *a = job->view->arrays.array[operand];
    return a ? (char *)a->data + block->offset[operand] : NULL;
}

/* The pitch of a block of reals where it lies, or 0 if the kernels cannot use it there. */
static int64_t pitch_in_array(const fn_short_job *job, int operand) {
    const int64_t size = fn_type_size(job->kernels->real);
    const bool is_usable = fn_has(job->view, operand) && !(job->view->strided >> operand & 1) &&
                           fn_operand_type(job, operand) == job->kernels->real &&
                           job->block_extent[1] == 1 && job->row_strides[operand] % size == 0;
    return is_usable ? job->row_strides[operand] / size : 0;
}

/* The columns of a wide table are already a matrix, which the kernels can use where it lies. */
static bool lies_as_matrix(const fn_short_job *job, const fn_short_block *block) {
    return pitch_in_array(job, FN_X) && block->counts[0] % FN_LANE_MULTIPLE == 0;
}

/* Runs a forward call on the arrays themselves. If it returns false, the block is still to do. */
static bool normalize_in_arrays(fn_short_worker *w, const fn_short_block *block) {
    const fn_short_job *job = w->job;
    const fn_norm *norm = job->norm;
    const int64_t pitch = pitch_in_array(job, FN_X);
    if (!lies_as_matrix(job, block) || pitch_in_array(job, FN_Y) != pitch || norm->backward ||
        norm->term.kind || (job->transform.function && norm->moments != FN_EXTREMES) ||
        start_of(job, block, FN_Y) == start_of(job, block, FN_X))
        return false;
    fn_short_slices s = describe_slices(w, block);
    s.x = start_of(job, block, FN_X);
    s.y = start_of(job, block, FN_Y);
    s.pitch = pitch;
    const int64_t weight_pitch = pitch_in_array(job, FN_WEIGHT);
    if (weight_pitch && (!w->bias || pitch_in_array(job, FN_BIAS) == weight_pitch)) {
        s.weight = start_of(job, block, FN_WEIGHT);
        s.bias = start_of(job, block, FN_BIAS);
        s.parameter_pitch = weight_pitch;
    } else {
        load_parameters(w, job->kernels, block);
    }
    return !job->kernels->short_measure(&s) && !run_forward(w, job->kernels, block, &s);
}

static void run_statistic(fn_short_worker *w, const fn_short_block *block) {
    const fn_short_job *job = w->job;
    fn_short_slices s = describe_slices(w, block);
    s.y = NULL;
    s.prefetched_y = s.prefetched_x;
    s.centre = w->measured.stats.mean;
    s.rest = w->measured.stats.mean_low;
    s.var = w->measured.stats.m2;
    fn_short_slices in_array = s;
    in_array.x = start_of(job, block, FN_X);
    in_array.pitch = pitch_in_array(job, FN_X);
    if (lies_as_matrix(job, block) && !job->f64->short_measure(&in_array))
        s = in_array;
    else
        load_and_measure(w, job->f64, block, &s);
    finalize_statistic(w, block, &s);
}

void fn_run_short_block(fn_short_worker *w, const fn_short_block *block) {
    const fn_short_job *job = w->job;
    if (job->passes) {
        run_statistic(w, block);
        return;
    }
    memset(w->needs_f64, false, job->pitch);
    if (normalize_in_arrays(w, block)) return;
    if (job->norm->term.kind == FN_RESIDUAL_FIRST) store_sum(w, block);
    if (run_kernels(w, job->kernels, block)) run_kernels(w, job->f64, block);
    fn_transpose_block(w, false, block, FN_Y, w->results);
    if (w->dgate) fn_transpose_block(w, false, block, FN_DGATE, w->dgate);
}
