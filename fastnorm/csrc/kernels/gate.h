/* Applies a gate to matrices of reals, and finds its gradient. It serves wherever a norm's own
 * kernel has no loop with the gate in it. */
#pragma once

#include "rows/walk.h"
#include "transforms.h"

INLINE void gate_vectors(const fn_gated_rows *g, int64_t row, int64_t at, int vectors, int count) {
    vec a[UNROLLED], value[UNROLLED], slope[UNROLLED];
    EACH_OF(vectors, k) {
        a[k] = load_at(REAL_TYPE, row_of(&g->a, row), at + k * LANES, count);
        value[k] = load_at(REAL_TYPE, row_of(&g->gate, row), at + k * LANES, count);
    }
    if (g->dgate.data) {
        apply_gate_with_slope(g->function, value, slope, vectors);
        EACH_OF(vectors, k)
            slope[k] *= a[k] * load_at(REAL_TYPE, row_of(&g->b, row), at + k * LANES, count);
        store_results(REAL_TYPE, row_of(&g->dgate, row), at, slope, vectors, count);
    } else {
        apply_gate_function(g->function, value, vectors);
    }
    EACH_OF(vectors, k) value[k] *= a[k];
    store_results(REAL_TYPE, row_of(&g->y, row), at, value, vectors, count);
}

void KERNEL(gate)(const fn_gated_rows *given) {
    const fn_gated_rows g = *given; /* a copy, which no store can alias */
    FN_ASSERT(g.gate.type == REAL_TYPE && g.a.type == REAL_TYPE && g.y.type == REAL_TYPE);
    FN_ASSERT(!g.dgate.data || (g.b.type == REAL_TYPE && g.dgate.type == REAL_TYPE));
    for (int64_t row = 0; row < g.rows; row++)
        ALONG_ROW(0, g.width, 0, UNROLLED, gate_vectors, &g, row);
}
