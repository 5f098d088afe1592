/* The one way in which a slice that float32 cannot handle is retried in float64.
 *
 * A float32 kernel checks its own sums and coefficients. For each slice that overflows, underflows
 * or holds NaN, it sets a bool in an array of flags, and it returns whether it set any. The driver
 * then runs the float64 kernel, and only the flagged slices take its results. So one slice never
 * changes the bits of its neighbours.
 *
 * Float64 has no wider type to turn to. A slice that leaves its range is multiplied by a power of
 * two instead, and takes the float64 kernel again: see kernels/rescaling.h. */
#pragma once

#include "../kernels/table.h"

typedef struct {
    int64_t first, end;
} fn_range;

/* Moves `run` to the next run of flags that equal `value`. Returns false if there is none. */
bool fn_next_flag_run(fn_range *run, const bool *flags, int64_t count, bool value);

/* A loop over the slices to retry, for `true`, or over the others, a run at a time. */
#define FN_EACH_RUN(run, flags, count, value)                                                      \
    for (fn_range run = {0, 0}; fn_next_flag_run(&run, flags, count, value);)

/* Copies the flagged columns from one matrix to another of the same type and stride. */
void fn_take_retried(fn_matrix to, const void *retried, int64_t rows, const bool *flags,
                     int64_t columns);

static inline void fn_take_retried_doubles(double *to, const double *retried, const bool *flags,
                                           int64_t count) {
    fn_take_retried((fn_matrix){(char *)to, 0, FASTNORM_F64, NULL}, retried, 1, flags, count);
}

/* Finds the power of two that rescales each row, or each column, of a float64 matrix. `factors` and
 * `spare` are scratch arrays with padding. */
void fn_find_rescaling(const fn_kernels *f64, fn_matrix, bool by_row, int64_t rows, int64_t width,
                       double eps, double *factors, double *spare);
