/* The kernel that reduces a tile, along its rows or down its columns.
 *
 * Both directions use blocked Kahan summation. A run of four vectors is summed plainly, up to four
 * runs make a subtotal, and the subtotals go into a total by Kahan summation. So the error does not
 * grow with the length, and the order of additions follows from the tile's shape alone.
 *
 * Along a row, the vectors of a run are 512 bits apart, and the lanes are reduced at the end (see
 * lanes.h). Down columns, they come from four consecutive rows, and each lane is a column's sum.
 * The common sums along rows go to the plane kernels instead. */
#pragma once

#include "../../kernels/lanes.h"
#include "kernel_summary.h"
#include "kernel_variants.h"

enum {
    RUNS_PER_SUBTOTAL = 4, /* [bits] */
    MAX_SIDE_BY_SIDE = 4,
    STRIP_VECTORS = FN_PAGE_BYTES / VECTOR_BYTES
};

/* [bits] The rows in a subtotal down columns. They must fit in the L1 cache together with the rows
 * of the next subtotal, which are prefetched meanwhile. */
INLINE int rows_per_subtotal(variant v) { return (fn_type_size(v.type) == 2 ? 4 : 2) * UNROLLED; }

typedef struct {
    vec first, second, count;
    /* The OR of all deviations' bits. For extremes it marks the lanes that met a NaN, and for
     * gradients those that met a huge dy. */
    mask seen;
} partial;

/* Kahan sums. */
typedef struct {
    partial value;
    vec first_compensation, second_compensation, count_compensation;
} total;

INLINE bool has_first(variant v) {
    return v.operation != FN_SQUARES && v.operation != FN_MAGNITUDES;
}
INLINE bool has_second(variant v) { return v.operation != FN_TOTALS; }
INLINE bool has_count(variant v) {
    return v.operation == FN_DEVIATIONS_OMIT_NAN || v.operation == FN_WEIGHTED;
}
INLINE bool has_squares(variant v) {
    return v.operation == FN_DEVIATIONS || has_count(v) || v.operation == FN_SQUARES;
}

/* Sums start at -0, because adding it changes nothing and so the compiler drops that addition. */
INLINE partial identity(variant v) {
    if (v.operation != FN_EXTREMES) return (partial){splat(-0.0), splat(-0.0), splat(-0.0), {0}};
    return (partial){.first = splat(INFINITY), .second = splat(-INFINITY)};
}

/* Adds the `live` lanes of one vector to `s`. For a gradient, g is the gradient with respect to the
 * activation's input. For a weighted sum, it is the weight. */
INLINE partial add_vector(variant v, const operands *o, partial s, terms t, vec x, vec g,
                          mask live) {
    vec d = zero_unless(live, x - t.centre);
    if (v.operation == FN_TOTALS) {
        s.first += x;
    } else if (v.operation == FN_TERM_TOTALS) {
        s.first += zero_unless(live, g * vfma(d, t.scale2, t.shift2));
        s.second += g;
    } else if (v.operation == FN_MAGNITUDES) {
        s.second += vabs(x);
    } else if (v.operation == FN_SQUARES) {
        s.second = vfma(x, x, s.second);
        s.seen |= (mask)x;
    } else if (v.operation == FN_DEVIATIONS) {
        s.first += d;
        s.second = vfma(d, d, s.second);
        s.seen |= (mask)d;
    } else if (v.operation == FN_DEVIATIONS_OMIT_NAN) {
        d = zero_unless(x == x, d);
        s.count += zero_unless(live & (x == x), splat(1));
        s.first += d;
        s.second = vfma(d, d, s.second);
        s.seen |= (mask)d;
    } else if (v.operation == FN_WEIGHTED) {
        const vec weight = o->transform.omit_nan ? zero_unless(x == x, g) : g;
        d = zero_unless(weight != 0, d);
        s.first = vfma(weight, d, s.first);
        s.second = vfma(weight * d, d, s.second);
        s.count += weight;
        s.seen |= (mask)d;
    } else if (v.operation == FN_EXTREMES) {
        const vec value = vselect(v.weighted ? g != 0 : live, x, splat(NAN));
        s.first = vmin(value, s.first);
        s.second = vmax(value, s.second);
        s.seen |= v.weighted ? (x != x) & (g != 0) : x != x;
    } else {
        if (v.elementwise && REAL_BITS == 32) s.seen |= live & (vabs(g) >= FN_HUGE_DY);
        if (v.elementwise) g *= t.weight;
        s.first += zero_unless(live, g);
        s.second = vselect(live, vfma(g, vfma(d, t.scale2, t.shift2), s.second), s.second);
    }
    return s;
}

