/* The kernel that stores a tile element by element: results, residual sums, input gradients, or the
 * terms of dweight and dbias.
 *
 * The main loop takes four vectors at a time. Where the coefficients vary by column, those are two
 * vectors from each of two rows, which share the loads of the coefficients. Large results are
 * written with non-temporal stores. The common operations on rows go to the plane kernels
 * instead. */
#pragma once

#include "kernel_variants.h"

/* From this length on, a row's stores are aligned to the cache lines of y. */
enum { LONG_ROW_BYTES = 2048 };

/* The input other than x, or x itself if there is none. */
INLINE const fn_matrix *second_input(variant v, const fn_tile *p) {
    return v.operation == FN_ADD ? &p->residual : fn_reads_dy(v.operation) ? &p->dy : &p->x;
}

/* Turns dy into dx where the statistics are constants, as in inference. An activation's derivative
 * can exceed 1, so dy times it may overflow though dx does not. Such lanes multiply in the other
 * order. */
INLINE void through_fixed_norm(variant v, const operands *o, vec *dy, const terms *t, const vec *d,
                               int vectors) {
    vec slopes[UNROLLED];
    EACH_OF(vectors, i) slopes[i] = splat(1);
    activation_gradient(v, o, t, d, slopes, vectors);
    EACH_OF(vectors, i) {
        const vec dx = dy[i] * slopes[i] * t[i].scale;
        dy[i] = vselect(is_finite(dx), dx, dy[i] * (slopes[i] * t[i].scale));
    }
}

/* Computes 1 or UNROLLED vectors of the result, except for the transform of FN_APPLY. Each
 * `side_by_side` of them come from one row, which has its own cursor in `c`. */
INLINE void mapped(variant v, const operands *o, vec *y, const terms *t, const cursor *c,
                   int vectors, int side_by_side, int count) {
    const fn_dx_term dx_term = v.transformed ? o->transform.dx_term : FN_DX_BY_DEVIATION;
    vec d[UNROLLED];
    EACH_OF(vectors, i) {
        const cursor *row = &c[i / side_by_side];
        const int offset = i % side_by_side * LANES;
        const vec x = load_at(v.type, row->x, offset, count);
        d[i] = x - t[i].centre;
        y[i] = v.operation == FN_APPLY ? affine(v, t[i], d[i])
               : v.operation == FN_ADD ? x + load_at(v.type, row->residual, offset, count)
                                       : load_at(v.type, row->dy, offset, count);
    }
    if (v.operation == FN_DWEIGHT_TERMS) {
        activation_gradient(v, o, t, d, y, vectors);
        if (o->tile.operation == FN_DWEIGHT_TERMS)
            EACH_OF(vectors, i) y[i] *= vfma(d[i], t[i].scale2, t[i].shift2);
    }
    if (v.operation != FN_DX) return;
    if (!v.elementwise && dx_term == FN_DX_FIXED_STATISTICS &&
        o->transform.function != FASTNORM_IDENTITY && o->transform.function != FASTNORM_RELU) {
        through_fixed_norm(v, o, y, t, d, vectors);
        return;
    }
    activation_gradient(v, o, t, d, y, vectors);
    if (v.elementwise)
        EACH_OF(vectors, i) y[i] *= t[i].weight;
    if (dx_term == FN_DX_BY_SIGN)
        EACH_OF(vectors, i) d[i] = zero_unless(d[i] != 0, with_sign_of(d[i], splat(1)));
    if (dx_term == FN_DX_FIXED_STATISTICS) {
        EACH_OF(vectors, i) y[i] *= t[i].scale;
    } else {
        EACH_OF(vectors, i) y[i] = vfma(y[i], t[i].scale, vfma(d[i], t[i].scale2, t[i].shift2));
    }
}

/* How a loop accesses memory. */
typedef struct {
    /* Prefetch distances in bytes, or 0 for none. `far_inputs` goes into L2, the others into L1. */
    int64_t far_inputs, inputs, y;
    bool streams, backwards;
} access_plan;

