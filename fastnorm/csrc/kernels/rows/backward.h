/* The loops of a backward pass over rows, for each type. Here z is the normalized x, and
 * g = dy * weight.
 *
 * A row is added to dweight and dbias when it is stored, not when it is summed. By then its sums
 * have shown whether it must be retried, so a retried row is never counted twice. */
#pragma once

#include "overlap.h"

typedef struct {
    vec scale, slope, intercept;
    address dweight, dbias; /* the subtotals */
} gradient_settings;

/* One vector of dx. For the 1-norm, the sign of x takes the place of the deviation. */
INLINE vec input_gradient(row_variant v, const gradient_settings *s, vec g, vec d) {
    if (is_centred(v)) return vfma(g, s->scale, vfma(d, s->slope, s->intercept));
    if (v.moments == FN_MAGNITUDES) d = zero_unless(d != 0, with_sign_of(d, splat(1)));
    return vfma(g, s->scale, d * s->slope);
}

INLINE void add_product(address subtotal, int64_t at, vec a, vec b, int count) {
    char *const to = (char *)(subtotal + at * sizeof(real));
    store_float(REAL_TYPE, to, vfma(a, b, load_float(REAL_TYPE, to, count)), count);
}

INLINE void store_gradient_vectors(row_variant v, const row *r, const row_span *span,
                                   const gradient_settings *s, int64_t at, int vectors, int count) {
    vec dx[STEP_VECTORS];
    EACH_OF(vectors, k) {
        const vec d = deviation(v, r, at + k * LANES, count);
        vec dy = load_at(v.x, r->other, at + k * LANES, count);
        KEEP_IN_REGISTER(dy);
        dx[k] = input_gradient(v, s, dy * load_parameter(v, r->weight, at, k, count), d);
        if (v.gradients) add_product(s->dweight, at + k * LANES, dy, normalized(v, r, d), count);
        if (v.gradients && is_centred(v))
            add_product(s->dbias, at + k * LANES, dy, splat(1), count);
    }
    put_results(v, r, span, at, dx, vectors, count);
}

INLINE gradient_settings settings_of(row_variant v, const row_group *g, int i) {
    return (gradient_settings){splat(g->scale[i]), splat(g->slope[i]), splat(g->intercept[i]),
                               v.gradients ? (address)g->rows->gradients->subtotals[0] : 0,
                               v.gradients ? (address)g->rows->gradients->subtotals[1] : 0};
}

INLINE void store_gradient_row(row_variant v, row_group *g, const row_span *span, int i) {
    const row r = row_in_group(g, span, i);
    const gradient_settings s = settings_of(v, g, i);
    STORE_ALONG_ROW(v, &r, span, STEP_VECTORS, store_gradient_vectors, &s);
}

INLINE void overlap_gradient_row(row_variant v, row_group *g, const row_span *span, int i) {
    const gradient_settings s = settings_of(v, g, i);
    OVERLAP_ROWS(v, g, span, store_gradient_vectors, &s);
}

/* The `gradients` loops also accumulate dweight and dbias. */
#define BACKWARD_LOOPS(name, ...)                                                                  \
    ROW_LOOPS(sum_##name, Y_LIKE_X, sum_group_row, .backward = true, __VA_ARGS__);                 \
    ROW_LOOPS(overlap_##name, ALL_REAL, overlap_gradient_row, .backward = true, __VA_ARGS__);      \
    ROW_LOOPS(store_##name, Y_LIKE_X, store_gradient_row, .backward = true, __VA_ARGS__)
BACKWARD_LOOPS(centred_dx, .moments = FN_DEVIATIONS);
BACKWARD_LOOPS(centred_gradients, .moments = FN_DEVIATIONS, .gradients = true);
BACKWARD_LOOPS(scaled_dx, .moments = FN_SQUARES);
BACKWARD_LOOPS(scaled_gradients, .moments = FN_SQUARES, .gradients = true);
ROW_LOOPS(store_signed_dx, Y_LIKE_X, store_gradient_row, .backward = true,
          .moments = FN_MAGNITUDES);

INLINE row_loops choose_backward_loops(fn_operation moments, const fn_rows *r) {
    const int mix = MIX(r->x.type, r->x.type, REAL_TYPE);
#define BOTH(name) ((row_loops){sum_##name[mix], store_##name[mix], mix ? NULL : overlap_##name[0]})
    if (moments == FN_DEVIATIONS) return r->gradients ? BOTH(centred_gradients) : BOTH(centred_dx);
    if (moments == FN_SQUARES) return r->gradients ? BOTH(scaled_gradients) : BOTH(scaled_dx);
    return (row_loops){sum_scaled_dx[mix], store_signed_dx[mix], NULL};
}
