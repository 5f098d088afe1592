/* The backward row kernel. With g = dy * weight and z = (x - mean) * rstd,
 *
 *   dx = rstd * (g - share * sum(g) - z * share * sum(g * z)).
 *
 * A row joins dweight and dbias when it is stored, by when its sums have shown that it fits. */
#pragma once

#include "curves.h"
#include "row_walk.h"

/* A chain of this many rows keeps its roundings within half the bound on dweight and dbias. */
enum { CHAINED_ROWS = 8 };

/* z = (x - centre) * gain + shift. */
typedef struct {
    real centre[MOST_BUNDLED], gain[MOST_BUNDLED], shift[MOST_BUNDLED];
    double mean[MOST_BUNDLED], mean_low[MOST_BUNDLED], rstd[MOST_BUNDLED];
} standardizers;

typedef struct {
    pack sums[MOST_BUNDLED], dots[MOST_BUNDLED]; /* of g, and of g * z */
    double sum[MOST_BUNDLED], dot[MOST_BUNDLED]; /* the same with their lanes joined */
    /* dx = g * scale + (x - centre) * slope + intercept. */
    real scale[MOST_BUNDLED], slope[MOST_BUNDLED], intercept[MOST_BUNDLED];
    standardizers *of_stored, *of_summed;
} gradient_bundle;

/* ---- One sweep ------------------------------------------------------------------------------- */

typedef struct {
    place x, dy;
    row_parameter weight;
    vec centre, gain, shift;
} row_inputs;

typedef struct {
    row_inputs in;
    pack sum, dot; /* of the band */
    vec alarm;     /* not finite once some dy could overflow dweight or dbias */
} gradient_summing;

typedef struct {
    row_inputs in;
    place dx, dweight, dbias;
    vec scale, slope, intercept;
} gradient_storing;

INLINE row_inputs inputs_of(row_variant v, const fn_rows *r, const standardizers *s, int i,
                            int64_t row) {
    row_inputs in = {.x = row_of(&r->x, row),
                     .dy = row_of(&r->dy, row),
                     .weight = weight_of(v, r),
                     .gain = splat(s->gain[i])};
    if (is_centred(v)) in.centre = splat(s->centre[i]), in.shift = splat(s->shift[i]);
    return in;
}

INLINE void move_inputs(row_variant v, row_inputs *in, int64_t elements) {
    in->x = after(v.type, in->x, elements), in->dy = after(v.type, in->dy, elements);
    in->weight.at = stepped(in->weight.at, elements * in->weight.stride);
}

typedef struct {
    vec dy, g, d, z;
} row_terms;

INLINE row_terms terms_at(row_variant v, const row_inputs *in, int offset, int count) {
    const vec x = load_at(v.type, in->x, offset, count),
              dy = load_at(v.type, in->dy, offset, count);
    const vec d = is_centred(v) ? only(first_lanes(count), x - in->centre) : x;
    return (row_terms){dy, dy * load_at(REAL_TYPE, in->weight.at, offset, count), d,
                       is_centred(v) ? fused(d, in->gain, in->shift) : d * in->gain};
}

INLINE bool has_alarm(row_variant v) {
    return v.gradients && REAL_BITS == 32 && v.type != FASTNORM_F16;
}

INLINE void sum_gradient_step(row_variant v, gradient_summing *s) {
    vec alarm = splat(-0.0);
    EACH_IN_PACK(k) {
        const row_terms a = terms_at(v, &s->in, k * LANES, LANES),
                        b = terms_at(v, &s->in, PACK + k * LANES, LANES);
        if (is_centred(v)) s->sum.part[k] += a.g + b.g;
        s->dot.part[k] += fused(b.g, b.z, a.g * a.z);
        alarm = fused(b.dy, splat(0x1p48), k ? fused(a.dy, splat(0x1p48), alarm) : a.dy * 0x1p48f);
    }
    if (has_alarm(v)) s->alarm += alarm;
    move_inputs(v, &s->in, STEP);
}

