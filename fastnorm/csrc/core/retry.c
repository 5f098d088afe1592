/* Walks the flags of the slices that are retried, and takes over their results. */
#include "retry.h"

#include <string.h>

#include "../kernels/rescaling.h"

bool fn_next_flag_run(fn_range *run, const bool *flags, int64_t count, bool value) {
    const bool *first = memchr(flags + run->end, value, count - run->end);
    if (!first) return false;
    const bool *end = memchr(first, !value, flags + count - first);
    *run = (fn_range){first - flags, end ? end - flags : count};
    return true;
}

void fn_take_retried(fn_matrix to, const void *retried, int64_t rows, const bool *flags,
                     int64_t columns) {
    const int64_t size = fn_type_size(to.type);
    FN_EACH_RUN(run, flags, columns, true)
        for (int64_t row = 0; row < rows; row++) {
            const int64_t offset = row * to.stride + run.first * size;
            memcpy(to.data + offset, (const char *)retried + offset, (run.end - run.first) * size);
        }
}

void fn_find_rescaling(const fn_kernels *f64, fn_matrix x, bool by_row, int64_t rows, int64_t width,
                       double eps, double *factors, double *spare) {
    double *const least = factors;
    double *const most = spare;
    f64->sums(&(fn_tile){.operation = FN_EXTREMES,
                         .by_row = by_row,
                         .rows = rows,
                         .width = width,
                         .x = x,
                         .transform = &FN_NO_TRANSFORM,
                         .first = least,
                         .second = most});
    for (int64_t i = 0; i < (by_row ? rows : width); i++)
        factors[i] = fn_factor_for_values(least[i], most[i], eps);
}
