/* The terms that come before a norm. Their result is stored, and takes the place of x. */
#pragma once

#include "../../kernels/rows/walk.h"
#include "../../kernels/transforms.h"

typedef struct {
    int32_t gate_function;
    bool prefetches;
    address streamed; /* if not 0, the result also goes here, bypassing the cache */
} term_settings;

/* A residual has the type of the sum, which is v.y. */
INLINE void combine_vectors(row_variant v, const row *r, const term_settings *s, int64_t at,
                            int vectors, int count) {
    const fastnorm_type other_type = v.term == FN_GATE_FIRST ? v.x : v.y;
    vec other[UNROLLED];
    if (s->prefetches) {
        prefetch_vectors(v.x, r->x + FN_PREFETCH_BYTES, at, vectors);
        prefetch_vectors(other_type, r->other + FN_PREFETCH_BYTES, at, vectors);
    }
    EACH_OF(vectors, k) other[k] = load_at(other_type, r->other, at + k * LANES, count);
    if (v.term == FN_GATE_FIRST) apply_gate_function(s->gate_function, other, vectors);
    EACH_OF(vectors, k) {
        const vec x = load_at(v.x, r->x, at + k * LANES, count);
        other[k] = v.term == FN_GATE_FIRST ? x * other[k] : x + other[k];
    }
    store_results(v.y, r->y, at, other, vectors, count);
    if (s->streamed) stream_results(v.y, s->streamed, at, other, vectors, count);
}

INLINE void combine_row(row_variant v, row_group *g, const row_span *span, int i) {
    const fn_rows *rows = g->rows;
    const row r = row_in_group(g, span, i);
    const bool gates = v.term == FN_GATE_FIRST;
    const address sum = gates ? r.y : row_of(&rows->sum, g->first + i);
    const term_settings s = {rows->term.gate_function,
                             gates || span->cache_policy != FN_NO_PREFETCH, sum == r.y ? 0 : sum};
    const int64_t head = head_of(v.y, sum, span->width, s.streamed ? FN_STREAM : FN_NO_PREFETCH);
    ALONG_ROW(0, span->width, head, UNROLLED, combine_vectors, v, &r, &s);
}

ROW_LOOPS(add_residual, Y_LIKE_X_OR_REAL, combine_row, .term = FN_RESIDUAL_FIRST);
ROW_LOOPS(multiply_by_gate, ANY_X, combine_row, .term = FN_GATE_FIRST);

/* The scratch of a group, as rows of this type that are aligned like those at `like`. */
INLINE fn_matrix group_scratch(const row_group *g, fastnorm_type type, const char *like) {
    return (fn_matrix){g->scratch + (address)like % 64, g->rows->width * fn_type_size(type), type,
                       NULL};
}

/* Stores x + residual in the caller's sum, or x * f(gate) in scratch. A sum that bypasses the cache
 * goes to both. */
INLINE void apply_first_term(row_group *g) {
    const fn_rows *r = g->rows;
    row_span *s = &g->span;
    const bool gates = r->term.kind == FN_GATE_FIRST;
    const fn_matrix y = s->y;
    s->y = gates ? group_scratch(g, REAL_TYPE, NULL) : rows_from(r->sum, g->first);
    if (!gates && r->streams_sum && can_stream(&r->sum, r->width))
        s->y = group_scratch(g, s->y.type, s->y.data);
    (gates ? multiply_by_gate : add_residual)[MIX(s->x.type, s->y.type, REAL_TYPE)](g, 0, g->count);
    /* The store then prefetches where the next sum goes, unless that is scratch. */
    s->x_ahead = gates || r->streams_sum ? 0 : g->most_rows * r->sum.stride;
    s->x = s->y;
    s->y = y;
}
