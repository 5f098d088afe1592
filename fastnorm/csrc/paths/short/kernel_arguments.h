/* The contract of the kernels for short slices. */
#pragma once

#include "../../kernels/table.h"

struct fn_short_slices {
    fn_operation moments; /* FN_DEVIATIONS, FN_SQUARES, FN_MAGNITUDES or FN_EXTREMES */
    fn_transform transform;
    bool is_vector_norm;         /* its results must keep their digits however small they are */
    double variance_factor, eps; /* as in fn_rows */
    /* Matrices of reals in scratch, with `length` rows that are `pitch` elements apart, and a
     * column for each of `count` slices. The parameters are optional. A backward kernel leaves the
     * terms of dweight in x, and those of dbias in dy. Without y, `short_measure` takes no roots.
     */
    int64_t length, count, pitch;
    void *x, *dy, *y;
    const void *weight, *bias;
    /* A forward call without an activation may have the caller's own arrays, if `count` is a
     * multiple of 16. The parameters may then have another pitch. */
    int64_t parameter_pitch;
    /* A real for each slice, in scratch. The mean is centre + rest. With FN_EXTREMES, rstd and
     * rest hold the transform's two parameters. */
    void *centre, *rest, *var, *rstd;
    const void *factors; /* optional, likewise: x has been rescaled by them, and eps has not */
    bool *needs_f64;     /* a flag for each slice, which float32 kernels only ever set */
    /* The kernels prefetch this block's y, and the next block's x and dy. From each address they
     * take as many elements of `prefetched_bytes` as a matrix has. */
    uintptr_t prefetched_y, prefetched_x, prefetched_dy;
    int64_t prefetched_bytes;
};
