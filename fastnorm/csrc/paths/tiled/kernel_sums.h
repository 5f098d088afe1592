/* The two reductions: along rows and down columns.
 *
 * Both sum a group of four vectors as one chain, add up to four chains into a band, and add the
 * bands to a compensated total. The error therefore does not grow with the length, and the order of
 * additions follows from the panel's shape alone. Along a row, a chain's vectors are a pack apart.
 */
#pragma once

#include "../../kernels/lanes.h"
#include "kernel_variants.h"

enum { ROW_CHAINS = 4, MOST_SIDES = 4, STRIP_VECTORS = FN_PAGE_BYTES / VECTOR_BYTES };

/* Of a band down columns. It and the band that is fetched meanwhile share the first-level cache. */
INLINE int band_rows(variant v) { return (fn_type_size(v.type) == 2 ? 4 : 2) * GROUP; }

typedef struct {
    vec first, second, count;
    mask seen; /* the bits of every deviation; for extremes, where there was a NaN */
} partial;

typedef struct {
    partial value;
    vec first_excess, second_excess, count_excess; /* what rounding has added so far */
} total;

INLINE bool has_first(variant v) {
    return v.operation != FN_SQUARES && v.operation != FN_MAGNITUDES;
}
INLINE bool has_second(variant v) { return v.operation != FN_TOTALS; }
INLINE bool has_count(variant v) { return v.operation == FN_PRESENT || v.operation == FN_WEIGHTED; }
INLINE bool has_squares(variant v) {
    return v.operation == FN_DEVIATIONS || has_count(v) || v.operation == FN_SQUARES;
}
INLINE bool sums_along_rows(variant v) { return v.by_row != (v.operation == FN_PARAMETERS); }

/* Unlike 0, -0 changes nothing that it is added to, so the compiler drops that addition. */
INLINE partial nothing(variant v) {
    if (v.operation != FN_EXTREMES) return (partial){splat(-0.0), splat(-0.0), splat(-0.0), {0}};
    return (partial){.first = splat(INFINITY), .second = splat(-INFINITY)};
}

/* g is the gradient with respect to the activation's input, or in a weighted sum the weight. */
INLINE partial add_vector(variant v, const operands *o, partial s, terms t, vec x, vec g,
                          mask live) {
    vec d = only(live, x - t.centre);
    if (v.operation == FN_TOTALS) {
        s.first += x;
    } else if (v.operation == FN_MAGNITUDES) {
        s.second += magnitude(x);
    } else if (v.operation == FN_SQUARES) {
        s.second = fused(x, x, s.second), s.seen |= (mask)x;
    } else if (v.operation == FN_DEVIATIONS) {
        s.first += d, s.second = fused(d, d, s.second), s.seen |= (mask)d;
    } else if (v.operation == FN_PRESENT) {
        d = only(x == x, d), s.count += only(live & (x == x), splat(1));
        s.first += d, s.second = fused(d, d, s.second), s.seen |= (mask)d;
    } else if (v.operation == FN_WEIGHTED) {
        const vec weight = o->formula.omit_nan ? only(x == x, g) : g;
        d = only(weight != 0, d);
        s.first = fused(weight, d, s.first), s.second = fused(weight * d, d, s.second);
        s.count += weight, s.seen |= (mask)d;
    } else if (v.operation == FN_EXTREMES) {
        const vec value = pick(v.weighted ? g != 0 : live, x, splat(NAN));
        s.first = smaller(value, s.first), s.second = larger(value, s.second);
        s.seen |= v.weighted ? (x != x) & (g != 0) : x != x;
    } else {
        if (v.crossed && v.operation == FN_GRADIENTS) g *= t.weight;
        s.first += only(live, g);
        s.second = pick(live, fused(g, fused(d, t.scale2, t.shift2), s.second), s.second);
    }
    return s;
}

