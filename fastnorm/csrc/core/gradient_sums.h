/* How tasks sum the gradients of weight and bias without the threads changing a bit.
 *
 * Many slices add into the same element of dweight. So there are several float64 copies of the
 * gradients, which are summed pairwise at the end. A path cuts its slices into chunks, and one task
 * adds a chunk into its copy, in order. Chunks that write different elements may share a copy. The
 * number of copies and the order of the terms in each follow from the shape alone, so it does not
 * matter which task ran a chunk.
 *
 * A copy holds dweight and then dbias. For float64 data a plain sum would lose digits, so there the
 * compensation terms of Kahan summation follow. */
#pragma once

#include "queue.h"
#include "view.h"

typedef struct {
    const fn_arrays *arrays;
    const fn_table *f64;
    int64_t elements;        /* of both gradients, rounded up. It is 0 if neither is wanted. */
    int64_t to_compensation; /* the doubles from a sum to its compensation, or 0 for none */
    int64_t pitch;           /* the doubles from one copy to the next */
    int64_t copies;          /* the path sets this */
    bool has_subtrees;       /* see fn_plan_subtrees */
    int32_t depth;           /* a subtree has 2^depth chunks */
    double *first_copy, *stacks;
} fn_gradient_sums;

/* Starts with one copy. */
void fn_plan_gradients(fn_gradient_sums *, const fn_target *, const fn_view *, bool f32);

/* Whether all positions on an axis add into the same element of a gradient. */
static inline bool fn_shares_gradient(const fn_view *view, const fn_axis *axis) {
    return (fn_has(view, FN_DWEIGHT) && !axis->stride[FN_DWEIGHT]) ||
           (fn_has(view, FN_DBIAS) && !axis->stride[FN_DBIAS]);
}

/* How many copies would stay small beside the data. At least 1. */
int64_t fn_affordable_copies(const fn_view *);

/* The number of chunks for so many units of work, given at most so many copies. */
static inline int64_t fn_count_chunks(int64_t units, int64_t copies) {
    return fn_round_down_to_power(fn_min(fn_min(units, copies), FN_MOST_CHUNKS));
}

/* Saves memory where each copy belongs to a single chunk. A task then takes a whole subtree of the
 * pairwise sum, and adds its chunks as it goes, which gives the same bits. Afterwards `copies`
 * counts the subtrees. */
void fn_plan_subtrees(fn_gradient_sums *, int32_t tasks);

typedef void fn_chunk_runner(void *worker, int64_t chunk, double *copy);
void fn_sum_subtree(const fn_gradient_sums *, int32_t task, int64_t subtree, fn_chunk_runner *,
                    void *worker);

static inline void fn_lay_out_gradients(fn_gradient_sums *g, fn_scratch *scratch, int32_t tasks) {
    g->first_copy = FN_CARVE(scratch, double, g->copies * g->pitch);
    g->stacks = FN_CARVE(scratch, double, tasks * g->depth * g->pitch);
}

static inline double *fn_gradient_copy(const fn_gradient_sums *g, int64_t index) {
    return g->first_copy + index * g->pitch;
}

/* Sets where dweight and dbias start in a copy. */
void fn_locate_gradients(const fn_gradient_sums *, double *copy, double **starts);

/* Adds a kernel's partial sums, which are of type `real`, to float64 sums that lie `step` apart. */
static inline void fn_add_partial_sums(const fn_gradient_sums *g, double *to, int64_t step,
                                       int64_t to_compensation, fastnorm_type real,
                                       const void *from, int64_t count) {
    if (real == FASTNORM_F32)
        g->f64->statistics.accumulate_f32(to, step, from, count);
    else
        g->f64->statistics.accumulate(to, step, to_compensation, from, count);
}

/* A path calls these before and after its tasks. The second sums the copies, and rounds the result
 * into the caller's arrays. Both do nothing if no gradient is wanted. */
void fn_clear_gradients(const fn_call *, const fn_gradient_sums *, int32_t tasks);
void fn_store_gradients(const fn_call *, const fn_gradient_sums *, int32_t tasks);
