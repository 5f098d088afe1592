/* The one loop that stores array data: results, input gradients and residual sums. */
#pragma once

#include "variant.h"

enum { LONG_ROW_BYTES = 2048 };

/* The input beside x, if there is one. */
INLINE const fn_matrix *second_input(variant v, const fn_panel *p) {
    return v.operation == FN_ADD ? &p->residual : v.operation == FN_DX ? &p->dy : &p->x;
}

/* All but the curve of FN_APPLY. */
INLINE vec mapped(variant v, const operands *o, terms t, cursor c, int offset, int count) {
    const fn_formula *f = &o->formula;
    const vec x = load(v.type, &o->panel.x, c.x, offset, count);
    vec d = x - t.centre;
    if (v.operation == FN_APPLY) return affine(v, t, d);
    if (v.operation == FN_ADD)
        return x + load(v.type, &o->panel.residual, c.residual, offset, count);
    const vec dy = load(v.type, &o->panel.dy, c.dy, offset, count);
    vec g = upstream(v, o, t, d, dy);
    if (v.crossed) g *= t.weight;
    if (v.curved && f->feedback == FN_BY_NOTHING) return g * t.scale;
    if (v.curved && f->feedback == FN_BY_SIGN) d = only(d != 0, with_sign_of(d, splat(1)));
    return fused(g, t.scale, fused(d, t.scale2, t.shift2));
}

INLINE void map_vector(variant v, const operands *o, terms t, cursor c, int count) {
    t = with_columns(v, t, c, 0, count);
    vec y = mapped(v, o, t, c, 0, count);
    if (v.operation == FN_APPLY && v.curved) y = curve_at(o->panel.formula, y, t.scale2, t.shift2);
    if (v.operation == FN_APPLY && !v.curved && o->formula.curve) y = larger(splat(0), y);
    if (v.curved) prefetch_inputs(v, c, o->panel.ahead);
    store(v.type, &o->panel.y, c.y, 0, y, count);
}

/* A group is two vectors of two rows, where that shares the loads of their columns' terms. */
INLINE int rows_in_group(variant v) {
    return (v.crossed || !v.by_row) && v.operation != FN_ADD ? 2 : 1;
}

/* A call within the loop would cost it its registers, so only the short curves take groups. */
INLINE bool takes_groups(variant v, const operands *o) {
    if (v.type == ANY_TYPE) return false;
    const int32_t curve = o->formula.curve;
    return !v.curved ||
           (v.operation == FN_APPLY && (curve == FASTNORM_SILU || (!v.crossed && is_range(curve))));
}

/* Whole groups from `column` on; returns where they end. The two rows may be the same one. */
INLINE int64_t map_groups(variant v, const operands *o, const int64_t *rows, int64_t column,
                          bool streams, bool backwards) {
    const int side_by_side = GROUP / rows_in_group(v);
    const int64_t groups = (uint64_t)(o->panel.width - column) / (side_by_side * LANES);
    const int64_t end = column + groups * side_by_side * LANES,
                  step = (backwards ? -1 : 1) * side_by_side * LANES;
    if (backwards) column = end + step;
    cursor c[] = {cursor_at(v, o, rows[0], column), cursor_at(v, o, rows[1], column)};
    const terms of_rows[] = {terms_of_row(v, c[0], 0), terms_of_row(v, c[1], 0)};
    for (int64_t left = groups; left; left--) {
        terms t[GROUP];
        vec y[GROUP];
        EACH_IN_GROUP(i) {
            t[i] =
                with_columns(v, of_rows[i / side_by_side], c[0], i % side_by_side * LANES, LANES);
            y[i] = mapped(v, o, t[i], c[i / side_by_side], i % side_by_side * LANES, LANES);
        }
        if (v.operation == FN_APPLY && !v.curved) {
            if (o->formula.curve) EACH_IN_GROUP(i) y[i] = larger(splat(0), y[i]);
        } else if (v.operation == FN_APPLY) {
            if (v.crossed || o->formula.curve == FASTNORM_SILU)
                EACH_IN_GROUP(i) y[i] = times_logistic(y[i], y[i]);
            else
                EACH_IN_GROUP(i) y[i] = to_range(&o->formula, y[i], t[i].scale2);
        }
        /* Only where the loop leaves the cache idle: beside cached stores it costs time. */
        if (v.curved || (v.type == REAL_TYPE && streams)) {
            EACH_IN_GROUP(i) {
                const int64_t bytes = i % side_by_side * LANES * fn_type_size(v.type);
                if (bytes % 64 == 0)
                    prefetch_inputs(v, c[i / side_by_side], o->panel.ahead + bytes);
            }
        }
        if (v.type == REAL_TYPE && streams) {
            EACH_IN_GROUP(i)
            stream((char *)c[i / side_by_side].y + i % side_by_side * VECTOR_BYTES, (raw)y[i]);
        } else {
            UNROLL for (int i = 0; i < GROUP; i += 2) store_two_floats(
                v.type,
                (char *)c[i / side_by_side].y + i % side_by_side * LANES * fn_type_size(v.type),
                y + i);
        }
        c[0] = moved(v, o, c[0], 0, step), c[1] = moved(v, o, c[1], 0, step);
    }
    return end;
}