INLINE void map_vector(variant v, const operands *o, access_plan m, cursor c, int count) {
    const terms t = with_parameters(v, o, coefficients_at(v, c, 0), c, 0, count);
    vec y;
    mapped(v, o, &y, &t, &c, 1, 1, count);
    if (v.operation == FN_APPLY && v.transformed)
        y = apply_transform(o->tile.transform, y, t.scale2, t.shift2);
    /* Without v.transformed, the function is the identity or ReLU. */
    if (v.operation == FN_APPLY && !v.transformed && o->transform.function) y = vmax(splat(0), y);
    if (m.far_inputs) prefetch_inputs_l2(v, c, m.far_inputs);
    if (m.inputs) prefetch_inputs_l1(v, c, m.inputs);
    if (m.y) prefetch_l1(c.y + m.y);
    store_float(v.type, (char *)c.y, y, count);
}

/* The rows in one iteration: two where that shares the loads of the columns' coefficients. */
INLINE int unrolled_rows(variant v) { return v.by_row ? 1 : 2; }

/* Whether to use map_unrolled. FN_APPLY does so only for the transforms that are inlined there,
 * since a function call would spill the loop's registers. */
INLINE bool unrolls(variant v, const operands *o) {
    const int32_t function = o->transform.function;
    return !v.transformed || v.operation != FN_APPLY || function == FASTNORM_SILU ||
           function == FASTNORM_LEAKY_RELU || (!v.elementwise && is_piecewise_linear(function));
}

/* Runs whole iterations from `column` on, and returns the column where they end. The two `rows` may
 * be the same. */
INLINE int64_t map_unrolled(variant v, const operands *o, const int64_t *rows, int64_t column,
                            access_plan m) {
    const int side_by_side = UNROLLED / unrolled_rows(v);
    const int64_t iterations = (uint64_t)(o->tile.width - column) / (side_by_side * LANES);
    const int64_t end = column + iterations * side_by_side * LANES;
    const int64_t step = (m.backwards ? -1 : 1) * side_by_side * LANES;
    if (m.backwards) column = end + step;
    cursor c[] = {cursor_at(v, o, rows[0], column), cursor_at(v, o, rows[1], column)};
    const terms of_row = v.by_row ? coefficients_at(v, c[0], 0) : (terms){0};
    terms broadcast[2];
    EACH_OF(2, i) broadcast[i] = with_parameters(v, o, of_row, c[i], 0, 1);
    for (int64_t left = iterations; left; left--) {
        terms t[UNROLLED];
        vec y[UNROLLED];
        EACH_UNROLLED(i) {
            const int offset = i % side_by_side * LANES;
            t[i] = v.by_row ? of_row : coefficients_at(v, c[0], offset);
            t[i] = with_parameters(v, o, t[i], c[i / side_by_side], offset, LANES);
            if (v.broadcast) t[i].weight = broadcast[i / side_by_side].weight;
            if (v.broadcast) t[i].bias = broadcast[i / side_by_side].bias;
        }
        mapped(v, o, y, t, c, UNROLLED, side_by_side, LANES);
        if (v.operation == FN_APPLY && !v.transformed) {
            if (o->transform.function)
                EACH_UNROLLED(i) y[i] = vmax(splat(0), y[i]);
        } else if (v.operation == FN_APPLY) {
            if (o->transform.function == FASTNORM_SILU) {
                apply_silu(y, UNROLLED);
            } else if (v.elementwise || o->transform.function == FASTNORM_LEAKY_RELU) {
                EACH_UNROLLED(i) y[i] = leaky(y[i], o->transform.negative_slope);
            } else {
                EACH_UNROLLED(i)
                    y[i] = apply_piecewise_linear(&o->transform, y[i], t[i].scale2, t[i].shift2);
            }
        }
        const int row_bytes = side_by_side * LANES * (int)fn_type_size(v.type);
        if (m.far_inputs)
            EACH_OF(unrolled_rows(v), row)
                EACH_CACHE_LINE(row_bytes, i) prefetch_inputs_l2(v, c[row], m.far_inputs + i);
        if (m.inputs)
            EACH_OF(unrolled_rows(v), row)
                EACH_CACHE_LINE(row_bytes, i) prefetch_inputs_l1(v, c[row], m.inputs + i);
        if (m.y)
            EACH_OF(unrolled_rows(v), row)
                EACH_CACHE_LINE(row_bytes, i) prefetch_l1(c[row].y + m.y + i);
        if (v.type == REAL_TYPE && m.streams) {
            EACH_UNROLLED(i)
                stream((char *)c[i / side_by_side].y + i % side_by_side * VECTOR_BYTES, (raw)y[i]);
        } else {
            UNROLL for (int i = 0; i < UNROLLED; i += 2) store_two_floats(
                v.type,
                (char *)c[i / side_by_side].y + i % side_by_side * LANES * fn_type_size(v.type),
                y + i);
        }
        c[0] = advance_cursor(v, o, c[0], 0, step);
        c[1] = advance_cursor(v, o, c[1], 0, step);
    }
    return end;
}

