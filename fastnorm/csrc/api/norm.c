#include "norm.h"

#include <math.h>

#include "../kernels/rescaling.h"
#include "../paths/rows/rows.h"
#include "../paths/short/short.h"
#include "running.h"

static const char *const FORWARD_NAMES[FN_ARRAYS] = {
    [FN_X] = "x",     [FN_RESIDUAL] = "residual", [FN_Y] = "y",
    [FN_SUM] = "sum", [FN_WEIGHT] = "weight",     [FN_BIAS] = "bias"};
static const char *const BACKWARD_NAMES[FN_ARRAYS] = {
    [FN_X] = "x",       [FN_DY] = "dy",           [FN_Y] = "dx",       [FN_WEIGHT] = "weight",
    [FN_BIAS] = "bias", [FN_DWEIGHT] = "dweight", [FN_DBIAS] = "dbias"};

fn_norm fn_forward(const fastnorm_array *x, const fastnorm_array *weight,
                   const fastnorm_array *bias, double eps, const fastnorm_array *y,
                   const fastnorm_stats *stats) {
    const fn_arrays arrays = {{[FN_X] = x, [FN_Y] = y, [FN_WEIGHT] = weight, [FN_BIAS] = bias},
                              FORWARD_NAMES};
    return (fn_norm){.arrays = arrays, .moments = FN_DEVIATIONS, .eps = eps, .stats = stats};
}

fn_norm fn_backward(const fastnorm_array *dy, const fastnorm_array *x, const fastnorm_array *weight,
                    const fastnorm_array *bias, double eps, const fastnorm_stats *stats,
                    const fastnorm_array *dx, const fastnorm_array *dweight,
                    const fastnorm_array *dbias) {
    fn_norm norm = fn_forward(x, weight, bias, eps, dx, stats);
    norm.backward = true;
    norm.arrays.names = BACKWARD_NAMES;
    norm.arrays.array[FN_DY] = dy;
    norm.arrays.array[FN_DWEIGHT] = dweight;
    norm.arrays.array[FN_DBIAS] = dbias;
    return norm;
}

bool fn_view_norm(fn_call *call, fn_view *view, const fn_norm *norm, uint64_t reduced_axes) {
    const fn_arrays *arrays = &norm->arrays;
    return fn_require(call, arrays->array[FN_Y], arrays->names[FN_Y]) &&
           (!norm->backward || fn_require(call, arrays->array[FN_DY], arrays->names[FN_DY])) &&
           fn_check_not_negative(call, norm->eps, "eps") &&
           fn_view_data(call, view, arrays, reduced_axes);
}

bool fn_find_channel_axis(fn_call *call, const fastnorm_array *x, int32_t least_rank,
                          int32_t *axis) {
    if (!fn_check_array(call, x, "x", FN_DATA_INPUT)) return false;
    *axis = call->options.layout == FASTNORM_NCHW ? 1 : x->rank - 1;
    return x->rank >= least_rank ||
           fn_fail(call, FASTNORM_ERROR_SHAPE, "x must have at least %d axes, got %d", least_rank,
                   x->rank);
}

bool fn_view_channels(fn_call *call, fn_view *view, const fn_norm *norm, int32_t least_rank,
                      bool per_sample, int32_t *channel_axis) {
    const fastnorm_array *x = norm->arrays.array[FN_X];
    if (!fn_find_channel_axis(call, x, least_rank, channel_axis)) return false;
    const uint64_t channels = FASTNORM_AXIS(*channel_axis);
    if (!fn_view_norm(call, view, norm, fn_all_axes(x) & ~channels & ~(uint64_t)per_sample))
        return false;
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++) {
        const fastnorm_array *a = norm->arrays.array[k];
        const bool follows_samples = norm->may_follow_samples && a && a->rank == 2;
        if (!fn_view_parameter(call, view, k, channels | follows_samples, false)) return false;
    }
    return true;
}

static bool is_fixed(const fn_norm *norm) { return norm->running && !norm->running->training; }
static double divisor(const fn_job *job, const fn_norm *norm) {
    return norm->is_vector_norm || is_fixed(norm) ? 1 : (double)job->view.length;
}