INLINE partial combine(variant v, partial a, partial b) {
    if (v.operation == FN_EXTREMES)
        return (partial){vmin(a.first, b.first), vmax(a.second, b.second), a.count,
                         a.seen | b.seen};
    return (partial){a.first + b.first, a.second + b.second, a.count + b.count, a.seen | b.seen};
}

/* Adds `length` vectors in the direction of the sum, and moves the cursor past them. It does so for
 * `side_by_side` adjacent vectors at once, each with its own sum in `s`. `fixed` has their
 * coefficients. */
INLINE void add_run(variant v, const operands *o, partial *s, int side_by_side, const terms *fixed,
                    cursor *c, int length, int count) {
    const bool along = v.by_row;
    terms t[UNROLLED];
    address y[UNROLLED];
    vec x[UNROLLED], weights[UNROLLED], d[UNROLLED], g[UNROLLED];
    EACH_OF(length, i) {
        EACH_OF(side_by_side, k) {
            const int offset = (along ? i * LANES_512 : 0) + k * LANES;
            t[i] = v.operation == FN_TERM_TOTALS ? coefficients_at(v, *c, offset) : fixed[k];
            t[i] = with_parameters(v, o, t[i], *c, offset, count);
            x[i] = load_at(v.type, c->x, offset, count);
            d[i] = x[i] - t[i].centre;
            weights[i] = v.weighted ? load_at(REAL_TYPE, c->frequencies, offset, count) : x[i];
            g[i] = fn_reads_dy(v.operation) ? load_at(v.type, c->dy, offset, count) : weights[i];
            y[i] = c->y + offset * sizeof(real);
            if (!v.transformed) s[k] = add_vector(v, o, s[k], t[i], x[i], g[i], first_lanes(count));
        }
        if (!along) *c = advance_cursor(v, o, *c, 1, 0);
    }
    /* With a transform, side_by_side is 1, and the run's derivatives are computed together. */
    activation_gradient(v, o, t, d, g, length);
    if (may_save_activation_gradient(v) && o->tile.saves_activation_gradient)
        EACH_OF(length, i) store_float(REAL_TYPE, (char *)y[i], g[i], count);
    if (v.transformed)
        EACH_OF(length, i)
            s[0] = add_vector(v, o, s[0], t[i], x[i], g[i],
                              v.weighted ? weights[i] != 0 : first_lanes(count));
    if (along) *c = advance_cursor(v, o, *c, 0, length * LANES_512);
}

/* Prefetches along a row. Hardware prefetchers stop at the end of a page, which costs time once the
 * data is out of cache. */
INLINE void prefetch_run(variant v, const operands *o, cursor c) {
    if (!v.by_row || o->tile.cache_policy == FN_NO_PREFETCH) return;
    UNROLL for (int i = 0; i < UNROLLED * LANES_512 * fn_type_size(v.type); i += 64)
        prefetch_inputs_l2(v, c, FN_PAGE_BYTES + i);
    if (may_save_activation_gradient(v) && o->tile.saves_activation_gradient)
        EACH_CACHE_LINE(UNROLLED * 64, i) prefetch_l1(c.y + FN_PREFETCH_BYTES + i);
}

INLINE void sum_runs(variant v, const operands *o, partial *subtotals, int side_by_side,
                     const terms *fixed, cursor *c, int64_t runs, int count) {
    EACH_OF(side_by_side, k) subtotals[k] = identity(v);
    do {
        partial s[MAX_SIDE_BY_SIDE];
        EACH_OF(side_by_side, k) s[k] = identity(v);
        prefetch_run(v, o, *c);
        add_run(v, o, s, side_by_side, fixed, c, UNROLLED, count);
        EACH_OF(side_by_side, k) subtotals[k] = combine(v, subtotals[k], s[k]);
    } while (--runs);
}