INLINE partial combine(variant v, partial a, partial b) {
    if (v.operation == FN_EXTREMES)
        return (partial){smaller(a.first, b.first), larger(a.second, b.second), a.count,
                         a.seen | b.seen};
    return (partial){a.first + b.first, a.second + b.second, a.count + b.count, a.seen | b.seen};
}

/* A sum may take a few vectors side by side, which share their rows' terms. */
#define EACH_SIDE(k) UNROLL for (int k = 0; k < sides; k++)

/* Adds `length` vectors in the direction of the sum, and moves the cursor past them. `fixed` has
 * the terms that stay the same in that direction. */
INLINE void add_chains(variant v, const operands *o, partial *s, int sides, const terms *fixed,
                       cursor *c, int length, int count) {
    const bool along = sums_along_rows(v);
    terms t[GROUP];
    place y[GROUP];
    vec x[GROUP], weights[GROUP], d[GROUP], g[GROUP];
    EACH_OF(length, i) {
        EACH_SIDE(k) {
            const int offset = (along ? i * PACK : 0) + k * LANES;
            t[i] = with_terms(v, fixed[k], !along, *c, along ? offset : 0, count);
            x[i] = load_at(v.type, c->x, offset, count), d[i] = x[i] - t[i].centre;
            weights[i] = v.weighted ? load_at(REAL_TYPE, c->weights, offset, count) : x[i];
            g[i] = fn_reads_dy(v.operation) ? load_at(v.type, c->dy, offset, count) : weights[i];
            y[i] = c->y + offset * sizeof(real);
            if (!v.curved) s[k] = add_vector(v, o, s[k], t[i], x[i], g[i], first_lanes(count));
        }
        if (!along) *c = moved(v, o, *c, 1, 0);
    }
    /* A curved sum has one side, and takes the slopes of its chain together. */
    upstream(v, o, t, d, g, length);
    if (may_keep_upstream(v) && o->panel.keeps_upstream)
        EACH_OF(length, i) store_float(REAL_TYPE, (char *)y[i], g[i], count);
    if (v.curved)
        EACH_OF(length, i)
            s[0] = add_vector(v, o, s[0], t[i], x[i], g[i],
                              v.weighted ? weights[i] != 0 : first_lanes(count));
    if (along) *c = moved(v, o, *c, 0, length * PACK);
}

/* Processors stop foreseeing at the end of a page, which shows once the data is out of cache. */
INLINE void prefetch_chain(variant v, const operands *o, cursor c) {
    if (!v.by_row || v.operation == FN_PARAMETERS || o->panel.traffic == FN_PLAIN) return;
    UNROLL for (int i = 0; i < GROUP * PACK * fn_type_size(v.type); i += 64)
        prefetch_inputs(v, c, FN_PAGE_BYTES + i);
    if (may_keep_upstream(v) && o->panel.keeps_upstream)
        EACH_LINE(GROUP * 64, i) fetch(c.y + FN_AHEAD_BYTES + i);
}

INLINE void sum_bands(variant v, const operands *o, partial *bands, int sides, const terms *fixed,
                      cursor *c, int64_t chains, int count) {
    EACH_SIDE(k) bands[k] = nothing(v);
    do {
        partial s[MOST_SIDES];
        EACH_SIDE(k) s[k] = nothing(v);
        prefetch_chain(v, o, *c);
        add_chains(v, o, s, sides, fixed, c, GROUP, count);
        EACH_SIDE(k) bands[k] = combine(v, bands[k], s[k]);
    } while (--chains);
}

INLINE void add_band(variant v, total *t, partial band) {
    if (v.operation == FN_EXTREMES) {
        t->value = combine(v, t->value, band);
        return;
    }
    if (has_first(v)) add_compensated(&t->value.first, &t->first_excess, band.first);
    if (has_second(v)) add_compensated(&t->value.second, &t->second_excess, band.second);
    if (v.operation == FN_PRESENT) t->value.count += band.count;
    if (v.operation == FN_WEIGHTED) add_compensated(&t->value.count, &t->count_excess, band.count);
    if (has_squares(v)) t->value.seen |= band.seen;
}

