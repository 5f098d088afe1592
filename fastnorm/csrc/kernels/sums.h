/* The two reductions: along rows and down columns.
 *
 * Both take a band of up to 16 vectors at a time, as four short chains, and add it to a compensated
 * total. The error therefore does not grow with the length, and the order of additions follows
 * from the panel's shape alone. */
#pragma once

#include "variant.h"

enum {
    CHAINS = 4,
    ROW_BAND = 16,
    COLUMN_BAND = 8,
    DOUBLES = VECTOR_BYTES / 8,
    STRIP_VECTORS = 4096 / VECTOR_BYTES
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

INLINE partial nothing(variant v) {
    if (v.operation != FN_EXTREMES) return (partial){0};
    return (partial){.first = splat(INFINITY), .second = splat(-INFINITY)};
}

INLINE partial add_vector(variant v, const operands *o, partial s, int64_t row, int64_t column,
                          int count) {
    const terms t = with_columns(v, o, terms_of_row(v, o, row), column, count);
    const vec x = load(v.type, &o->panel.x, row, column, count);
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
        vec g = upstream(v, o, t, d, load(v.type, &o->panel.dy, row, column, count));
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

INLINE void add_compensated(vec *sum, vec *excess, vec term) {
    const vec corrected = term - *excess, next = *sum + corrected;
    *excess = (next - *sum) - corrected;
    *sum = next;
}

/* Adds `vectors` vectors, a multiple of CHAINS, starting at the given position. */
INLINE void add_band(variant v, const operands *o, total *t, int64_t row, int64_t column,
                     int64_t vectors, int count) {
    const int down = !sums_along_rows(v), across = down ? 0 : LANES;
    partial a = nothing(v), b = a, c = a, d = a;
    for (int64_t i = 0; i < vectors; i += CHAINS) {
        a = add_vector(v, o, a, row + i * down, column + i * across, count);
        b = add_vector(v, o, b, row + (i + 1) * down, column + (i + 1) * across, count);
        c = add_vector(v, o, c, row + (i + 2) * down, column + (i + 2) * across, count);
        d = add_vector(v, o, d, row + (i + 3) * down, column + (i + 3) * across, count);
    }
    const partial band = combine(v, combine(v, a, b), combine(v, c, d));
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
    if (has_squares(v)) s.second = mark_nonzero(s.second, (bits)s.seen << 1 != 0);
    if (v.operation == FN_EXTREMES && !o->formula.omit_nan)
        s.first = (vec)((mask)s.first | s.seen), s.second = (vec)((mask)s.second | s.seen);
    return s;
}

/* ---- Along rows ------------------------------------------------------------------------------ */

typedef enum { BY_SUM, BY_MIN, BY_MAX } joining;

INLINE f64v join(joining how, f64v a, f64v b) {
    if (how == BY_SUM) return a + b;
    return (f64v)((i64v)(how == BY_MIN ? min_64(a, b) : max_64(a, b)) | (a != a));
}

INLINE f64v as_doubles(joining how, vec a) {
    return (void)how, BY_PRECISION(join(how, widen_low(a), widen_high(a)), a);
}

/* Lane i of the result joins all lanes of rows[i]: a transposition, halving at each step. */
INLINE void join_lanes(joining how, double *to, const f64v *rows) {
    f64v level[DOUBLES];
    UNROLL for (int i = 0; i < DOUBLES; i++) level[i] = rows[i];
    UNROLL for (int left = DOUBLES / 2; left > 0; left /= 2) {
        UNROLL for (int i = 0; i < left; i++) {
            const f64v a = level[2 * i], b = level[2 * i + 1];
            level[i] = join(how, SHUFFLE(i64v, a, b, EVENS_64), SHUFFLE(i64v, a, b, ODDS_64));
        }
    }
    memcpy(to, level, sizeof(f64v));
}

INLINE partial sum_of_row(variant v, const operands *o, int64_t row) {
    const int64_t width = o->panel.width, banded = width & -(CHAINS * LANES);
    total t = {.value = nothing(v)};
    for (int64_t column = 0; column < banded; column += ROW_BAND * LANES)
        add_band(v, o, &t, row, column, at_most((banded - column) / LANES, ROW_BAND), LANES);
    if (banded == width) return t.value;
    partial rest = nothing(v);
    for (int64_t column = banded; column < width; column += LANES)
        rest = add_vector(v, o, rest, row, column, (int)at_most(width - column, LANES));
    return combine(v, t.value, rest);
}

/* Short rows are too few vectors to hide a loop's cost, so the chains are four rows instead. Past
 * the panel's end, its last row stands in. */
INLINE void sums_of_short_rows(variant v, const operands *o, int64_t row, partial *sums) {
    const int64_t width = o->panel.width, whole = width & -LANES;
    int64_t rows[CHAINS];
    UNROLL for (int i = 0; i < CHAINS; i++) {
        rows[i] = at_most(row + i, o->panel.rows - 1);
        sums[i] = nothing(v);
        if (whole < width)
            sums[i] = add_vector(v, o, sums[i], rows[i], whole, (int)(width & (LANES - 1)));
    }
    for (int64_t start = 0; start < whole; start += CHAINS * LANES) {
        partial chains[CHAINS];
        UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = nothing(v);
        for (int64_t column = start; column < at_most(start + CHAINS * LANES, whole);
             column += LANES) {
            UNROLL for (int i = 0; i < CHAINS; i++) chains[i] =
                add_vector(v, o, chains[i], rows[i], column, LANES);
        }
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = combine(v, sums[i], chains[i]);
    }
}

INLINE void sum_rows(variant v, const operands *o) {
    enum { BATCH = DOUBLES > CHAINS ? DOUBLES : CHAINS };
    const bool extremes = v.operation == FN_EXTREMES;
    const joining how_first = extremes ? BY_MIN : BY_SUM, how_second = extremes ? BY_MAX : BY_SUM;
    const fn_panel *p = &o->panel;
    const bool is_short = p->width < ROW_BAND * LANES;
    for (int64_t start = 0; start < p->rows; start += BATCH) {
        f64v first[BATCH], second[BATCH], count[BATCH];
        for (int i = 0, done; i < BATCH; i += done) {
            partial s[CHAINS];
            if (start + i >= p->rows) {
                first[i] = second[i] = count[i] = (f64v){0}, done = 1;
                continue;
            }
            done = is_short ? CHAINS : 1;
            if (is_short)
                sums_of_short_rows(v, o, start + i, s);
            else
                s[0] = sum_of_row(v, o, start + i);
            UNROLL for (int k = 0; k < CHAINS; k++) {
                if (k == done) break;
                s[k] = settle(v, o, s[k]);
                first[i + k] = as_doubles(how_first, s[k].first);
                second[i + k] = as_doubles(how_second, s[k].second);
                count[i + k] = as_doubles(BY_SUM, s[k].count);
            }
        }
        for (int i = 0; i < BATCH; i += DOUBLES) {
            if (has_first(v)) join_lanes(how_first, p->first + start + i, first + i);
            if (has_second(v)) join_lanes(how_second, p->second + start + i, second + i);
            if (has_count(v)) join_lanes(BY_SUM, p->count + start + i, count + i);
        }
    }
}

/* ---- Down columns ---------------------------------------------------------------------------- */

INLINE void put_doubles(double *to, vec a) {
    const f64v doubles[] = {BY_PRECISION(widen_low(a), a), BY_PRECISION(widen_high(a), a)};
    memcpy(to, doubles, LANES * sizeof(double));
}

/* Processors do not foresee a walk across several short rows, and would wait for each line. Where
 * the rows adjoin, the next band is fetched in the order in which it lies in memory. */
INLINE void prefetch_next_band(variant v, const fn_matrix *m, int64_t row, int64_t column,
                               int64_t width) {
    if (v.operation == FN_PARAMETERS || v.type == ANY_TYPE) return;
    const int64_t size = fn_type_size(v.type), band_bytes = COLUMN_BAND * LANES * size;
    const uintptr_t next = (uintptr_t)m->data + (row + COLUMN_BAND) * m->stride;
    if (m->stride == width * size) {
        UNROLL for (int i = 0; i < band_bytes; i += 64)
            __builtin_prefetch((const char *)(next + column * COLUMN_BAND * size + i));
    } else if (column * size % 64 == 0) {
        UNROLL for (int i = 0; i < COLUMN_BAND; i++)
            __builtin_prefetch((const char *)(next + i * m->stride + column * size));
    }
}

/* A band of rows at a time across a whole strip, so that memory is read nearly in order. */
INLINE void sum_strip(variant v, const operands *o, int64_t start, int64_t end) {
    const fn_panel *p = &o->panel;
    const int64_t banded = p->rows & -CHAINS;
    total totals[STRIP_VECTORS];
    total *t = totals;
    for (int64_t column = start; column < end; column += LANES, t++) {
        partial rest = nothing(v);
        for (int64_t row = banded; row < p->rows; row++)
            rest = add_vector(v, o, rest, row, column, (int)at_most(end - column, LANES));
        t->value.first = rest.first, t->value.second = rest.second;
        t->value.count = rest.count, t->value.seen = rest.seen;
        t->first_excess = t->second_excess = t->count_excess = (vec){0};
    }
    for (int64_t row = 0; row < banded; row += COLUMN_BAND) {
        const int64_t rows = at_most(banded - row, COLUMN_BAND);
        int64_t column = start;
        for (t = totals; column + LANES <= end; column += LANES, t++) {
            prefetch_next_band(v, &p->x, row, column, end - start);
            if (v.operation == FN_GRADIENTS)
                prefetch_next_band(v, &p->dy, row, column, end - start);
            add_band(v, o, t, row, column, rows, LANES);
        }
        if (column < end) add_band(v, o, t, row, column, rows, (int)(end - column) % LANES);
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

static void sums(const fn_panel *p) {
    const bool curved = p->formula->curve != FASTNORM_IDENTITY;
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