INLINE void add_partial(variant v, total *t, partial subtotal) {
    if (v.operation == FN_EXTREMES) {
        t->value = combine(v, t->value, subtotal);
        return;
    }
    if (has_first(v)) add_compensated(&t->value.first, &t->first_compensation, subtotal.first);
    if (has_second(v)) add_compensated(&t->value.second, &t->second_compensation, subtotal.second);
    if (v.operation == FN_DEVIATIONS_OMIT_NAN) t->value.count += subtotal.count;
    if (v.operation == FN_WEIGHTED)
        add_compensated(&t->value.count, &t->count_compensation, subtotal.count);
    if (has_squares(v) || v.elementwise) t->value.seen |= subtotal.seen;
}

/* Applies `seen`: squares that all underflowed do not sum to 0, a NaN reaches the extremes, and a
 * huge dy spoils its sum. */
INLINE partial finalize_sums(variant v, const operands *o, partial s) {
    if (has_squares(v)) s.second = mark_nonzero(s.second, (vec)s.seen != 0);
    if (v.elementwise && o->has_parameters) s.first = (vec)((mask)s.first | s.seen);
    if (v.operation == FN_EXTREMES && !o->transform.omit_nan) {
        s.first = (vec)((mask)s.first | s.seen);
        s.second = (vec)((mask)s.second | s.seen);
    }
    return s;
}

/* ---- Along rows ------------------------------------------------------------------------------ */

/* Sums `side_by_side` of the vectors in each 512-bit block of a row, starting `first` elements into
 * the block. */
INLINE void sum_row(variant v, const operands *o, partial *sums, int side_by_side, cursor c,
                    int first) {
    const uint64_t width = o->tile.width;
    terms fixed[VECTORS_IN_512];
    total totals[VECTORS_IN_512];
    EACH_OF(side_by_side, k) {
        fixed[k] = coefficients_at(v, c, 0);
        totals[k] = (total){.value = sums[k] = identity(v)};
    }
    c = advance_cursor(v, o, c, 0, first);
    int64_t runs = width / (UNROLLED * LANES_512);
    for (; runs > RUNS_PER_SUBTOTAL; runs -= RUNS_PER_SUBTOTAL) {
        sum_runs(v, o, sums, side_by_side, fixed, &c, RUNS_PER_SUBTOTAL, LANES);
        EACH_OF(side_by_side, k) add_partial(v, totals + k, sums[k]);
    }
    if (runs) sum_runs(v, o, sums, side_by_side, fixed, &c, runs, LANES);
    if (width % (UNROLLED * LANES_512)) {
        partial rest[VECTORS_IN_512];
        EACH_OF(side_by_side, k) rest[k] = identity(v);
        for (int blocks = width / LANES_512 % UNROLLED; blocks; blocks--)
            add_run(v, o, rest, side_by_side, fixed, &c, 1, LANES);
        EACH_OF(side_by_side, k) {
            const int left = (int)(width % LANES_512) - first - k * LANES;
            cursor last = advance_cursor(v, o, c, 0, k * LANES);
            if (left > 0) add_run(v, o, rest + k, 1, fixed, &last, 1, (int)at_most(left, LANES));
            sums[k] = combine(v, sums[k], rest[k]);
        }
    }
    EACH_OF(side_by_side, k) {
        sums[k] = finalize_sums(v, o, combine(v, totals[k].value, sums[k]));
        /* Adding 0 turns -0 into +0. Otherwise the sign would depend on the vector width, which
         * decides whether a lane beyond the row added 0 or nothing. */
        if (v.operation != FN_EXTREMES) {
            sums[k].first += 0;
            sums[k].second += 0;
            sums[k].count += 0;
        }
    }
}

