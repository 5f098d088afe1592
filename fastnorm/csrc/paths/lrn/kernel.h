/* The local response norm kernel. With sums over each channel's window,
 *
 *   base = k + scale * sum(x^2),  y = x * base^-beta.
 *
 * Backward, with a sum over the mirrored window,
 *
 *   direct = dy * base^-beta,  dx = direct - 2 * scale * beta * x * sum(direct * x / base).
 *
 * The terms of a sum go into scratch with zero padding around the channels, so that every window is
 * the same few loads, whether the channels lie along rows or down columns. Each window is summed
 * afresh, because a running sum would keep the rounding error of one huge value. */
#pragma once

#include "../../kernels/elementary.h"
#include "../../kernels/load_store.h"

enum {
    MOST_TAPS = 8, /* [bits] */
    LRN_VECTORS = 4,
    CORRECTION_LENGTH = sizeof *CORRECTION_TERMS / sizeof(float)
};
/* The scratch buffers. The cross terms are direct * x / base. */
enum { SQUARES, LEFTOVERS, DIRECT_TERMS, CROSS_TERMS };

/* Where a tile lies in a scratch buffer, counted in reals. */
typedef struct {
    int64_t step;   /* from channel to channel */
    int64_t pitch;  /* from row to row */
    int64_t margin; /* zeros before the first row and after the last */
    int64_t length;
} layout;

/* The sum of the window at position i is leftovers[i], if there are leftovers, plus `taps` values
 * that are `step` apart, starting at values[i]. */
typedef struct {
    const real *values, *leftovers;
    int64_t taps, step, before;
} windows;

typedef struct {
    fn_lrn_tile tile;
    layout layout;
    real k, scale, cross_scale;
    split_exponent exponent, quarter_exponent;
    real scaling; /* of the cross terms in this round of differentiate_rescaled */
    int quarters; /* 4 * beta, or 0 if inverse_quarters does not handle this beta */
    const float *correction;
    const real *channel_numbers; /* i modulo the period */
} lrn_operands;

INLINE real *buffer(const lrn_operands *o, int which) {
    return (real *)o->tile.scratch + which * o->tile.capacity;
}

INLINE vec sum_taps(const real *values, int64_t taps, int64_t step) {
    vec sum = vload(values);
    for (int64_t tap = 1; tap < taps; tap++) sum += vload(values + tap * step);
    return sum;
}

/* Shortens a long window. It replaces each value by the sum of eight, repeatedly, until at most
 * eight taps remain, so the cost is logarithmic in the window's length. Taps that do not fill a sum
 * of eight are added to `leftovers`. */
NOINLINE windows prepare_windows(const lrn_operands *o, int which, int64_t before) {
    const fastnorm_window *window = &o->tile.window;
    const int64_t length = o->layout.length;
    real *values = buffer(o, which) + o->layout.margin - before * o->layout.step;
    real *leftovers = buffer(o, LEFTOVERS);
    int64_t taps = window->before + window->after + 1;
    int64_t step = o->layout.step;
    if (taps <= MOST_TAPS || o->tile.period) return (windows){values, NULL, taps, step, before};
    memset(leftovers, 0, (length + LANES) * sizeof(real));
    for (; taps > MOST_TAPS; taps /= MOST_TAPS, step *= MOST_TAPS) {
        const int64_t leftover_taps = taps % MOST_TAPS;
        for (int64_t i = 0; leftover_taps && i < length; i += LANES)
            vstore(leftovers + i, vload(leftovers + i) + sum_taps(values + i, leftover_taps, step));
        values += leftover_taps * step;
        const int64_t needed = length + (taps - leftover_taps - MOST_TAPS) * step;
        for (int64_t i = 0; i < needed; i += LANES)
            vstore(values + i, sum_taps(values + i, MOST_TAPS, step));
    }
    return (windows){values, leftovers, taps, step, before};
}

/* The functions below take one vector, or two from each of two rows. They interleave the vectors'
 * steps, because those of one vector form a dependency chain too long for out-of-order execution to
 * hide. */
#define EACH_VECTOR(i) UNROLL for (int i = 0; i < vectors; i++)
#define ROW(i) (i / 2)
#define OFFSET(i) (i % 2 * LANES)

/* One position in every array of a pass. */
typedef struct {
    address x, dy, y, values, leftovers, direct, padded;
} lrn_cursor;

INLINE vec load_scratch(address at, int offset) { return vload((const real *)at + offset); }

