/* The backward sweep: one loop that sums a row of one group while it stores dx for a row of
 * another. It has the structure of forward.h, but needs no pivots, since the statistics are given.
 *
 * Here z is the normalized x, and g = dy * weight. A row is added to dweight and dbias when it is
 * stored, not when it is summed. By then its sums have shown whether it is out of range and must be
 * retried, so a retried row is never counted twice. */
#pragma once

#include "layout.h"

/* A row's sums: of g * z, and if centred of g. */
enum { DOT_SUM, GRADIENT_SUM };
INLINE int gradient_sums_of_a_row(row_variant v) { return is_centred(v) ? 2 : 1; }

/* With d = centre - x, z = d * gain + shift. If not centred, d = x and z = d * gain. */
typedef struct {
    real centre[MAX_GROUP_ROWS], gain[MAX_GROUP_ROWS], shift[MAX_GROUP_ROWS];
} z_coefficients;

typedef struct {
    const fn_rows *rows;
    sweep_layout layout;
    z_coefficients of_summed, of_stored;
    double centre_error[MAX_GROUP_ROWS]; /* of the summed rows: centre - mean */
    /* dx = g * scale + d * slope + intercept. */
    real scale[MAX_GROUP_ROWS], slope[MAX_GROUP_ROWS], intercept[MAX_GROUP_ROWS];
    /* Becomes NaN once check_overflow has found a huge dy in any row of the summed group. */
    vec overflow;
    group_sums sums;
    boundary_line boundary_line;
} backward_state;

typedef struct {
    address x, dy;
    row_parameter weight;
    vec centre, gain, shift;
} row_inputs;

typedef struct {
    vec dy, g, d, z;
} row_terms;

INLINE row_inputs inputs_of(const backward_state *b, const z_coefficients *s, int i, int64_t row) {
    return (row_inputs){row_of(&b->rows->x, row), row_of(&b->rows->dy, row), b->layout.weight,
                        splat(s->centre[i]),      splat(s->gain[i]),         splat(s->shift[i])};
}

INLINE void move_inputs(row_variant v, row_inputs *in, int64_t elements) {
    in->x = advanced(v.type, in->x, elements);
    in->dy = advanced(v.type, in->dy, elements);
    in->weight.at = add_bytes(in->weight.at, elements * in->weight.stride);
}

INLINE row_terms terms_at(row_variant v, const row_inputs *in, int offset, int count) {
    const vec x = load_at(v.type, in->x, offset, count);
    vec dy = load_at(v.type, in->dy, offset, count);
    KEEP_IN_REGISTER(dy);
    const vec d = is_centred(v) ? zero_unless(first_lanes(count), in->centre - x) : x;
    return (row_terms){dy, dy * load_at(REAL_TYPE, in->weight.at, offset, count), d,
                       is_centred(v) ? vfma(d, in->gain, in->shift) : d * in->gain};
}

/* ---- Summing --------------------------------------------------------------------------------- */

typedef struct {
    row_inputs in;
    running_sum sum, dot;
    vec overflow; /* not finite once some dy is large enough to overflow dweight or dbias */
} gradient_summing;

INLINE bool checks_overflow(row_variant v) {
    return v.gradients && REAL_BITS == 32 && v.type != FASTNORM_F16;
}

/* Scales dy up and sums it, so that one FMA detects values from about 2^80 on. Float16 has no such
 * values. */
INLINE void check_overflow(row_variant v, gradient_summing *s, vec dy) {
    if (checks_overflow(v)) s->overflow = vfma(dy, splat(0x1p48), s->overflow);
}

INLINE void sum_gradient_steps(row_variant v, gradient_summing *s, int steps) {
    EACH_OF(steps, step)
        EACH_IN_512(k) {
            const row_terms a = terms_at(v, &s->in, step * STEP + k * LANES, LANES);
            const row_terms b = terms_at(v, &s->in, step * STEP + k * LANES + LANES_512, LANES);
            if (is_centred(v)) s->sum.first.part[k] += a.g + b.g;
            s->dot.first.part[k] = vfma(a.g, a.z, s->dot.first.part[k]);
            s->dot.second.part[k] = vfma(b.g, b.z, s->dot.second.part[k]);
            check_overflow(v, s, a.dy);
            check_overflow(v, s, b.dy);
        }
    move_inputs(v, &s->in, steps * STEP);
}