INLINE void sum_rows(variant v, const operands *o) {
    const bool extremes = v.operation == FN_EXTREMES;
    const fn_tile *p = &o->tile;
    const int side_by_side = v.transformed ? 1 : VECTORS_IN_512;
    cursor c = cursor_at(v, o, 0, 0);
    for (int64_t start = 0; start < p->rows; start += ROWS_PER_REDUCTION) {
        vec512 first[ROWS_PER_REDUCTION], second[ROWS_PER_REDUCTION], count[ROWS_PER_REDUCTION];
        for (int i = 0; i < ROWS_PER_REDUCTION; i++, c = advance_cursor(v, o, c, 1, 0)) {
            for (int part = 0; part < VECTORS_IN_512; part += side_by_side) {
                partial sums[VECTORS_IN_512];
                EACH_OF(side_by_side, k) sums[k] = identity(v);
                if (start + i < p->rows) sum_row(v, o, sums, side_by_side, c, part * LANES);
                EACH_OF(side_by_side, k) {
                    first[i].part[part + k] = sums[k].first;
                    second[i].part[part + k] = sums[k].second;
                    count[i].part[part + k] = sums[k].count;
                }
            }
        }
        if (has_first(v)) reduce_lanes(extremes ? BY_MIN : BY_SUM, p->first + start, first);
        if (has_second(v)) reduce_lanes(extremes ? BY_MAX : BY_SUM, p->second + start, second);
        if (has_count(v)) reduce_lanes(BY_SUM, p->count + start, count);
    }
}

/* ---- Down columns ---------------------------------------------------------------------------- */

/* Prefetches a share of the next subtotal's rows. Hardware prefetchers do not predict a walk down
 * several short rows, so the loop would wait for each cache line. Contiguous rows are fetched in
 * memory order. */
INLINE void prefetch_rows(variant v, address first_row, int64_t stride, int64_t runs,
                          int64_t column, int columns, int64_t width) {
    const int64_t size = fn_type_size(v.type);
    if (stride == width * size && runs * UNROLLED == rows_per_subtotal(v)) {
        const address at = add_bytes(first_row, column * rows_per_subtotal(v) * size);
        EACH_CACHE_LINE(rows_per_subtotal(v) * columns * size, i) prefetch_l1(at + i);
    } else if (column * size % 64 == 0) {
        address at = first_row + column * size;
        for (; runs; runs--)
            EACH_UNROLLED(row) {
                EACH_CACHE_LINE(columns *size, i) prefetch_l2(at + i);
                at = add_bytes(at, stride);
            }
    }
}

INLINE void add_subtotals_down(variant v, const operands *o, total *t, int side_by_side, cursor c,
                               int64_t runs, int count) {
    terms fixed[2];
    partial subtotals[2];
    EACH_OF(side_by_side, k) fixed[k] = coefficients_at(v, c, k * LANES);
    sum_runs(v, o, subtotals, side_by_side, fixed, &c, runs, count);
    EACH_OF(side_by_side, k) add_partial(v, t + k, subtotals[k]);
}

/* Sums the columns from `start` to `end`, few enough that their totals fit on the stack. It takes
 * one subtotal's rows across all those columns before the next, so that memory is read nearly in
 * order. */
INLINE void sum_strip(variant v, const operands *o, int64_t start, int64_t end) {
    const fn_tile *p = &o->tile;
    const int64_t rows_in_runs = p->rows & -UNROLLED;
    const int64_t width = end - start;
    const int side_by_side = v.transformed ? 1 : 2;
    total totals[STRIP_VECTORS];
    total *t = totals;
    /* The totals start from the last few rows, which make no whole run. */
    for (int64_t column = start; column < end; column += LANES, t++) {
        const int count = (int)at_most(end - column, LANES);
        partial rest = identity(v);
        for (int64_t row = rows_in_runs; row < p->rows; row++) {
            cursor c = cursor_at(v, o, row, column);
            const terms fixed = coefficients_at(v, c, 0);
            add_run(v, o, &rest, 1, &fixed, &c, 1, count);
        }
        t->value.first = rest.first;
        t->value.second = rest.second;
        t->value.count = rest.count;
        t->value.seen = rest.seen;
        t->first_compensation = t->second_compensation = t->count_compensation = (vec){0};
    }
    for (int64_t row = 0; row < rows_in_runs; row += rows_per_subtotal(v)) {
        const int64_t runs = (uint64_t)at_most(rows_in_runs - row, rows_per_subtotal(v)) / UNROLLED;
        cursor c = cursor_at(v, o, row, start);
        t = totals;
        /* With few rows, the hardware prefetcher follows each as a stream of its own. */
        const bool looks_ahead = p->rows > 2 * rows_per_subtotal(v);
        const address x = c.x + rows_per_subtotal(v) * p->x.stride;
        const address dy = c.dy + rows_per_subtotal(v) * p->dy.stride;
        int64_t column = 0;
        for (; column + side_by_side * LANES <= width;
             column += side_by_side * LANES, t += side_by_side) {
            if (looks_ahead)
                prefetch_rows(v, x, p->x.stride, runs, column, side_by_side * LANES, width);
            if (looks_ahead && v.operation == FN_GRADIENTS)
                prefetch_rows(v, dy, p->dy.stride, runs, column, side_by_side * LANES, width);
            add_subtotals_down(v, o, t, side_by_side, c, runs, LANES);
            c = advance_cursor(v, o, c, 0, side_by_side * LANES);
        }
        for (; column < width; column += LANES, t++, c = advance_cursor(v, o, c, 0, LANES))
            add_subtotals_down(v, o, t, 1, c, runs, (int)at_most(width - column, LANES));
    }
    t = totals;
    for (int64_t column = start; column < end; column += LANES, t++) {
        const partial s = finalize_sums(v, o, t->value);
        if (has_first(v)) store_doubles(p->first + column, s.first);
        if (has_second(v)) store_doubles(p->second + column, s.second);
        if (has_count(v)) store_doubles(p->count + column, s.count);
    }
}

