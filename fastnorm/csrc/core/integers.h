/* Arithmetic on sizes and indices. */
#pragma once

#include <stdint.h>

#define FN_INLINE static inline __attribute__((always_inline))

static inline int64_t fn_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fn_max(int64_t a, int64_t b) { return a > b ? a : b; }
/* The result is at least 1. */
static inline int64_t fn_divide_up(int64_t a, int64_t b) { return a <= b ? 1 : (a + b - 1) / b; }
static inline int64_t fn_round_up(int64_t a, int64_t power_of_two) {
    return (a + power_of_two - 1) & -power_of_two;
}

/* The largest power of two up to `a`. Such a count divides evenly among the usual numbers of
 * threads. */
static inline int64_t fn_round_down_to_power(int64_t a) {
    return (int64_t)1 << (63 - __builtin_clzll(a));
}

/* Takes the lowest digit off a mixed-radix index, as when a flat index becomes one for each axis.
 * Most calls need no division. */
static inline int64_t fn_next_digit(int64_t *index, int64_t radix) {
    if (radix == 1) return 0;
    const int64_t digit = *index < radix ? *index : *index % radix;
    *index = *index < radix ? 0 : *index / radix;
    return digit;
}

/* Cuts `total` into `parts` nearly equal runs, and returns where the index-th starts. */
static inline int64_t fn_split_point(int64_t total, int64_t parts, int64_t index) {
    if (parts == 1) return index * total;
    return total / parts * index + total % parts * index / parts;
}

/* The size of the pieces that cut `extent` most evenly, given that none may exceed `limit`. It is a
 * multiple of `unit` if there is room. */
static inline int64_t fn_even_piece(int64_t extent, int64_t limit, int64_t unit) {
    if (extent <= limit) return extent;
    if (limit < unit) unit = 1;
    return fn_round_up(fn_divide_up(extent, fn_divide_up(extent, limit & -unit)), unit);
}
