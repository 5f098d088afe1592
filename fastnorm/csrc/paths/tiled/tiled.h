/* What an operation asks of the engine. For each block of slices, in this order and each optional:
 *
 *   1. add the residual, measure x, then call `finalize`, which sets the lines to apply;
 *   2. sum the gradients, then call `finalize_gradients`, which sets the line of dx;
 *   3. store y or dx.
 */
#pragma once

#include <stdatomic.h>

#include "../../core/gradient_sums.h"
#include "staged.h"
#include "tiling.h"

typedef struct {
    int64_t slices;
    int64_t offset[FN_OPERANDS];
    fn_slice_stats record;
    /* Conclusions set these. With the record's mean, z = (x - mean) * gain * weight + bias. */
    double *gain;
    double *dx_slope, *dx_intercept; /* the gain2 and bias2 of FN_DX in fn_coefficient_inputs */
    double *transform_scale,
        *transform_shift;    /* for a curve of feature scaling; see apply_transform */
    double *var, *std;       /* on their way to the caller */
    atomic_bool *overflowed; /* a slice's gradients were too large for float32 */
    fastnorm_status warning;
} fn_block;

typedef struct fn_job fn_job;
typedef void fn_finalizer(const fn_job *, fn_block *);

typedef enum { FN_EMITS_NOTHING, FN_EMITS_Y, FN_EMITS_DX } fn_emission;

typedef struct {
    bool adds_residual;   /* x + residual is stored as FN_SUM, which then stands for x */
    int measures;         /* FN_HAS_MOMENTS, FN_HAS_EXTREMES, both or neither */
    fn_operation moments; /* FN_DEVIATIONS, FN_DEVIATIONS_OMIT_NAN, FN_SQUARES or FN_MAGNITUDES */
    bool sums_gradients;
    fn_emission emits;
    bool in_float64; /* whatever the types */
    unsigned
        reads_itself; /* a bit for each parameter that `finalize` reads, which is not applied */
    bool unweighted_extremes; /* a frequency of 0 does not leave an element out of them */
    bool reports;             /* `finalize` writes something even for slices with no elements */
    fn_transform transform;
    fn_finalizer *finalize, *finalize_gradients; /* called on any thread */
    const void *context;                         /* for those two */
} fn_passes;

struct fn_job {
    fn_passes passes;
    /* Set by fn_prepare. */
    fn_plan plan;
    const fn_kernels *f32, *f64, *kernels; /* the last is the one that the job computes with */
    const fn_statistics_kernels *slices;
    int32_t tasks;
    bool phased;   /* threads share the parts of each block, and meet after each step */
    bool overlaps; /* a block is stored while the next is summed */
    bool saves_activation_gradient; /* dx holds dy times the slope meanwhile, so that it is worked
                                       out once */
    int64_t next;                   /* see fn_tile */
    fn_cache_policy cache_policy;
    fn_stage stage;
    int64_t slice_pitch, segment_pitch, sums_pitch; /* of scratch arrays, in doubles */
    fn_copies copies;
    fn_view view;
};

/* Needs the recipe and the view. Returns the bytes of workspace that fn_run needs. */
int64_t fn_prepare(fn_call *, fn_job *);
int64_t fn_workspace_bytes(const fn_job *);
void fn_run(fn_call *, const fn_job *, char *workspace);

/* Prepares, reserves and runs, for a call of one job. */
void fn_execute(fn_call *, fn_job *);

/* An array of the caller's with one value for each slice. Without data, it reads as zeros. */
typedef struct {
    void *data;
    int64_t stride;
    fastnorm_type type;
} fn_per_slice;

static inline fn_per_slice fn_doubles(const double *data) {
    return (fn_per_slice){(double *)data, sizeof(double), FASTNORM_F64};
}

void fn_read_slices(const fn_job *, const fn_block *, double *to, fn_per_slice from);
/* From a vector that starts again after its last element, as the channels do in each sample. */
void fn_read_channels(const fn_job *, const fn_block *, double *to, const fastnorm_array *from);
void fn_write_slices(const fn_job *, const fn_block *, fn_per_slice to, const double *from);
void fn_fill(double *to, double value, int64_t count);

/* FASTNORM_MOMENT_ROWS arrays, `pitch` apart. */
static inline fn_slice_stats fn_slice_stats_at(double *rows, int64_t pitch) {
    return (fn_slice_stats){
        rows,
        rows + pitch,
        rows + 2 * pitch,
        {{rows + 3 * pitch, rows + 4 * pitch, rows + 5 * pitch, rows + 6 * pitch}}};
}