void fn_read_running(const fn_job *job, fn_block *block, const fastnorm_running *running,
                     double eps) {
    fn_read_channels(job, block, block->record.mean, running->mean);
    fn_read_channels(job, block, block->record.m2, running->var);
    fn_fill(block->record.mean_low, 0, block->slices);
    job->slices->rstd(block->gain, block->record.m2, 1, NULL, eps, block->slices);
}

/* Each slice's own divisor, or NULL where they share one. */
static const double *counts(const fn_job *job, const fn_block *block, const fn_norm *norm) {
    return fn_selects(&job->view) && !is_fixed(norm) ? block->record.count : NULL;
}

static const double *variances(const fn_job *job, fn_block *block, const fn_norm *norm,
                               double ddof) {
    const double *own = counts(job, block, norm);
    const double shared = divisor(job, norm);
    const fn_slice_stats *r = &block->record;
    if (is_fixed(norm)) return r->m2;
    for (int64_t i = 0; i < block->slices; i++)
        block->var[i] = fn_variance_of_m2(r->m2[i], r->count[i], (own ? own[i] : shared) - ddof);
    return block->var;
}

/* The gains of slices that were measured. */
static void find_gains(const fn_job *job, fn_block *block, const fn_norm *norm) {
    const fn_slice_stats *r = &block->record;
    const double *own = counts(job, block, norm);
    const double shared = divisor(job, norm);
    if (!job->slices->rstd(block->gain, r->m2, shared, own, norm->eps, block->slices)) return;
    for (int64_t i = 0; i < block->slices; i++)
        if (r->m2[i] < 0)
            block->gain[i] = fn_invert_spread(
                fn_spread_of_m2(r->m2[i], r->count[i], own ? own[i] : shared, norm->eps));
}

/* A backward pass still takes an empty slice through its sums, where it must add nothing. */
static void settle_empty_slices(fn_block *block, bool backward) {
    for (int64_t i = 0; i < block->slices; i++)
        if (block->record.count[i] == 0)
            block->record.mean[i] = block->gain[i] = backward ? 0 : NAN;
}

/* Given statistics lack the counts of `where`. */
static bool reads_stats(const fn_view *view, const fn_norm *norm) {
    return norm->backward && norm->stats && !fn_selects(view);
}

static void report(const fn_job *job, fn_block *block, const fn_norm *norm) {
    const fastnorm_stats *stats = norm->stats;
    const fastnorm_running *running = norm->running;
    if (stats) {
        fn_write_slices(job, block, fn_doubles(stats->mean), block->record.mean);
        fn_write_slices(job, block, fn_doubles(stats->saved), block->record.mean_low);
        fn_write_slices(job, block, fn_doubles(stats->rstd), block->gain);
        fn_write_slices(job, block, fn_doubles(stats->var), variances(job, block, norm, 0));
    }
    if (running && running->training && running->mean && job->view.length)
        block->warning = fn_move_running(
            job->f64, running, block->offset[FN_SLICE], block->slices, block->record.mean,
            variances(job, block, norm, running->ddof), counts(job, block, norm));
}

static void finalize(const fn_job *job, fn_block *block) {
    const fn_norm *norm = job->passes.context;
    const double *m2 = block->record.m2;
    if (reads_stats(&job->view, norm)) {
        fn_read_slices(job, block, block->record.mean, fn_doubles(norm->stats->mean));
        fn_read_slices(job, block, block->record.mean_low, fn_doubles(norm->stats->saved));
        fn_read_slices(job, block, block->gain, fn_doubles(norm->stats->rstd));
    } else if (is_fixed(norm)) {
        fn_read_running(job, block, norm->running, norm->eps);
    } else if (norm->moments == FN_MAGNITUDES) {
        for (int64_t i = 0; i < block->slices; i++)
            block->gain[i] =
                m2[i] == 0 ? 0
                           : fn_invert_spread(fn_variance_of_m2(m2[i], block->record.count[i], 1));
    } else {
        find_gains(job, block, norm);
        if (counts(job, block, norm)) settle_empty_slices(block, norm->backward);
    }
    if (!norm->backward && (norm->stats || norm->running)) report(job, block, norm);
}

