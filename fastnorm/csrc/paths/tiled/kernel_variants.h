/* What the tile loops in kernel_sums.h and kernel_map.h share. Each loop is written once, as an
 * inline function of a constant `variant`, and compiled for every variant that is used. A `cursor`
 * points to one position in all operands, and `terms` are the coefficients at that position. */
#pragma once

#include "../../kernels/lanes.h"
#include "../../kernels/transforms.h"
#include "kernel_planes.h"

/* Constant wherever a loop is inlined, so that each combination compiles to its own tight loop. */
typedef struct {
    fn_operation operation;
    fastnorm_type type;
    bool by_row;      /* the segments are rows */
    bool elementwise; /* the tile may have a weight and a bias */
    bool broadcast;   /* each of those has one value for each row, or is absent */
    bool weighted;    /* the tile has `frequencies`, with a real for each element */
    bool transformed; /* the loop branches on the tile's `transform` at run time */
} variant;

INLINE bool may_save_activation_gradient(variant v) {
    return v.operation == FN_GRADIENTS && v.transformed && !v.weighted && v.type == REAL_TYPE;
}

/* A local copy of the tile, which no store can alias. An absent weight or bias is one value that is
 * broadcast. */
typedef struct {
    fn_tile tile;
    fn_transform transform;
    int64_t weight_step, bias_step; /* the bytes from column to column */
    bool has_parameters;
} operands;

INLINE operands operands_of(const fn_tile *p) {
    operands o = {*p, *p->transform, p->weight.data && !p->is_broadcast[0] ? sizeof(real) : 0,
                  p->bias.data && !p->is_broadcast[1] ? sizeof(real) : 0,
                  p->weight.data || p->bias.data};
    if (!p->weight.data) o.tile.weight = (fn_matrix){.data = (char *)ONES};
    if (!p->bias.data) o.tile.bias = (fn_matrix){.data = (char *)ZEROS};
    return o;
}

/* One position in every operand. What a variant does not use is dropped by the compiler, here and
 * in `terms`. */
typedef struct {
    address x, dy, residual, y, frequencies, weight, bias;
    address centre, scale, shift, scale2, shift2;
} cursor;

INLINE bool has_row_coefficients(variant v) { return v.by_row != (v.operation == FN_TERM_TOTALS); }

INLINE cursor advance_cursor(variant v, const operands *o, cursor c, int64_t rows,
                             int64_t columns) {
    const fn_tile *p = &o->tile;
    const int64_t segment_bytes =
        (has_row_coefficients(v) ? rows : columns) * (int64_t)sizeof(real);
    c.x = add_bytes(c.x, rows * p->x.stride + columns * fn_type_size(v.type));
    if (fn_reads_dy(v.operation))
        c.dy = add_bytes(c.dy, rows * p->dy.stride + columns * fn_type_size(v.type));
    if (v.operation == FN_ADD)
        c.residual =
            add_bytes(c.residual, rows * p->residual.stride + columns * fn_type_size(v.type));
    if (v.weighted)
        c.frequencies = add_bytes(c.frequencies,
                                  rows * p->frequencies.stride + columns * (int64_t)sizeof(real));
    if (fn_stores(v.operation) || may_save_activation_gradient(v))
        c.y = add_bytes(c.y, rows * p->y.stride + columns * fn_type_size(v.type));
    if (v.elementwise) {
        const int64_t steps = v.broadcast ? 0 : columns;
        c.weight += rows * p->weight.stride + steps * o->weight_step;
        c.bias += rows * p->bias.stride + steps * o->bias_step;
    }
    /* The compiler cannot see through add_bytes, so a step known to be 0 is skipped explicitly. */
    if (!__builtin_constant_p(segment_bytes) || segment_bytes) {
        c.centre = add_bytes(c.centre, segment_bytes);
        c.scale = add_bytes(c.scale, segment_bytes);
        c.shift = add_bytes(c.shift, segment_bytes);
        c.scale2 = add_bytes(c.scale2, segment_bytes);
        c.shift2 = add_bytes(c.shift2, segment_bytes);
    }
    return c;
}

INLINE cursor cursor_at(variant v, const operands *o, int64_t row, int64_t column) {
    const fn_tile *p = &o->tile;
    const address first = (address)p->coefficients;
    const cursor origin = {
        (address)p->x.data,          (address)p->dy.data,          (address)p->residual.data,
        (address)p->y.data,          (address)p->frequencies.data, (address)p->weight.data,
        (address)p->bias.data,       first + FN_CENTRE * p->pitch, first + FN_SCALE * p->pitch,
        first + FN_SHIFT * p->pitch, first + FN_SCALE2 * p->pitch, first + FN_SHIFT2 * p->pitch};
    return advance_cursor(v, o, origin, row, column);
}

INLINE void prefetch_inputs_l2(variant v, cursor c, int64_t bytes) {
    prefetch_l2(c.x + bytes);
    if (v.operation == FN_GRADIENTS || v.operation == FN_DX) prefetch_l2(c.dy + bytes);
}

