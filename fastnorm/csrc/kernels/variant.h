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

/* A private copy of the panel, which no store can alias. An absent parameter has a step of 0. */
typedef struct {
    fn_panel panel;
    fn_formula formula;
    const real *weight, *bias;
    int64_t weight_step, bias_step;
} operands;

INLINE operands operands_of(const fn_panel *p) {
    static const real ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, zeros[16];
    return (operands){*p,
                      *p->formula,
                      p->weight ? p->weight : ones,
                      p->bias ? p->bias : zeros,
                      p->weight != NULL,
                      p->bias != NULL};
}

/* Loads that a variant does not use are dropped by the compiler. */
typedef struct {
    vec centre, scale, shift, scale2, shift2, weight, bias;
} terms;

INLINE vec coefficient(variant v, const operands *o, int which, int64_t cell) {
    const real *at = (const real *)(o->panel.coefficients + which * o->panel.pitch) + cell;
    return v.by_row ? splat(*at) : get(at);
}

INLINE terms with_cell(variant v, const operands *o, terms t, int64_t cell) {
    if (v.operation == FN_TOTALS || v.operation == FN_EXTREMES || v.operation == FN_ADD) return t;
    if (v.operation == FN_SQUARES || v.operation == FN_MAGNITUDES) return t;
    t.centre = coefficient(v, o, FN_CENTRE, cell);
    if (v.operation == FN_DEVIATIONS || v.operation == FN_WEIGHTED) return t;
    t.scale = coefficient(v, o, FN_SCALE, cell);
    t.shift = coefficient(v, o, FN_SHIFT, cell);
    t.scale2 = coefficient(v, o, FN_SCALE2, cell);
    t.shift2 = coefficient(v, o, FN_SHIFT2, cell);
    return t;
}

INLINE terms terms_of_row(variant v, const operands *o, int64_t row) {
    terms t = {0};
    if (v.by_row) return with_cell(v, o, t, row);
    if (v.crossed) t.weight = splat(o->weight[row * o->weight_step]);
    if (v.crossed) t.bias = splat(o->bias[row * o->bias_step]);
    return t;
}

INLINE terms with_columns(variant v, const operands *o, terms t, int64_t column, int count) {
    if (!v.by_row) return with_cell(v, o, t, column);
    if (!v.crossed) return t;
    t.weight = load_float(REAL_TYPE, (const char *)(o->weight + column * o->weight_step), count);
    t.bias = load_float(REAL_TYPE, (const char *)(o->bias + column * o->bias_step), count);
    return t;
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
