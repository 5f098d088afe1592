/* What the panel loops share: their compile-time variants, and the operands at one position. */
#pragma once

#include "curves.h"
#include "storage.h"

/* Constant wherever a loop is inlined, so that each combination compiles to its own tight loop. */
typedef struct {
    fn_operation operation;
    int type;
    bool by_row;
    bool crossed; /* there is a weight or bias that varies along the cells */
    bool curved;  /* the formula is consulted at run time */
} variant;

/* The loops take this many vectors at a time, which is enough to hide their own cost. */
enum { GROUP = 4 };
#define EACH_IN_GROUP(i) UNROLL for (int i = 0; i < GROUP; i++)

/* A private copy of the panel, which no store can alias. An absent parameter has a step of 0. */
typedef struct {
    fn_panel panel;
    fn_formula formula;
    const real *weight, *bias;
    int64_t weight_step, bias_step; /* in bytes */
} operands;

INLINE operands operands_of(const fn_panel *p) {
    return (operands){*p,
                      *p->formula,
                      p->weight ? p->weight : ONES,
                      p->bias ? p->bias : ZEROS,
                      p->weight ? sizeof(real) : 0,
                      p->bias ? sizeof(real) : 0};
}

/* One position in every operand. What a variant does not use is dropped by the compiler, here and
 * in `terms`. */
typedef struct {
    place x, dy, residual, y, weight, bias;
    place centre, scale, shift, scale2, shift2;
} cursor;

INLINE cursor moved(variant v, const operands *o, cursor c, int64_t rows, int64_t columns) {
    const fn_panel *p = &o->panel;
    const int64_t along = v.by_row ? columns : rows;
    const int64_t cell_bytes = (v.by_row ? rows : columns) * (int64_t)sizeof(real);
    c.x = stepped(c.x, rows * p->x.stride + columns * element_bytes(v.type, &p->x));
    if (fn_reads_dy(v.operation))
        c.dy = stepped(c.dy, rows * p->dy.stride + columns * element_bytes(v.type, &p->dy));
    if (v.operation == FN_ADD)
        c.residual = stepped(c.residual, rows * p->residual.stride +
                                             columns * element_bytes(v.type, &p->residual));
    if (fn_stores(v.operation))
        c.y = stepped(c.y, rows * p->y.stride + columns * element_bytes(v.type, &p->y));
    if (!__builtin_constant_p(along) || along) {
        c.weight = stepped(c.weight, along * o->weight_step);
        c.bias = stepped(c.bias, along * o->bias_step);
    }
    if (!__builtin_constant_p(cell_bytes) || cell_bytes) {
        c.centre = stepped(c.centre, cell_bytes), c.scale = stepped(c.scale, cell_bytes);
        c.shift = stepped(c.shift, cell_bytes), c.scale2 = stepped(c.scale2, cell_bytes);
        c.shift2 = stepped(c.shift2, cell_bytes);
    }
    return c;
}

INLINE cursor cursor_at(variant v, const operands *o, int64_t row, int64_t column) {
    const fn_panel *p = &o->panel;
    const place first = (place)p->coefficients;
    const cursor origin = {(place)p->x.data,
                           (place)p->dy.data,
                           (place)p->residual.data,
                           (place)p->y.data,
                           (place)o->weight,
                           (place)o->bias,
                           first + FN_CENTRE * p->pitch,
                           first + FN_SCALE * p->pitch,
                           first + FN_SHIFT * p->pitch,
                           first + FN_SCALE2 * p->pitch,
                           first + FN_SHIFT2 * p->pitch};
    return moved(v, o, origin, row, column);
}

INLINE void prefetch_inputs(variant v, cursor c, int64_t bytes) {
    prefetch(c.x + bytes);
    if (v.operation == FN_GRADIENTS || v.operation == FN_DX) prefetch(c.dy + bytes);
}

typedef struct {
    vec centre, scale, shift, scale2, shift2, weight, bias;
} terms;

/* One value for a whole row, or one for each column. */
INLINE vec term(bool of_row, place at, int offset, int count) {
    const real *from = (const real *)at + offset;
    return of_row ? splat(*from) : load_float(REAL_TYPE, (const char *)from, count);
}

/* Loads the terms that follow the rows, or those that follow the columns, `offset` on from `c`. */
INLINE terms with_terms(variant v, terms t, bool of_row, cursor c, int offset, int count) {
    if (of_row != v.by_row) {
        if (v.crossed) t.weight = term(of_row, c.weight, offset, count);
        if (v.crossed) t.bias = term(of_row, c.bias, offset, count);
        return t;
    }
    if (v.operation == FN_TOTALS || v.operation == FN_EXTREMES || v.operation == FN_ADD) return t;
    if (v.operation == FN_SQUARES || v.operation == FN_MAGNITUDES) return t;
    t.centre = term(of_row, c.centre, offset, LANES);
    if (v.operation == FN_DEVIATIONS || v.operation == FN_WEIGHTED) return t;
    t.scale = term(of_row, c.scale, offset, LANES);
    t.shift = term(of_row, c.shift, offset, LANES);
    t.scale2 = term(of_row, c.scale2, offset, LANES);
    t.shift2 = term(of_row, c.shift2, offset, LANES);
    return t;
}

INLINE terms terms_of_row(variant v, cursor c, int offset) {
    return with_terms(v, (terms){0}, true, c, offset, 1);
}
INLINE terms with_columns(variant v, terms t, cursor c, int offset, int count) {
    return with_terms(v, t, false, c, offset, count);
}

INLINE vec affine(variant v, terms t, vec deviation) {
    const vec z = fused(deviation, t.scale, t.shift);
    return v.crossed ? fused(z, t.weight, t.bias) : z;
}

/* The gradient with respect to the activation's input. */
INLINE vec upstream(variant v, const operands *o, terms t, vec deviation, vec dy) {
    return v.curved ? through_activation(o->formula.curve, affine(v, t, deviation), dy) : dy;
}

/* Each of these calls `loop` with one more member of the variant made constant. */
#define EITHER(loop, v, member, condition, p)                                                      \
    ((condition) ? (v.member = true, loop(v, p)) : (v.member = false, loop(v, p)))
#define OF_TYPE(loop, v, constant, p) (v.type = constant, loop(v, p))
#if REAL_BITS == 32
#define EACH_TYPE(loop, v, actual, p)                                                              \
    ((actual) == FASTNORM_F32    ? OF_TYPE(loop, v, FASTNORM_F32, p)                               \
     : (actual) == FASTNORM_BF16 ? OF_TYPE(loop, v, FASTNORM_BF16, p)                              \
     : (actual) == FASTNORM_F16  ? OF_TYPE(loop, v, FASTNORM_F16, p)                               \
                                 : OF_TYPE(loop, v, ANY_TYPE, p))
#else
#define EACH_TYPE(loop, v, actual, p)                                                              \
    ((actual) == FASTNORM_F64 ? OF_TYPE(loop, v, FASTNORM_F64, p) : OF_TYPE(loop, v, ANY_TYPE, p))
#endif
