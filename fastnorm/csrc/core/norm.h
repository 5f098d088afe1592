/* A norm that takes each slice by its own statistics, as the row and short-slice kernels do. */
#pragma once

#include "view.h"

typedef struct {
    fn_operation moments;
    int32_t activation;
    double negative_slope;
    bool backward, adds_residual;
    bool is_vector_norm; /* divides by the slice's length as a vector, not by a mean */
    double eps;
    const fastnorm_stats *stats; /* optional: written by a forward call, read by a backward one */
} fn_slice_norm;
