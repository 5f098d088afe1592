/* The table of the quantile kernels, and the interpolation between two values. */
#pragma once

#include "../../kernels/elementary.h"
#include "kernel_network.h"
#include "kernel_select.h"

INLINE vec halfway(vec a, vec b) {
    return vselect(is_finite(a + b), (a + b) * 0.5f, a * 0.5f + b * 0.5f);
}

static void interpolate(double *lower, const double *upper, const double *weights, int64_t count) {
    for (int64_t i = 0; REAL_BITS == 64 && i < count; i += LANES) {
        const vec a = vload((const real *)lower + i);
        const vec b = vload((const real *)upper + i);
        const vec result =
            weights ? between(a, b, vload((const real *)weights + i)) : halfway(a, b);
        /* Which of 0 and -0 holds a rank depends on the method. Adding 0 makes both the same. */
        vstore((real *)lower + i, vselect(a == b, a, result) + 0);
    }
}

const fn_quantile_kernels KERNEL(quantiles) = {collect,      filter,       drop_ends,
                                               select_ranks, sort_columns, interpolate};
