/* Symmetric quantization of float32 to int8: q = round(y / scale), with saturation. Each run of
 * elements has the scale max|y| / 127, unless a fixed scale is given. A run that contains NaN gets
 * a scale of NaN. */
#pragma once

#include "rows/walk.h"

#if REAL_BITS == 32

/* Magnitudes are compared as integers, among which NaN is the largest. */
INLINE void raise_largest(i32v *largest, const float *y, int64_t at, int vectors, int count) {
    EACH_OF(vectors, k) {
        const vec size = zero_unless(first_lanes(count), vabs(vload(y + at + k * LANES)));
        largest[k] = max_i32(largest[k], (i32v)size);
    }
}

INLINE i32v largest_in_lanes(const float *y, int64_t count) {
    i32v largest[UNROLLED] = {{0}};
    ALONG_ROW(0, count, 0, UNROLLED, raise_largest, largest, y);
    return max_i32(max_i32(largest[0], largest[1]), max_i32(largest[2], largest[3]));
}

typedef struct {
    int8_t *q;
    const float *y;
    vec scale, inverse;
    address prefetched;
    int64_t prefetched_size;
} quantizing;

/* With `by_inverse`, the product with the scale's inverse is corrected by its remainder. That gives
 * the rounded quotient too (Markstein's method), if nothing underflows and the FMA is a true one.
 */
INLINE vec quotient(const quantizing *s, bool by_inverse, vec y) {
    if (!by_inverse) return vmin(y / s->scale, splat(127));
    const vec estimate = y * s->inverse;
    return vfma(vfma(-estimate, s->scale, y), s->inverse, estimate);
}

INLINE void quantize_vectors(const quantizing *s, bool by_inverse, int64_t at, int vectors,
                             int count) {
    vec t[UNROLLED];
    if (s->prefetched)
        prefetch_vectors(REAL_TYPE, s->prefetched + at * s->prefetched_size, 0, vectors);
    EACH_OF(vectors, k) t[k] = quotient(s, by_inverse, vload(s->y + at + k * LANES));
#ifdef HAS_FOUR_TO_I8
    if (vectors == 4) {
        store_whole((char *)s->q + at, four_to_i8(t));
        return;
    }
#endif
    EACH_OF(vectors, k) store_first((char *)s->q + at + k * LANES, to_i8(t[k]), count);
}

/* A scale that is 0, infinite or NaN gives zeros. */
INLINE void quantize_run(const fn_quantized_runs *r, int64_t run) {
    const int64_t first = run * r->block;
    const float scale = r->scales[run];
    const quantizing s = {r->q + first,
                          r->y + first,
                          splat(scale),
                          splat(1 / scale),
                          r->prefetched ? r->prefetched + first * r->prefetched_size : 0,
                          r->prefetched_size};
    if (HAS_TRUE_FMA && !r->fixed_scale && scale > 0x1p-60f && scale < 0x1p60f)
        ALONG_ROW(0, r->block, 0, UNROLLED, quantize_vectors, &s, true);
    else if (scale > 0 && scale <= FLT_MAX)
        ALONG_ROW(0, r->block, 0, UNROLLED, quantize_vectors, &s, false);
    else
        memset(s.q, 0, r->block);
}

INLINE float scale_for(const fn_quantized_runs *r, float largest) {
    return r->fixed_scale && !isnan(largest) ? r->fixed_scale : largest / 127;
}

INLINE void quantize_runs(const fn_quantized_runs r) {
    FN_ASSERT(r.runs > 0 && r.block > 0 && r.y && r.q && r.scales && r.fixed_scale >= 0);
    for (int64_t run = 0; run < r.runs; run += ROWS_PER_REDUCTION) {
        const int count = (int)at_most(r.runs - run, ROWS_PER_REDUCTION);
        vec256 lanes[ROWS_PER_REDUCTION];
        double largest[ROWS_PER_REDUCTION];
        for (int i = 0; i < count; i++) {
            vec512 block;
            const vec most = (vec)largest_in_lanes(r.y + (run + i) * r.block, r.block);
            EACH_IN_512(k) block.part[k] = most;
            lanes[i] = fold(BY_MAX, &block);
        }
        reduce_folded(BY_MAX, largest, lanes, count);
        for (int i = 0; i < count; i++) r.scales[run + i] = scale_for(&r, (float)largest[i]);
    }
    for (int64_t run = 0; run < r.runs; run++) quantize_run(&r, run);
}

#endif
