/* One task's share of a row job: its scratch memory, and the steps that it takes on a block. */
#pragma once

#include "../../core/gradient_sums.h"
#include "../tiled/staged.h"
#include "rows.h"

/* What the tasks share, and none changes. */
typedef struct {
    const fn_row_job *job;
    const fn_kernels *kernels, *f64; /* the first is the one that the job computes with */
    const fn_statistics_kernels *slices;
    fn_cache_policy cache_policy;
    fn_copies copies;
    bool has_factors, has_gradients;
    bool adds_in_kernel; /* a residual, with all arrays of one type */
    bool measures;       /* a backward call without statistics */
    bool keeps_stats;    /* in scratch, not in the caller's arrays */
    int64_t pitch;       /* elements of a row in scratch */
    int64_t block_rows, staged_rows;
    unsigned packed; /* a bit for each array whose rows the kernels cannot take where they lie */
    fn_stage stage;
    /* Where each array starts in a task's scratch. The pairs are for `kernels` and `f64`. */
    int64_t parameters_at[2], gradients_at[2], stage_at, per_row_at, scratch_bytes;
} fn_row_layout;

/* What a task keeps in one precision. */
typedef struct {
    const char *sources[2]; /* of the weight and the bias that are in scratch */
    const void *parameters[2];
    fn_row_gradients gradients;
    bool has_sums; /* the gradients have been cleared, and added to */
} fn_row_state;

typedef struct {
    const fn_row_layout *layout;
    char *scratch;
    fn_stage stage;
    fn_row_state states[2];
} fn_row_worker;

void fn_lay_out_rows(fn_row_layout *, const fn_row_job *, const fn_target *, int32_t tasks);

/* row_sources.c: at most `block_rows` rows along the innermost axis, whose parameters are the same
 * unless they are factors. Gradients of factors are added to `dfactors`. */
void fn_run_row_block(fn_row_worker *, const int64_t *offset, int64_t count, double *dfactors);

/* The same, once the FN_DATA_OPERANDS are matrices with no source. */
void fn_run_readable_rows(fn_row_worker *, const int64_t *offset, const fn_matrix *data,
                          int64_t count, double *dfactors);

/* Adds the gradients of weight and bias so far to these, and starts again from zero. */
void fn_flush_row_gradients(fn_row_worker *, double *const *to);