INLINE void prefetch_inputs_l1(variant v, cursor c, int64_t bytes) {
    prefetch_l1(c.x + bytes);
    if (v.operation == FN_DX) prefetch_l1(c.dy + bytes);
}

/* The byte offset from an element to one that the loop reaches a little later. Where short rows
 * have gaps between them, it is a whole number of rows. */
INLINE int64_t prefetch_distance(variant v, const fn_tile *p, const fn_matrix *m) {
    const int64_t bytes = p->width * fn_type_size(v.type);
    if (m->stride == bytes || bytes > FN_PAGE_BYTES * 2) return FN_PREFETCH_BYTES;
    return m->stride * (bytes >= FN_PREFETCH_BYTES ? 1 : FN_PREFETCH_BYTES / (uint32_t)bytes + 1);
}

typedef struct {
    vec centre, scale, shift, scale2, shift2, weight, bias;
} terms;

/* Broadcasts one value for a whole row, or loads a value for each column. */
INLINE vec term(bool of_row, address at, int offset, int count) {
    real value; /* a parameter may be unaligned */
    if (!of_row) return load_at(REAL_TYPE, at, offset, count);
    memcpy(&value, (const char *)at, sizeof value);
    return splat(value);
}

/* The coefficients of the cursor's row, or of the columns from `offset` after it on. */
INLINE terms coefficients_at(variant v, cursor c, int offset) {
    terms t = {0};
    if (v.operation == FN_TOTALS || v.operation == FN_EXTREMES || v.operation == FN_ADD) return t;
    if (v.operation == FN_SQUARES || v.operation == FN_MAGNITUDES) return t;
    t.centre = term(has_row_coefficients(v), c.centre, offset, LANES);
    if (!fn_stores(v.operation) && !fn_reads_dy(v.operation)) return t;
    t.scale = term(has_row_coefficients(v), c.scale, offset, LANES);
    t.shift = term(has_row_coefficients(v), c.shift, offset, LANES);
    t.scale2 = term(has_row_coefficients(v), c.scale2, offset, LANES);
    t.shift2 = term(has_row_coefficients(v), c.shift2, offset, LANES);
    return t;
}

INLINE terms with_parameters(variant v, const operands *o, terms t, cursor c, int offset,
                             int count) {
    if (v.elementwise) t.weight = term(v.broadcast || !o->weight_step, c.weight, offset, count);
    if (v.elementwise) t.bias = term(v.broadcast || !o->bias_step, c.bias, offset, count);
    return t;
}

INLINE bool broadcasts_parameters(const fn_tile *p) {
    return (!p->weight.data || p->is_broadcast[0]) && (!p->bias.data || p->is_broadcast[1]);
}

INLINE vec affine(variant v, terms t, vec deviation) {
    const vec z = vfma(deviation, t.scale, t.shift);
    return v.elementwise ? vfma(z, t.weight, t.bias) : z;
}

/* Turns dy into the gradient with respect to the activation's input, for 1 or UNROLLED vectors. */
INLINE void activation_gradient(variant v, const operands *o, const terms *t, const vec *deviations,
                                vec *dy, int vectors) {
    vec z[UNROLLED];
    if (!v.transformed) return;
    EACH_OF(vectors, i) z[i] = affine(v, t[i], deviations[i]);
    through_activation(o->transform.function, o->transform.negative_slope, z, dy, vectors);
}

/* Statistics that are wanted on their own are summed in float64 whatever the data's type, so the
 * float64 kernels also have loops that read float32. */
#if REAL_BITS == 64
#define FOR_STATISTICS(define, ...)                                                                \
    FOR_REAL(define, __VA_ARGS__) define(f32, FASTNORM_F32, __VA_ARGS__)
#else
#define FOR_STATISTICS FOR_FLOATS
#endif

/* LOOPS compiles `loop` as a function for each of `types`, and defines an array `name` of them,
 * indexed by type. */
typedef void (*const tile_loops[FASTNORM_BF16 + 1])(const fn_tile *);
#define LOOPS(name, types, loop, ...)                                                              \
    types(ONE_LOOP, name, loop, __VA_ARGS__) static tile_loops name = {types(LOOP_ENTRY, name)}
#define ONE_LOOP(suffix, constant, name, loop, ...)                                                \
    NOINLINE void name##_##suffix(const fn_tile *p) {                                              \
        loop((variant){.type = constant, __VA_ARGS__}, p);                                         \
    }
#define LOOP_ENTRY(suffix, constant, name) [constant] = name##_##suffix,

/* Returns false, having done nothing, if there is no loop for the tile's types. */
INLINE bool run_loop(tile_loops loops, const fn_tile *p) {
    const int type = tile_type(p);
    if (!fn_is_float(type) || !loops[type]) return false;
    loops[type](p);
    return true;
}