/* Stores what map_unrolled left of a row: the columns before `head`, and those from `tail` on. */
INLINE void map_rest(variant v, const operands *o, access_plan m, int64_t row, int64_t head,
                     int64_t tail) {
    for (int side = !head; side < 2; side++) {
        cursor c = cursor_at(v, o, row, side ? tail : 0);
        int64_t left = side ? o->tile.width - tail : head;
        for (; left >= LANES; left -= LANES, c = advance_cursor(v, o, c, 0, LANES))
            map_vector(v, o, m, c, LANES);
        if (left) map_vector(v, o, m, c, (int)left & (LANES - 1));
    }
}

/* Whether b starts up to 512 bytes after a, modulo 4 KiB, as arrays allocated one after the other
 * often do. That causes 4K aliasing: a load waits for earlier stores whose addresses agree in the
 * low 12 bits, and a non-temporal store takes long. */
INLINE bool is_just_before(const fn_matrix *a, const fn_matrix *b) {
    return a->data && b->data && ((address)b->data - (address)a->data - 1) % FN_PAGE_BYTES < 512;
}

INLINE void map_tile(variant v, const fn_tile *tile) {
    const operands o = operands_of(tile);
    const fn_tile *p = &o.tile;
    /* Aligning y costs two partial vectors a row, and their cache lines cannot be streamed. */
    const bool aligns = v.type == REAL_TYPE && p->width * sizeof(real) >= LONG_ROW_BYTES;
    const fn_matrix *other = second_input(v, p);
    /* Where y lies just after an input, walking backwards avoids the aliasing. If it also lies just
     * before one, neither direction does, and the stores are not streamed. */
    const bool trails = is_just_before(&p->x, &p->y) || is_just_before(other, &p->y);
    const bool leads = is_just_before(&p->y, &p->x) || is_just_before(&p->y, other);
    const bool streams =
        v.type == REAL_TYPE && p->cache_policy == FN_STREAM && !(trails && leads) &&
        (aligns || ((uintptr_t)p->y.data | p->y.stride | p->width * sizeof(real)) % 64 == 0);
    fn_note_streaming(streams && unrolls(v, &o));
    /* A transform is bound by arithmetic, so it always prefetches. In a plain loop over cached
     * data, prefetching may cost time. */
    const bool prefetches = v.transformed || p->cache_policy != FN_NO_PREFETCH;
    access_plan m = {.streams = streams, .backwards = streams && trails};
    if (prefetches && (p->next_block_bytes || streams))
        m.far_inputs = p->next_block_bytes ? p->next_block_bytes : FN_PAGE_BYTES;
    else if (prefetches)
        m.inputs = prefetch_distance(v, p, &p->x);
    if (p->cache_policy != FN_NO_PREFETCH && !streams) m.y = prefetch_distance(v, p, &p->y);
    /* The two rows of an iteration come from the two halves of the tile, so that each half is
     * walked in memory order. To be streamed, both must start at the same offset in a cache line,
     * which recurs every `period` rows. */
    const int64_t stride = p->y.stride | 64;
    const int64_t period = streams ? 64 / (stride & -stride) : 1;
    const int64_t apart = unrolled_rows(v) == 1 ? 0 : p->rows / 2 & -period;
    for (int64_t row = apart; row < p->rows; row++) {
        const int64_t rows[] = {row < 2 * apart ? row - apart : row, row};
        const int head = aligns ? -address_in(v.type, &p->y, row, 0) % 64 / sizeof(real) : 0;
        const int64_t end = unrolls(v, &o) ? map_unrolled(v, &o, rows, head, m) : head;
        if (head || end < p->width)
            for (int i = rows[0] == row; i < 2; i++) map_rest(v, &o, m, rows[i], head, end);
    }
}

