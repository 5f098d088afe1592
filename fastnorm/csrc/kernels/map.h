/* The one loop that stores array data: results, input gradients and residual sums. */
#pragma once

#include "variant.h"

enum {
    ROWS_AT_ONCE = VECTOR_BYTES == 64 ? 4 : 2, /* as many as have their terms in registers */
    LONG_ROW_BYTES = 2048
};

INLINE vec mapped(variant v, const operands *o, terms t, int64_t row, int64_t column, int count) {
    const fn_formula *f = &o->formula;
    const vec x = load(v.type, &o->panel.x, row, column, count);
    t = with_columns(v, o, t, column, count);
    vec d = x - t.centre;
    if (v.operation == FN_APPLY) {
        const vec z = affine(v, t, d);
        if (v.curved) return curve_at(f, z, t.scale2, t.shift2);
        return larger(splat(f->curve == FASTNORM_RELU ? 0 : -INFINITY), z);
    }
    const vec dy = load(v.type, &o->panel.dy, row, column, count);
    if (v.operation == FN_ADD) return x + dy;
    vec g = upstream(v, o, t, d, dy);
    if (v.crossed) g *= t.weight;
    if (v.curved && f->feedback == FN_BY_NOTHING) return g * t.scale;
    if (v.curved && f->feedback == FN_BY_SIGN) d = only(d != 0, with_sign_of(d, splat(1)));
    return fused(g, t.scale, fused(d, t.scale2, t.shift2));
}

/* Whole vectors of `rows` rows at once, which share the loads of their columns' terms. */
INLINE void map_vectors(variant v, const operands *o, int64_t row, int rows, int64_t start,
                        int64_t end, bool streams) {
    const fn_matrix *y = &o->panel.y;
    terms t[ROWS_AT_ONCE];
    UNROLL for (int i = 0; i < rows; i++) t[i] = terms_of_row(v, o, row + i);
    for (int64_t column = start; column < end; column += LANES) {
        vec results[ROWS_AT_ONCE];
        UNROLL for (int i = 0; i < rows; i++) results[i] =
            mapped(v, o, t[i], row + i, column, LANES);
        /* Only where the loop leaves the cache idle: beside cached stores it costs time. */
        if (v.curved || (v.type == REAL_TYPE && streams)) {
            UNROLL for (int i = 0; i < rows; i++) {
                prefetch(address(v.type, &o->panel.x, row + i, column), o->panel.ahead);
                if (v.operation == FN_DX)
                    prefetch(address(v.type, &o->panel.dy, row + i, column), o->panel.ahead);
            }
        }
        if (v.type == REAL_TYPE && streams) {
            UNROLL for (int i = 0; i < rows; i++)
                stream(address(v.type, y, row + i, column), (raw)results[i]);
        } else {
            UNROLL for (int i = 0; i < rows; i++)
                store(v.type, y, row + i, column, results[i], LANES);
        }
    }
}

INLINE void map_panel(variant v, const fn_panel *panel) {
    const operands o = operands_of(panel);
    const fn_panel *p = &o.panel;
    /* Aligning y costs two partial vectors a row, and their cache lines cannot be streamed. */
    const bool aligns = v.type == REAL_TYPE && p->width * sizeof(real) >= LONG_ROW_BYTES;
    const bool in_step = p->y.stride % VECTOR_BYTES == 0;
    const bool streams =
        v.type == REAL_TYPE && p->stream &&
        (aligns || ((uintptr_t)p->y.data | p->y.stride | p->width * sizeof(real)) % 64 == 0);
    const bool shares_terms =
        !v.curved && v.type != ANY_TYPE && (v.crossed || !v.by_row) && v.operation != FN_ADD;
    for (int64_t row = 0, rows; row < p->rows; row += rows) {
        const int head =
            aligns ? -(uintptr_t)address(v.type, &p->y, row, 0) % VECTOR_BYTES / sizeof(real) : 0;
        const int tail = (int)((p->width - head) & (LANES - 1));
        const int64_t end = p->width - tail;
        rows = shares_terms && row + ROWS_AT_ONCE <= p->rows && (in_step || !streams) ? ROWS_AT_ONCE
                                                                                      : 1;
        if (rows > 1)
            map_vectors(v, &o, row, ROWS_AT_ONCE, head, end, streams);
        else
            map_vectors(v, &o, row, 1, head, end, streams);
        for (int edge = !head; edge < 1 + !!tail; edge++) {
            const int64_t column = edge ? end : 0;
            const int count = (edge ? tail : head) & (LANES - 1);
            for (int64_t i = row; i < row + rows; i++)
                store(v.type, &p->y, i, column,
                      mapped(v, &o, terms_of_row(v, &o, i), i, column, count), count);
        }
    }
}

INLINE void map_either_way(variant v, const fn_panel *p) {
    EITHER(map_panel, v, by_row, p->by_row, p);
}
INLINE void map_crossed_or_not(variant v, const fn_panel *p) {
    EITHER(map_either_way, v, crossed, p->weight || p->bias, p);
}
INLINE void map_each_type(variant v, const fn_panel *p) {
    const int type = common_type(&p->x, v.operation == FN_APPLY ? NULL : &p->dy, &p->y);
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

static void map(const fn_panel *p) {
    const fn_formula *f = p->formula;
    if (p->operation == FN_ADD)
        map_add(p);
    else if (p->operation == FN_APPLY)
        (f->curve <= FASTNORM_RELU ? map_linear : map_curved)(p);
    else if (f->curve == FASTNORM_IDENTITY && f->feedback == FN_BY_DEVIATION)
        map_plain_dx(p);
    else
        map_curved_dx(p);
}

static void finish_streaming(void) { stream_fence(); }