INLINE void sum_gradient_rest(row_variant v, gradient_summing *s, int64_t left) {
    for (; left > 0; move_inputs(v, &s->in, PACK)) {
        EACH_IN_PACK(k) {
            if (left <= 0) break;
            const row_terms t = left >= LANES ? terms_at(v, &s->in, k * LANES, LANES)
                                              : terms_at(v, &s->in, k * LANES, left & (LANES - 1));
            if (is_centred(v)) s->sum.part[k] += t.g;
            s->dot.part[k] = fused(t.g, t.z, s->dot.part[k]);
            if (has_alarm(v)) s->alarm = fused(t.dy, splat(0x1p48), s->alarm);
            left -= LANES;
        }
    }
}

INLINE vec input_gradient(row_variant v, const gradient_storing *s, row_terms t) {
    if (is_centred(v)) return fused(t.g, s->scale, fused(t.d, s->slope, s->intercept));
    const vec pull = v.moments == FN_SQUARES ? t.d : only(t.d != 0, with_sign_of(t.d, splat(1)));
    return fused(t.g, s->scale, pull * s->slope);
}

INLINE void add_to_chains(row_variant v, const gradient_storing *s, row_terms t, int offset,
                          int count) {
    if (!v.gradients) return;
    char *dweight = (char *)((real *)s->dweight + offset),
         *dbias = (char *)((real *)s->dbias + offset);
    store_float(REAL_TYPE, dweight, fused(t.dy, t.z, load_float(REAL_TYPE, dweight, count)), count);
    if (is_centred(v))
        store_float(REAL_TYPE, dbias, t.dy + load_float(REAL_TYPE, dbias, count), count);
}

INLINE void move_gradients(row_variant v, gradient_storing *s, int64_t elements) {
    move_inputs(v, &s->in, elements);
    s->dx = after(v.type, s->dx, elements);
    if (v.gradients) s->dweight = after(REAL_TYPE, s->dweight, elements);
    if (v.gradients && is_centred(v)) s->dbias = after(REAL_TYPE, s->dbias, elements);
}

INLINE void store_gradient_step(row_variant v, gradient_storing *s, bool streams) {
    vec dx[2 * PACK_VECTORS];
    UNROLL for (int i = 0; i < 2 * PACK_VECTORS; i++) {
        const row_terms t = terms_at(v, &s->in, i * LANES, LANES);
        dx[i] = input_gradient(v, s, t);
        add_to_chains(v, s, t, i * LANES, LANES);
    }
    store_step_at(v.type, s->dx, dx, streams);
    move_gradients(v, s, STEP);
}

INLINE void store_gradient_vector(row_variant v, gradient_storing *s, int count) {
    const row_terms t = terms_at(v, &s->in, 0, count);
    store_float(v.type, (char *)s->dx, input_gradient(v, s, t), count);
    add_to_chains(v, s, t, 0, count);
    move_gradients(v, s, count);
}

INLINE void store_gradient_rest(row_variant v, gradient_storing *s, int64_t left) {
    for (; left >= LANES; left -= LANES) store_gradient_vector(v, s, LANES);
    if (left) store_gradient_vector(v, s, left & (LANES - 1));
}

