/* The one loop that stores array data: results, input gradients and residual sums. */
#pragma once

#include "variant.h"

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

INLINE void map_row(variant v, const operands *o, int64_t row) {
    const fn_panel *p = &o->panel;
    const terms t = terms_of_row(v, o, row);
    int64_t column = 0;
    for (; column + LANES <= p->width; column += LANES) {
        __builtin_prefetch((char *)((uintptr_t)address(v.type, &p->x, row, column) + p->ahead), 0,
                           2);
        store(v.type, &p->y, row, column, mapped(v, o, t, row, column, LANES), LANES);
    }
    const int rest = (int)(p->width & (LANES - 1));
    if (rest) store(v.type, &p->y, row, column, mapped(v, o, t, row, column, rest), rest);
}

INLINE void map_panel(variant v, const fn_panel *p) {
    const operands o = operands_of(p);
    for (int64_t row = 0; row < o.panel.rows; row++) map_row(v, &o, row);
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
