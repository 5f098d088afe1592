/* The one loop that stores array data: results, input gradients and residual sums. */
#pragma once

#include "kernel_variants.h"

enum { LONG_ROW_BYTES = 2048 };

/* The input beside x, if there is one. */
INLINE const fn_matrix *second_input(variant v, const fn_panel *p) {
    return v.operation == FN_ADD ? &p->residual : v.operation == FN_DX ? &p->dy : &p->x;
}

/* Turns dy into dx where the statistics are given. A slope can exceed 1, so dy times it may
 * overflow though dx does not. The products then go in the other order. */
INLINE void through_fixed_norm(variant v, const operands *o, vec *dy, const terms *t, const vec *d,
                               int vectors) {
    vec slopes[GROUP];
    EACH_OF(vectors, i) slopes[i] = splat(1);
    upstream(v, o, t, d, slopes, vectors);
    EACH_OF(vectors, i) {
        const vec dx = dy[i] * slopes[i] * t[i].scale;
        dy[i] = pick(is_finite(dx), dx, dy[i] * (slopes[i] * t[i].scale));
    }
}

/* All but the curve of FN_APPLY, for one vector or a group. `side_by_side` of them are of one row.
 */
INLINE void mapped(variant v, const operands *o, vec *y, const terms *t, const cursor *c,
                   int vectors, int side_by_side, int count) {
    const fn_feedback feedback = v.curved ? o->formula.feedback : FN_BY_DEVIATION;
    vec d[GROUP];
    EACH_OF(vectors, i) {
        const cursor *row = &c[i / side_by_side];
        const int offset = i % side_by_side * LANES;
        const vec x = load_at(v.type, row->x, offset, count);
        d[i] = x - t[i].centre;
        y[i] = v.operation == FN_APPLY ? affine(v, t[i], d[i])
               : v.operation == FN_ADD ? x + load_at(v.type, row->residual, offset, count)
                                       : load_at(v.type, row->dy, offset, count);
    }
    if (v.operation != FN_DX) return;
    if (!v.crossed && feedback == FN_BY_NOTHING && o->formula.curve != FASTNORM_IDENTITY &&
        o->formula.curve != FASTNORM_RELU) {
        through_fixed_norm(v, o, y, t, d, vectors);
        return;
    }
    upstream(v, o, t, d, y, vectors);
    if (v.crossed)
        EACH_OF(vectors, i) y[i] *= t[i].weight;
    if (feedback == FN_BY_SIGN)
        EACH_OF(vectors, i) d[i] = only(d[i] != 0, with_sign_of(d[i], splat(1)));
    if (feedback == FN_BY_NOTHING) {
        EACH_OF(vectors, i) y[i] *= t[i].scale;
    } else {
        EACH_OF(vectors, i) y[i] = fused(y[i], t[i].scale, fused(d[i], t[i].scale2, t[i].shift2));
    }
}

/* What a loop fetches, in bytes from where it is. */
typedef struct {
    int64_t far_inputs, inputs, y; /* 0 for nothing. The first goes into the second-level cache. */
    bool streams, backwards;
} map_traffic;

INLINE void map_vector(variant v, const operands *o, map_traffic m, terms t, cursor c, int count) {
    vec y;
    t = with_columns(v, t, c, 0, count);
    mapped(v, o, &y, &t, &c, 1, 1, count);
    if (v.operation == FN_APPLY && v.curved) y = curve_at(o->panel.formula, y, t.scale2, t.shift2);
    if (v.operation == FN_APPLY && !v.curved && o->formula.curve) y = larger(splat(0), y);
    if (m.far_inputs) prefetch_inputs(v, c, m.far_inputs);
    if (m.inputs) fetch_inputs(v, c, m.inputs);
    if (m.y) fetch(c.y + m.y);
    store_float(v.type, (char *)c.y, y, count);
}

/* A group is two vectors of two rows, where that shares the loads of their columns' terms. */
INLINE int rows_in_group(variant v) {
    return (v.crossed || !v.by_row) && v.operation != FN_ADD ? 2 : 1;
}

