/* The quantile path: exact quantiles of each slice of a view, or of each column of a sparse matrix.
 *
 * A quantile lies between the values at two neighbouring ranks. These methods find them:
 *
 *   - network.c sorts short slices, with one in each lane of a vector;
 *   - selection.c copies a slice of middling length into the cache, and runs quickselect there;
 *   - brackets.c reads a long slice where it lies, and keeps only the values near each rank;
 *   - histogram.c counts the values of a long slice of 8 or 16 bits, for three quantiles or more.
 *
 * All are exact, so neither the method nor the threads change a bit of the result. */
#pragma once

#include <stdatomic.h>

#include "../../core/work.h"

/* A level is the q of one wanted quantile, together with its row in the result. */
typedef struct {
    double q;
    int64_t row;
} fn_level;

typedef struct {
    fn_quantiles wanted;
    fn_level *levels; /* in ascending order */
    const fn_view *view;
    const fn_sparse *matrix;
    int64_t slices;
    int64_t length; /* for a sparse matrix, the most values that a column stores */
    const fn_target *target;
    const fn_kernels *kernels;
    const struct fn_quantile_method *method;

    /* A tile has `piece` elements of each of `block` neighbouring slices. */
    int64_t block, piece;
    fn_tasks tasks;
    fn_queue queue;
    atomic_bool has_empty_slice;

    /* The rest is for long slices, which all tasks share, a batch at a time. */
    int64_t batch;
    int64_t first, end; /* the slices of the current batch */
    int64_t sample_size;
    int64_t capacity; /* the candidates that each slice of a batch has room for */
    uint64_t round;
    struct fn_long_slice *long_slices;
    char *candidates, *spare;
    atomic_llong *totals; /* a histogram for each slice of a batch */
} fn_quantiles_job;

extern const fn_path fn_quantiles_path;

/* A view must have this arrangement when it is dispatched for these quantiles. */
fn_arrangement fn_arrangement_for_quantiles(const fn_view *, const fn_quantiles *);
