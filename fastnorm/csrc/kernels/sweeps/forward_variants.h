/* Compiles the variants of the forward sweep, and chooses among them. An overlapping sweep both
 * sums and stores. The others do one or the other, for the first and last groups of rows and for
 * the cases that have no overlapping sweep. */
#pragma once

#include "forward.h"

#define FORWARD_SWEEPS(name, ...) SWEEPS(name, forward_state, sweep_rows, __VA_ARGS__)
#define SUMS .sums = true
#define STORES .stores = true, .parameter_type = REAL_TYPE
SWEEPS(sample, forward_state, sample_rows, .moments = FN_DEVIATIONS);
SWEEPS(add, forward_state, add_rows, .adds = true);
#define OVERLAPPING_FORWARD(name, ...)                                                             \
    OVERLAPPING(name, forward_state, sweep_rows, .parameter_type = REAL_TYPE, __VA_ARGS__)
OVERLAPPING_FORWARD(overlap_deviations, .moments = FN_DEVIATIONS);
OVERLAPPING_FORWARD(overlap_squares, .moments = FN_SQUARES);
OVERLAPPING_FORWARD(overlap_added_deviations, .moments = FN_DEVIATIONS, .adds = true);
OVERLAPPING_FORWARD(overlap_added_squares, .moments = FN_SQUARES, .adds = true);
FORWARD_SWEEPS(sum_deviations, .moments = FN_DEVIATIONS, SUMS);
FORWARD_SWEEPS(sum_squares, .moments = FN_SQUARES, SUMS);
FORWARD_SWEEPS(sum_magnitudes, .moments = FN_MAGNITUDES, SUMS);
FORWARD_SWEEPS(store_centred, .moments = FN_DEVIATIONS, STORES);
FORWARD_SWEEPS(store_scaled, .moments = FN_SQUARES, STORES);
FORWARD_SWEEPS(store_activated, .moments = FN_DEVIATIONS, STORES, .activated = true);

typedef void forward_sweep(forward_state *, int first, int end);

/* NULL if these rows must be summed and stored in separate loops. */
INLINE forward_sweep *overlapping_sweep(row_variant v, const fn_rows *r) {
    if (!r->y.data || r->activation || v.moments == FN_MAGNITUDES) return NULL;
    return (is_centred(v) ? overlap_deviations : overlap_squares)[r->x.type];
}

/* Whether the rows are of a half type and any has a centre other than 0. The overlapping sweep
 * cannot store such a group: see is_uncentred_half. */
INLINE bool needs_centres(row_variant v, const forward_state *f, int count) {
    for (int i = 0; is_centred(v) && f->rows->x.type != REAL_TYPE && i < count; i++)
        if (f->centre[i] != 0) return true;
    return false;
}

INLINE forward_sweep *summing_sweep(row_variant v, const fn_rows *r) {
    return (is_centred(v)             ? sum_deviations
            : v.moments == FN_SQUARES ? sum_squares
                                      : sum_magnitudes)[r->x.type];
}

/* Only the centred form is compiled with an activation. Other rows use it with a centre of 0. */
INLINE forward_sweep *storing_sweep(row_variant v, const fn_rows *r) {
    if (r->activation) return store_activated[r->x.type];
    return (is_centred(v) ? store_centred : store_scaled)[r->x.type];
}

/* Whether any element differs from `value`. Where a sum of squares is 0, this tells a constant row
 * from one whose squares underflowed. */
INLINE bool differs_from(fastnorm_type type, address x, int64_t width, real value) {
    const row_variant v = {.type = type, .moments = FN_DEVIATIONS};
    mask differs = {0};
    int column = 0;
    for (; column + LANES <= width; column += LANES)
        differs |= deviation(v, x, splat(value), column, LANES) != 0;
    if (column < width) differs |= deviation(v, x, splat(value), column, width & (LANES - 1)) != 0;
    return any(differs);
}