INLINE partial settle(variant v, const operands *o, partial s) {
    if (has_squares(v)) s.second = mark_nonzero(s.second, (vec)s.seen != 0);
    if (v.operation == FN_EXTREMES && !o->formula.omit_nan)
        s.first = (vec)((mask)s.first | s.seen), s.second = (vec)((mask)s.second | s.seen);
    return s;
}

/* ---- Along rows ------------------------------------------------------------------------------ */

/* Of `sides` vectors of each pack, from the cursor's on. `first` is where that lies in its pack. */
INLINE void sum_row(variant v, const operands *o, partial *sums, int sides, cursor c, int first) {
    const uint64_t width = o->panel.width;
    terms fixed[PACK_VECTORS];
    total totals[PACK_VECTORS];
    EACH_SIDE(k)
        fixed[k] = terms_of_row(v, c, 0), totals[k] = (total){.value = sums[k] = nothing(v)};
    c = moved(v, o, c, 0, first);
    int64_t chains = width / (GROUP * PACK);
    for (; chains > ROW_CHAINS; chains -= ROW_CHAINS) {
        sum_bands(v, o, sums, sides, fixed, &c, ROW_CHAINS, LANES);
        EACH_SIDE(k) add_band(v, totals + k, sums[k]);
    }
    if (chains) sum_bands(v, o, sums, sides, fixed, &c, chains, LANES);
    if (width % (GROUP * PACK)) {
        partial rest[PACK_VECTORS];
        EACH_SIDE(k) rest[k] = nothing(v);
        for (int packs = width / PACK % GROUP; packs; packs--)
            add_chains(v, o, rest, sides, fixed, &c, 1, LANES);
        EACH_SIDE(k) {
            const int left = (int)(width % PACK) - first - k * LANES;
            cursor last = moved(v, o, c, 0, k * LANES);
            if (left > 0) add_chains(v, o, rest + k, 1, fixed, &last, 1, (int)at_most(left, LANES));
            sums[k] = combine(v, sums[k], rest[k]);
        }
    }
    EACH_SIDE(k) {
        sums[k] = settle(v, o, combine(v, totals[k].value, sums[k]));
        /* A lane beyond the row has added 0 or nothing, depending on the vectors' width. */
        if (v.operation != FN_EXTREMES) sums[k].first += 0, sums[k].second += 0, sums[k].count += 0;
    }
}

INLINE void sum_rows(variant v, const operands *o) {
    const bool extremes = v.operation == FN_EXTREMES;
    const fn_panel *p = &o->panel;
    const int sides = v.curved ? 1 : PACK_VECTORS;
    cursor c = cursor_at(v, o, 0, 0);
    for (int64_t start = 0; start < p->rows; start += JOINED_ROWS) {
        pack first[JOINED_ROWS], second[JOINED_ROWS], count[JOINED_ROWS];
        for (int i = 0; i < JOINED_ROWS; i++, c = moved(v, o, c, 1, 0)) {
            for (int part = 0; part < PACK_VECTORS; part += sides) {
                partial sums[PACK_VECTORS];
                EACH_SIDE(k) sums[k] = nothing(v);
                if (start + i < p->rows) sum_row(v, o, sums, sides, c, part * LANES);
                EACH_SIDE(k) {
                    first[i].part[part + k] = sums[k].first;
                    second[i].part[part + k] = sums[k].second;
                    count[i].part[part + k] = sums[k].count;
                }
            }
        }
        if (has_first(v)) join_packs(extremes ? BY_MIN : BY_SUM, p->first + start, first);
        if (has_second(v)) join_packs(extremes ? BY_MAX : BY_SUM, p->second + start, second);
        if (has_count(v)) join_packs(BY_SUM, p->count + start, count);
    }
}

/* ---- Down columns ---------------------------------------------------------------------------- */