static void finalize_gradients(const fn_job *job, fn_block *block) {
    const fn_norm *norm = job->passes.context;
    const double *own = counts(job, block, norm);
    const double share = own ? 1 : 1 / divisor(job, norm);
    for (int64_t i = 0; own && i < block->slices; i++)
        if (own[i] > 0) {
            block->record.sum[i] /= own[i];
            block->record.dot[i] /= own[i];
        }
    if (is_fixed(norm))
        fn_fill(block->dx_slope, 0, block->slices);
    else
        job->f64->multiply(block->dx_slope, block->record.dot, &(double){-share}, 0, block->slices);
    if (is_fixed(norm) || norm->moments != FN_DEVIATIONS)
        fn_fill(block->dx_intercept, 0, block->slices);
    else
        job->f64->multiply(block->dx_intercept, block->record.sum, &(double){-share}, 0,
                           block->slices);
}

static bool check_stats(fn_call *call, const fn_norm *norm, const fn_view *view) {
    return !norm->backward || !norm->stats || !view->slices ||
           (fn_require(call, norm->stats->mean, "stats.mean") &&
            fn_require(call, norm->stats->rstd, "stats.rstd"));
}

static fn_slice_norm slice_norm(const fn_call *call, const fn_norm *norm) {
    return (fn_slice_norm){norm->moments,
                           call->options.activation,
                           call->options.negative_slope,
                           norm->backward,
                           norm->adds_residual,
                           norm->is_vector_norm,
                           norm->eps,
                           norm->stats};
}

static bool takes_lanes(const fn_view *view, const fn_norm *norm) {
    const int64_t longest = norm->has_small_planes ? FN_LONGEST_SHORT_SLICE : FN_SHORTEST_ROW - 1;
    return !norm->running && !fn_selects(view) && view->slices && view->length &&
           view->length <= longest;
}

void fn_normalize(fn_call *call, fn_job *job, const fn_norm *norm) {
    const bool given = reads_stats(&job->view, norm);
    const bool fixed = is_fixed(norm);
    const bool has_gradients = fn_has(&job->view, FN_DWEIGHT) || fn_has(&job->view, FN_DBIAS);
    if (!check_stats(call, norm, &job->view)) return;
    if (takes_lanes(&job->view, norm)) {
        const fn_slice_norm each = slice_norm(call, norm);
        fn_run_shorts(call, &each, &job->view);
        return;
    }
    const fn_dx_term own = norm->moments == FN_MAGNITUDES ? FN_DX_BY_SIGN : FN_DX_BY_DEVIATION;
    job->passes = (fn_passes){
        .adds_residual = norm->adds_residual,
        .measures = given || fixed ? 0 : FN_HAS_MOMENTS,
        .moments = norm->moments,
        .sums_gradients = norm->backward && (has_gradients || !fixed),
        .emits = norm->backward ? FN_EMITS_DX : FN_EMITS_Y,
        .reports = !norm->backward && norm->stats,
        .transform = {.function = call->options.activation,
                      .dx_term = fixed ? FN_DX_FIXED_STATISTICS : own,
                      .negative_slope = call->options.negative_slope},
        .finalize = finalize,
        .finalize_gradients = norm->backward ? finalize_gradients : NULL,
        .context = norm,
    };
    fn_execute(call, job);
}

void fn_normalize_rows(fn_call *call, fn_job *job, const fn_norm *norm) {
    fn_row_job rows;
    rows.norm = slice_norm(call, norm);
    if (!fn_find_rows(&rows, &job->view))
        fn_normalize(call, job, norm);
    else if (check_stats(call, norm, &job->view))
        fn_run_rows(call, &rows);
}

void fn_normalize_axes(fn_call *call, const fn_norm *norm, uint64_t reduced_axes,
                       uint64_t parameter_axes) {
    fn_row_job rows;
    rows.arrays = &norm->arrays;
    rows.norm = slice_norm(call, norm);
    if (!call->options.where && fn_find_dense_rows(&rows, reduced_axes)) {
        if (fn_check_not_negative(call, norm->eps, "eps")) fn_run_rows(call, &rows);
        return;
    }
    fn_job job;
    if (fn_view_norm(call, &job.view, norm, reduced_axes) &&
        fn_view_parameters(call, &job.view, parameter_axes, true))
        fn_normalize_rows(call, &job, norm);
}