INLINE void sum_windows(vec *sums, const windows *w, const lrn_cursor *c, int vectors) {
    address taps[] = {c[0].values, c[1].values};
    const int64_t step = w->step * (int64_t)sizeof(real);
    EACH_VECTOR(i) sums[i] = load_scratch(taps[ROW(i)], OFFSET(i));
    for (int64_t left = w->taps - 1; left; left--) {
        taps[0] = add_bytes(taps[0], step);
        taps[1] = add_bytes(taps[1], step);
        EACH_VECTOR(i) sums[i] += load_scratch(taps[ROW(i)], OFFSET(i));
    }
    if (w->leftovers)
        EACH_VECTOR(i) sums[i] += load_scratch(c[ROW(i)].leftovers, OFFSET(i));
}

/* Sums windows in a row that is many short runs of channels, with no padding between them. A mask
 * leaves out the taps that fall in another run. */
NOINLINE vec sum_within_run(const lrn_operands *o, const real *values, int64_t taps, int64_t before,
                            uint32_t column) {
    vec channel = vload(o->channel_numbers + column % (uint32_t)o->tile.period) - (real)before;
    vec sum = {0};
    for (int64_t tap = 0; tap < taps; tap++, channel += 1)
        sum += zero_unless((channel >= 0) & (channel < (real)o->tile.period), vload(values + tap));
    return sum;
}

/* a^-beta in float32, for a beta of 1/2, 3/4 or 1. As in the fast inverse square root, integer
 * arithmetic on the bits gives q near a^(-1/4). A polynomial in the error 1 - a q^4 then corrects
 * q^(4 beta). That is faster than square roots and a division. */
INLINE void inverse_quarters(const lrn_operands *o, vec *q, const vec *a, int vectors) {
    vec square[LRN_VECTORS], error[LRN_VECTORS], sum[LRN_VECTORS];
    EACH_VECTOR(i) q[i] = (vec)(0x4f58cae5 - ((bits)a[i] >> 2));
    EACH_VECTOR(i) square[i] = q[i] * q[i];
    EACH_VECTOR(i) error[i] = vfma(-(a[i] * square[i]), square[i], splat(1));
    if (o->quarters == 3) {
        EACH_VECTOR(i) q[i] *= square[i];
    } else {
        EACH_VECTOR(i) q[i] = o->quarters == 2 ? square[i] : square[i] * square[i];
    }
    EACH_VECTOR(i) sum[i] = splat(o->correction[0]);
    UNROLL for (int k = 1; k < CORRECTION_LENGTH; k++) EACH_VECTOR(i) sum[i] =
        vfma(sum[i], error[i], splat(o->correction[k]));
    EACH_VECTOR(i) q[i] = vfma(q[i] * error[i], sum[i], q[i]);
}

/* value * base^-beta, for any beta. Only the float64 kernel meets a base that is 0 or out of range,
 * or a power that is out of range. It applies such a power as four equal factors. */
NOINLINE vec times_any_factor(const lrn_operands *o, vec value, vec squares, vec base) {
    const double beta = o->tile.window.beta;
    const vec factor = beta == 0.75  ? 1 / (vsqrt(base) * vsqrt(vsqrt(base)))
                       : beta == 0.5 ? 1 / vsqrt(base)
                       : beta == 1   ? 1 / base
                                     : power(base, o->exponent);
    if (REAL_BITS == 32) return value * factor;
    const mask usual = (base >= (real)0x1p-1020) & is_finite(base);
    const mask beyond = usual & ~((factor >= (real)0x1p-1020) & is_finite(factor));
    vec product =
        value * vselect(usual, factor, zero_unless((squares != 0) | (base != 0), splat(NAN)));
    if (any(beyond)) {
        const vec quarter = vmin(splat((real)DBL_MAX), power(base, o->quarter_exponent));
        product = vselect(beyond, value * quarter * quarter * quarter * quarter, product);
    }
    return product;
}

/* In float64, a cross term may overflow or underflow though x times it does not. Such terms are
 * summed apart, multiplied by the square of one of these factors. */
static const real SCALE_UP = BY_PRECISION(1, 0x1p320);
static const real SCALE_DOWN = BY_PRECISION(1, 0x1p-320);

/* The factor that each lane's cross term needs: SCALE_UP, SCALE_DOWN or 1. */
INLINE vec scaling_for(vec direct, vec x, vec base) {
    const vec ratio = x / base;
    const vec size = vabs(direct * ratio);
    const mask contributes = (direct != 0) & (x != 0) & is_finite(direct);
    const mask small = vmin(size, vabs(ratio)) < (real)0x1p-900;
    return vselect(contributes & small, splat(SCALE_UP),
                   vselect(contributes & (size > (real)0x1p900), splat(SCALE_DOWN), splat(1)));
}

