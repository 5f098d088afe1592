/* The flat kernel for layer and RMS norm of short rows. kernels/flat.h has its contract. */
#pragma once

#include "../../kernels/flat_steps.h"
#include "kernel_moments.h"

void F64_KERNEL(normalize_short_rows)(const fn_flat_norm *, const float *x, float *y, int count);

/* Normalizes up to LANES rows, each in one lane. */
void KERNEL(normalize_short_rows)(const fn_flat_norm *f, const float *x, float *y, int count) {
    const int64_t width = f->width;
    _Alignas(64) real matrix[COLUMN_LENGTH * LANES];
    real centre[LANES], rest[LANES], var[LANES], rstd[LANES];
    bool needs_f64[LANES] = {false};
    const fn_short_slices s = {.moments = f->moments == FN_DEVIATIONS ? FN_DEVIATIONS : FN_SQUARES,
                               .variance_factor = 1 / (double)width,
                               .eps = f->eps,
                               .length = width,
                               .count = LANES,
                               .pitch = LANES,
                               .x = matrix,
                               .y = matrix,
                               .centre = centre,
                               .rest = rest,
                               .var = var,
                               .rstd = rstd,
                               .needs_f64 = needs_f64,
                               .prefetched_y = (address)y};
    rows_to_columns(matrix, LANES, x, count, width);
    measure_slices(&s);
    const standardizer by = standardizer_of(&s, 0);
    for (int64_t i = 0; i < width; i++)
        store_lanes(matrix, i * LANES,
                    vfma(standardized(&s, i * LANES, by), splat(f->weight ? f->weight[i] : 1),
                         splat(f->bias ? f->bias[i] : -0.0f)));
    for (int row = 0; row < count; row++) {
        if (REAL_BITS == 32 && needs_f64[row])
            F64_KERNEL(normalize_short_rows)(f, x + row * width, y + row * width, 1);
        else
            column_to_row(y + row * width, matrix + row, LANES, width);
    }
}

#if REAL_BITS == 32
void KERNEL(flat_short_norm)(const fn_flat_norm *f) {
    float buffer[COLUMN_LENGTH * LANES + FN_PADDING];
    for (int64_t first = 0; first < f->rows; first += LANES) {
        const int count = (int)at_most(f->rows - first, LANES);
        const int64_t start = first * f->width;
        float *y = f->quantized ? buffer : f->y + start;
        KERNEL(normalize_short_rows)(f, flat_input(f, first, count), y, count);
        if (f->quantized) quantize_flat(f->quantized, start, y, count * f->width);
    }
}
#endif
