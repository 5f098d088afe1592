/* The description of an operation that is no plain norm: a statistic, a scaling, or a step of
 * switchable norm. It names the passes over the data, and callbacks that turn the statistics of
 * each slice into what the next pass applies. A block of slices goes through these steps, each
 * optional:
 *
 *   1. add the residual, measure x, and call `finalize`;
 *   2. sum the gradients, and call `finalize_gradients`;
 *   3. store y or dx.
 *
 * The tiled path runs these, and turns the norms that it takes into passes too. The row and short
 * paths run those that only measure. */
#pragma once

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "scratch.h"
#include "view.h"

/* A run of neighbouring slices. Each array is scratch, with a float64 value for each slice. */
typedef struct {
    const fn_view *view;
    const fn_table *f64;
    int64_t slices;
    int64_t offset[FN_OPERANDS]; /* of the first slice, in each operand */
    const int64_t *stride;       /* from slice to slice, in each operand */
    int64_t pitch;               /* the doubles from one array of `stats` to the next */
    /* What the last pass measured. The sums of gradients overwrite m2 and the extremes. A callback
     * that replaces `mean` must set `mean_low` too. */
    fn_slice_stats stats;

    /* `finalize` sets these and the mean: y = transform((x - mean) * gain * weight + bias). */
    double *gain;
    double *transform_scale, *transform_shift; /* only if the transform is no activation */
    /* `finalize_gradients` sets these: dx = gain * (dy * weight + z * dx_slope + dx_intercept),
     * where z = (x - mean) * gain. Under an activation, dy includes its derivative. */
    double *dx_slope, *dx_intercept;
    double *var, *std;       /* free for the callbacks' use */
    atomic_bool *overflowed; /* the slice's gradients overflowed float32, so its dx needs float64 */
    /* a callback may set a warning or an error, which the call then returns */
    fastnorm_status status;
} fn_block;

/* It is called on any thread, for many blocks at once. */
typedef void fn_finalizer(fn_block *, const void *context);

typedef struct {
    bool adds_residual; /* x + residual is stored as FN_SUM, and takes the place of x */
    int measures;       /* FN_HAS_MOMENTS, FN_HAS_EXTREMES, both or neither */
    /* Required with FN_HAS_MOMENTS: FN_DEVIATIONS, FN_DEVIATIONS_OMIT_NAN, FN_SQUARES or
     * FN_MAGNITUDES. */
    fn_operation moments;
    /* Optional: a cheaper way that is good enough for `finalize`, if the slices count every
     * element. With FN_MEANS it reads only the means. FN_MOMENTS needs float32 data, and in either,
     * such data must have results no wider. */
    fn_operation summary;
    bool sums_gradients;
    enum { FN_STORES_NOTHING, FN_STORES_Y, FN_STORES_DX } stores;
    fn_transform transform;
    bool in_float64;             /* even if float32 could hold the data */
    bool unweighted_extremes;    /* the extremes include elements whose frequency is 0 */
    bool finalizes_empty_slices; /* since it reports their statistics to the caller */
    /* Optional. FN_BIAS and FN_WEIGHT are then the mean and the deviation, which `finalize` reads.
     * Only the inverse's mean is applied as a parameter. The elementwise path needs no `finalize`.
     */
    fn_standardization standardization;
    fn_finalizer *finalize, *finalize_gradients;
    const void *context; /* for those two */
} fn_passes;

/* An array of the caller's with one value for each slice, in row-major order. */
typedef struct {
    void *data; /* if NULL, it reads as zeros and ignores what is written */
    int64_t stride;
    fastnorm_type type;
} fn_per_slice;

static inline fn_per_slice fn_doubles(const double *data) {
    return (fn_per_slice){(double *)data, sizeof(double), FASTNORM_F64};
}

/* These copy a block's values from and to such an array. */
void fn_read_slices(const fn_block *, double *to, fn_per_slice from);
void fn_write_slices(const fn_block *, fn_per_slice to, const double *from);

/* Those of a block's slices, from the i-th on, that are evenly spaced in the caller's order too. */
typedef struct {
    int64_t first, step, count;
} fn_slice_run;
fn_slice_run fn_find_slice_run(const fn_block *, int64_t i);

static inline void fn_fill(double *to, double value, int64_t count) {
    if (value == 0) memset(to, 0, count * sizeof(double));
    int64_t i = 0;
    /* Compilers make vectors of a group of stores, also at -O2. */
    for (; value != 0 && i + 4 <= count; i += 4) to[i] = to[i + 1] = to[i + 2] = to[i + 3] = value;
    for (; value != 0 && i < count; i++) to[i] = value;
}

/* The statistics in FASTNORM_MOMENT_ROWS arrays that lie `pitch` doubles apart. */
static inline fn_slice_stats fn_slice_stats_at(double *rows, int64_t pitch) {
    return (fn_slice_stats){
        rows,
        rows + pitch,
        rows + 2 * pitch,
        {{rows + 3 * pitch, rows + 4 * pitch, rows + 5 * pitch, rows + 6 * pitch}}};
}

/* ---- For a path that measures whole slices at once ------------------------------------------- */

/* Carves what a `finalize` of passes that only measure may use. */
FN_INLINE void fn_lay_out_measured_block(fn_block *block, fn_scratch *scratch, const fn_view *view,
                                         const fn_target *target, int64_t slices) {
    const int64_t pitch = fn_round_up(slices, FN_PADDING) + FN_PADDING;
    double *rows = FN_CARVE(scratch, double, (FASTNORM_MOMENT_ROWS + 2) * pitch);
    if (!rows) return;
    *block = (fn_block){.view = view,
                        .f64 = target->f64,
                        .pitch = pitch,
                        .stats = fn_slice_stats_at(rows, pitch),
                        .var = rows + FASTNORM_MOMENT_ROWS * pitch,
                        .std = rows + (FASTNORM_MOMENT_ROWS + 1) * pitch};
}

/* The path has set each slice's mean and m2, which is NaN if the slice is not finite. This sets the
 * rest of the moments, and returns whether the path must find the extremes too. */
bool fn_complete_moments(fn_block *, const fn_passes *);

/* Calls `finalize` after that, and leaves any warning in `status`. */
void fn_finalize_moments(fn_block *, const fn_passes *, bool has_extremes, atomic_int *status);

/* Infinite values spoil a compensated sum, but the extremes show what the mean should be. */
static inline void fn_mend_infinite_mean(const fn_slice_stats *stats, int64_t i, double least,
                                         double most) {
    if (isfinite(stats->mean[i])) return;
    stats->mean[i] = isinf(least) || isinf(most) ? least + most : NAN;
    stats->mean_low[i] = 0;
}
