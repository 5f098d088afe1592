/* Private to the tiled path: the state of one task, and the steps that it takes on a tile. */
#pragma once

#include "../../staging/run_tile.h"
#include "thresholds.h"
#include "tiled.h"

/* Where a tile lies in the arrays. */
typedef struct {
    const fn_block *block;
    int64_t offset[FN_OPERANDS];
    /* The segments form an array of the shape (concatenated, block->slices, inner). */
    int64_t concatenated, inner, segments;
    int64_t length; /* of each segment */
    bool is_joined; /* the rows of each slice have been joined into one */
} fn_tile_place;

/* A run of a parameter in float64. It is kept for as long as tiles ask for the same run. */
typedef struct {
    double *values;
    const char *source;
    int64_t count;
} fn_converted_parameter;

typedef struct {
    const fn_tiled_job *job;
    fn_stage stage;
    char *blocks; /* the arrays of one fn_block, or of two if the job overlaps */

    /* Statistics on their way up: of a tile, a part, a group of parts, and two kinds of retry. */
    fn_slice_stats tile_stats, part_stats, group_stats, retried_stats, checked_stats;
    double *pivots;
    /* The sums of a tile, and those of its retry. */
    double *first, *second, *count, *retried_first, *retried_second;

    /* Each of these is FN_COEFFICIENTS arrays, a segment pitch apart. */
    double *coefficients, *retry_coefficients; /* what a kernel reads: a value for each segment */
    double *distinct_coefficients; /* before they are repeated for the segments that share them */
    double *repeated_stats;        /* a slice's statistics, for each of its parameters */
    fn_converted_parameter parameters[2];

    /* The flags that the float32 kernels and the float64 ones set, and a spare array of them. */
    bool *needs_f64, *needs_rescaling, *spare_flags;
    double *factors, *distinct_factors; /* for rescaling: see fn_tile */

    /* A store that waits to run in one loop with the next sums. It has no rows if there is none.
     */
    fn_tile deferred;
    double *deferred_coefficients;

    char *terms; /* a piece of the terms of an elementwise parameter's gradient */
    double *term_sums;
    double *gradients[2]; /* dweight and dbias, in the copy that this task adds into */
} fn_tile_worker;

static inline bool fn_streams_columns(const fn_tiled_job *job) {
    return job->cache_policy == FN_STREAM && !job->tiling.by_row;
}

static inline bool *fn_flags_of(const fn_tile_worker *w, const fn_kernels *kernels) {
    return kernels == w->job->f32 ? w->needs_f64 : w->needs_rescaling;
}

/* ---- norms.c, schedule.c and worker.c -------------------------------------------------------- */

fn_passes fn_passes_of_norm(const fn_norm *, const fn_view *, const fastnorm_options *);

void fn_lay_out_schedule(void *job, fn_scratch *);
void fn_run_schedule(void *job, fn_call *);

/* Sets the job's pitches, and the bytes of a block and of a task. */
void fn_size_tile_scratch(fn_tiled_job *);
void fn_start_tile_worker(fn_tile_worker *, const fn_tiled_job *, int32_t task);
void fn_place_block(fn_block *, const fn_tiled_job *, char *arrays);

/* ---- The steps: measure.c, gradient.c, terms.c and store.c------------------------------------ */

/* Reduces a tile into `result`. `before` has the statistics of the part's earlier tiles, or is
 * NULL. */
typedef void fn_reduction(fn_tile_worker *, const fn_tile_place *, const fn_slice_stats *before,
                          const fn_slice_stats *result);
fn_reduction fn_measure_tile, fn_sum_tile_gradients;

/* `summed` has the coefficients. `needs_f64` is optional, and has a flag for each segment. */
void fn_add_gradient_terms(fn_tile_worker *, const fn_tile_place *, const fn_kernels *,
                           const fn_tile *summed, const bool *needs_f64);

/* With `may_defer`, fn_run_sums must come before the next store. */
void fn_store_tile(fn_tile_worker *, const fn_tile_place *, bool may_defer);

/* ---- coefficients.c -------------------------------------------------------------------------- */

/* How many segments of each slice have a weight and a bias of their own. It is at least 1. */
static inline int64_t fn_parameter_segments(const fn_tiled_job *job, const fn_tile_place *place) {
    return job->tiling.inner_parameters ? place->inner : 1;
}

/* The weight or bias of each such segment, in float64. NULL if it is absent or elementwise. */
const double *fn_segment_parameter(fn_tile_worker *, const fn_tile_place *, int operand);

/* Gives a tile its coefficients. For the float32 kernels, it flags each such segment
 * that needs float64, and returns whether any does. For the float64 ones, it sets the tile's
 * factors if any needs rescaling. */
bool fn_set_coefficients(fn_tile_worker *, const fn_tile_place *, const fn_kernels *, fn_tile *);

/* Repeats the flags in `needs_f64` for the segments that share each, into `spare_flags`. */
const bool *fn_flags_of_segments(fn_tile_worker *, const fn_tile_place *);

/* ---- tile.c ---------------------------------------------------------------------------------- */

/* `arrays` has the job's `block_bytes`. */
void fn_locate_block(const fn_tiled_job *, int64_t index, char *arrays, fn_block *);
void fn_locate_tile(const fn_tiled_job *, const fn_block *, int64_t index, fn_tile_place *);

fn_matrix fn_tile_matrix(const fn_tiled_job *, const fn_tile_place *, int operand);

/* Fills in a kernel's arguments, but for the coefficients. */
void fn_describe_tile(fn_tile_worker *, const fn_tile_place *, fn_operation, fn_tile *);

/* If FN_GRADIENTS has saved the activation's gradient in dx, makes the tile read that for dy. */
void fn_use_activation_gradient(const fn_tiled_job *, fn_tile *);

/* Runs the kernel on some of a tile's segments. */
void fn_run_segments(fn_tile_worker *, const fn_tile_place *, const fn_tile *, const fn_kernels *,
                     int64_t first_segment, int64_t segments);

/* Sums all segments, and runs the deferred store: in the same loop if it can. */
void fn_run_sums(fn_tile_worker *, const fn_tile_place *, fn_tile *, const fn_kernels *);

/* These reduce an array with a value for each segment over one of its axes, in place. FN_TOTALS
 * adds. FN_EXTREMES takes the minimum if the array is the worker's `first`, and otherwise the
 * maximum. */
void fn_reduce_concatenated(fn_tile_worker *, const fn_tile_place *, fn_operation, double *values);
void fn_reduce_inner(fn_tile_worker *, const fn_tile_place *, fn_operation, double *values);
