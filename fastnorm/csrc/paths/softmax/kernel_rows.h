/* Softmax over the rows of a tile. The rows of a group go through each step together, so that their
 * latencies overlap. */
#pragma once

#include "../../kernels/rows/sums.h"
#include "kernel_steps.h"

typedef struct {
    int64_t first;
    int count;
    softmax_row rows[FN_MOST_GROUP_ROWS];
    int64_t widths[FN_MOST_GROUP_ROWS]; /* after any cut to the mask, rounded up to STEP */
    vec256 lanes[FN_MOST_GROUP_ROWS];
    double sums[FN_SOFTMAX_SUMS][FN_MOST_GROUP_ROWS];
    real gains[FN_MOST_GROUP_ROWS];
} softmax_group;

/* If `where` has a single true run in a row, as under a causal mask, the row is cut down to that.
 */
INLINE void start_softmax_row(const fn_softmax_tile *t, real sign, softmax_group *g, int i) {
    const int64_t row = g->first + i;
    fn_true_run run = t->where.data ? t->true_runs[row] : (fn_true_run){0, t->width};
    const address where = run.first < 0 ? row_of(&t->where, row) : 0;
    if (where) run = (fn_true_run){0, t->width};
    const int64_t skipped = run.first * (int64_t)sizeof(real);
    const int64_t width = run.end - run.first;
    softmax_row r = {row_of(&t->x, row) + skipped, row_of(&t->dy, row) + skipped,
                     scratch_row(t, t->exponentials, i), row_of(&t->y, row) + skipped};
    if (where || sign != 1 || width % STEP) select_inputs(t, sign, &r, where, width, i);
    g->widths[i] = (width + STEP - 1) & -STEP;
    /* Where they fit, the exponentials go straight to y, whose cache misses the arithmetic hides.
     */
    const bool is_plain = t->stores && !t->softmax.logarithm && !t->softmax.backward;
    if (is_plain && run.first + g->widths[i] <= t->width) r.e = r.y;
    g->rows[i] = r;
}

INLINE vec256 row_maximum(address x, int64_t width) {
    vec512 halves[2];
    EACH_IN_512(k) halves[0].part[k] = halves[1].part[k] = splat(LOWEST);
    for (int64_t at = 0; at < width; at = advanced(at, STEP))
        EACH_OF(STEP_VECTORS, j) {
            vec *maximum = &halves[j / VECTORS_IN_512].part[j % VECTORS_IN_512];
            *maximum = vmax(load_at(REAL_TYPE, x, at + j * LANES, LANES), *maximum);
        }
    EACH_IN_512(k) halves[0].part[k] = vmax(halves[0].part[k], halves[1].part[k]);
    return fold(BY_MAX, halves);
}

/* Stores the exponentials of one step, and adds them to a subtotal. */
INLINE void exponentiate_step(const softmax_row *r, const softmax_coefficients *c, vec512 *subtotal,
                              int64_t at) {
    vec e[STEP_VECTORS];
    exponentiate_vectors(r, c, e, at, STEP_VECTORS);
    EACH_IN_512(k) subtotal->part[k] += e[k] + e[VECTORS_IN_512 + k];
}

/* Stores the exponentials, and sums them as a norm sums a row. The arithmetic is slow enough to
 * hide the fetching of y, and of the next group. */
INLINE vec256 exponentiate_row(const fn_softmax_tile *t, split_scale scale, const softmax_group *g,
                               int i) {
    const softmax_row r = g->rows[i];
    const int64_t width = g->widths[i];
    const real maximum = (real)g->sums[FN_SOFTMAX_MAXIMUM][i] * scale.before;
    const softmax_coefficients c = {true, scale, &maximum, NULL, NULL};
    const address next_x = row_of(&t->x, g->first + g->count + i);
    const address next_other =
        t->softmax.backward ? row_of(&t->dy, g->first + g->count + i) : next_x;
    const address next_y = r.e == r.y ? r.y + width * sizeof(real) : r.y;
    compensated_sum total = {0};
    for (int64_t at = 0; at < width;) {
        vec512 subtotal = {0};
        for (const int64_t end = at_most(at + SUBTOTAL_ELEMENTS, width); at < end;
             at = advanced(at, STEP)) {
            prefetch_vectors(REAL_TYPE, next_x, at, STEP_VECTORS);
            if (next_other != next_x) prefetch_vectors(REAL_TYPE, next_other, at, STEP_VECTORS);
            if (next_y) prefetch_vectors(REAL_TYPE, next_y, at, STEP_VECTORS);
            exponentiate_step(&r, &c, &subtotal, at);
        }
        add_lanes(&total, fold(BY_SUM, &subtotal));
    }
    return total.total;
}