/* Sums the end of a row, where `left` is less than a step. */
INLINE void sum_gradient_rest(row_variant v, gradient_summing *s, int64_t left) {
    vec512 sum = {0};
    vec512 dot = {0};
    for (; left > 0; move_inputs(v, &s->in, LANES_512)) {
        EACH_IN_512(k) {
            if (left <= 0) break;
            const row_terms t = left >= LANES ? terms_at(v, &s->in, k * LANES, LANES)
                                              : terms_at(v, &s->in, k * LANES, left & (LANES - 1));
            if (is_centred(v)) sum.part[k] += t.g;
            dot.part[k] = vfma(t.g, t.z, dot.part[k]);
            check_overflow(v, s, t.dy);
            left -= LANES;
        }
    }
    add_rest(&s->sum, &sum);
    add_rest(&s->dot, &dot);
}

/* ---- Storing --------------------------------------------------------------------------------- */

typedef struct {
    row_inputs in;
    address dx, dweight, dbias;
    vec scale, slope, intercept;
} gradient_storing;

/* One vector of dx. For the 1-norm, the sign of x takes the place of d. */
INLINE vec input_gradient(row_variant v, const gradient_storing *s, row_terms t) {
    if (is_centred(v)) return vfma(t.g, s->scale, vfma(t.d, s->slope, s->intercept));
    const vec direction =
        v.moments == FN_SQUARES ? t.d : zero_unless(t.d != 0, with_sign_of(t.d, splat(1)));
    return vfma(t.g, s->scale, direction * s->slope);
}

/* Adds dy * z to the subtotal of dweight, and dy to that of dbias. */
INLINE void add_to_subtotals(row_variant v, const gradient_storing *s, row_terms t, int offset,
                             int count) {
    if (!v.gradients) return;
    char *dweight = (char *)(s->dweight + offset * sizeof(real));
    char *dbias = (char *)(s->dbias + offset * sizeof(real));
    store_float(REAL_TYPE, dweight, vfma(t.dy, t.z, load_float(REAL_TYPE, dweight, count)), count);
    if (is_centred(v))
        store_float(REAL_TYPE, dbias, t.dy + load_float(REAL_TYPE, dbias, count), count);
}

INLINE void move_gradients(row_variant v, gradient_storing *s, int64_t elements) {
    move_inputs(v, &s->in, elements);
    s->dx = advanced(v.type, s->dx, elements);
    if (v.gradients) s->dweight = advanced(REAL_TYPE, s->dweight, elements);
    if (v.gradients && is_centred(v)) s->dbias = advanced(REAL_TYPE, s->dbias, elements);
}

INLINE void store_gradient_vec512s(row_variant v, gradient_storing *s, int blocks,
                                   fn_cache_policy cache_policy) {
    vec dx[MOST_VECTORS];
    EACH_OF(blocks *VECTORS_IN_512, i) {
        const row_terms t = terms_at(v, &s->in, i * LANES, LANES);
        dx[i] = input_gradient(v, s, t);
        add_to_subtotals(v, s, t, i * LANES, LANES);
    }
    store_vectors(v, s->dx, dx, blocks * VECTORS_IN_512, cache_policy);
    move_gradients(v, s, blocks * LANES_512);
}

INLINE void store_gradient_vector(row_variant v, gradient_storing *s, int count) {
    const row_terms t = terms_at(v, &s->in, 0, count);
    store_float(v.type, (char *)s->dx, input_gradient(v, s, t), count);
    add_to_subtotals(v, s, t, 0, count);
    move_gradients(v, s, count);
}

INLINE void store_gradient_remainder(row_variant v, gradient_storing *t, int64_t left) {
    for (; left >= LANES; left -= LANES) store_gradient_vector(v, t, LANES);
    if (left) store_gradient_vector(v, t, left & (LANES - 1));
}

INLINE void store_gradient_head(row_variant v, gradient_storing *t, int64_t head,
                                fn_cache_policy cache_policy, boundary_line *s) {
    const address aligned = t->dx + head * fn_type_size(v.type);
    if (UNLIKELY(streams(v, cache_policy))) t->dx = address_for_head(s, t->dx);
    store_gradient_remainder(v, t, head);
    t->dx = aligned;
}

/* Stores the end of a row, where `left` is less than a step. */
INLINE void store_gradient_tail(row_variant v, gradient_storing *t, int64_t left,
                                fn_cache_policy cache_policy, boundary_line *s) {
    if (UNLIKELY(streams(v, cache_policy))) {
        if (left >= LANES_512) {
            store_gradient_vec512s(v, t, 1, FN_STREAM);
            left -= LANES_512;
        }
        if (!v.short_rows) t->dx = address_for_tail(s, t->dx, left * sizeof(real));
    }
    store_gradient_remainder(v, t, left);
}

