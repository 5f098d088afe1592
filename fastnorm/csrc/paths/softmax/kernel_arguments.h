/* The contract of the softmax kernel. */
#pragma once

#include "../../kernels/rows/arguments.h"

/* What is measured of a slice, or of a piece of one. With u = sign(scale) * x, these are the
 * maximum of u, and a fixed multiple of the sum of exp(|scale| * (u - maximum)). A backward pass
 * adds the mean of dy under the softmax, or for the logarithm its plain sum. */
enum { FN_SOFTMAX_MAXIMUM, FN_SOFTMAX_TOTAL, FN_SOFTMAX_OF_DY, FN_SOFTMAX_SUMS };

enum { FN_SOFTMAX_PADDING = 32 };

struct fn_softmax_tile {
    fn_softmax softmax;
    bool by_row; /* the slices are rows, and otherwise columns */
    int64_t rows, width;
    fn_matrix x, dy, y; /* of reals. y may be an input. */
    fn_matrix where;    /* optional bools */
    /* With `where` and `by_row`: for each row, the one run of true bools, if it has no others. */
    const fn_true_run *true_runs;
    /* A kernel that only measures writes `sums`, and one that only stores reads them. They are
     * FN_SOFTMAX_SUMS arrays that lie `sums_pitch` apart, with a value for each slice. */
    bool measures, stores;
    double *sums;
    int64_t sums_pitch;
    /* Two matrices of reals, whose rows are `pitch` bytes apart and padded to FN_SOFTMAX_PADDING.
     * The second is only for the logarithm or a backward pass. For columns they have all rows, and
     * `coefficients` has FN_SOFTMAX_SUMS more. Otherwise they have fn_group_rows(pitch). */
    char *exponentials, *selected, *coefficients;
    int64_t pitch;
};
