/* The two reductions: along rows and down columns.
 *
 * Both sum a group of four vectors as one chain, add up to four chains into a band, and add the
 * bands to a compensated total. The error therefore does not grow with the length, and the order of
 * additions follows from the panel's shape alone. */
#pragma once

#include "lanes.h"
#include "variant.h"

enum {
    ROW_CHAINS = 4,
    COLUMN_CHAINS = 2,
    COLUMN_BAND = COLUMN_CHAINS * GROUP,
    BANDS_AHEAD = 2,
    STRIP_VECTORS = FN_PAGE_BYTES / VECTOR_BYTES
};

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
INLINE bool has_count(variant v) { return v.operation == FN_WEIGHTED; }
INLINE bool has_squares(variant v) {
    return v.operation == FN_DEVIATIONS || v.operation == FN_WEIGHTED || v.operation == FN_SQUARES;
}
INLINE bool sums_along_rows(variant v) { return v.by_row != (v.operation == FN_PARAMETERS); }

/* Unlike 0, -0 changes nothing that it is added to, so the compiler drops that addition. */
INLINE partial nothing(variant v) {
    if (v.operation != FN_EXTREMES) return (partial){splat(-0.0), splat(-0.0), splat(-0.0), {0}};
    return (partial){.first = splat(INFINITY), .second = splat(-INFINITY)};
}