/* ---- Variants -------------------------------------------------------------------------------- */

INLINE void sum_tile(variant v, const fn_tile *p) {
    const operands o = operands_of(p);
    if (v.by_row)
        sum_rows(v, &o);
    else
        for (int64_t start = 0; start < o.tile.width; start += STRIP_VECTORS * LANES)
            sum_strip(v, &o, start, at_most(start + STRIP_VECTORS * LANES, o.tile.width));
}

#define SUM_LOOPS(name, types, which, ...)                                                         \
    LOOPS(name, types, sum_tile, .operation = which, __VA_ARGS__)
#define BY_COLUMN .by_row = false
#define BY_ROW .by_row = true
#define TRANSFORMED .transformed = true
#define ELEMENTWISE .elementwise = true
#define WEIGHTED .weighted = true
SUM_LOOPS(totals_of_columns, FOR_STATISTICS, FN_TOTALS, BY_COLUMN);
SUM_LOOPS(totals_of_rows, FOR_STATISTICS, FN_TOTALS, BY_ROW);
SUM_LOOPS(term_totals_of_columns, FOR_REAL, FN_TERM_TOTALS, BY_COLUMN);
SUM_LOOPS(term_totals_of_rows, FOR_REAL, FN_TERM_TOTALS, BY_ROW);
SUM_LOOPS(deviations_of_columns, FOR_STATISTICS, FN_DEVIATIONS, BY_COLUMN);
SUM_LOOPS(present_in_columns, FOR_REAL, FN_DEVIATIONS_OMIT_NAN, BY_COLUMN);
SUM_LOOPS(present_in_rows, FOR_REAL, FN_DEVIATIONS_OMIT_NAN, BY_ROW);
SUM_LOOPS(squares_of_columns, FOR_REAL, FN_SQUARES, BY_COLUMN);
SUM_LOOPS(magnitudes_of_columns, FOR_REAL, FN_MAGNITUDES, BY_COLUMN);
SUM_LOOPS(extremes_of_columns, FOR_REAL, FN_EXTREMES, BY_COLUMN);
SUM_LOOPS(extremes_of_rows, FOR_REAL, FN_EXTREMES, BY_ROW);
SUM_LOOPS(weighted_extremes_of_columns, FOR_REAL, FN_EXTREMES, BY_COLUMN, WEIGHTED);
SUM_LOOPS(weighted_extremes_of_rows, FOR_REAL, FN_EXTREMES, BY_ROW, WEIGHTED);
/* With weights of 1, this must give the bits of deviations_of_columns, so it has the same types. */
SUM_LOOPS(weighted_columns, FOR_STATISTICS, FN_WEIGHTED, BY_COLUMN, WEIGHTED);
SUM_LOOPS(weighted_rows, FOR_REAL, FN_WEIGHTED, BY_ROW, WEIGHTED);
SUM_LOOPS(gradients_of_columns, FOR_FLOATS, FN_GRADIENTS, BY_COLUMN);
SUM_LOOPS(gradients_of_broadcast_columns, FOR_REAL, FN_GRADIENTS, BY_COLUMN, ELEMENTWISE,
          .broadcast = true);
