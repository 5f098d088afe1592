/* The contract of the flat kernels, which take dense rows of float32.
 *
 * They are made of the steps of the row, short and softmax kernels, and give the same bits. But
 * they need no driver: their scratch is a few kilobytes of stack at any width, and a float32 kernel
 * itself calls the float64 one for a row that needs a retry. */
#pragma once

#include "table.h"

/* A layer or RMS norm. A result may be an input. */
typedef struct {
    fn_operation moments; /* FN_DEVIATIONS or FN_SQUARES */
    int64_t rows, width;
    double eps;
    const float *x, *weight, *bias; /* the parameters are optional */
    float *y;
    /* Optional. x + residual is stored in `sum`, and takes the place of x. */
    const float *residual;
    float *sum;
    /* Optional, in place of y. It says where the first row goes. */
    const fn_quantized_runs *quantized;
} fn_flat_norm;

typedef void fn_flat_norm_kernel(const fn_flat_norm *);

typedef struct {
    int64_t rows, width;
    double scale;
    const float *x;
    float *y;
    bool by_row;   /* otherwise the rows are short, and are transposed into columns */
    int64_t piece; /* a longer row is measured in pieces of this length, whose sums are merged */
} fn_flat_softmax;

typedef void fn_flat_softmax_kernel(const fn_flat_softmax *);