/* The half types have loops of their own only for the operations that image models use. */
#define MAPS(name, types, ...) LOOPS(name, types, map_tile, __VA_ARGS__)
#define APPLY .operation = FN_APPLY
#define DX .operation = FN_DX
MAPS(add_tile, FOR_FLOATS, .operation = FN_ADD, .by_row = true);
MAPS(apply_columns, FOR_FLOATS, APPLY);
MAPS(apply_broadcast_columns, FOR_FLOATS, APPLY, .elementwise = true, .broadcast = true);
MAPS(apply_elementwise_columns, FOR_REAL, APPLY, .elementwise = true);
MAPS(transform_columns, FOR_FLOATS, APPLY, .transformed = true);
MAPS(transform_elementwise_columns, FOR_REAL, APPLY, .transformed = true, .elementwise = true);
MAPS(transform_rows, FOR_REAL, APPLY, .transformed = true, .by_row = true);
MAPS(dx_of_columns, FOR_FLOATS, DX);
MAPS(dx_of_broadcast_columns, FOR_REAL, DX, .elementwise = true, .broadcast = true);
MAPS(transformed_dx_of_columns, FOR_FLOATS, DX, .transformed = true);
MAPS(transformed_dx_of_rows, FOR_FLOATS, DX, .transformed = true, .by_row = true);
MAPS(transformed_dx_of_elementwise_columns, FOR_REAL, DX, .transformed = true, .elementwise = true);
MAPS(transformed_dx_of_elementwise_rows, FOR_REAL, DX, .transformed = true, .elementwise = true,
     .by_row = true);
/* These store the terms of dbias too. */
#define TERMS .operation = FN_DWEIGHT_TERMS
MAPS(terms_of_columns, FOR_REAL, TERMS);
MAPS(terms_of_rows, FOR_REAL, TERMS, .by_row = true);
MAPS(transformed_terms_of_columns, FOR_REAL, TERMS, .transformed = true, .elementwise = true);
MAPS(transformed_terms_of_rows, FOR_REAL, TERMS, .transformed = true, .elementwise = true,
     .by_row = true);

bool KERNEL(map)(const fn_tile *p) {
    const fn_transform *f = p->transform;
    FN_ASSERT(fn_stores(p->operation) && p->rows >= 0 && p->width > 0 && p->x.data && p->y.data);
    FN_ASSERT(!p->x.strided && !p->y.strided && !p->where.data);
    FN_ASSERT(REAL_BITS == 64 || p->y.type != FASTNORM_F64);
    FN_ASSERT(p->operation == FN_ADD ? p->residual.data != NULL : p->coefficients != NULL);
    FN_ASSERT(!fn_reads_dy(p->operation) || (p->dy.data && fn_is_activation(f->function)));
    const bool elementwise = p->weight.data || p->bias.data;
    FN_ASSERT(!elementwise || fn_is_activation(f->function));
    if (p->operation == FN_ADD) return run_loop(add_tile, p);
    if (fn_stores_terms(p->operation) && f->function != FASTNORM_IDENTITY)
        return run_loop(p->by_row ? transformed_terms_of_rows : transformed_terms_of_columns, p);
    if (fn_stores_terms(p->operation))
        return run_loop(p->by_row ? terms_of_rows : terms_of_columns, p);
    if (has_row_loop(p))
        return (p->operation == FN_DX ? KERNEL(planes_backward) : KERNEL(planes_forward))(NULL, p);
    if (p->operation == FN_APPLY) {
        if (p->by_row) return run_loop(transform_rows, p);
        if (f->function == FASTNORM_IDENTITY || f->function == FASTNORM_RELU)
            return run_loop(!elementwise               ? apply_columns
                            : broadcasts_parameters(p) ? apply_broadcast_columns
                                                       : apply_elementwise_columns,
                            p);
        return run_loop(elementwise ? transform_elementwise_columns : transform_columns, p);
    }
    if (p->by_row)
        return run_loop(elementwise ? transformed_dx_of_elementwise_rows : transformed_dx_of_rows,
                        p);
    if (f->function == FASTNORM_IDENTITY && f->dx_term == FN_DX_BY_DEVIATION &&
        broadcasts_parameters(p))
        return run_loop(elementwise ? dx_of_broadcast_columns : dx_of_columns, p);
    return run_loop(elementwise ? transformed_dx_of_elementwise_columns : transformed_dx_of_columns,
                    p);
}
