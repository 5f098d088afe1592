/* A norm whose slices are short, or made of short planes. A block of them is transposed into
 * scratch, where each has a lane of the short-slice kernels. */
#pragma once

#include "../../core/gradient_sums.h"
#include "../../core/norm.h"
#include "thresholds.h"

typedef struct {
    const fn_slice_norm *norm;
    const fn_view *view;
    const fn_kernels *kernels, *f64;
    const fn_copy_kernels *copy_kernels;
    fn_copies copies;
    /* A block is a grid on the two innermost kept axes, which are taken out of the view. */
    fn_axis grid[2];
    int64_t piece[2], pieces[2];
    int64_t pitch;                       /* elements from row to row of a matrix */
    const int64_t *positions[FN_ARRAYS]; /* the offsets within a slice */
    int64_t runs[FN_ARRAYS];             /* see fn_slice_grid */
} fn_short_job;

typedef struct {
    int64_t offset[FN_OPERANDS];
    int64_t counts[2];
} fn_short_block;

typedef struct {
    const fn_short_job *job;
    double *scratch;
    fn_short_block parameters_of, gradients_of; /* what scratch holds; no counts for nothing */
    double *copy;                               /* that the gradients go into */
} fn_short_worker;

/* short_schedule.c */
void fn_run_shorts(fn_call *, const fn_slice_norm *, fn_view *);

/* short_worker.c */
int64_t fn_short_worker_doubles(const fn_short_job *);
void fn_run_short_block(fn_short_worker *, const fn_short_block *);
/* Adds the gradients so far to the copy, and starts again from zero. */
void fn_flush_short_gradients(fn_short_worker *);
