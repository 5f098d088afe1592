/* Local response norm. Squares go into scratch with zeros around each run of channels, so that
 * every window is the same few loads, in either layout. Each window is summed outright: a running
 * sum would never recover from a spike. */
#pragma once

#include "elementary.h"
#include "storage.h"

enum { MOST_TAPS = 8 };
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
    int64_t taps, step;
} windows;

typedef struct {
    fn_lrn_panel panel;
    layout layout;
    real k, scale, feedback;
    split_exponent exponent;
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
    if (taps <= MOST_TAPS) return (windows){values, NULL, taps, step};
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
    return (windows){values, leftovers, taps, step};
}

INLINE vec window_sum(const windows *w, int64_t i) {
    const vec sum = sum_taps(w->values + i, w->taps, w->step);
    return w->leftovers ? sum + get(w->leftovers + i) : sum;
}

/* a^(-3/4). In float32, two corrections of a guess from the exponent's bits beat two roots. */
INLINE vec inverse_three_quarters(vec a) {
    if (REAL_BITS == 64) return 1 / (root(a) * root(root(a)));
    vec q = (vec)(0x4f58cae5 - ((bits)a >> 2)), square = q * q;
    vec miss = fused(-a * square, square, splat(1));
    q = fused(q * miss, fused(miss, splat(5. / 32), splat(0.25)), q);
    square = q * q;
    miss = fused(-a * square, square, splat(1));
    const vec cube = square * q;
    return fused(cube * miss, fused(miss, splat(21. / 32), splat(0.75)), cube);
}

OUTLINE vec other_factor(const lrn_operands *o, vec base) {
    if (o->panel.window.beta == 0.5) return 1 / root(base);
    return o->panel.window.beta == 1 ? 1 / base : power(base, o->exponent);
}

/* base^-beta. Only float64 meets a base that is zero or out of range. */
INLINE vec response_factor(const lrn_operands *o, vec squares, vec base) {
    const vec factor =
        o->panel.window.beta == 0.75 ? inverse_three_quarters(base) : other_factor(o, base);
    if (REAL_BITS == 32) return factor;
    const mask usual = (base >= (real)0x1p-1020) & is_finite(base);
    return pick(usual, factor, only((squares != 0) | (base != 0), splat(NAN)));
}

typedef enum { SQUARE, RESPOND, WEIGH, DIFFERENTIATE } lrn_pass;

INLINE void lrn_vector(lrn_pass pass, int type, const lrn_operands *o, const windows *w,
                       vec *largest, int64_t row, int64_t column, int count) {
    const fn_lrn_panel *p = &o->panel;
    const int64_t i = row * o->layout.pitch + column, padded = o->layout.margin + i;
    const vec x = load(type, &p->x, row, column, count);
    if (pass == SQUARE) {
        const vec square = fused(x, x, x - x); /* NaN for infinity */
        *largest = larger(square, *largest);
        put(buffer(o, SQUARES) + padded, REAL_BITS == 64 ? mark_nonzero(square, x != 0) : square);
        return;
    }
    const vec sum = window_sum(w, i), base = fused(sum, splat(o->scale), splat(o->k));
    if (pass == RESPOND) {
        store(type, &p->y, row, column, x * response_factor(o, sum, base), count);
    } else if (pass == WEIGH) {
        const vec direct = load(type, &p->dy, row, column, count) * response_factor(o, sum, base);
        put(buffer(o, FACTORS) + i, direct);
        put(buffer(o, FEEDBACK) + padded,
            only(first_lanes(count) & (base != 0), direct * (x / base)));
    } else {
        const vec dx = fused(x * o->feedback, sum, get(buffer(o, FACTORS) + i));
        store(type, &p->y, row, column, dx, count);
    }
}

INLINE vec lrn_sweep(lrn_pass pass, int type, const lrn_operands *o, windows w) {
    const int64_t width = o->panel.width;
    const int rest = (int)(width & (LANES - 1));
    vec largest = {0};
    for (int64_t row = 0; row < o->panel.rows; row++) {
        for (int64_t column = 0; column + LANES <= width; column += LANES)
            lrn_vector(pass, type, o, &w, &largest, row, column, LANES);
        if (rest) lrn_vector(pass, type, o, &w, &largest, row, width - rest, rest);
    }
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

INLINE bool lrn_of_type(int type, const lrn_operands *shared) {
    const lrn_operands o = *shared;
    const fastnorm_window *window = &o.panel.window;
    clear_margins(shared, SQUARES);
    const vec largest = lrn_sweep(SQUARE, type, &o, (windows){0});
    if (REAL_BITS == 32 && any(largest > (real)o.panel.square_limit)) return false;
    const windows squares = prepare_windows(shared, SQUARES, window->before);
    if (!o.panel.dy.data) {
        lrn_sweep(RESPOND, type, &o, squares);
        return true;
    }
    clear_margins(shared, FEEDBACK);
    lrn_sweep(WEIGH, type, &o, squares);
    /* A channel feeds the windows of its neighbours on the opposite sides. */
    lrn_sweep(DIFFERENTIATE, type, &o, prepare_windows(shared, FEEDBACK, window->after));
    return true;
}

static bool lrn(const fn_lrn_panel *p) {
    const fastnorm_window *w = &p->window;
    const int64_t reach = w->before > w->after ? w->before : w->after;
    const int64_t step = p->by_row ? 1 : p->width, pitch = p->width + (p->by_row ? reach : 0);
    const lrn_operands o = {*p,
                            {step, pitch, reach * step, p->rows * pitch},
                            (real)w->k,
                            (real)w->scale,
                            (real)(-2 * w->scale * w->beta),
                            split(-w->beta)};
    const int type = common_type(&p->x, p->dy.data ? &p->dy : NULL, &p->y);
    return type == REAL_TYPE ? lrn_of_type(REAL_TYPE, &o) : lrn_of_type(ANY_TYPE, &o);
}
