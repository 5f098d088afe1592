/* Gives the work that an operation has described to the first path that accepts it. */
#pragma once

#include "paths/elementwise/elementwise.h"
#include "paths/lrn/lrn.h"
#include "paths/nonlinear/nonlinear.h"
#include "paths/pixels/pixels.h"
#include "paths/quantiles/quantiles.h"
#include "paths/rows/rows.h"
#include "paths/short/short.h"
#include "paths/softmax/softmax.h"
#include "paths/sparse/sparse.h"
#include "paths/tiled/tiled.h"
#include "paths/windows/windows.h"

/* In the order in which they are asked. The list ends with NULL. */
extern const fn_path *const fn_paths[];

/* Plans the work, reserves its scratch and runs it. Under a workspace query it only plans. */
void fn_dispatch(fn_call *, const fn_work *);

/* A call of several steps must not run out of memory after its first step has written results. So
 * it plans every step, reserves the most that one needs, and only then runs them. */
typedef struct {
    const fn_path *path; /* NULL if none accepts the work */
    /* All tasks read the job, so it shares no cache line with the caller's variables. */
    _Alignas(FN_CACHE_LINE) union {
        fn_rows_job rows;
        fn_short_job short_slices;
        fn_elementwise_job elementwise;
        fn_softmax_job softmax;
        fn_lrn_job lrn;
        fn_pixels_job pixels;
        fn_quantiles_job quantiles;
        fn_nonlinear_job nonlinear;
        fn_windows_job windows;
        fn_sparse_job sparse;
        fn_tiled_job tiled;
    } job;
} fn_plan;

/* Returns the bytes of scratch. Whatever the work points to must outlive the plan, but for
 * `passes`, which is copied. */
int64_t fn_plan_work(fn_plan *, fn_call *, const fn_work *);
void fn_run_plan(fn_plan *, fn_call *, char *workspace);

/* One shortcut comes before the list: layer and RMS norm first try fn_run_one_group on their raw
 * arguments, since describing the work would take as long as normalizing a few rows. */
