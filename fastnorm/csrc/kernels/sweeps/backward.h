/* The sweep of the backward row kernel, with g = dy * weight. It goes as the forward one does.
 * A row joins dweight and dbias when it is stored, by when its sums have shown that it fits. */
#pragma once

#include "layout.h"

/* A row's sums: of g * z, and if centred of g. */
enum { DOT_SUM, GRADIENT_SUM };
INLINE int gradient_sums_of_a_row(row_variant v) { return is_centred(v) ? 2 : 1; }

/* With d = centre - x, z = d * gain + shift. If not centred, d = x and z = d * gain. */
typedef struct {
    real centre[MOST_BUNDLED], gain[MOST_BUNDLED], shift[MOST_BUNDLED];
} standardizers;

typedef struct {
    const fn_rows *rows;
    row_walk walk;
    standardizers of_summed, of_stored;
    double centre_error[MOST_BUNDLED]; /* of the summed rows: centre - mean */
    /* dx = g * scale + d * slope + intercept. */
    real scale[MOST_BUNDLED], slope[MOST_BUNDLED], intercept[MOST_BUNDLED];
    vec alarm; /* NaN once that of some summed row has gone off */
    bundle_sums sums;
    seam seam;
} backward_state;

typedef struct {
    place x, dy;
    row_parameter weight;
    vec centre, gain, shift;
} row_inputs;

typedef struct {
    vec dy, g, d, z;
} row_terms;

INLINE row_inputs inputs_of(const backward_state *b, const standardizers *s, int i, int64_t row) {
    return (row_inputs){row_of(&b->rows->x, row), row_of(&b->rows->dy, row), b->walk.weight,
                        splat(s->centre[i]),      splat(s->gain[i]),         splat(s->shift[i])};
}

INLINE void move_inputs(row_variant v, row_inputs *in, int64_t elements) {
    in->x = after(v.type, in->x, elements), in->dy = after(v.type, in->dy, elements);
    in->weight.at = stepped(in->weight.at, elements * in->weight.stride);
}

INLINE row_terms terms_at(row_variant v, const row_inputs *in, int offset, int count) {
    const vec x = load_at(v.type, in->x, offset, count);
    vec dy = load_at(v.type, in->dy, offset, count);
    KEEP_IN_REGISTER(dy);
    const vec d = is_centred(v) ? only(first_lanes(count), in->centre - x) : x;
    return (row_terms){dy, dy * load_at(REAL_TYPE, in->weight.at, offset, count), d,
                       is_centred(v) ? fused(d, in->gain, in->shift) : d * in->gain};
}

/* ---- Summing --------------------------------------------------------------------------------- */

typedef struct {
    row_inputs in;
    running_sum sum, dot;
    vec alarm; /* not finite once some dy is large enough to overflow dweight or dbias */
} gradient_summing;

INLINE bool has_alarm(row_variant v) {
    return v.gradients && REAL_BITS == 32 && v.type != FASTNORM_F16;
}

INLINE void watch(row_variant v, gradient_summing *s, vec dy) {
    if (has_alarm(v)) s->alarm = fused(dy, splat(0x1p48), s->alarm);
}

INLINE void sum_gradient_steps(row_variant v, gradient_summing *s, int steps) {
    EACH_OF(steps, step)
        EACH_IN_PACK(k) {
            const row_terms a = terms_at(v, &s->in, step * STEP + k * LANES, LANES);
            const row_terms b = terms_at(v, &s->in, step * STEP + k * LANES + PACK, LANES);
            if (is_centred(v)) s->sum.first.part[k] += a.g + b.g;
            s->dot.first.part[k] = fused(a.g, a.z, s->dot.first.part[k]);
            s->dot.second.part[k] = fused(b.g, b.z, s->dot.second.part[k]);
            watch(v, s, a.dy), watch(v, s, b.dy);
        }
    move_inputs(v, &s->in, steps * STEP);
}

/* Less than a step. */
INLINE void sum_gradient_rest(row_variant v, gradient_summing *s, int64_t left) {
    pack sum = {0}, dot = {0};
    for (; left > 0; move_inputs(v, &s->in, PACK)) {
        EACH_IN_PACK(k) {
            if (left <= 0) break;
            const row_terms t = left >= LANES ? terms_at(v, &s->in, k * LANES, LANES)
                                              : terms_at(v, &s->in, k * LANES, left & (LANES - 1));
            if (is_centred(v)) sum.part[k] += t.g;
            dot.part[k] = fused(t.g, t.z, dot.part[k]);
            watch(v, s, t.dy);
            left -= LANES;
        }
    }
    add_rest(&s->sum, &sum), add_rest(&s->dot, &dot);
}

/* ---- Storing --------------------------------------------------------------------------------- */

typedef struct {
    row_inputs in;
    place dx, dweight, dbias;
    vec scale, slope, intercept;
} gradient_storing;

INLINE vec input_gradient(row_variant v, const gradient_storing *s, row_terms t) {
    if (is_centred(v)) return fused(t.g, s->scale, fused(t.d, s->slope, s->intercept));
    const vec pull = v.moments == FN_SQUARES ? t.d : only(t.d != 0, with_sign_of(t.d, splat(1)));
    return fused(t.g, s->scale, pull * s->slope);
}