/* Processors do not foresee a walk across several short rows, and would wait for each cache line.
 * Where the rows adjoin, a band is fetched in the order in which it lies in memory. */
INLINE void prefetch_band(variant v, place first_row, int64_t stride, int64_t chains,
                          int64_t column, int columns, int64_t width) {
    const int64_t size = fn_type_size(v.type);
    if (stride == width * size && chains * GROUP == band_rows(v)) {
        const place at = stepped(first_row, column * band_rows(v) * size);
        EACH_LINE(band_rows(v) * columns * size, i) fetch(at + i);
    } else if (column * size % 64 == 0) {
        place at = first_row + column * size;
        for (; chains; chains--)
            EACH_IN_GROUP(row) {
                EACH_LINE(columns *size, i) prefetch(at + i);
                at = stepped(at, stride);
            }
    }
}

INLINE void add_bands_down(variant v, const operands *o, total *t, int sides, cursor c,
                           int64_t chains, int count) {
    terms fixed[2];
    partial bands[2];
    EACH_SIDE(k) fixed[k] = with_columns(v, (terms){0}, c, k * LANES, count);
    sum_bands(v, o, bands, sides, fixed, &c, chains, count);
    EACH_SIDE(k) add_band(v, t + k, bands[k]);
}

/* A band of rows at a time across a whole strip, so that memory is read nearly in order. */
INLINE void sum_strip(variant v, const operands *o, int64_t start, int64_t end) {
    const fn_panel *p = &o->panel;
    const int64_t banded = p->rows & -GROUP, width = end - start;
    const int sides = v.curved ? 1 : 2;
    total totals[STRIP_VECTORS];
    total *t = totals;
    for (int64_t column = start; column < end; column += LANES, t++) {
        const int count = (int)at_most(end - column, LANES);
        partial rest = nothing(v);
        for (int64_t row = banded; row < p->rows; row++) {
            cursor c = cursor_at(v, o, row, column);
            const terms fixed = with_columns(v, (terms){0}, c, 0, count);
            add_chains(v, o, &rest, 1, &fixed, &c, 1, count);
        }
        t->value.first = rest.first, t->value.second = rest.second;
        t->value.count = rest.count, t->value.seen = rest.seen;
        t->first_excess = t->second_excess = t->count_excess = (vec){0};
    }
    for (int64_t row = 0; row < banded; row += band_rows(v)) {
        const int64_t chains = (uint64_t)at_most(banded - row, band_rows(v)) / GROUP;
        cursor c = cursor_at(v, o, row, start);
        t = totals;
        /* A few rows are as many streams, which the processor follows. */
        const bool looks_ahead =
            v.operation != FN_PARAMETERS && !p->fetched.data && p->rows > 2 * band_rows(v);
        const place x = p->fetched.data ? place_in(v.type, &p->fetched, row, start)
                                        : c.x + band_rows(v) * p->x.stride;
        const place dy = c.dy + band_rows(v) * p->dy.stride;
        int64_t column = 0;
        for (; column + sides * LANES <= width; column += sides * LANES, t += sides) {
            if (looks_ahead || p->fetched.data)
                prefetch_band(v, x, looks_ahead ? p->x.stride : p->fetched.stride, chains, column,
                              sides * LANES, width);
            if (looks_ahead && v.operation == FN_GRADIENTS)
                prefetch_band(v, dy, p->dy.stride, chains, column, sides * LANES, width);
            add_bands_down(v, o, t, sides, c, chains, LANES);
            c = moved(v, o, c, 0, sides * LANES);
        }
        for (; column < width; column += LANES, t++, c = moved(v, o, c, 0, LANES))
            add_bands_down(v, o, t, 1, c, chains, (int)at_most(width - column, LANES));
    }
    t = totals;
    for (int64_t column = start; column < end; column += LANES, t++) {
        const partial s = settle(v, o, t->value);
        if (has_first(v)) put_doubles(p->first + column, s.first);
        if (has_second(v)) put_doubles(p->second + column, s.second);
        if (has_count(v)) put_doubles(p->count + column, s.count);
    }
}

