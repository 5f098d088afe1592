/* Helpers for kernels that keep some lanes of each vector, and store those side by side. */
#pragma once

#include "load_store.h"

/* Here a set of lanes is a number with a bit for each. */
INLINE unsigned lanes_less(vec a, vec b) { return BY_PRECISION(less_32, less_64)(a, b); }
INLINE unsigned lanes_at_most(vec a, vec b) { return BY_PRECISION(at_most_32, at_most_64)(a, b); }
INLINE unsigned lanes_up_to(int count) { return (1u << count) - 1; }

/* Returns the place after the last value that it has appended. */
INLINE real *append(real *to, vec a, unsigned lanes) {
    BY_PRECISION(store_selected_32, store_selected_64)(to, a, lanes);
    return to + count_bits(lanes);
}

/* Calls `step` on each vector of `total` elements, with a constant count for the whole ones. */
#define ALONG_RUN(total, step, ...)                                                                \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        _Pragma("GCC unroll 2") for (; at + LANES <= (total); at += LANES)                         \
            step(__VA_ARGS__, at, LANES);                                                          \
        if (at < (total)) step(__VA_ARGS__, at, (int)((total) & (LANES - 1)));                     \
    } while (0)