/* The sum of dy, or of dy * y. Those are the two sums of a norm's backward pass, with y for z. */
INLINE vec256 sum_dy(const softmax_group *g, int i, bool logarithm) {
    const row_variant v = {FN_SQUARES, REAL_TYPE, REAL_TYPE, REAL_TYPE, .backward = true};
    const row r = {.x = g->rows[i].e,
                   .other = g->rows[i].dy,
                   .weight = {(address)ONES, 0},
                   .gain = splat(g->gains[i])};
    const row_totals totals = sum_along(v, &r, g->widths[i]);
    return logarithm ? totals.plain.total : totals.products.total;
}

INLINE void set_gains(const fn_softmax_tile *t, softmax_group *g) {
    for (int i = 0; i < g->count; i += LANES) {
        vec totals;
        _Pragma("GCC unroll 16") for (int k = 0; k < LANES; k++) totals[k] =
            (real)g->sums[FN_SOFTMAX_TOTAL][at_most(i + k, g->count - 1)];
        vstore(g->gains + i, gain_for(&t->softmax, totals));
    }
}

INLINE void measure_rows(const fn_softmax_tile *t, split_scale scale, softmax_group *g) {
    for (int i = 0; i < g->count; i++) g->lanes[i] = row_maximum(g->rows[i].x, g->widths[i]);
    reduce_rows(BY_MAX, g->sums[FN_SOFTMAX_MAXIMUM], g->lanes, 0, g->count);
    for (int i = 0; i < g->count; i++) g->lanes[i] = exponentiate_row(t, scale, g, i);
    reduce_rows(BY_SUM, g->sums[FN_SOFTMAX_TOTAL], g->lanes, 0, g->count);
    set_gains(t, g);
    for (int i = 0; i < g->count; i++) g->sums[FN_SOFTMAX_OF_DY][i] = 0;
    if (!t->softmax.backward) return;
    for (int i = 0; i < g->count; i++) g->lanes[i] = sum_dy(g, i, t->softmax.logarithm);
    reduce_rows(BY_SUM, g->sums[FN_SOFTMAX_OF_DY], g->lanes, 0, g->count);
}

/* For pieces of longer rows, whose sums have been merged. */
NOINLINE void read_row_sums(const fn_softmax_tile *t, split_scale scale, softmax_group *g) {
    for (int i = 0; i < g->count; i++) {
        for (int k = 0; k < FN_SOFTMAX_SUMS; k++) g->sums[k][i] = *sums_of(t, k, g->first + i);
        if (!stores_from_x(&t->softmax)) exponentiate_row(t, scale, g, i);
    }
    set_gains(t, g);
}

INLINE void fill_vectors(address y, real value, int64_t at, int vectors, int count) {
    EACH_OF(vectors, k) store_reals_at(y, at + k * LANES, splat(value), count);
}

NOINLINE void fill_row(address y, real value, int64_t start, int64_t end) {
    ALONG_ROW(start, end, 0, UNROLLED, fill_vectors, y, value);
}

/* The padding gives what a masked element does, so it is stored too as far as the row goes. */
INLINE void store_group_row(const fn_softmax_tile *t, split_scale scale, const softmax_group *g,
                            int i) {
    const real maximum = (real)g->sums[FN_SOFTMAX_MAXIMUM][i] * scale.before;
    const real gain = g->gains[i];
    const real of_dy = (real)g->sums[FN_SOFTMAX_OF_DY][i];
    const softmax_coefficients c = {true, scale, &maximum, &gain, &of_dy};
    const softmax_row r = g->rows[i];
    const address y = row_of(&t->y, g->first + i);
    const int64_t start = (int64_t)((r.y - y) / sizeof(real));
    const int64_t end = at_most(start + g->widths[i], t->width);
    store_softmax_row(&t->softmax, &r, &c, end - start);
    if (!t->where.data) return;
    if (start) fill_row(y, masked_result(&t->softmax), 0, start);
    if (end < t->width) fill_row(y, masked_result(&t->softmax), end, t->width);
    if (UNLIKELY(!isfinite(gain + of_dy))) restore_masked(t, g->first + i);
}

INLINE void softmax_of_rows(const fn_softmax_tile *t, split_scale scale) {
    const int most_rows = fn_group_rows(t->pitch);
    softmax_group g;
    for (g.first = 0; g.first < t->rows; g.first += most_rows) {
        g.count = (int)at_most(t->rows - g.first, most_rows);
        for (int i = 0; i < g.count; i++) start_softmax_row(t, scale.sign, &g, i);
        if (t->measures)
            measure_rows(t, scale, &g);
        else
            read_row_sums(t, scale, &g);
        for (int i = 0; t->stores && i < g.count; i++) store_group_row(t, scale, &g, i);
        for (int i = 0; !t->stores && i < g.count; i++)
            for (int k = 0; k < FN_SOFTMAX_SUMS; k++) *sums_of(t, k, g.first + i) = g.sums[k][i];
    }
}
