/* Local response norm. Squares go into scratch with zeros around each run of channels, so that
 * every window is the same few loads, in either layout. Each window is summed outright: a running
 * sum would never recover from a spike. */
#pragma once

#include "elementary.h"
#include "storage.h"

enum { MOST_TAPS = 8, LRN_ROWS = VECTOR_BYTES == 64 ? 4 : 2 };
enum { SQUARES, LEFTOVERS, FACTORS, FEEDBACK };

/* Where a panel lies in a scratch buffer, in reals. */
typedef struct {
    int64_t step;   /* from channel to channel */
    int64_t pitch;  /* from row to row */
    int64_t margin; /* zeros before the first row and after the last */
    int64_t length;
} layout;

/* The window at position i is leftovers[i] plus `taps` values, `step` apart, from values[i]. */
typedef struct {
    const real *values, *leftovers;
    int64_t taps, step, before;
} windows;

typedef struct {
    fn_lrn_panel panel;
    layout layout;
    real k, scale, feedback;
    split_exponent exponent;
    const real *channel_numbers; /* i modulo the period */
} lrn_operands;

INLINE real *buffer(const lrn_operands *o, int which) {
    return (real *)o->panel.scratch + which * o->panel.capacity;
}

INLINE vec sum_taps(const real *values, int64_t taps, int64_t step) {
    vec sum = get(values);
    for (int64_t tap = 1; tap < taps; tap++) sum += get(values + tap * step);
    return sum;
}

/* Replaces the values by sums of eight until few taps remain: a long window costs its logarithm. */
OUTLINE windows prepare_windows(const lrn_operands *o, int which, int64_t before) {
    const fastnorm_window *window = &o->panel.window;
    const int64_t length = o->layout.length;
    real *values = buffer(o, which) + o->layout.margin - before * o->layout.step;
    real *leftovers = buffer(o, LEFTOVERS);
    int64_t taps = window->before + window->after + 1, step = o->layout.step;
    if (taps <= MOST_TAPS || o->panel.period) return (windows){values, NULL, taps, step, before};
    memset(leftovers, 0, (length + LANES) * sizeof(real));
    for (; taps > MOST_TAPS; taps /= MOST_TAPS, step *= MOST_TAPS) {
        const int64_t odd = taps % MOST_TAPS;
        for (int64_t i = 0; odd && i < length; i += LANES)
            put(leftovers + i, get(leftovers + i) + sum_taps(values + i, odd, step));
        values += odd * step;
        const int64_t needed = length + (taps - odd - MOST_TAPS) * step;
        for (int64_t i = 0; i < needed; i += LANES)
            put(values + i, sum_taps(values + i, MOST_TAPS, step));
    }
    return (windows){values, leftovers, taps, step, before};
}

/* The functions below take a few rows at once, step by step. One vector's steps depend on each
 * other, and are too many for the processor to look past. */
#define EACH_ROW(i) UNROLL for (int i = 0; i < rows; i++)

INLINE void sum_windows(vec *sums, const windows *w, int64_t place, int64_t pitch, int rows) {
    const real *values = w->values + place;
    EACH_ROW(i) sums[i] = get(values + i * pitch);
    for (int64_t tap = 1; tap < w->taps; tap++) {
        EACH_ROW(i) sums[i] += get(values + i * pitch + tap * w->step);
    }
    if (w->leftovers) {
        EACH_ROW(i) sums[i] += get(w->leftovers + place + i * pitch);
    }
}

/* For a row of many short runs of channels, with no zeros between them. */
OUTLINE vec sum_within_run(const lrn_operands *o, const real *values, int64_t taps, int64_t before,
                           uint32_t column) {
    vec channel = get(o->channel_numbers + column % (uint32_t)o->panel.period) - (real)before,
        sum = {0};
    for (int64_t tap = 0; tap < taps; tap++, channel += 1)
        sum += only((channel >= 0) & (channel < (real)o->panel.period), get(values + tap));
    return sum;
}

INLINE vec quartic_miss(vec a, vec q) { return fused(-a * (q * q), q * q, splat(1)); }