/* Sums row `later` and stores row `row`. Both have place `i` in their bundles. */
INLINE void gradient_sweep(row_variant v, const fn_rows *r, gradient_bundle *b, int i,
                           int64_t later, int64_t row) {
    const int64_t width = r->width, steps = steps_in_row(width);
    gradient_summing s = {0};
    gradient_storing t = {.dx = row_of(&r->y, row)};
    pack_total sum = {0}, dot = {0};
    if (v.sums) s.in = inputs_of(v, r, b->of_summed, i, later);
    if (v.stores) {
        t.in = inputs_of(v, r, b->of_stored, i, row);
        t.scale = splat(b->scale[i]), t.slope = splat(b->slope[i]),
        t.intercept = splat(b->intercept[i]);
        if (v.gradients)
            t.dweight = (place)r->gradients->chains[0], t.dbias = (place)r->gradients->chains[1];
    }
    const int64_t head = v.stores ? fn_row_head((char *)t.dx, width, fn_type_size(v.type)) : 0;
    if (head) store_gradient_rest(v, &t, head);
    const bool streams = v.stores && streams_row(r, t.dx);
    for (int64_t left = steps; left;) {
        int64_t band = v.sums ? at_most(left, BAND_STEPS) : left;
        for (left -= band; band; band--) {
            if (v.sums && __builtin_expect(streams, false))
                prefetch_step(v, s.in.x + PREFETCH_BYTES),
                    prefetch_step(v, s.in.dy + PREFETCH_BYTES);
            if (v.sums) sum_gradient_step(v, &s);
            if (v.stores) store_gradient_step(v, &t, streams);
        }
        if (!left) break;
        if (is_centred(v)) close_band(&sum, &s.sum);
        close_band(&dot, &s.dot);
    }
    const int64_t rest = width - steps * STEP;
    if (v.stores && rest) store_gradient_rest(v, &t, rest - head);
    if (!v.sums) return;
    if (rest) {
        gradient_summing last = {.in = s.in, .alarm = s.alarm};
        sum_gradient_rest(v, &last, rest);
        add_packs(&s.sum, &last.sum), add_packs(&s.dot, &last.dot), s.alarm = last.alarm;
    }
    if (steps > BAND_STEPS) add_packs(&s.sum, &sum.sum), add_packs(&s.dot, &dot.sum);
    /* A row whose alarm went off counts as one whose sum overflowed. */
    if (has_alarm(v)) s.dot.part[0] += s.alarm - s.alarm;
    if (is_centred(v)) b->sums[i] = s.sum;
    b->dots[i] = s.dot;
}

/* ---- A bundle's coefficients ----------------------------------------------------------------- */

INLINE f64v read_stat(const double *optional, int64_t first, int count) {
    if (!optional) return (f64v){0};
    return count >= DOUBLES
               ? get_doubles(optional + first)
               : (f64v)load_first((const char *)(optional + first), count * sizeof(double));
}

INLINE void standardize_rows(row_variant v, const fn_rows *r, standardizers *s, int64_t first,
                             int count) {
    for (int i = 0; i < count; i += DOUBLES) {
        const f64v rstd = read_stat(r->stats.rstd, first + i, count - i);
        set_doubles(s->rstd + i, rstd), set_rounded(s->gain + i, rstd);
        if (!is_centred(v)) continue;
        const f64v mean = read_stat(r->stats.mean, first + i, count - i);
        const f64v mean_low = read_stat(r->stats.mean_low, first + i, count - i);
        set_doubles(s->mean + i, mean), set_doubles(s->mean_low + i, mean_low);
        set_centre(s->centre + i, s->shift + i, mean, mean_low, rstd);
    }
}

