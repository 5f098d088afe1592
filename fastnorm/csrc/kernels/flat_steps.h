/* What the flat kernels share. flat.h has their contract. */
#pragma once

#include "flat.h"
#include "quantize.h"

/* Names the float64 kernel of the same instruction set. */
#define F64_KERNEL(name) PREFIXED(F64_TABLE, name)

/* The rows that are transposed into columns are shorter than this. */
enum { COLUMN_LENGTH = 32 };

/* Makes each of `rows` dense rows a column of a matrix. The other columns are set to 0. */
INLINE void rows_to_columns(real *matrix, int pitch, const float *x, int rows, int64_t width) {
    FN_ASSERT(width < COLUMN_LENGTH && rows <= pitch);
    int64_t at = 0;
    do vstore(matrix + at, splat(0));
    while ((at += LANES) < width * pitch);
    for (int row = 0; row < rows; row++)
        for (int64_t i = 0; i < width; i++) matrix[i * pitch + row] = x[row * width + i];
}

INLINE void column_to_row(float *y, const real *column, int pitch, int64_t width) {
    for (int64_t i = 0; i < width; i++) y[i] = (float)column[i * pitch];
}

#if REAL_BITS == 32
INLINE void add_flat_vectors(const float *x, const float *residual, float *sum, int64_t at,
                             int vectors, int count) {
    vec sums[UNROLLED];
    EACH_OF(vectors, k)
        sums[k] = load_at(REAL_TYPE, (address)x, at + k * LANES, count) +
                  load_at(REAL_TYPE, (address)residual, at + k * LANES, count);
    store_results(REAL_TYPE, (address)sum, at, sums, vectors, count);
}

/* Returns the rows to normalize, from row `first` on, after adding any residual to them. */
INLINE const float *flat_input(const fn_flat_norm *f, int64_t first, int rows) {
    const int64_t start = first * f->width;
    const float *x = f->x + start;
    if (!f->residual) return x;
    const float *residual = f->residual + start;
    float *sum = f->sum + start;
    const int64_t elements = rows * f->width;
    ALONG_ROW(0, elements, 0, UNROLLED, add_flat_vectors, x, residual, sum);
    return sum;
}

/* Quantizes `elements` results, which are whole runs and start at this element of the array. */
NOINLINE void quantize_flat(const fn_quantized_runs *to, int64_t start, const float *y,
                            int64_t elements) {
    quantize_runs((fn_quantized_runs){.y = y,
                                      .q = to->q + start,
                                      .scales = to->scales + start / to->block,
                                      .runs = elements / to->block,
                                      .block = to->block,
                                      .fixed_scale = to->fixed_scale});
}
#endif
