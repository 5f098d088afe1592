/* Private to the quantile path: what a method provides, and what the methods share. */
#pragma once

#include "../../staging/stage.h"
#include "kernel_arguments.h"
#include "quantiles.h"
#include "thresholds.h"

typedef struct fn_quantile_method {
    /* Sets the tiles and the number of tasks, and returns the scratch bytes of each. */
    int64_t (*plan)(fn_quantiles_job *, fn_call *);
    void (*lay_out)(fn_quantiles_job *, fn_scratch *); /* optional: what the tasks share */
    void (*run)(fn_quantiles_job *, const fn_call *);
} fn_quantile_method;

extern const fn_quantile_method fn_by_network, fn_by_selection, fn_by_brackets, fn_by_histogram;

static inline int64_t fn_real_size(const fn_quantiles_job *job) {
    return fn_type_size(job->kernels->real);
}

static inline int32_t fn_quantile_tasks(fn_call *call, int64_t units, int64_t elements) {
    return fn_task_count(call, units, FN_QUANTILE_COST * elements);
}

static inline void fn_share_units(fn_quantiles_job *job, const fn_call *call, fastnorm_task task,
                                  int64_t units) {
    fn_tasks tasks = job->tasks;
    tasks.count = (int32_t)fn_min(tasks.count, units);
    job->queue = fn_new_queue(&tasks, units, false);
    fn_run_tasks(call, task, job, tasks.count);
}

/* ---- ranks.c: from quantiles to ranks, and from their values to the result ------------------- */

typedef struct {
    int64_t lower, upper; /* equal, or neighbours */
    double weight;        /* of the upper one */
} fn_rank_pair;

/* For a slice of `count` values, at least one. */
static inline fn_rank_pair fn_ranks_of(double q, int64_t count, int32_t method) {
    const double position = q * (double)(count - 1);
    const int64_t lower = (int64_t)position;
    const double weight = position - (double)lower;
    const int64_t upper = lower + (weight > 0);
    if (method == FASTNORM_LINEAR || method == FASTNORM_MIDPOINT)
        return (fn_rank_pair){lower, upper, weight};
    const bool is_nearer_upper = weight > 0.5 || (weight == 0.5 && lower % 2);
    const bool goes_up = method == FASTNORM_NEAREST ? is_nearer_upper : method == FASTNORM_HIGHER;
    const int64_t rank = goes_up ? upper : lower;
    return (fn_rank_pair){rank, rank, 0};
}

/* Interpolates in place of `lower`, by the job's method. */
static inline void fn_interpolate(const fn_quantiles_job *job, double *lower, const double *upper,
                                  const double *weights, int64_t count) {
    const bool is_midpoint = job->wanted.method == FASTNORM_MIDPOINT;
    job->target->f64->data.quantiles->interpolate(lower, upper, is_midpoint ? NULL : weights,
                                                  count);
}

/* The ranks that a run of the levels needs of one slice. A method sets `values` for them. */
typedef struct {
    int64_t first_level, end_level;
    int64_t count;
    int64_t *ranks; /* ascending. The method may overwrite them. */
    double *values;
    /* For each of the levels. */
    fn_rank_pair *places; /* in the two arrays above */
    double *lower, *upper, *weights;
} fn_rank_list;

void fn_lay_out_rank_list(fn_rank_list *, const fn_quantiles_job *, fn_scratch *);
void fn_list_ranks(fn_rank_list *, const fn_quantiles_job *, int64_t values, int64_t first_level,
                   int64_t end_level);
/* Here and below, slices are numbered in memory order. */
void fn_store_quantiles(const fn_rank_list *, const fn_quantiles_job *, int64_t slice);
/* If a slice is empty or spoiled by NaN, this stores NaN for all its quantiles and returns true. */
bool fn_store_if_undefined(fn_quantiles_job *, int64_t slice, int64_t values, bool has_nan);

/* ---- blocks.c: slices that are the rows of the view ------------------------------------------ */

/* Sets `block`, to at most `most` slices, and `piece`. */
void fn_plan_blocks(fn_quantiles_job *, int64_t most);

void fn_lay_out_block_stage(fn_stage *, const fn_quantiles_job *, fn_scratch *);

/* An operand from one element of one slice on, with a row for each slice. */
static inline fn_matrix fn_rows_from(const fn_quantiles_job *job, int operand, int64_t slice,
                                     int64_t element) {
    return fn_rows_at(job->view, operand, slice * job->length + element, job->length);
}

typedef struct {
    int64_t first_slice, width;
    fn_matrix x, where;
} fn_quantile_tile;

fn_quantile_tile fn_stage_tile(const fn_quantiles_job *, const fn_stage *, fastnorm_type,
                               int64_t first_slice, int64_t slices, int64_t start, int64_t width);

fn_slice_piece fn_piece_of(const fn_quantiles_job *, const fn_quantile_tile *, int64_t row);

/* ---- blocks.c: long slices, which all tasks share -------------------------------------------- */

/* Sets `first` and `end` to the next batch. Returns false if none is left. */
bool fn_next_batch(fn_quantiles_job *);

/* The elements from `start` to `end` of each slice of one block. */
typedef struct {
    int64_t first, slices;
    int64_t start, end;
} fn_part;

/* These two are for the current batch. */
int64_t fn_count_parts(const fn_quantiles_job *);
fn_part fn_locate_part(const fn_quantiles_job *, int64_t index);