/* Adds the vector that is `offset` elements to the right of `c`. */
INLINE partial add_vector(variant v, const operands *o, partial s, terms t, cursor c, int offset,
                          int count) {
    const vec x = load(v.type, &o->panel.x, c.x, offset, count);
    const mask live = first_lanes(count);
    vec d = only(live, x - t.centre);
    if (v.operation == FN_TOTALS) {
        s.first += x;
    } else if (v.operation == FN_MAGNITUDES) {
        s.second += magnitude(x);
    } else if (v.operation == FN_SQUARES) {
        s.second = fused(x, x, s.second), s.seen |= (mask)x;
    } else if (v.operation == FN_DEVIATIONS) {
        s.first += d, s.second = fused(d, d, s.second), s.seen |= (mask)d;
    } else if (v.operation == FN_WEIGHTED) {
        const vec weight = only(o->formula.omit_nan ? live & (x == x) : live, t.weight);
        d = only(weight != 0, d);
        s.first = fused(weight, d, s.first), s.second = fused(weight * d, d, s.second);
        s.count += weight, s.seen |= (mask)d;
    } else if (v.operation == FN_EXTREMES) {
        const vec value = pick(live, x, splat(NAN));
        s.first = smaller(value, s.first), s.second = larger(value, s.second), s.seen |= x != x;
    } else {
        vec g = upstream(v, o, t, d, load(v.type, &o->panel.dy, c.dy, offset, count));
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

/* A sum down columns may take two vectors side by side, which share their rows' terms. */
#define EACH_SIDE(k) UNROLL for (int k = 0; k < sides; k++)

/* Adds `length` vectors in the direction of the sum, and moves the cursor past them. `fixed` has
 * the terms that stay the same in that direction. */
INLINE void add_chains(variant v, const operands *o, partial *s, int sides, const terms *fixed,
                       cursor *c, int length, int count) {
    const bool along = sums_along_rows(v);
    UNROLL for (int i = 0; i < length; i++) {
        EACH_SIDE(k) {
            const terms t = with_terms(v, fixed[k], !along, *c, along ? i * LANES : 0, count);
            s[k] = add_vector(v, o, s[k], t, *c, (along ? i : k) * LANES, count);
        }
        if (!along) *c = moved(v, o, *c, 1, 0);
    }
    if (along) *c = moved(v, o, *c, 0, length * LANES);
}

/* Processors stop foreseeing at the end of a page, which shows once the data is out of cache. */
INLINE void prefetch_chain(variant v, const operands *o, cursor c) {
    if (!v.by_row || v.operation == FN_PARAMETERS || v.type == ANY_TYPE || !o->panel.stream) return;
    UNROLL for (int i = 0; i < GROUP * LANES * fn_type_size(v.type); i += 64)
        prefetch_inputs(v, c, FN_PAGE_BYTES + i);
}

INLINE void sum_bands(variant v, const operands *o, partial *bands, int sides, const terms *fixed,
                      cursor *c, int64_t chains, int count) {
    EACH_SIDE(k) bands[k] = nothing(v);
    do {
        partial s[] = {nothing(v), nothing(v)};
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
    if (has_count(v)) add_compensated(&t->value.count, &t->count_excess, band.count);
    if (has_squares(v)) t->value.seen |= band.seen;
}

INLINE partial settle(variant v, const operands *o, partial s) {
    if (has_squares(v)) s.second = mark_nonzero(s.second, (vec)s.seen != 0);
    if (v.operation == FN_EXTREMES && !o->formula.omit_nan)
        s.first = (vec)((mask)s.first | s.seen), s.second = (vec)((mask)s.second | s.seen);
    return s;
}

/* ---- Along rows ------------------------------------------------------------------------------ */

INLINE partial sum_of_row(variant v, const operands *o, cursor c) {
    const uint64_t width = o->panel.width;
    const terms fixed = terms_of_row(v, c, 0);
    int64_t chains = width / (GROUP * LANES);
    total t = {.value = nothing(v)};
    partial band = nothing(v), rest = nothing(v);
    for (; chains > ROW_CHAINS; chains -= ROW_CHAINS) {
        sum_bands(v, o, &band, 1, &fixed, &c, ROW_CHAINS, LANES);
        add_band(v, &t, band);
    }
    if (chains) sum_bands(v, o, &band, 1, &fixed, &c, chains, LANES);
    if (width % (GROUP * LANES)) {
        for (int left = width / LANES % GROUP; left; left--)
            add_chains(v, o, &rest, 1, &fixed, &c, 1, LANES);
        if (width % LANES) add_chains(v, o, &rest, 1, &fixed, &c, 1, width % LANES);
        band = combine(v, band, rest);
    }
    return combine(v, t.value, band);
}

INLINE void sum_rows(variant v, const operands *o) {
    const bool extremes = v.operation == FN_EXTREMES;
    const fn_panel *p = &o->panel;
    cursor c = cursor_at(v, o, 0, 0);
    for (int64_t start = 0; start < p->rows; start += JOINED_ROWS) {
        vec first[JOINED_ROWS], second[JOINED_ROWS], count[JOINED_ROWS];
        for (int i = 0; i < JOINED_ROWS; i++, c = moved(v, o, c, 1, 0)) {
            const partial s = start + i < p->rows ? settle(v, o, sum_of_row(v, o, c)) : nothing(v);
            first[i] = s.first, second[i] = s.second, count[i] = s.count;
        }
        if (has_first(v)) join_lanes(extremes ? BY_MIN : BY_SUM, p->first + start, first);
        if (has_second(v)) join_lanes(extremes ? BY_MAX : BY_SUM, p->second + start, second);
        if (has_count(v)) join_lanes(BY_SUM, p->count + start, count);
    }
}

/* ---- Down columns ---------------------------------------------------------------------------- */

/* Processors do not foresee a walk across several short rows, and would wait for each cache line.
 * Where the rows adjoin, a later band is fetched in the order in which it lies in memory. */
INLINE void prefetch_band(variant v, const fn_matrix *m, place at, int64_t column, int columns,
                          int64_t width) {
    if (v.operation == FN_PARAMETERS || v.type == ANY_TYPE) return;
    const int64_t size = fn_type_size(v.type), band_bytes = COLUMN_BAND * columns * size;
    place next = at + BANDS_AHEAD * COLUMN_BAND * m->stride;
    if (m->stride == width * size) {
        next = stepped(next, column * (COLUMN_BAND - 1) * size);
        UNROLL for (int i = 0; i < band_bytes; i += 64) prefetch(next + i);
    } else if (column * size % 64 == 0) {
        UNROLL for (int row = 0; row < COLUMN_BAND; row++, next = stepped(next, m->stride)) {
            UNROLL for (int i = 0; i < columns * size; i += 64) prefetch(next + i);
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
    const int sides = v.type == ANY_TYPE || v.curved ? 1 : 2;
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
    for (int64_t row = 0; row < banded; row += COLUMN_BAND) {
        const int64_t chains = (uint64_t)at_most(banded - row, COLUMN_BAND) / GROUP;
        cursor c = cursor_at(v, o, row, start);
        t = totals;
        int64_t column = 0;
        for (; column + sides * LANES <= width; column += sides * LANES, t += sides) {
            prefetch_band(v, &p->x, c.x, column, sides * LANES, width);
            if (v.operation == FN_GRADIENTS)
                prefetch_band(v, &p->dy, c.dy, column, sides * LANES, width);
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

INLINE void sum_either_way(variant v, const fn_panel *p) {
    EITHER(sum_panel, v, by_row, p->by_row, p);
}

INLINE void sum_statistic(fn_operation operation, const fn_panel *p) {
    variant v = {.operation = operation};
    /* Statistics alone are summed in float64, whatever the data's type. */
    if (REAL_BITS == 64 && p->x.type == FASTNORM_F32)
        OF_TYPE(sum_either_way, v, FASTNORM_F32, p);
    else
        EACH_TYPE(sum_either_way, v, p->x.type, p);
}

INLINE void sum_gradient(variant v, const fn_panel *p) {
    const int type = common_type(&p->x, &p->dy, NULL);
    EACH_TYPE(sum_either_way, v, type, p);
}

OUTLINE void sum_totals(const fn_panel *p) { sum_statistic(FN_TOTALS, p); }
OUTLINE void sum_deviations(const fn_panel *p) { sum_statistic(FN_DEVIATIONS, p); }
OUTLINE void sum_squares(const fn_panel *p) { sum_statistic(FN_SQUARES, p); }
OUTLINE void sum_extremes(const fn_panel *p) { sum_statistic(FN_EXTREMES, p); }
OUTLINE void sum_magnitudes(const fn_panel *p) {
    variant v = {.operation = FN_MAGNITUDES};
    if (p->x.type == REAL_TYPE)
        OF_TYPE(sum_either_way, v, REAL_TYPE, p);
    else
        OF_TYPE(sum_either_way, v, ANY_TYPE, p);
}
OUTLINE void sum_weighted(const fn_panel *p) {
    variant v = {.operation = FN_WEIGHTED, .crossed = true};
    if (REAL_BITS == 64) EACH_TYPE(sum_either_way, v, p->x.type, p);
}
OUTLINE void sum_plain_gradients(const fn_panel *p) {
    sum_gradient((variant){.operation = FN_GRADIENTS}, p);
}
OUTLINE void sum_crossed_gradients(const fn_panel *p) {
    sum_gradient((variant){.operation = FN_GRADIENTS, .crossed = true}, p);
}
OUTLINE void sum_curved_gradients(const fn_panel *p) {
    sum_gradient((variant){.operation = FN_GRADIENTS, .crossed = true, .curved = true}, p);
}
OUTLINE void sum_plain_parameters(const fn_panel *p) {
    sum_gradient((variant){.operation = FN_PARAMETERS}, p);
}
OUTLINE void sum_curved_parameters(const fn_panel *p) {
    sum_gradient((variant){.operation = FN_PARAMETERS, .crossed = true, .curved = true}, p);
}

void KERNEL(sums)(const fn_panel *p) {
    const bool curved = p->formula->curve != FASTNORM_IDENTITY;
    FN_ASSERT(!fn_stores(p->operation) && p->rows > 0 && p->width > 0 && p->x.data && p->first &&
              p->second);
    FN_ASSERT(!fn_reads_dy(p->operation) || (p->dy.data && fn_is_activation(p->formula->curve)));
    FN_ASSERT(p->operation != FN_WEIGHTED || (REAL_BITS == 64 && p->count));
    switch (p->operation) {
    case FN_TOTALS: sum_totals(p); break;
    case FN_DEVIATIONS: sum_deviations(p); break;
    case FN_WEIGHTED: sum_weighted(p); break;
    case FN_SQUARES: sum_squares(p); break;
    case FN_MAGNITUDES: sum_magnitudes(p); break;
    case FN_EXTREMES: sum_extremes(p); break;
    case FN_PARAMETERS: (curved ? sum_curved_parameters : sum_plain_parameters)(p); break;
    default:
        (curved      ? sum_curved_gradients
         : p->weight ? sum_crossed_gradients
                     : sum_plain_gradients)(p);
    }
}