/* SQUARE fills SQUARES, and FORWARD stores y. BACKWARD_TERMS fills DIRECT_TERMS and CROSS_TERMS,
 * and BACKWARD_SUM stores dx. */
typedef enum { SQUARE, FORWARD, BACKWARD_TERMS, BACKWARD_SUM } lrn_pass;

typedef struct {
    lrn_pass pass;
    bool by_quarters; /* uses inverse_quarters */
    bool rescaled;    /* takes only the cross terms whose factor is `scaling` */
} lrn_variant;

INLINE void store_first_reals(address to, int offset, vec a, int count) {
    store_float(REAL_TYPE, (char *)((real *)to + offset), a, count);
}

/* Runs one pass on a few vectors, and returns `largest` updated. SQUARE raises it to the largest
 * square. BACKWARD_TERMS in float64 raises it to 1 if a cross term needs scaling.
 *
 * `o` is a local copy of `shared`. Functions that are not inlined get `shared`, so that the copy's
 * address does not escape. */
INLINE vec lrn_vectors(lrn_variant v, const lrn_operands *o, const lrn_operands *shared,
                       const windows *w, vec largest, const lrn_cursor *c, int vectors,
                       int64_t column, int count) {
    const fn_lrn_tile *p = &o->tile;
    vec sums[LRN_VECTORS], base[LRN_VECTORS], factor[LRN_VECTORS];
#define LOAD(array, i) load_at(REAL_TYPE, c[ROW(i)].array, OFFSET(i), count)
    if (v.pass == SQUARE) {
        EACH_VECTOR(i) {
            const vec x = LOAD(x, i);
            const vec square = vfma(x, x, x - x); /* NaN for infinity */
            sums[i] = REAL_BITS == 64 ? mark_nonzero(square, x != 0) : square;
            factor[i] = i ? vmax(square, factor[i - 1]) : vmax(square, splat(0));
        }
        largest = vmax(factor[vectors - 1], largest);
        EACH_VECTOR(i) store_first_reals(c[ROW(i)].padded, OFFSET(i), sums[i], count);
        return largest;
    }
    if (vectors == 1 && p->period)
        sums[0] = sum_within_run(shared, (real *)c->values, w->taps, w->before, (uint32_t)column);
    else
        sum_windows(sums, w, c, vectors);
    if (v.pass == BACKWARD_SUM) {
        const real back = v.rescaled ? 1 / o->scaling : 1;
        EACH_VECTOR(i) {
            const vec cross = LOAD(x, i) * o->cross_scale;
            const vec direct = load_scratch(c[ROW(i)].direct, OFFSET(i));
            sums[i] = back == 1 ? vfma(cross, sums[i], direct)
                                : vselect(sums[i] == 0, direct,
                                          vfma(cross * back * sums[i], splat(back), direct));
        }
        EACH_VECTOR(i)
            store_first_reals(back != 1 ? c[ROW(i)].direct : c[ROW(i)].y, OFFSET(i), sums[i],
                              count);
        return largest;
    }
    EACH_VECTOR(i) base[i] = vfma(sums[i], splat(o->scale), splat(o->k));
    if (v.by_quarters) inverse_quarters(o, factor, base, vectors);
    EACH_VECTOR(i) {
        const int64_t bytes = OFFSET(i) * (int64_t)sizeof(real);
        if (bytes % 64 == 0) prefetch_l2(c[ROW(i)].x + bytes + p->ahead);
        if (bytes % 64 == 0 && v.pass == BACKWARD_TERMS)
            prefetch_l2(c[ROW(i)].dy + bytes + p->ahead);
        if (bytes % 64 == 0 && p->prefetches_y)
            prefetch_l2(c[ROW(i)].y + bytes + (v.pass == BACKWARD_TERMS ? 0 : p->ahead));
        const vec value = v.pass == FORWARD ? LOAD(x, i) : LOAD(dy, i);
        factor[i] =
            v.by_quarters ? factor[i] * value : times_any_factor(shared, value, sums[i], base[i]);
    }
    EACH_VECTOR(i) {
        if (v.pass == FORWARD) {
            store_first_reals(c[ROW(i)].y, OFFSET(i), factor[i], count);
            continue;
        }
        const vec x = LOAD(x, i);
        const real up = v.rescaled ? o->scaling : 1;
        vec ratio = x * up / base[i] * up;
        if (REAL_BITS == 64) {
            const vec scaling = scaling_for(factor[i], x, base[i]);
            ratio = zero_unless((base[i] != 0) & (scaling == up), ratio);
            largest = vmax(zero_unless(scaling != 1, splat(1)), largest);
        }
        if (!v.rescaled) store_first_reals(c[ROW(i)].direct, OFFSET(i), factor[i], count);
        store_first_reals(c[ROW(i)].padded, OFFSET(i), factor[i] * ratio, count);
    }
    return largest;
}

