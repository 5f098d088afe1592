/* What lies between an operation and a path: the work that an operation describes, and the four
 * functions by which a path takes it on. dispatch.c brings the two together. */
#pragma once

#include "../kernels/windows.h"
#include "images.h"
#include "nonlinear.h"
#include "norm.h"
#include "passes.h"
#include "quantiles.h"
#include "queue.h"
#include "sparse_matrix.h"

/* All arguments have been checked, and whatever does not apply is NULL. */
typedef struct {
    /* The data. Planning rearranges a view, so each view serves one plan. */
    fn_view *view;
    const fn_sparse *matrix;

    /* What to compute: one of these. A statistic or a scaling may also have both of the first two.
     * The row and short paths then run the norm, and the tiled path runs the passes. A norm without
     * y only measures, and the passes finalize its moments. */
    const fn_norm *norm;               /* on a view */
    const fn_passes *passes;           /* on a view */
    const fastnorm_window *lrn_window; /* on a view whose slices run along the channels */
    const fn_softmax *softmax;         /* on a view arranged as rows or columns */
    const fn_quantiles *quantiles;     /* on a view or a matrix */
    const fn_nonlinear *nonlinear;     /* on a matrix, or a view with a row for each column */
    const fn_windows *windows;         /* on a view arranged as columns */
    const fn_sparse_operation *sparse; /* on a matrix */
    const fn_images *images;           /* brings its own data */
} fn_work;

/* Whether a norm is first tried in float32. Unless eps outweighs it, the underflow of x times a
 * gate would go unnoticed there. */
static inline bool fn_norm_fits_f32(const fn_work *work) {
    const fn_norm *norm = work->norm;
    return fn_fits_f32(work->view) && !(work->passes && work->passes->in_float64) &&
           !(norm->term.kind == FN_GATE_FIRST && norm->eps < 0x1p-80);
}

/* A job is a path's own struct, with all that it has decided about one piece of work. */
typedef struct {
    const char *name;
    /* Whether the path can do the work. A view has been simplified by now. */
    bool (*accepts)(const fn_call *, const fn_work *);
    /* Fills in the job: how the data is cut up, the tasks, and the scratch of each. It reads no
     * data, so that it can answer a workspace query. Only the sparse indices are an exception. */
    void (*plan)(void *job, fn_call *, const fn_work *);
    /* Carves the job's scratch. It is called once to measure, and again before `run`. */
    void (*lay_out)(void *job, fn_scratch *);
    void (*run)(void *job, fn_call *);
} fn_path;
