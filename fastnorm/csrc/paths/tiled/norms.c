/* Expresses a norm as passes: which of them it needs, and how statistics become gains. */
#include <math.h>

#include "../../core/running.h"
#include "../../kernels/rescaling.h"
#include "worker.h"

static bool uses_running(const fn_norm *norm) { return norm->running && !norm->running->training; }
static double divisor(const fn_block *block, const fn_norm *norm) {
    return norm->is_vector_norm || uses_running(norm) ? 1 : (double)block->view->length;
}

/* Under a mask each slice has its own count. Returns NULL if all have the same. */
static const double *counts(const fn_block *block, const fn_norm *norm) {
    return fn_has_where_or_weights(block->view) && !uses_running(norm) ? block->stats.count : NULL;
}

static const double *variances(fn_block *block, const fn_norm *norm, double ddof) {
    if (uses_running(norm)) return block->stats.m2;
    if (!counts(block, norm)) ddof += (double)block->view->length - divisor(block, norm);
    block->f64->statistics.variances(block->var, NULL, &block->stats, ddof, 0, block->slices);
    return block->var;
}

/* Sets rstd as the gain. The kernel leaves out the slices whose m2 has the form of rescaling.h. */
static void find_gains(fn_block *block, const fn_norm *norm) {
    const fn_slice_stats *r = &block->stats;
    const double *own = counts(block, norm);
    const double shared = divisor(block, norm);
    if (!block->f64->statistics.rstd(block->gain, r->m2, shared, own, norm->eps, block->slices))
        return;
    for (int64_t i = 0; i < block->slices; i++)
        if (r->m2[i] < 0)
            block->gain[i] = fn_invert_spread(
                fn_spread_of_m2(r->m2[i], r->count[i], own ? own[i] : shared, norm->eps));
}

/* For the slices that `where` leaves empty. A backward call still sums them, and there NaN would
 * spoil dweight. */
static void finalize_empty_slices(fn_block *block, bool backward) {
    for (int64_t i = 0; i < block->slices; i++)
        if (block->stats.count[i] == 0) block->stats.mean[i] = block->gain[i] = backward ? 0 : NAN;
}

/* Saved statistics do not have the counts under `where`, so a masked backward call measures
 * again. */
static bool reads_stats(const fn_view *view, const fn_norm *norm) {
    return norm->backward && norm->stats && !fn_has_where_or_weights(view);
}

/* Writes the statistics that the caller asked for, and updates the running ones. */
static void report(fn_block *block, const fn_norm *norm) {
    const fastnorm_stats *stats = norm->stats;
    const fastnorm_running *running = norm->running;
    if (stats) {
        fn_write_slices(block, fn_doubles(stats->mean), block->stats.mean);
        fn_write_slices(block, fn_doubles(stats->saved), block->stats.mean_low);
        fn_write_slices(block, fn_doubles(stats->rstd), block->gain);
        fn_write_slices(block, fn_doubles(stats->var), variances(block, norm, 0));
    }
    if (running && running->training && running->mean && block->view->length)
        block->status = fn_update_running(
            block->f64, running, block->offset[FN_SLICE], block->slices, block->stats.mean,
            variances(block, norm, running->ddof), counts(block, norm));
}

static void finalize(fn_block *block, const void *context) {
    const fn_norm *norm = context;
    const double *m2 = block->stats.m2;
    if (reads_stats(block->view, norm)) {
        fn_read_slices(block, block->stats.mean, fn_doubles(norm->stats->mean));
        fn_read_slices(block, block->stats.mean_low, fn_doubles(norm->stats->saved));
        fn_read_slices(block, block->gain, fn_doubles(norm->stats->rstd));
    } else if (uses_running(norm)) {
        fn_read_running(block, norm->running, norm->eps);
    } else if (norm->moments == FN_MAGNITUDES) {
        for (int64_t i = 0; i < block->slices; i++)
            block->gain[i] =
                m2[i] == 0 ? 0
                           : fn_invert_spread(fn_variance_of_m2(m2[i], block->stats.count[i], 1));
    } else {
        find_gains(block, norm);
        if (counts(block, norm)) finalize_empty_slices(block, norm->backward);
    }
    if (!norm->backward && (norm->stats || norm->running)) report(block, norm);
}

/* dx_slope = -mean(g * z) and dx_intercept = -mean(g), where g = dy * weight. Each is 0 if its
 * statistic does not depend on x. */
static void finalize_gradients(fn_block *block, const void *context) {
    const fn_norm *norm = context;
    const double *own = counts(block, norm);
    const double share = own ? 1 : 1 / divisor(block, norm);
    for (int64_t i = 0; own && i < block->slices; i++)
        if (own[i] > 0) {
            block->stats.sum[i] /= own[i];
            block->stats.dot[i] /= own[i];
        }
    if (uses_running(norm))
        fn_fill(block->dx_slope, 0, block->slices);
    else
        block->f64->data.multiply(block->dx_slope, block->stats.dot, &(double){-share}, 0,
                                  block->slices);
    if (uses_running(norm) || norm->moments != FN_DEVIATIONS)
        fn_fill(block->dx_intercept, 0, block->slices);
    else
        block->f64->data.multiply(block->dx_intercept, block->stats.sum, &(double){-share}, 0,
                                  block->slices);
}

fn_passes fn_passes_of_norm(const fn_norm *norm, const fn_view *view,
                            const fastnorm_options *options) {
    const bool is_fixed = uses_running(norm);
    const bool has_gradients = fn_has(view, FN_DWEIGHT) || fn_has(view, FN_DBIAS);
    const fn_dx_term dx_term = is_fixed                         ? FN_DX_FIXED_STATISTICS
                               : norm->moments == FN_MAGNITUDES ? FN_DX_BY_SIGN
                                                                : FN_DX_BY_DEVIATION;
    return (fn_passes){
        .adds_residual = norm->term.kind == FN_RESIDUAL_FIRST,
        .measures = reads_stats(view, norm) || is_fixed ? 0 : FN_HAS_MOMENTS,
        .moments = norm->moments,
        .sums_gradients = norm->backward && (has_gradients || !is_fixed),
        .stores = norm->backward ? FN_STORES_DX : FN_STORES_Y,
        .finalizes_empty_slices = !norm->backward && norm->stats,
        .transform = {.function = options->activation,
                      .dx_term = dx_term,
                      .negative_slope = options->negative_slope},
        .finalize = finalize,
        .finalize_gradients = norm->backward ? finalize_gradients : NULL,
        .context = norm,
    };
}
