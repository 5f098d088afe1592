/* Softmax over the columns of a tile. The inputs are first copied into scratch in memory order, so
 * that the walks down the columns stay in the cache. */
#pragma once

#include "kernel_steps.h"

/* The rows of a tile may lie pages apart, which processors do not foresee. */
INLINE void prefetch_later_row(const fn_matrix *m, int64_t row, int64_t width) {
    enum { ROWS_AHEAD = 8, FAR_BYTES = 1024 };
    for (int64_t at = 0; m->stride > FAR_BYTES && at < (width + LANES_512) * (int64_t)sizeof(real);
         at += 64)
        prefetch_l2(row_of(m, row + ROWS_AHEAD) + at);
}

INLINE vec in_column(const fn_softmax_tile *t, const char *matrix, int64_t row, int64_t at) {
    return load_at(REAL_TYPE, scratch_row(t, matrix, row), at, LANES);
}

INLINE vec column_maximum(const fn_softmax_tile *t, const char *x, int64_t at) {
    vec maximum = splat(LOWEST);
    for (int64_t row = 0; row < t->rows; row++) maximum = vmax(in_column(t, x, row, at), maximum);
    return maximum;
}

/* The sum of a, or of a * b * gain, by Kahan summation over subtotals of a few rows. */
INLINE vec column_sum(const fn_softmax_tile *t, const char *a, const char *b, vec gain,
                      int64_t at) {
    enum { SUBTOTAL_ROWS = 6 };
    vec total = {0};
    vec compensation = {0};
    for (int64_t row = 0; row < t->rows;) {
        vec subtotal = {0};
        for (const int64_t end = at_most(row + SUBTOTAL_ROWS, t->rows); row < end; row++)
            subtotal += in_column(t, a, row, at) * (b ? in_column(t, b, row, at) * gain : splat(1));
        add_compensated(&total, &compensation, subtotal);
    }
    return total;
}

/* Returns a measurement of some columns. It is read from `sums` in place of `measured` if the
 * kernel only stores, and written there if it only measures. */
INLINE vec exchange_sums(const fn_softmax_tile *t, int which, int64_t at, vec measured) {
    if (t->measures && t->stores) return measured;
    const int count = (int)at_most(t->width - at, LANES);
    if (t->stores) return load_any(FASTNORM_F64, (const char *)sums_of(t, which, at), count);
    for (int k = 0; k < count; k++) *sums_of(t, which, at + k) = measured[k];
    return measured;
}

INLINE softmax_row row_of_columns(const fn_softmax_tile *t, int64_t row) {
    const address e = scratch_row(t, t->exponentials, row);
    const address selected = scratch_row(t, t->selected, row);
    return (softmax_row){stores_from_x(&t->softmax) ? selected : e, selected, e,
                         row_of(&t->y, row)};
}

INLINE void exponentiate_columns(const softmax_row *r, const softmax_coefficients *c, int64_t at,
                                 int vectors, int count) {
    vec e[UNROLLED];
    (void)count;
    exponentiate_vectors(r, c, e, at, vectors);
}

/* Sets each column's gain and its sum of dy. Returns whether any column is spoiled. */
INLINE bool sum_columns(const fn_softmax_tile *t, real *gains, real *of_dy) {
    const vec none = {0};
    mask spoiled = {0};
    for (int64_t at = 0; at < t->width; at += LANES) {
        const vec total = t->measures ? column_sum(t, t->exponentials, NULL, none, at) : none;
        const vec gain = gain_for(&t->softmax, exchange_sums(t, FN_SOFTMAX_TOTAL, at, total));
        vec sum = none;
        if (t->measures && t->softmax.backward)
            sum =
                column_sum(t, t->selected, t->softmax.logarithm ? NULL : t->exponentials, gain, at);
        sum = exchange_sums(t, FN_SOFTMAX_OF_DY, at, sum);
        vstore(gains + at, gain);
        vstore(of_dy + at, sum);
        spoiled |= ~is_finite(gain + sum);
    }
    return any(spoiled);
}

INLINE void softmax_of_columns(const fn_softmax_tile *t, split_scale scale) {
    real *const maxima = (real *)t->coefficients;
    real *const gains = (real *)(t->coefficients + t->pitch);
    real *const of_dy = (real *)(t->coefficients + 2 * t->pitch);
    const softmax_coefficients c = {false, scale, maxima, gains, of_dy};
    for (int64_t row = 0; row < t->rows; row++) {
        softmax_row r = {row_of(&t->x, row), row_of(&t->dy, row),
                         scratch_row(t, t->exponentials, row), 0};
        prefetch_later_row(&t->x, row, t->width);
        prefetch_later_row(&t->dy, row, t->width);
        select_inputs(t, scale.sign, &r, row_of(&t->where, row), t->width, row);
    }
    for (int64_t at = 0; at < t->width; at += LANES) {
        const char *x = (const char *)row_of_columns(t, 0).x;
        const vec maximum = t->measures ? column_maximum(t, x, at) : splat(0);
        vstore(maxima + at, exchange_sums(t, FN_SOFTMAX_MAXIMUM, at, maximum) * scale.before);
    }
    for (int64_t row = 0; (t->measures || !stores_from_x(&t->softmax)) && row < t->rows; row++) {
        const softmax_row r = row_of_columns(t, row);
        ALONG_ROW(0, (t->width + LANES - 1) & -LANES, 0, UNROLLED, exponentiate_columns, &r, &c);
    }
    const bool any_spoiled = sum_columns(t, gains, of_dy);
    for (int64_t row = 0; t->stores && row < t->rows; row++) {
        const softmax_row r = row_of_columns(t, row);
        prefetch_later_row(&t->y, row, t->width);
        store_softmax_row(&t->softmax, &r, &c, t->width);
        if (t->where.data && any_spoiled) restore_masked(t, row);
    }
}