/* a^(-3/4) in float32: two corrections of a guess from the exponent's bits beat two roots. */
INLINE void inverse_three_quarters(vec *q, const vec *a, int rows) {
    vec miss[LRN_ROWS];
    EACH_ROW(i) q[i] = (vec)(0x4f58cae5 - ((bits)a[i] >> 2));
    EACH_ROW(i) miss[i] = quartic_miss(a[i], q[i]);
    EACH_ROW(i) q[i] = fused(q[i] * miss[i], fused(miss[i], splat(5. / 32), splat(0.25)), q[i]);
    EACH_ROW(i) miss[i] = quartic_miss(a[i], q[i]), q[i] *= q[i] * q[i];
    EACH_ROW(i) q[i] = fused(q[i] * miss[i], fused(miss[i], splat(21. / 32), splat(0.75)), q[i]);
}

/* base^-beta. Only float64 meets a base that is zero or out of range. */
OUTLINE vec any_factor(const lrn_operands *o, vec squares, vec base) {
    const double beta = o->panel.window.beta;
    const vec factor = beta == 0.75  ? 1 / (root(base) * root(root(base)))
                       : beta == 0.5 ? 1 / root(base)
                       : beta == 1   ? 1 / base
                                     : power(base, o->exponent);
    if (REAL_BITS == 32) return factor;
    const mask usual = (base >= (real)0x1p-1020) & is_finite(base);
    return pick(usual, factor, only((squares != 0) | (base != 0), splat(NAN)));
}

typedef enum { SQUARE, RESPOND, WEIGH, DIFFERENTIATE } lrn_pass;

typedef struct {
    lrn_pass pass;
    int type;
    bool three_quarters;
} lrn_variant;

INLINE void put_first(real *to, vec a, int count) { store_float(REAL_TYPE, (char *)to, a, count); }

/* Returns the larger of `largest` and the squares. */
INLINE vec lrn_vectors(lrn_variant v, const lrn_operands *o, const lrn_operands *shared,
                       const windows *w, vec largest, int64_t row, int rows, int64_t column,
                       int count) {
    const fn_lrn_panel *p = &o->panel;
    const int64_t pitch = o->layout.pitch, place = row * pitch + column;
    real *direct = buffer(o, FACTORS) + place;
    real *padded = buffer(o, v.pass == SQUARE ? SQUARES : FEEDBACK) + o->layout.margin + place;
    vec x[LRN_ROWS], sums[LRN_ROWS], base[LRN_ROWS], factor[LRN_ROWS];
    EACH_ROW(i) x[i] = load(v.type, &p->x, row + i, column, count);
    if (v.pass == SQUARE) {
        EACH_ROW(i) {
            const vec square = fused(x[i], x[i], x[i] - x[i]); /* NaN for infinity */
            largest = larger(square, largest);
            put_first(padded + i * pitch,
                      REAL_BITS == 64 ? mark_nonzero(square, x[i] != 0) : square, count);
        }
        return largest;
    }
    if (rows == 1 && p->period)
        sums[0] = sum_within_run(shared, w->values + place, w->taps, w->before, (uint32_t)column);
    else
        sum_windows(sums, w, place, pitch, rows);
    if (v.pass == DIFFERENTIATE) {
        EACH_ROW(i)
        store(v.type, &p->y, row + i, column,
              fused(x[i] * o->feedback, sums[i], get(direct + i * pitch)), count);
        return largest;
    }
    EACH_ROW(i) base[i] = fused(sums[i], splat(o->scale), splat(o->k));
    if (v.three_quarters)
        inverse_three_quarters(factor, base, rows);
    else
        EACH_ROW(i) factor[i] = any_factor(shared, sums[i], base[i]);
    EACH_ROW(i) {
        prefetch(address(v.type, &p->x, row + i, column), p->ahead);
        if (v.pass == RESPOND) {
            store(v.type, &p->y, row + i, column, x[i] * factor[i], count);
            continue;
        }
        prefetch(address(v.type, &p->dy, row + i, column), p->ahead);
        const vec own = load(v.type, &p->dy, row + i, column, count) * factor[i],
                  ratio = x[i] / base[i];
        put_first(direct + i * pitch, own, count);
        put_first(padded + i * pitch, own * (REAL_BITS == 64 ? only(base[i] != 0, ratio) : ratio),
                  count);
    }
    return largest;
}

