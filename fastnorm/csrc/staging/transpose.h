/* Moves slices between an array and a matrix in scratch, which has a column for each of them. */
#pragma once

#include "../kernels/table.h"

typedef struct {
    char *data;
    int64_t element_bytes;
    const int64_t *positions; /* the offset of each element within a slice; NULL if all adjoin */
    int64_t length, run;      /* they are adjacent in runs of this many */
    int64_t counts[2], strides[2]; /* the slices are a grid, inner axis first */
} fn_slice_grid;

/* The matrix has the array's type, and `pitch` elements from row to row. */
void fn_to_columns(const fn_slice_grid *, void *matrix, int64_t pitch);
void fn_from_columns(const fn_slice_grid *, const void *matrix, int64_t pitch);
