/* The contract of the kernels of moving windows, which compute in float64. */
#pragma once

#include "../../kernels/table.h"
#include "../../kernels/windows.h"

/* The arrays that the kernel keeps for each suffix, and the most lanes of any vector. */
enum { FN_SUFFIX_MEMBERS = 3, FN_WINDOW_LANES = 8 };

/* Evenly spaced runs of bytes in an array, which the kernel prefetches as it computes. */
typedef struct {
    uintptr_t start;
    int64_t runs, bytes, stride;
    int64_t done; /* of the first run */
} fn_byte_runs;

/* All matrices are dense and padded scratch, with `width` columns. Each column is a run of one
 * series, in which NaN is a missing value. windows.h explains the names. */
typedef struct {
    const fn_windows *windows;
    double decay;
    int64_t rows, width;
    int64_t block; /* the rows are taken in blocks of this many, of which the last may be shorter */
    const double *entering;
    /* For a rolling window: `leaving_rows` rows from the start of each block's first window, and
     * the elements that the results belong to. */
    const double *leaving, *own;
    int64_t leaving_rows;
    const fn_series_moments *carried; /* optional: for each column, if there is one block */
    double *results[2];
    fn_byte_runs *prefetched; /* two of them, which are used up */
    double *suffixes;         /* scratch for FN_SUFFIX_MEMBERS vectors for each row of a block */
} fn_window_tile;

struct fn_window_kernels {
    /* Finds the moments of each column of `entering`. */
    void (*measure)(const fn_window_tile *, fn_series_moments *to);
    void (*compute)(const fn_window_tile *);
    /* Writes NaN where a bool is false. Both arrays are padded scratch. */
    void (*mark_missing)(double *values, const char *bools, int64_t count);
};
