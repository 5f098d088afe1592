/* The contract of the quantile kernels. "Values" are reals in scratch, followed by FN_PADDING spare
 * ones. */
#pragma once

#include "../../kernels/table.h"

/* Adjacent reals of one slice, anywhere in memory. */
typedef struct {
    const char *x;
    int64_t count;
    const char *where;    /* optional bools */
    const double *centre; /* optional, in float64 only: |x - centre| takes the place of x */
} fn_slice_piece;

/* Slices in the columns of a matrix of reals. */
typedef struct {
    int64_t rows, width;
    fn_matrix x, where;    /* the second is optional */
    const double *centres; /* as above, with one for each column */
    /* Receives the columns in ascending order, with +inf for what they lack. It has
     * fn_network_rows. */
    char *sorted;
    int64_t pitch;    /* the bytes from row to row of that, for a multiple of FN_PADDING columns */
    void *counts;     /* receives a real for each column: how many values it has, without NaN */
    void *nan_counts; /* likewise */
    int64_t ahead;    /* for prefetching: the bytes from x to the columns that are wanted later */
} fn_sorted_columns;

enum { FN_NETWORK_ROWS = 8 };
/* A power of two. */
static inline int64_t fn_network_rows(int64_t rows) {
    return rows <= FN_NETWORK_ROWS ? FN_NETWORK_ROWS
                                   : (int64_t)2 << (63 - __builtin_clzll(rows - 1));
}

/* An interval with both its ends, and what it has met of the values. */
typedef struct {
    double low, high;
    int64_t below;
    int64_t at_low, at_high; /* if the ends are equal, the first counts them */
    int64_t nans;
    void *candidates;
    int64_t held; /* of those */
} fn_filter;

/* The bytes that a kernel prefetches while it reads other ones. */
typedef struct {
    uintptr_t start;
    int64_t share; /* it prefetches one byte for each so many that it reads */
} fn_prefetched;

struct fn_quantile_kernels {
    /* Copies the values that are within `where` and not NaN, and returns their number. It sets
     * `has_nan` if it drops a NaN. */
    int64_t (*collect)(void *values, const fn_slice_piece *, bool *has_nan);
    /* Adds these reals to a filter. It may hold NaN too, which saves a comparison. */
    void (*filter)(fn_filter *, const char *x, int64_t count, fn_prefetched);
    /* Counts the candidates that are NaN or at the ends, and keeps only those inside. */
    void (*drop_ends)(fn_filter *);
    /* Finds the values that sorting would put at these ascending ranks. It overwrites the values,
     * which hold no NaN, and as many `spare` ones. */
    void (*select)(void *values, void *spare, int64_t count, const int64_t *ranks, double *found,
                   int64_t wanted);
    /* Returns whether every column has all its values. */
    bool (*sort_columns)(const fn_sorted_columns *);
    /* Only in float64: moves each of `lower` toward its `upper` by its weight. Without weights it
     * takes their mean. */
    void (*interpolate)(double *lower, const double *upper, const double *weights, int64_t count);
};

/* A random number from 0 to below 1: the bits of a counter, mixed by SplitMix64's finalizer. */
static inline double fn_random_share(uint64_t counter) {
    uint64_t bits = counter * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return (double)(int64_t)(bits >> 12) * 0x1p-52;
}