/* A call within the loop would cost it its registers, so only the short curves take groups. */
INLINE bool takes_groups(variant v, const operands *o) {
    const int32_t curve = o->formula.curve;
    return !v.curved || v.operation == FN_DX || curve == FASTNORM_SILU ||
           curve == FASTNORM_LEAKY_RELU || (!v.crossed && is_range(curve));
}

/* Whole groups from `column` on; returns where they end. The two rows may be the same one. */
INLINE int64_t map_groups(variant v, const operands *o, const int64_t *rows, int64_t column,
                          map_traffic m) {
    const int side_by_side = GROUP / rows_in_group(v);
    const int64_t groups = (uint64_t)(o->panel.width - column) / (side_by_side * LANES);
    const int64_t end = column + groups * side_by_side * LANES,
                  step = (m.backwards ? -1 : 1) * side_by_side * LANES;
    if (m.backwards) column = end + step;
    cursor c[] = {cursor_at(v, o, rows[0], column), cursor_at(v, o, rows[1], column)};
    const terms of_rows[] = {terms_of_row(v, c[0], 0), terms_of_row(v, c[1], 0)};
    for (int64_t left = groups; left; left--) {
        terms t[GROUP];
        vec y[GROUP];
        EACH_IN_GROUP(i)
            t[i] =
                with_columns(v, of_rows[i / side_by_side], c[0], i % side_by_side * LANES, LANES);
        mapped(v, o, y, t, c, GROUP, side_by_side, LANES);
        if (v.operation == FN_APPLY && !v.curved) {
            if (o->formula.curve)
                EACH_IN_GROUP(i) y[i] = larger(splat(0), y[i]);
        } else if (v.operation == FN_APPLY) {
            if (o->formula.curve == FASTNORM_SILU) {
                apply_silu(y, GROUP);
            } else if (v.crossed || o->formula.curve == FASTNORM_LEAKY_RELU) {
                EACH_IN_GROUP(i) y[i] = leaky(y[i], o->formula.negative_slope);
            } else {
                EACH_IN_GROUP(i) y[i] = to_range(&o->formula, y[i], t[i].scale2);
            }
        }
        const int row_bytes = side_by_side * LANES * (int)fn_type_size(v.type);
        if (m.far_inputs)
            EACH_OF(rows_in_group(v), row)
                EACH_LINE(row_bytes, i) prefetch_inputs(v, c[row], m.far_inputs + i);
        if (m.inputs)
            EACH_OF(rows_in_group(v), row)
                EACH_LINE(row_bytes, i) fetch_inputs(v, c[row], m.inputs + i);
        if (m.y)
            EACH_OF(rows_in_group(v), row)
                EACH_LINE(row_bytes, i) fetch(c[row].y + m.y + i);
        if (v.type == REAL_TYPE && m.streams) {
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
INLINE void map_rest(variant v, const operands *o, map_traffic m, int64_t row, int64_t head,
                     int64_t tail) {
    for (int side = !head; side < 2; side++) {
        cursor c = cursor_at(v, o, row, side ? tail : 0);
        const terms t = terms_of_row(v, c, 0);
        int64_t left = side ? o->panel.width - tail : head;
        for (; left >= LANES; left -= LANES, c = moved(v, o, c, 0, LANES))
            map_vector(v, o, m, t, c, LANES);
        if (left) map_vector(v, o, m, t, c, (int)left & (LANES - 1));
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
        v.type == REAL_TYPE && p->traffic == FN_STREAM && !(trails && leads) &&
        (aligns || ((uintptr_t)p->y.data | p->y.stride | p->width * sizeof(real)) % 64 == 0);
    fn_note_streaming(streams && takes_groups(v, &o));
    /* A curve leaves the caches idle. Beside plain cached stores, fetching may cost time. */
    const bool fetches = v.curved || p->traffic != FN_PLAIN;
    map_traffic m = {.streams = streams, .backwards = streams && trails};
    if (fetches && (p->next || streams))
        m.far_inputs = p->next ? p->next : FN_PAGE_BYTES;
    else if (fetches)
        m.inputs = later_in_walk(v, p, &p->x);
    if (p->traffic != FN_PLAIN && !streams) m.y = later_in_walk(v, p, &p->y);
    /* A group's rows come from the two halves of the panel, so that each half is walked in memory
     * order. They stream together only if they start equally far from a cache line. */
    const int64_t stride = p->y.stride | 64, period = streams ? 64 / (stride & -stride) : 1;
    const int64_t apart = rows_in_group(v) == 1 ? 0 : p->rows / 2 & -period;
    for (int64_t row = apart; row < p->rows; row++) {
        const int64_t rows[] = {row < 2 * apart ? row - apart : row, row};
        const int head = aligns ? -place_in(v.type, &p->y, row, 0) % 64 / sizeof(real) : 0;
        const int64_t end = takes_groups(v, &o) ? map_groups(v, &o, rows, head, m) : head;
        if (head || end < p->width)
            for (int i = rows[0] == row; i < 2; i++) map_rest(v, &o, m, rows[i], head, end);
    }
}

/* The half types have loops of their own for what image models call. */
#define MAPS(name, types, ...) LOOPS(name, types, map_panel, __VA_ARGS__)
#define APPLY .operation = FN_APPLY
#define DX .operation = FN_DX
MAPS(add_panel, FOR_FLOATS, .operation = FN_ADD, .by_row = true);
MAPS(apply_columns, FOR_FLOATS, APPLY);
MAPS(apply_crossed_columns, FOR_FLOATS, APPLY, .crossed = true);
MAPS(curve_columns, FOR_FLOATS, APPLY, .curved = true);
MAPS(curve_crossed_columns, FOR_REAL, APPLY, .curved = true, .crossed = true);
MAPS(curve_rows, FOR_REAL, APPLY, .curved = true, .by_row = true);
MAPS(dx_of_columns, FOR_FLOATS, DX);
MAPS(dx_of_crossed_columns, FOR_REAL, DX, .crossed = true);
MAPS(curved_dx_of_columns, FOR_FLOATS, DX, .curved = true);
MAPS(curved_dx_of_rows, FOR_FLOATS, DX, .curved = true, .by_row = true);
MAPS(curved_dx_of_crossed_columns, FOR_REAL, DX, .curved = true, .crossed = true);
MAPS(curved_dx_of_crossed_rows, FOR_REAL, DX, .curved = true, .crossed = true, .by_row = true);

bool KERNEL(map)(const fn_panel *p) {
    const fn_formula *f = p->formula;
    FN_ASSERT(fn_stores(p->operation) && p->rows >= 0 && p->width > 0 && p->x.data && p->y.data);
    FN_ASSERT(!p->x.source && !p->y.source && !p->where.data);
    FN_ASSERT(fn_is_float(p->y.type) && (REAL_BITS == 64 || p->y.type != FASTNORM_F64));
    FN_ASSERT(p->operation == FN_ADD ? p->residual.data != NULL : p->coefficients != NULL);
    FN_ASSERT(p->operation != FN_DX || (p->dy.data && fn_is_activation(f->curve)));
    const bool crossed = p->weight || p->bias;
    FN_ASSERT(!crossed || fn_is_activation(f->curve));
    if (p->operation == FN_ADD) return run_loop(add_panel, p);
    if (is_swept(p))
        return (p->operation == FN_DX ? KERNEL(planes_backward) : KERNEL(planes_forward))(NULL, p);
    if (p->operation == FN_APPLY) {
        if (p->by_row) return run_loop(curve_rows, p);
        if (f->curve == FASTNORM_IDENTITY || f->curve == FASTNORM_RELU)
            return run_loop(crossed ? apply_crossed_columns : apply_columns, p);
        return run_loop(crossed ? curve_crossed_columns : curve_columns, p);
    }
    if (p->by_row) return run_loop(crossed ? curved_dx_of_crossed_rows : curved_dx_of_rows, p);
    if (f->curve == FASTNORM_IDENTITY && f->feedback == FN_BY_DEVIATION)
        return run_loop(crossed ? dx_of_crossed_columns : dx_of_columns, p);
    return run_loop(crossed ? curved_dx_of_crossed_columns : curved_dx_of_columns, p);
}