/* ---- Variants -------------------------------------------------------------------------------- */

INLINE void sum_panel(variant v, const fn_panel *p) {
    const operands o = operands_of(p);
    if (sums_along_rows(v))
        sum_rows(v, &o);
    else
        for (int64_t start = 0; start < o.panel.width; start += STRIP_VECTORS * LANES)
            sum_strip(v, &o, start, at_most(start + STRIP_VECTORS * LANES, o.panel.width));
}

/* Statistics alone are summed in float64, whatever the data's type. */
#if REAL_BITS == 64
#define FOR_STATISTICS(define, ...)                                                                \
    FOR_REAL(define, __VA_ARGS__) define(f32, FASTNORM_F32, __VA_ARGS__)
#define FOR_SINGLE(define, ...) define(f32, FASTNORM_F32, __VA_ARGS__)
#else
#define FOR_STATISTICS FOR_FLOATS
#endif

#define SUM_LOOPS(name, types, which, ...)                                                         \
    LOOPS(name, types, sum_panel, .operation = which, __VA_ARGS__)
#define DOWN .by_row = false
#define ALONG .by_row = true
#define CURVED .curved = true
#define CROSSED .crossed = true
#define WEIGHTED .weighted = true
SUM_LOOPS(totals_of_columns, FOR_STATISTICS, FN_TOTALS, DOWN);
SUM_LOOPS(totals_of_rows, FOR_STATISTICS, FN_TOTALS, ALONG);
SUM_LOOPS(deviations_of_columns, FOR_STATISTICS, FN_DEVIATIONS, DOWN);
SUM_LOOPS(present_in_columns, FOR_REAL, FN_PRESENT, DOWN);
SUM_LOOPS(present_in_rows, FOR_REAL, FN_PRESENT, ALONG);
SUM_LOOPS(squares_of_columns, FOR_REAL, FN_SQUARES, DOWN);
SUM_LOOPS(magnitudes_of_columns, FOR_REAL, FN_MAGNITUDES, DOWN);
SUM_LOOPS(extremes_of_columns, FOR_REAL, FN_EXTREMES, DOWN);
SUM_LOOPS(extremes_of_rows, FOR_REAL, FN_EXTREMES, ALONG);
SUM_LOOPS(weighted_extremes_of_columns, FOR_REAL, FN_EXTREMES, DOWN, WEIGHTED);
SUM_LOOPS(weighted_extremes_of_rows, FOR_REAL, FN_EXTREMES, ALONG, WEIGHTED);
/* For the types of deviations_of_columns, whose bits it gives where all weights are 1. */
SUM_LOOPS(weighted_columns, FOR_STATISTICS, FN_WEIGHTED, DOWN, WEIGHTED);
SUM_LOOPS(weighted_rows, FOR_REAL, FN_WEIGHTED, ALONG, WEIGHTED);
SUM_LOOPS(gradients_of_columns, FOR_FLOATS, FN_GRADIENTS, DOWN);
SUM_LOOPS(gradients_of_crossed_columns, FOR_REAL, FN_GRADIENTS, DOWN, CROSSED);
SUM_LOOPS(curved_gradients_of_columns, FOR_FLOATS, FN_GRADIENTS, DOWN, CURVED);
SUM_LOOPS(curved_gradients_of_rows, FOR_FLOATS, FN_GRADIENTS, ALONG, CURVED);
SUM_LOOPS(curved_gradients_of_crossed_columns, FOR_REAL, FN_GRADIENTS, DOWN, CURVED, CROSSED);
SUM_LOOPS(curved_gradients_of_crossed_rows, FOR_REAL, FN_GRADIENTS, ALONG, CURVED, CROSSED);
SUM_LOOPS(parameters_of_columns, FOR_REAL, FN_PARAMETERS, DOWN);
SUM_LOOPS(parameters_of_rows, FOR_REAL, FN_PARAMETERS, ALONG);
SUM_LOOPS(curved_parameters_of_columns, FOR_REAL, FN_PARAMETERS, DOWN, CURVED, CROSSED);
SUM_LOOPS(curved_parameters_of_rows, FOR_REAL, FN_PARAMETERS, ALONG, CURVED, CROSSED);
SUM_LOOPS(selected_gradients_of_columns, FOR_REAL, FN_GRADIENTS, DOWN, CURVED, CROSSED, WEIGHTED);
SUM_LOOPS(selected_gradients_of_rows, FOR_REAL, FN_GRADIENTS, ALONG, CURVED, CROSSED, WEIGHTED);
SUM_LOOPS(selected_parameters_of_columns, FOR_REAL, FN_PARAMETERS, DOWN, CURVED, CROSSED, WEIGHTED);
SUM_LOOPS(selected_parameters_of_rows, FOR_REAL, FN_PARAMETERS, ALONG, CURVED, CROSSED, WEIGHTED);
#if REAL_BITS == 64
SUM_LOOPS(deviations_of_rows, FOR_SINGLE, FN_DEVIATIONS, ALONG);
#else
static panel_loops deviations_of_rows;
#endif