/* Returns a bit for each row that is handed back. */
INLINE unsigned conclude_gradient_rows(row_variant v, const fn_rows *r, gradient_bundle *b,
                                       int64_t first, int count) {
    const standardizers *s = b->of_summed;
    unsigned handed_back = 0;
    if (is_centred(v)) join_rows(b->sum, b->sums, count);
    join_rows(b->dot, b->dots, count);
    for (int i = 0; i < count; i += DOUBLES) {
        const f64v rstd = get_doubles(s->rstd + i), dot = get_doubles(b->dot + i);
        const f64v scale = r->factors ? rstd * get_doubles(r->factors + first + i) : rstd;
        const f64v pull = dot * -r->share * scale,
                   slope = v.moments == FN_MAGNITUDES ? pull : pull * rstd;
        /* Beyond the limit, a term of dx may overflow though dx does not. */
        const f64v limit = size_of(scale) * 0x1p90;
        i64v usual =
            fits_real(rstd) & fits_real(scale) & fits_real(slope) & (size_of(pull) <= limit);
        set_rounded(b->scale + i, scale), set_rounded(b->slope + i, slope);
        if (is_centred(v)) {
            const f64v rest = (get_widened(s->centre + i) - get_doubles(s->mean + i)) -
                              get_doubles(s->mean_low + i);
            const f64v intercept = get_doubles(b->sum + i) * -r->share * scale + rest * slope;
            usual &= (size_of(intercept) <= limit) & (size_of(intercept) <= FLT_MAX);
            set_rounded(b->intercept + i, intercept);
        }
        const i64v unusual = ~usual & first_rows(count - i);
        if (REAL_BITS == 32 && any_bit((raw)unusual))
            for (int k = 0; k < DOUBLES; k++) handed_back |= (unsigned)(unusual[k] & 1) << (i + k);
    }
    for (int i = 0; r->dots && i < count; i++) r->dots[first + i] = b->dot[i];
    return handed_back;
}

/* ---- Sweeps that do one thing, compiled once ------------------------------------------------- */

INLINE void gradient_sweep_of_type(row_variant v, const fn_rows *r, gradient_bundle *b, int i,
                                   int64_t row) {
    if (r->gradients && v.moments != FN_MAGNITUDES)
        WITH(gradient_sweep, v, gradients, true, r, b, i, row, row);
    else
        gradient_sweep(v, r, b, i, row, row);
}

INLINE void gradient_sweep_any(row_variant v, const fn_rows *r, gradient_bundle *b, int i,
                               int64_t row) {
    EACH_ROW_TYPE(gradient_sweep_of_type, v, r->x.type, r, b, i, row);
}

OUTLINE void sum_gradient_row(const fn_rows *r, gradient_bundle *b, int i, int64_t row) {
    row_variant v = {.parameter_type = REAL_TYPE, .sums = true};
    if (r->moments == FN_DEVIATIONS)
        WITH(gradient_sweep_any, v, moments, FN_DEVIATIONS, r, b, i, row);
    else
        WITH(gradient_sweep_any, v, moments, FN_SQUARES, r, b, i, row);
}

OUTLINE void store_gradient_row(const fn_rows *r, gradient_bundle *b, int i, int64_t row) {
    row_variant v = {.parameter_type = REAL_TYPE, .stores = true};
    EACH_MOMENTS(gradient_sweep_any, v, r->moments, r, b, i, row);
}

/* ---- The kernels ----------------------------------------------------------------------------- */

/* What the addition rounds away starts the next chain. */
void KERNEL(settle_row_gradients)(fn_row_gradients *g, int64_t width) {
    for (int k = 0; k < 2; k++) {
        real *chain = g->chains[k], *total = g->totals[k];
        for (int64_t i = 0; total && i < width; i += LANES) {
            const vec before = get(total + i), term = get(chain + i), sum = before + term;
            const vec lost = term - (sum - before);
            put(total + i, sum),
                put(chain + i, REAL_BITS == 32 ? lost : only(is_finite(sum), lost));
        }
    }
    g->chained = 0;
}

