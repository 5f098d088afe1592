/* One task's scratch memory, and the steps that it takes on a tile. */
#pragma once

#include "tiled.h"

typedef struct {
    const fn_block *block;
    int64_t offset[FN_OPERANDS];
    /* Cells come in this order: splices, then the block's slices, then inner. */
    int64_t concatenated, inner, segments;
    int64_t length; /* of each cell */
} fn_tile_place;

/* A parameter as reals, kept while tiles ask for the same run of it. */
typedef struct {
    double *values;
    const char *source;
    int64_t count;
    fastnorm_type real;
} fn_gathered;

typedef struct {
    const fn_job *job;
    double *block_rows;
    fn_slice_stats group_record, part_record, tile_record, row_record, redo_record;
    double *pivots;
    int64_t *beyond, *redo_beyond;  /* for each slice, see fn_tile_sums */
    int64_t *needs_f64, *f64_unfit; /* for each cell with parameters of its own; see fn_needs_f64 */
    double *first, *second, *count, *saved_first, *saved_second;              /* sums */
    double *coefficients, *f64_coefficients, *unspread, *spread_coefficients; /* five arrays each */
    double *factors, *unspread_factors;                                       /* see fn_tile */
    fn_stage stage;
    /* An emission that waits for the next sums, to run beside them. It has no rows if there is
     * none. */
    fn_tile deferred;
    double *deferred_coefficients;
    fn_gathered parameters[2];
    double *gradients[2]; /* the copy of dweight and of dbias to add into */
} fn_worker;

enum { FN_BLOCK_ROWS = FASTNORM_MOMENT_ROWS + 8 };

static inline bool fn_streams_columns(const fn_job *job) {
    return job->cache_policy == FN_STREAM && !job->plan.by_row;
}

/* worker.c */
int64_t fn_worker_doubles(const fn_job *);
void fn_set_up_worker(fn_worker *, const fn_job *, double *scratch);

static inline double *fn_carve_doubles(double **next, int64_t count) {
    *next += count;
    return *next - count;
}

/* tile.c */
void fn_locate_block(const fn_job *, int64_t index, double *rows, fn_block *);
void fn_locate_tile(const fn_job *, const fn_block *, int64_t index, fn_tile_place *);
/* Takes the first row off a tile of columns. False if none is left. */
bool fn_next_row(const fn_job *, fn_tile_place *rest, fn_tile_place *row);
void fn_describe_tile(fn_worker *, const fn_tile_place *, fn_operation, fn_tile *);
void fn_run_segments(fn_worker *, const fn_tile_place *, const fn_tile *, const fn_kernels *,
                     int64_t first_segment, int64_t segments);
/* The same for all cells of a sum, beside the deferred emission. */
void fn_run_sums(fn_worker *, const fn_tile_place *, fn_tile *, const fn_kernels *);
/* For a panel of the job's own kernels, after its FN_GRADIENTS. */
void fn_use_kept_upstream(const fn_job *, fn_tile *);
/* These join the values of cells in place: FN_TOTALS adds, FN_EXTREMES takes the minimum of
 * `first` and the maximum of any other array. */
void fn_join_concatenated(fn_worker *, const fn_tile_place *, fn_operation, double *values);
void fn_join_inner(fn_worker *, const fn_tile_place *, fn_operation, double *values);

/* lines.c */
/* Joins sums down to one for each cell with parameters of its own, or else for each slice. */
void fn_join_to_parameters(fn_worker *, const fn_tile_place *, double *values);
int64_t fn_parameter_segments(const fn_job *,
                              const fn_tile_place *); /* how many that leaves a slice */
/* Joins those into slices, each times its weight if that is not crossed. */
void fn_join_weighted(fn_worker *, const fn_tile_place *, double *values);
/* Gives the panel its coefficients and parameters. True if some cells need the wide kernels.
 * For those kernels it sets the factors instead, where float64 needs any. */
bool fn_set_coefficients(fn_worker *, const fn_tile_place *, const fn_kernels *, fn_tile *);
/* Which those are, after it was last called with the narrow kernels. */
bool fn_needs_f64(const fn_worker *, const fn_tile_place *, int64_t segment);

/* The steps. A sweep over a part gives each tile the record of those before it, or NULL. */
typedef void fn_sweep(fn_worker *, const fn_tile_place *, const fn_slice_stats *before,
                      const fn_slice_stats *result);
fn_sweep fn_measure_tile, fn_sum_tile_gradients;
/* A deferred tile must be flushed before the next is emitted. */
void fn_emit_tile(fn_worker *, const fn_tile_place *, bool may_defer);
void fn_flush_emission(fn_worker *);