/* ---- Summing and storing in one loop --------------------------------------------------------- */

INLINE void take_gradient_steps(row_variant v, gradient_summing *s, gradient_storing *t, int steps,
                                fn_cache_policy cache_policy) {
    if (v.sums && cache_policy != FN_NO_PREFETCH) {
        prefetch_steps(v, s->in.x + FN_PREFETCH_BYTES, steps);
        prefetch_steps(v, s->in.dy + FN_PREFETCH_BYTES, steps);
    }
    if (v.stores && cache_policy == FN_PREFETCH_ALL)
        prefetch_steps(v, t->dx + FN_PREFETCH_BYTES, steps);
    if (v.sums) sum_gradient_steps(v, s, steps);
    if (v.stores) store_gradient_vec512s(v, t, 2 * steps, cache_policy);
}

/* Takes the steps of one subtotal, `unrolled` in each iteration. Where a 512-bit block is several
 * vectors, the centred sums and the stores do not fit in the registers together. The loop is then
 * split in two: the first sums these steps, and the second stores them. */
INLINE void take_gradient_subtotal(row_variant v, gradient_summing *s, gradient_storing *t,
                                   int64_t steps, int unrolled, fn_cache_policy cache_policy) {
    row_variant rest = v;
    if (VECTORS_IN_512 > 1 && is_centred(v) && v.sums && v.stores) {
        v.stores = rest.sums = false;
        ROLLED for (int64_t left = steps; left; left -= unrolled)
            take_gradient_steps(v, s, t, unrolled, cache_policy);
    }
    ROLLED for (int64_t left = steps; left; left -= unrolled)
        take_gradient_steps(rest, s, t, unrolled, cache_policy);
}

/* Sums row i of the summed group and stores row i of the stored group, as far as `v` does each. */
INLINE void sweep_gradient_row(row_variant v, backward_state *b, int i) {
    const fn_rows *r = b->rows;
    const sweep_layout *w = &b->layout;
    const fn_cache_policy cache_policy = w->cache_policy;
    gradient_summing s; /* an initializer would have GCC clear these two in memory */
    gradient_storing t;
    s.in = inputs_of(b, &b->of_summed, i, w->summed + i);
    s.in.x += w->x_distance;
    s.in.dy += w->dy_distance;
    start_sum(&s.sum);
    start_sum(&s.dot);
    s.overflow = (vec){0};
    t.in = inputs_of(b, &b->of_stored, i, w->stored + i);
    t.dx = row_of(&r->y, w->stored + i);
    t.scale = splat(b->scale[i]);
    t.slope = splat(b->slope[i]);
    t.intercept = splat(b->intercept[i]);
    t.dweight = v.gradients ? (address)r->gradients->subtotals[0] : 0;
    t.dbias = v.gradients ? (address)r->gradients->subtotals[1] : 0;
    /* As in sweep_row, the stores run `head` elements ahead, and the loop may stop a step early. */
    const int64_t head = head_of(v, w, t.dx);
    const int64_t rest = w->rest;
    const int64_t unstored = head > rest;
    if (v.stores && !v.short_rows && (head | rest))
        store_gradient_head(v, &t, head, cache_policy, &b->boundary_line);
    for (int64_t subtotals = w->subtotals; subtotals; subtotals--) {
        take_gradient_subtotal(v, &s, &t, STEPS_PER_SUBTOTAL, UNROLLED_STEPS, cache_policy);
        if (v.sums && is_centred(v)) add_subtotal(&s.sum);
        if (v.sums) add_subtotal(&s.dot);
    }
    take_gradient_subtotal(v, &s, &t, w->steps - unstored, 1, cache_policy);
    if (head | rest) {
        if (v.stores)
            store_gradient_tail(v, &t, (rest - head) & (STEP - 1), cache_policy, &b->boundary_line);
        if (v.sums && unstored) sum_gradient_steps(v, &s, 1);
        if (v.sums && rest) sum_gradient_rest(v, &s, rest);
    }
    if (checks_overflow(v) && v.sums) b->overflow += s.overflow - s.overflow;
    vec512 *sums = &b->sums.in_lanes[i * gradient_sums_of_a_row(v)];
    if (v.sums && is_centred(v)) finish_sum(&sums[GRADIENT_SUM], &s.sum);
    if (v.sums) finish_sum(&sums[DOT_SUM], &s.dot);
}

INLINE void sweep_gradient_rows(row_variant v, backward_state *b, int first, int end) {
    for (int i = first; i < end; i++) {
        PREVENT_HOISTING(b);
        sweep_gradient_row(v, b, i);
    }
}