INLINE int64_t differentiate_rows(row_variant v, const fn_rows *shared) {
    const fn_rows own = *shared, *r = &own; /* which no store can alias */
    const int size = bundle_rows(v, r);
    standardizers both[2];
    gradient_bundle b;
    int64_t handed_back = 0;
    unsigned skipped = 0;
    b.of_stored = both, b.of_summed = both + 1;
    clear_spare_rows(b.sums, b.sum, size), clear_spare_rows(b.dots, b.dot, size);
    /* Each turn stores the bundle at `first`, and sums the next. */
    for (int64_t first = -size; first < r->count; first += size) {
        const int64_t next = first + size;
        const int stored = first < 0 ? 0 : (int)at_most(r->count - first, size);
        const int summed = next < r->count ? (int)at_most(r->count - next, size) : 0;
        standardize_rows(v, r, b.of_summed, next, summed);
        for (int i = 0; i < stored || i < summed; i++) {
            const bool stores = i < stored && !(skipped >> i & 1);
            if (stores && i < summed)
                gradient_sweep(v, r, &b, i, next + i, first + i);
            else if (stores)
                store_gradient_row(shared, &b, i, first + i);
            else if (i < summed)
                sum_gradient_row(shared, &b, i, next + i);
            if (v.gradients && stores && ++r->gradients->chained == CHAINED_ROWS)
                KERNEL(settle_row_gradients)(r->gradients, r->width);
        }
        if (!summed) break;
        skipped = conclude_gradient_rows(v, r, &b, next, summed);
        for (unsigned left = skipped; left; left &= left - 1)
            r->handed_back[handed_back++] = (int32_t)next + __builtin_ctz(left);
        standardizers *spent = b.of_stored;
        b.of_stored = b.of_summed, b.of_summed = spent;
    }
    return handed_back;
}

INLINE int64_t differentiate_rows_of_type(row_variant v, const fn_rows *r) {
    if (r->gradients && v.moments != FN_MAGNITUDES)
        return WITH(differentiate_rows, v, gradients, true, r);
    return differentiate_rows(v, r);
}

INLINE int64_t differentiate_rows_of_any_type(row_variant v, const fn_rows *r) {
    return EACH_ROW_TYPE(differentiate_rows_of_type, v, r->x.type, r);
}

int64_t KERNEL(rows_backward)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->y.data && r->dy.data && r->dy.type == r->x.type && r->parameter_type == REAL_TYPE);
    FN_ASSERT(r->stats.rstd && (r->stats.mean || r->moments != FN_DEVIATIONS));
    FN_ASSERT(!r->gradients || (r->moments != FN_MAGNITUDES && r->gradients->chains[0] &&
                                (r->gradients->chains[1] || r->moments == FN_SQUARES)));
    row_variant v = {.parameter_type = REAL_TYPE, .sums = true, .stores = true};
    return EACH_MOMENTS(differentiate_rows_of_any_type, v, r->moments, r);
}

INLINE void weigh_rows(row_variant v, const fn_rows *r) {
    for (int64_t row = 0; row < r->count; row++) {
        standardizers s;
        standardize_rows(v, r, &s, row, 1);
        row_inputs in = inputs_of(v, r, &s, 0, row);
        row_parameter bias = bias_of(v, r);
        real *to = (real *)row_of(&r->y, row);
        for (int64_t column = 0; column < r->width; column += LANES) {
            const int count = (int)at_most(r->width - column, LANES);
            const row_terms t = count == LANES ? terms_at(v, &in, 0, LANES)
                                               : terms_at(v, &in, 0, count & (LANES - 1));
            const vec weight = load_at(REAL_TYPE, in.weight.at, 0, count);
            const vec z = fused(t.z, weight, load_at(REAL_TYPE, bias.at, 0, count));
            prefetch(in.dy + r->count * r->dy.stride), prefetch(in.x + r->count * r->x.stride);
            put(to + column, through_activation(r->activation, z, t.dy));
            move_inputs(v, &in, LANES), bias.at += LANES * bias.stride;
        }
    }
}

void KERNEL(rows_through_activation)(const fn_rows *r) {
    check_rows(r);
    FN_ASSERT(r->x.type == REAL_TYPE && r->dy.type == REAL_TYPE && r->moments != FN_MAGNITUDES);
    FN_ASSERT(r->y.stride % VECTOR_BYTES == 0 && r->y.stride >= r->width * (int64_t)sizeof(real));
    row_variant v = {.type = REAL_TYPE, .parameter_type = REAL_TYPE};
    if (r->moments == FN_DEVIATIONS)
        WITH(weigh_rows, v, moments, FN_DEVIATIONS, r);
    else
        WITH(weigh_rows, v, moments, FN_SQUARES, r);
}