bool KERNEL(sums)(const fn_panel *p) {
    const bool curved = p->formula->curve != FASTNORM_IDENTITY;
    FN_ASSERT(!fn_stores(p->operation) && p->rows > 0 && p->width > 0 && p->x.data && p->first &&
              p->second);
    FN_ASSERT(!fn_reads_dy(p->operation) || (p->dy.data && fn_is_activation(p->formula->curve)));
    FN_ASSERT(p->operation != FN_WEIGHTED || (p->weights.data && p->count));
    FN_ASSERT(!p->x.source && !p->where.data && (!p->weights.data || p->weights.type == REAL_TYPE));
    const bool rows = p->by_row, crossed = p->weight || p->bias;
    if (is_swept(p) && p->operation == FN_GRADIENTS) return KERNEL(planes_backward)(p, NULL);
    if (is_swept(p))
        return KERNEL(planes_forward)(p, NULL) ||
               (p->operation == FN_DEVIATIONS && run_loop(deviations_of_rows, p));
    switch (p->operation) {
    case FN_TOTALS: return run_loop(rows ? totals_of_rows : totals_of_columns, p);
    case FN_DEVIATIONS: return run_loop(deviations_of_columns, p);
    case FN_PRESENT: return run_loop(rows ? present_in_rows : present_in_columns, p);
    case FN_WEIGHTED: return run_loop(rows ? weighted_rows : weighted_columns, p);
    case FN_SQUARES: return run_loop(squares_of_columns, p);
    case FN_MAGNITUDES: return run_loop(magnitudes_of_columns, p);
    case FN_EXTREMES:
        if (p->weights.data)
            return run_loop(rows ? weighted_extremes_of_rows : weighted_extremes_of_columns, p);
        return run_loop(rows ? extremes_of_rows : extremes_of_columns, p);
    case FN_PARAMETERS:
        if (p->weights.data)
            return run_loop(rows ? selected_parameters_of_rows : selected_parameters_of_columns, p);
        if (curved)
            return run_loop(rows ? curved_parameters_of_rows : curved_parameters_of_columns, p);
        return run_loop(rows ? parameters_of_rows : parameters_of_columns, p);
    default:
        if (p->weights.data)
            return run_loop(rows ? selected_gradients_of_rows : selected_gradients_of_columns, p);
        if (!curved)
            return run_loop(p->weight ? gradients_of_crossed_columns : gradients_of_columns, p);
        if (rows)
            return run_loop(crossed ? curved_gradients_of_crossed_rows : curved_gradients_of_rows,
                            p);
        return run_loop(crossed ? curved_gradients_of_crossed_columns : curved_gradients_of_columns,
                        p);
    }
}
