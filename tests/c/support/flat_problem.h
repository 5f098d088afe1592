/* The flat functions behind one signature, on arrays that each touch a guard page. */
#pragma once

#include "problem.h"

typedef enum { FLAT_LAYER, FLAT_RMS, FLAT_ADD, FLAT_INT8, FLAT_SOFTMAX, FLAT_KINDS } flat_kind;

typedef struct {
    flat_kind kind;
    int64_t rows, width, block;
    double eps, scale;
    float *x, *residual, *weight, *bias, *y, *sum, *scales;
    int8_t *q;
} flat_problem;

/* x and the residual are uniform within offset +- spread. The results start as garbage. */
flat_problem make_flat_problem(flat_kind, int64_t rows, int64_t width, int64_t block, double offset,
                               double spread, placement);

fastnorm_status run_flat(const flat_problem *);
/* The general function that does the same. Several rows take none of its shortcuts. */
fastnorm_status run_general(const flat_problem *);

/* Of all results. It first gives every NaN among them the same bits. */
uint64_t digest_flat(const flat_problem *);