INLINE void add_to_chains(row_variant v, const gradient_storing *s, row_terms t, int offset,
                          int count) {
    if (!v.gradients) return;
    char *dweight = (char *)(s->dweight + offset * sizeof(real)),
         *dbias = (char *)(s->dbias + offset * sizeof(real));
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

INLINE void store_gradient_packs(row_variant v, gradient_storing *s, int packs,
                                 fn_traffic traffic) {
    vec dx[MOST_VECTORS];
    EACH_OF(packs *PACK_VECTORS, i) {
        const row_terms t = terms_at(v, &s->in, i * LANES, LANES);
        dx[i] = input_gradient(v, s, t);
        add_to_chains(v, s, t, i * LANES, LANES);
    }
    store_vectors(v, s->dx, dx, packs * PACK_VECTORS, traffic);
    move_gradients(v, s, packs * PACK);
}

INLINE void store_gradient_vector(row_variant v, gradient_storing *s, int count) {
    const row_terms t = terms_at(v, &s->in, 0, count);
    store_float(v.type, (char *)s->dx, input_gradient(v, s, t), count);
    add_to_chains(v, s, t, 0, count);
    move_gradients(v, s, count);
}

INLINE void store_gradient_few(row_variant v, gradient_storing *t, int64_t left) {
    for (; left >= LANES; left -= LANES) store_gradient_vector(v, t, LANES);
    if (left) store_gradient_vector(v, t, left & (LANES - 1));
}

INLINE void store_gradient_head(row_variant v, gradient_storing *t, int64_t head,
                                fn_traffic traffic, seam *s) {
    const place aligned = t->dx + head * fn_type_size(v.type);
    if (RARELY(streams(v, traffic))) t->dx = place_for_head(s, t->dx);
    store_gradient_few(v, t, head);
    t->dx = aligned;
}

/* Less than a step. */
INLINE void store_gradient_tail(row_variant v, gradient_storing *t, int64_t left,
                                fn_traffic traffic, seam *s) {
    if (RARELY(streams(v, traffic))) {
        if (left >= PACK) store_gradient_packs(v, t, 1, FN_STREAM), left -= PACK;
        if (!v.one_band) t->dx = place_for_tail(s, t->dx, left * sizeof(real));
    }
    store_gradient_few(v, t, left);
}

/* ---- Both at once ---------------------------------------------------------------------------- */

INLINE void take_gradient_steps(row_variant v, gradient_summing *s, gradient_storing *t, int steps,
                                fn_traffic traffic) {
    if (v.sums && traffic != FN_PLAIN)
        fetch_steps(v, s->in.x + FN_AHEAD_BYTES, steps),
            fetch_steps(v, s->in.dy + FN_AHEAD_BYTES, steps);
    if (v.stores && traffic == FN_FETCH_ALL) fetch_steps(v, t->dx + FN_AHEAD_BYTES, steps);
    if (v.sums) sum_gradient_steps(v, s, steps);
    if (v.stores) store_gradient_packs(v, t, 2 * steps, traffic);
}

/* Where a pack is several vectors, centred sums and stores would not fit the registers together.
 * They then take turns, a band at a time. */
INLINE void take_gradient_band(row_variant v, gradient_summing *s, gradient_storing *t,
                               int64_t steps, int joined, fn_traffic traffic) {
    row_variant rest = v;
    if (PACK_VECTORS > 1 && is_centred(v) && v.sums && v.stores) {
        v.stores = rest.sums = false;
        ROLLED for (int64_t left = steps; left; left -= joined)
            take_gradient_steps(v, s, t, joined, traffic);
    }
    ROLLED for (int64_t left = steps; left; left -= joined)
        take_gradient_steps(rest, s, t, joined, traffic);
}

/* Takes the i-th row of both bundles. */
INLINE void sweep_gradient_row(row_variant v, backward_state *b, int i) {
    const fn_rows *r = b->rows;
    const row_walk *w = &b->walk;
    const fn_traffic traffic = w->traffic;
    gradient_summing s; /* an initializer would have GCC clear these two in memory */
    gradient_storing t;
    s.in = inputs_of(b, &b->of_summed, i, w->summed + i);
    s.in.x += w->x_apart, s.in.dy += w->dy_apart;
    start_sum(&s.sum), start_sum(&s.dot), s.alarm = (vec){0};
    t.in = inputs_of(b, &b->of_stored, i, w->stored + i), t.dx = row_of(&r->y, w->stored + i);
    t.scale = splat(b->scale[i]), t.slope = splat(b->slope[i]),
    t.intercept = splat(b->intercept[i]);
    t.dweight = v.gradients ? (place)r->gradients->chains[0] : 0;
    t.dbias = v.gradients ? (place)r->gradients->chains[1] : 0;
    const int64_t head = head_of(v, w, t.dx), rest = w->rest, unstored = head > rest;
    if (v.stores && !v.one_band && (head | rest))
        store_gradient_head(v, &t, head, traffic, &b->seam);
    for (int64_t bands = w->bands; bands; bands--) {
        take_gradient_band(v, &s, &t, BAND_STEPS, JOINED_STEPS, traffic);
        if (v.sums && is_centred(v)) close_band(&s.sum);
        if (v.sums) close_band(&s.dot);
    }
    take_gradient_band(v, &s, &t, w->steps - unstored, 1, traffic);
    if (head | rest) {
        if (v.stores) store_gradient_tail(v, &t, (rest - head) & (STEP - 1), traffic, &b->seam);
        if (v.sums && unstored) sum_gradient_steps(v, &s, 1);
        if (v.sums && rest) sum_gradient_rest(v, &s, rest);
    }
    if (has_alarm(v) && v.sums) b->alarm += s.alarm - s.alarm;
    pack *sums = &b->sums.packs[i * gradient_sums_of_a_row(v)];
    if (v.sums && is_centred(v)) finish_sum(&sums[GRADIENT_SUM], &s.sum);
    if (v.sums) finish_sum(&sums[DOT_SUM], &s.dot);
}

INLINE void sweep_gradient_rows(row_variant v, backward_state *b, int first, int end) {
    for (int i = first; i < end; i++) {
        READ_AFRESH(b);
        sweep_gradient_row(v, b, i);
    }
}