INLINE lrn_cursor lrn_cursor_at(lrn_variant v, const lrn_operands *o, const windows *w, int64_t row,
                                int64_t column) {
    const fn_lrn_tile *p = &o->tile;
    const int64_t bytes = (row * o->layout.pitch + column) * (int64_t)sizeof(real);
    const real *padded = buffer(o, v.pass == SQUARE ? SQUARES : CROSS_TERMS) + o->layout.margin;
    return (lrn_cursor){address_in(REAL_TYPE, &p->x, row, column),
                        address_in(REAL_TYPE, &p->dy, row, column),
                        address_in(REAL_TYPE, &p->y, row, column),
                        (address)w->values + bytes,
                        (address)w->leftovers + bytes,
                        (address)buffer(o, DIRECT_TERMS) + bytes,
                        (address)padded + bytes};
}

INLINE void lrn_move(lrn_cursor *c, int64_t columns) {
    const int64_t bytes = columns * (int64_t)sizeof(real);
    *c = (lrn_cursor){add_bytes(c->x, bytes),         add_bytes(c->dy, bytes),
                      add_bytes(c->y, bytes),         add_bytes(c->values, bytes),
                      add_bytes(c->leftovers, bytes), add_bytes(c->direct, bytes),
                      add_bytes(c->padded, bytes)};
}

INLINE vec run_lrn_pass(lrn_pass pass, lrn_variant v, const lrn_operands *shared, windows w) {
    const lrn_operands o = *shared; /* a local copy, which no store can alias */
    const fn_lrn_tile *p = &o.tile;
    const int64_t paired_rows = v.rescaled || p->period ? 0 : p->rows & -2;
    const int64_t paired_width = p->width & -(2 * LANES);
    vec largest = {0};
    v.pass = pass;
    for (int64_t row = 0; row < paired_rows; row += 2) {
        lrn_cursor c[] = {lrn_cursor_at(v, &o, &w, row, 0), lrn_cursor_at(v, &o, &w, row + 1, 0)};
        for (int64_t left = paired_width; left; left -= 2 * LANES) {
            largest = lrn_vectors(v, &o, shared, &w, largest, c, LRN_VECTORS, 0, LANES);
            lrn_move(c, 2 * LANES);
            lrn_move(c + 1, 2 * LANES);
        }
    }
    for (int64_t row = paired_width == p->width ? paired_rows : 0; row < p->rows; row++) {
        int64_t column = row < paired_rows ? paired_width : 0;
        lrn_cursor c[2] = {lrn_cursor_at(v, &o, &w, row, column)};
        for (; column + LANES <= p->width; column += LANES, lrn_move(c, LANES))
            largest = lrn_vectors(v, &o, shared, &w, largest, c, 1, column, LANES);
        if (column < p->width)
            largest = lrn_vectors(v, &o, shared, &w, largest, c, 1, column, p->width & (LANES - 1));
    }
    return largest;
}

/* Writes the zero padding of a buffer. */
NOINLINE void clear_margins(const lrn_operands *o, int which) {
    const layout l = o->layout;
    real *values = buffer(o, which);
    memset(values, 0, l.margin * sizeof(real));
    memset(values + l.margin + l.length, 0, (l.margin + 2 * LANES) * sizeof(real));
    /* Whole vectors may run into the next row, which is written afterwards. */
    for (int64_t row = 0; o->tile.by_row && row < o->tile.rows; row++)
        for (int64_t column = o->tile.width; column < l.pitch; column += LANES)
            vstore(values + l.margin + row * l.pitch + column, splat(0));
}

/* The backward pass in three rounds, one for each scaling of the cross terms. The first two add
 * their sums to the direct terms, and the last stores dx. */
