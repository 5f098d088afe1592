/* Private to the short path: the state of one task, and the steps that it takes on a block. */
#pragma once

#include "../../staging/stage.h"
#include "short.h"

/* Matrices are whole vectors wide on every instruction set. */
enum { FN_LANE_MULTIPLE = 16 };

typedef struct {
    int64_t offset[FN_OPERANDS];
    int64_t counts[2]; /* of slices, on each axis of the grid */
} fn_short_block;

typedef struct {
    const fn_short_job *job;
    fn_stage stage;
    /* One value for each slice, with room for float64. */
    void *centre, *rest, *var, *rstd;
    double *factors;
    bool *needs_f64;
    /* Matrices with a row for each position and a column for each slice. These hold reals. */
    void *x, *dy, *dx, *weight, *bias;
    void *term_input; /* the residual or the gate */
    void *ungated;    /* for dgate: what the gate multiplies */
    /* These have the type of some array: an input before it is converted, and rounded results. */
    void *unconverted, *results, *dgate;
    fn_block measured; /* of a statistic */
    /* The float64 sums of dweight and dbias, over consecutive blocks that share their parameters.
     */
    double *sums[2];
    /* The blocks that `weight` and `bias`, and `sums`, belong to. Their counts are 0 for none. */
    fn_short_block parameters_of, sums_of;
    double *copy; /* of the gradients, which the current chunk adds into */
} fn_short_worker;

static inline int64_t fn_matrix_elements(const fn_short_job *job) {
    return job->view->length * job->pitch;
}
static inline int64_t fn_matrix_doubles(const fn_short_job *job) {
    return fn_matrix_elements(job) + FN_PADDING;
}

/* Beside float64 data, a matrix of compensations follows each matrix of sums. */
static inline int64_t fn_matrix_compensation(const fn_short_job *job) {
    return job->gradients.to_compensation ? fn_matrix_doubles(job) : 0;
}

static inline fastnorm_type fn_operand_type(const fn_short_job *job, int operand) {
    return fn_type_of(job->view->arrays.array[operand]);
}

/* ---- transfer.c ------------------------------------------------------------------------------ */

/* Between an array and a matrix of the same type. */
void fn_transpose_block(const fn_short_worker *, bool to_columns, const fn_short_block *,
                        int operand, void *columns);
/* From an array to a matrix of the kernels' reals. */
void fn_load_block(const fn_short_worker *, const fn_kernels *, const fn_short_block *, int operand,
                   void *reals);
/* From such a matrix to one of the operand's type. */
void fn_round_block(const fn_short_job *, const fn_kernels *, int operand, void *to,
                    const void *reals);

/* ---- block.c --------------------------------------------------------------------------------- */

void fn_run_short_block(fn_short_worker *, const fn_short_block *);

/* Adds `sums` to the copy, and starts again from zero. */
void fn_flush_short_gradients(fn_short_worker *);