INLINE vec lrn_rows(lrn_variant v, const lrn_operands *o, const lrn_operands *shared,
                    const windows *w, vec largest, int64_t row, int rows) {
    const int rest = (int)(o->panel.width & (LANES - 1));
    const int64_t whole = o->panel.width - rest;
    for (int64_t column = 0; column < whole; column += LANES)
        largest = lrn_vectors(v, o, shared, w, largest, row, rows, column, LANES);
    return rest ? lrn_vectors(v, o, shared, w, largest, row, rows, whole, rest) : largest;
}

INLINE vec lrn_sweep(lrn_pass pass, lrn_variant v, const lrn_operands *shared, windows w) {
    const lrn_operands o = *shared; /* which no store can alias */
    vec largest = {0};
    int64_t row = 0;
    v.pass = pass;
    for (; v.type != ANY_TYPE && !o.panel.period && row + LRN_ROWS <= o.panel.rows; row += LRN_ROWS)
        largest = lrn_rows(v, &o, shared, &w, largest, row, LRN_ROWS);
    for (; row < o.panel.rows; row++) largest = lrn_rows(v, &o, shared, &w, largest, row, 1);
    return largest;
}

OUTLINE void clear_margins(const lrn_operands *o, int which) {
    const layout l = o->layout;
    real *values = buffer(o, which);
    memset(values, 0, l.margin * sizeof(real));
    memset(values + l.margin + l.length, 0, (l.margin + 2 * LANES) * sizeof(real));
    /* Whole vectors may run into the next row, which is written afterwards. */
    for (int64_t row = 0; o->panel.by_row && row < o->panel.rows; row++)
        for (int64_t column = o->panel.width; column < l.pitch; column += LANES)
            put(values + l.margin + row * l.pitch + column, splat(0));
}

INLINE bool lrn_with(lrn_variant v, const lrn_operands *o) {
    const fastnorm_window *window = &o->panel.window;
    clear_margins(o, SQUARES);
    const vec largest = lrn_sweep(SQUARE, v, o, (windows){0});
    if (REAL_BITS == 32 && any(largest > (real)o->panel.square_limit)) return false;
    const windows squares = prepare_windows(o, SQUARES, window->before);
    if (!o->panel.dy.data) {
        lrn_sweep(RESPOND, v, o, squares);
        return true;
    }
    clear_margins(o, FEEDBACK);
    lrn_sweep(WEIGH, v, o, squares);
    /* A channel feeds the windows of its neighbours on the opposite sides. */
    lrn_sweep(DIFFERENTIATE, v, o, prepare_windows(o, FEEDBACK, window->after));
    return true;
}

static bool lrn(const fn_lrn_panel *p) {
    const fastnorm_window *w = &p->window;
    const int64_t reach = w->before > w->after ? w->before : w->after;
    /* All but short rows start on a whole vector. */
    const int64_t used = p->width + (p->by_row ? reach : 0);
    const int64_t pitch = used < 4 * LANES ? used : (used + LANES - 1) & -LANES;
    const int64_t step = p->by_row ? 1 : pitch, margin = (reach * step + LANES - 1) & -LANES;
    real channel_numbers[2 * FN_LRN_SHORT_RUN];
    for (int i = 0; p->period && i < 2 * FN_LRN_SHORT_RUN; i++)
        channel_numbers[i] = i < p->period ? (real)i : channel_numbers[i - p->period];
    const lrn_operands o = {*p,
                            {step, pitch, margin, p->rows * pitch},
                            (real)w->k,
                            (real)w->scale,
                            (real)(-2 * w->scale * w->beta),
                            split(-w->beta),
                            channel_numbers};
    const int type = common_type(&p->x, p->dy.data ? &p->dy : NULL, &p->y);
    if (type != REAL_TYPE) return lrn_with((lrn_variant){.type = ANY_TYPE}, &o);
    if (REAL_BITS == 32 && w->beta == 0.75)
        return lrn_with((lrn_variant){.type = REAL_TYPE, .three_quarters = true}, &o);
    return lrn_with((lrn_variant){.type = REAL_TYPE}, &o);
}