NOINLINE void differentiate_rescaled(const lrn_operands *shared) {
    const lrn_variant v = {.rescaled = true};
    const real scalings[] = {SCALE_UP, SCALE_DOWN, 1};
    lrn_operands o = *shared;
    for (int i = 0; i < 3; i++) {
        o.scaling = scalings[i];
        clear_margins(&o, SQUARES);
        clear_margins(&o, CROSS_TERMS);
        run_lrn_pass(SQUARE, v, &o, (windows){0});
        run_lrn_pass(BACKWARD_TERMS, v, &o, prepare_windows(&o, SQUARES, o.tile.window.before));
        run_lrn_pass(BACKWARD_SUM, v, &o, prepare_windows(&o, CROSS_TERMS, o.tile.window.after));
    }
}

/* Flags the positions that have a square too large for float32, which are retried in float64. */
NOINLINE void find_positions_beyond_limit(const lrn_operands *o) {
    const fn_lrn_tile *p = &o->tile;
    const real *squares = buffer(o, SQUARES) + o->layout.margin;
    const int64_t channels = !p->by_row ? p->rows : p->period ? p->period : p->width;
    memset(p->needs_f64, false, p->rows * p->width / channels);
    for (int64_t row = 0; row < p->rows; row++)
        for (int64_t column = 0; column < p->width; column++)
            if (squares[row * o->layout.pitch + column] > (real)p->square_limit)
                p->needs_f64[p->by_row ? (row * p->width + column) / channels : column] = true;
}

INLINE bool lrn_with(lrn_variant v, const lrn_operands *o) {
    const fastnorm_window *window = &o->tile.window;
    clear_margins(o, SQUARES);
    const vec largest = run_lrn_pass(SQUARE, v, o, (windows){0});
    if (REAL_BITS == 32 && any(largest > (real)o->tile.square_limit)) {
        find_positions_beyond_limit(o);
        return false;
    }
    const windows squares = prepare_windows(o, SQUARES, window->before);
    if (!o->tile.backward) {
        run_lrn_pass(FORWARD, v, o, squares);
        return true;
    }
    clear_margins(o, CROSS_TERMS);
    if (any(run_lrn_pass(BACKWARD_TERMS, v, o, squares) != 0) && REAL_BITS == 64) {
        differentiate_rescaled(o);
        return true;
    }
    /* The channels whose windows contain a given channel form its mirrored window. */
    run_lrn_pass(BACKWARD_SUM, v, o, prepare_windows(o, CROSS_TERMS, window->after));
    return true;
}

bool KERNEL(lrn)(const fn_lrn_tile *p) {
    const fastnorm_window *w = &p->window;
    FN_ASSERT(p->rows > 0 && p->width > 0 && p->x.data && p->y.data && p->scratch);
    FN_ASSERT(p->backward == (p->dy.data != NULL));
    FN_ASSERT(p->x.type == REAL_TYPE && p->y.type == REAL_TYPE &&
              (!p->backward || p->dy.type == REAL_TYPE));
    FN_ASSERT(p->period < FN_LRN_SHORT_RUN && (!p->period || p->by_row));
    const int64_t reach = w->before > w->after ? w->before : w->after;
    /* In scratch, rows start on a vector boundary unless they are short. */
    const int64_t used = p->width + (p->by_row ? reach : 0);
    const int64_t pitch = used < 4 * LANES ? used : (used + LANES - 1) & -LANES;
    const int64_t step = p->by_row ? 1 : pitch;
    const int64_t margin = (reach * step + LANES - 1) & -LANES;
    FN_ASSERT(2 * margin + p->rows * pitch + 2 * LANES <= p->capacity);
    real channel_numbers[2 * FN_LRN_SHORT_RUN];
    for (int i = 0; p->period && i < 2 * FN_LRN_SHORT_RUN; i++)
        channel_numbers[i] = i < p->period ? (real)i : channel_numbers[i - p->period];
    const int quarters = REAL_BITS == 64   ? 0
                         : w->beta == 0.5  ? 2
                         : w->beta == 0.75 ? 3
                         : w->beta == 1    ? 4
                                           : 0;
    const lrn_operands o = {*p,
                            {step, pitch, margin, p->rows * pitch},
                            (real)w->k,
                            (real)w->scale,
                            (real)(-2 * w->scale * w->beta),
                            split(-w->beta),
                            split(-w->beta / 4),
                            1,
                            quarters,
                            CORRECTION_TERMS[quarters ? quarters - 2 : 0],
                            channel_numbers};
    if (quarters) return lrn_with((lrn_variant){.by_quarters = true}, &o);
    return lrn_with((lrn_variant){.by_quarters = false}, &o);
}