/* What the groups left of a row: before `head`, and from `tail` on. */
INLINE void map_rest(variant v, const operands *o, int64_t row, int64_t head, int64_t tail) {
    for (int side = !head; side < 2; side++) {
        cursor c = cursor_at(v, o, row, side ? tail : 0);
        const terms t = terms_of_row(v, c, 0);
        int64_t left = side ? o->panel.width - tail : head;
        for (; left >= LANES; left -= LANES, c = moved(v, o, c, 0, LANES))
            map_vector(v, o, t, c, LANES);
        if (left) map_vector(v, o, t, c, (int)left & (LANES - 1));
    }
}

/* A load waits for earlier stores whose addresses agree in the low 12 bits, and a streamed store
 * takes long. Arrays that were allocated one after the other often lie just so. */
INLINE bool is_just_before(const fn_matrix *a, const fn_matrix *b) {
    return a->data && b->data && ((place)b->data - (place)a->data - 1) % FN_PAGE_BYTES < 512;
}

INLINE void map_panel(variant v, const fn_panel *panel) {
    const operands o = operands_of(panel);
    const fn_panel *p = &o.panel;
    /* Aligning y costs two partial vectors a row, and their cache lines cannot be streamed. */
    const bool aligns = v.type == REAL_TYPE && p->width * sizeof(real) >= LONG_ROW_BYTES;
    const fn_matrix *other = second_input(v, p);
    const bool trails = is_just_before(&p->x, &p->y) || is_just_before(other, &p->y);
    const bool leads = is_just_before(&p->y, &p->x) || is_just_before(&p->y, other);
    const bool streams =
        v.type == REAL_TYPE && p->stream && !(trails && leads) &&
        (aligns || ((uintptr_t)p->y.data | p->y.stride | p->width * sizeof(real)) % 64 == 0);
    /* A group's rows come from the two halves of the panel, so that each half is walked in memory
     * order. They stream together only if they start equally far from a cache line. */
    const int64_t stride = p->y.stride | 64, period = streams ? 64 / (stride & -stride) : 1;
    const int64_t apart = rows_in_group(v) == 1 ? 0 : p->rows / 2 & -period;
    for (int64_t row = apart; row < p->rows; row++) {
        const int64_t rows[] = {row < 2 * apart ? row - apart : row, row};
        const int head = aligns ? -place_in(v.type, &p->y, row, 0) % 64 / sizeof(real) : 0;
        const int64_t end =
            takes_groups(v, &o) ? map_groups(v, &o, rows, head, streams, streams && trails) : head;
        if (head || end < p->width)
            for (int i = rows[0] == row; i < 2; i++) map_rest(v, &o, rows[i], head, end);
    }
}

INLINE void map_either_way(variant v, const fn_panel *p) {
    EITHER(map_panel, v, by_row, p->by_row, p);
}
INLINE void map_crossed_or_not(variant v, const fn_panel *p) {
    EITHER(map_either_way, v, crossed, p->weight || p->bias, p);
}
INLINE void map_each_type(variant v, const fn_panel *p) {
    const int type = common_type(&p->x, second_input(v, p), &p->y);
    if (v.operation == FN_ADD)
        EACH_TYPE(map_panel, v, type, p);
    else
        EACH_TYPE(map_crossed_or_not, v, type, p);
}

OUTLINE void map_add(const fn_panel *p) { map_each_type((variant){.operation = FN_ADD}, p); }
OUTLINE void map_linear(const fn_panel *p) { map_each_type((variant){.operation = FN_APPLY}, p); }
OUTLINE void map_curved(const fn_panel *p) {
    map_each_type((variant){.operation = FN_APPLY, .curved = true}, p);
}
OUTLINE void map_plain_dx(const fn_panel *p) { map_each_type((variant){.operation = FN_DX}, p); }
OUTLINE void map_curved_dx(const fn_panel *p) {
    map_each_type((variant){.operation = FN_DX, .curved = true}, p);
}

void KERNEL(map)(const fn_panel *p) {
    const fn_formula *f = p->formula;
    FN_ASSERT(fn_stores(p->operation) && p->rows >= 0 && p->width > 0 && p->x.data && p->y.data);
    FN_ASSERT(fn_is_float(p->y.type) && (REAL_BITS == 64 || p->y.type != FASTNORM_F64));
    FN_ASSERT(p->operation == FN_ADD ? p->residual.data != NULL : p->coefficients != NULL);
    FN_ASSERT(p->operation != FN_DX || (p->dy.data && fn_is_activation(f->curve)));
    if (p->operation == FN_ADD)
        map_add(p);
    else if (p->operation == FN_APPLY)
        (f->curve == FASTNORM_IDENTITY || f->curve == FASTNORM_RELU ? map_linear : map_curved)(p);
    else if (f->curve == FASTNORM_IDENTITY && f->feedback == FN_BY_DEVIATION)
        map_plain_dx(p);
    else
        map_curved_dx(p);
}
