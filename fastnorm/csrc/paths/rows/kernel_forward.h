/* The forward row kernel: y = transform((x - mean) * rstd * weight + bias), with an optional
 * residual or gate before or after it. kernels/rows/arguments.h has its contract. */
#pragma once

#include "kernel_extremes.h"
#include "kernel_moments.h"
#include "kernel_terms.h"

void KERNEL(quantize)(const fn_quantized_runs *);

/* Quantizes rows that the store has left in scratch. */
static void quantize_rows(row_group *g, int first, int end) {
#if REAL_BITS == 32
    fn_quantized_runs runs = *g->rows->quantized;
    const int64_t width = g->rows->width;
    const int64_t runs_in_a_row = runs.block == width ? 1 : width / runs.block;
    runs.y = (const float *)row_of(&g->span.y, first);
    runs.q += (g->first + first) * width;
    runs.scales += (g->first + first) * runs_in_a_row;
    runs.runs = (end - first) * runs_in_a_row;
    runs.prefetched = row_of(&g->span.x, first) + g->span.x_ahead;
    runs.prefetched_size = fn_type_size(g->span.x.type);
    if (runs.runs) KERNEL(quantize)(&runs);
#else
    (void)g;
    (void)first;
    (void)end;
    FN_ASSERT(!"only the float32 kernels quantize");
#endif
}

INLINE bool normalize_rows(fn_operation moments, const fn_rows *r) {
    const bool has_first_term = r->term.kind == FN_RESIDUAL_FIRST || r->term.kind == FN_GATE_FIRST;
    const bool uses_scratch = r->quantized || r->term.kind == FN_GATE_FIRST || r->streams_sum;
    const int64_t size = uses_scratch ? (int64_t)sizeof(real) : fn_type_size(r->x.type);
    row_group groups[2];
    row_group *g = groups;
    row_group *waiting = NULL;
    start_groups(g, r, r->term.kind ? &r->term_input : NULL, r->width * size);
    const bool may_wait = should_overlap(g) && r->count > 1 && r->y.data && moments != FN_EXTREMES;
    g->scratch = r->scratch;
    if (may_wait) {
        groups[1] = groups[0];
        if (uses_scratch) groups[1].scratch += fn_group_scratch_bytes(1, r->width * size);
    }
    bool any_needs_retry = false;
    for (int64_t first = 0; first < r->count; first += g->most_rows) {
        move_group(g, first);
        if (has_first_term) apply_first_term(g);
        const unsigned to_retry =
            moments == FN_EXTREMES ? measure_extremes(g)
                                   : measure_moments((row_variant){.moments = moments}, g, waiting);
        any_needs_retry |= flag_rows(g, to_retry);
        waiting = may_wait && !to_retry && first + 1 < r->count ? g : NULL;
        if (waiting) {
            g = &groups[g == groups];
            continue;
        }
        if (r->quantized) g->span.y = group_scratch(g, REAL_TYPE, NULL);
        if (g->span.y.data) run_unless_skipped(storing_loop(moments, g), g, to_retry);
        if (r->quantized) run_unless_skipped(quantize_rows, g, to_retry);
    }
    return any_needs_retry;
}

bool KERNEL(rows_forward)(const fn_rows *r) {
    FN_ASSERT(r->count > 0 && r->width >= STEP && r->x.data && r->needs_retry);
    FN_ASSERT(r->moments == FN_DEVIATIONS ? !r->row_weights : !r->parameters.data[1]);
    FN_ASSERT(r->parameters.type == REAL_TYPE || fn_stores_plainly(r));
    FN_ASSERT(r->y.data || !r->y.stride);
    switch (r->moments) {
    case FN_DEVIATIONS: return normalize_rows(FN_DEVIATIONS, r);
    case FN_SQUARES: return normalize_rows(FN_SQUARES, r);
    case FN_MAGNITUDES: return normalize_rows(FN_MAGNITUDES, r);
    default: return normalize_rows(FN_EXTREMES, r);
    }
}

/* The same steps for rows that make a single group. It stores none if any needs a retry. */
NOINLINE bool normalize_one_group(const fn_rows *r) {
    row_group g;
    start_groups(&g, r, NULL, 0); /* a size of 0 lets the group have all the rows */
    move_group(&g, 0);
    const unsigned to_retry =
        r->moments == FN_DEVIATIONS
            ? measure_moments((row_variant){.moments = FN_DEVIATIONS}, &g, NULL)
            : measure_moments((row_variant){.moments = FN_SQUARES}, &g, NULL);
    if (!to_retry) storing_loop(r->moments, &g)(&g, 0, g.count);
    return to_retry;
}

/* The same steps for one token that no flat kernel takes, such as one with a weight of a half type.
 * With the count and the type of x as constants, its sums stay in registers. */
INLINE bool normalize_one_row(fn_operation moments, const fn_rows *r) {
    const row_variant v = {moments, REAL_TYPE, .backward = false};
    row_group g;
    g.rows = r;
    g.first = 0;
    g.count = 1;
    g.span.x = r->x;
    g.span.other = g.span.y = r->y;
    g.span.width = r->width;
    g.span.cache_policy = FN_NO_PREFETCH;
    g.span.x_ahead = g.span.other_ahead = 0;
    EACH_OF(2, k) g.span.position_masks[k] = r->parameters.data[k] ? -1 : 0;
    set_parameters(&g, 1, 0);
    const row_moments m = moments_of_one_row(v, &g);
    if (UNLIKELY(!(m.good_pivot & m.in_range)[0])) return normalize_one_group(r);
    set_coefficients(v, &g, 0, &m);
    report_rows(&g, 0, &m);
    storing_loop(moments, &g)(&g, 0, 1);
    return false;
}

bool KERNEL(one_group)(const fn_rows *r) {
    FN_ASSERT(r->count <= FN_MOST_GROUP_ROWS && !r->term.kind && r->y.data);
    if (r->count > 1 || r->x.type != REAL_TYPE) return normalize_one_group(r);
    return r->moments == FN_DEVIATIONS ? normalize_one_row(FN_DEVIATIONS, r)
                                       : normalize_one_row(FN_SQUARES, r);
}
