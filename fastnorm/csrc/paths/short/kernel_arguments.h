/* The contract of the short-slice kernels. Each slice has a lane of its own, so nothing is joined
 * across a vector, and a slice costs no more than its elements. */
#pragma once

#include "../../kernels/table.h"

struct fn_short_slices {
    fn_operation moments; /* FN_DEVIATIONS, FN_SQUARES or FN_MAGNITUDES */
    int32_t activation;
    double negative_slope;
    bool is_vector_norm; /* results must keep their digits however small they are */
    double share, eps;   /* as in fn_rows */
    /* Matrices of reals in scratch: a row for each position, `pitch` apart, and a column for each
     * slice. The parameters are optional. A backward kernel leaves in x and dy the terms of dweight
     * and dbias. */
    int64_t length, count, pitch;
    void *x, *dy, *y;
    const void *weight, *bias;
    /* A real for each slice, in scratch. The mean is centre + rest. */
    void *centre, *rest, *var, *rstd;
    const void *factors; /* optional, likewise: x has been multiplied by them, and eps has not */
    /* A real for each slice. Narrow kernels make it NaN where float32 does not serve. */
    void *needs_f64;
    /* Addresses from which as many elements as a matrix has are fetched meanwhile, each of
     * `prefetched_bytes`: this block's y, and the next one's x and dy. */
    uintptr_t prefetched_y, prefetched_x, prefetched_dy;
    int64_t prefetched_bytes;
};