SUM_LOOPS(transformed_gradients_of_columns, FOR_FLOATS, FN_GRADIENTS, BY_COLUMN, TRANSFORMED);
SUM_LOOPS(transformed_gradients_of_rows, FOR_FLOATS, FN_GRADIENTS, BY_ROW, TRANSFORMED);
SUM_LOOPS(transformed_gradients_of_elementwise_columns, FOR_REAL, FN_GRADIENTS, BY_COLUMN,
          TRANSFORMED, ELEMENTWISE);
SUM_LOOPS(transformed_gradients_of_elementwise_rows, FOR_REAL, FN_GRADIENTS, BY_ROW, TRANSFORMED,
          ELEMENTWISE);
/* The `selected` loops leave out the elements whose entry in `frequencies` is 0. */
SUM_LOOPS(selected_gradients_of_columns, FOR_REAL, FN_GRADIENTS, BY_COLUMN, TRANSFORMED,
          ELEMENTWISE, WEIGHTED);
SUM_LOOPS(selected_gradients_of_rows, FOR_REAL, FN_GRADIENTS, BY_ROW, TRANSFORMED, ELEMENTWISE,
          WEIGHTED);

bool KERNEL(sums)(const fn_tile *p) {
    const bool transformed = p->transform->function != FASTNORM_IDENTITY;
    FN_ASSERT(!fn_stores(p->operation) && p->rows > 0 && p->width > 0 && p->x.data && p->first &&
              p->second);
    FN_ASSERT(!fn_reads_dy(p->operation) ||
              (p->dy.data && fn_is_activation(p->transform->function)));
    FN_ASSERT(p->operation != FN_WEIGHTED || (p->frequencies.data && p->count));
    FN_ASSERT(!p->x.strided && !p->where.data &&
              (!p->frequencies.data || p->frequencies.type == REAL_TYPE));
    const bool rows = p->by_row;
    const bool elementwise = p->weight.data || p->bias.data;
    if (has_row_loop(p) && p->operation == FN_GRADIENTS) return KERNEL(planes_backward)(p, NULL);
    if (has_row_loop(p)) return KERNEL(planes_forward)(p, NULL);
    switch (p->operation) {
    case FN_TOTALS: return run_loop(rows ? totals_of_rows : totals_of_columns, p);
    case FN_TERM_TOTALS: return run_loop(rows ? term_totals_of_rows : term_totals_of_columns, p);
#if REAL_BITS == 64
    case FN_MEANS: return run_loop(means_of_columns, p);
    case FN_MOMENTS: return run_loop(moments_of_columns, p);
#endif
    case FN_DEVIATIONS: return run_loop(deviations_of_columns, p);
    case FN_DEVIATIONS_OMIT_NAN: return run_loop(rows ? present_in_rows : present_in_columns, p);
    case FN_WEIGHTED: return run_loop(rows ? weighted_rows : weighted_columns, p);
    case FN_SQUARES: return run_loop(squares_of_columns, p);
    case FN_MAGNITUDES: return run_loop(magnitudes_of_columns, p);
    case FN_EXTREMES:
        if (p->frequencies.data)
            return run_loop(rows ? weighted_extremes_of_rows : weighted_extremes_of_columns, p);
        return run_loop(rows ? extremes_of_rows : extremes_of_columns, p);
    default:
        if (p->frequencies.data)
            return run_loop(rows ? selected_gradients_of_rows : selected_gradients_of_columns, p);
        if (!transformed && broadcasts_parameters(p))
            return run_loop(elementwise ? gradients_of_broadcast_columns : gradients_of_columns, p);
        if (rows)
            return run_loop(elementwise ? transformed_gradients_of_elementwise_rows
                                        : transformed_gradients_of_rows,
                            p);
        return run_loop(elementwise ? transformed_gradients_of_elementwise_columns
                                    : transformed_gradients_of_columns,
                        p);
    }
}
