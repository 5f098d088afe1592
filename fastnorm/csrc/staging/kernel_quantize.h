/* Symmetric quantization of float32 to int8: q = round(y / scale), with saturation. Each run of
 * elements has the scale max|y| / 127, unless a fixed scale is given. A run that contains NaN gets
 * a scale of NaN. */
#pragma once

#include "../kernels/lanes.h"
#include "../kernels/load_store.h"

#if REAL_BITS == 32

/* The largest magnitude in each lane, or NaN if the lane met one. vmax drops a NaN, so a sum of the
 * magnitudes is kept to detect it. */
INLINE vec largest_in_lanes(const float *y, int64_t count) {
    vec largest[UNROLLED] = {{0}};
    vec sum[UNROLLED] = {{0}};
    int64_t i = 0;
    for (; i + UNROLLED * LANES <= count; i += UNROLLED * LANES)
        EACH_UNROLLED(k) {
            const vec size = vabs(vload(y + i + k * LANES));
            largest[k] = vmax(size, largest[k]);
            sum[k] += size;
        }
    vec all = vmax(vmax(largest[0], largest[1]), vmax(largest[2], largest[3]));
    vec total = (sum[0] + sum[1]) + (sum[2] + sum[3]);
    for (; i < count; i += LANES) {
        const vec size = zero_unless(first_lanes(count - i), vabs(vload(y + i)));
        all = vmax(size, all);
        total += size;
    }
    return vselect(total != total, total, all);
}

INLINE raw quantized(const float *y, vec scale) {
    return to_i8(vmin(vload(y) / scale, splat(127)));
}

/* A scale that is 0, infinite or NaN gives zeros. */
INLINE void quantize_run(int8_t *q, const float *y, int64_t count, float scale) {
    if (!(scale > 0 && scale <= FLT_MAX)) {
        memset(q, 0, count);
        return;
    }
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const raw bytes = quantized(y + i, splat(scale));
        memcpy(q + i, &bytes, LANES);
    }
    if (i < count) store_first((char *)q + i, quantized(y + i, splat(scale)), (int)(count - i));
}

void KERNEL(quantize)(const fn_quantized_runs *given) {
    const fn_quantized_runs r = *given;
    FN_ASSERT(r.runs > 0 && r.block > 0 && r.y && r.q && r.scales && r.fixed_scale >= 0);
    for (int64_t run = 0; run < r.runs; run += ROWS_PER_REDUCTION) {
        vec512 lanes[ROWS_PER_REDUCTION] = {0};
        double largest[ROWS_PER_REDUCTION];
        for (int i = 0; i < ROWS_PER_REDUCTION && run + i < r.runs; i++)
            lanes[i].part[0] = largest_in_lanes(r.y + (run + i) * r.block, r.block);
        reduce_lanes(BY_MAX, largest, lanes);
        for (int i = 0; i < ROWS_PER_REDUCTION && run + i < r.runs; i++)
            r.scales[run + i] =
                r.fixed_scale && !isnan(largest[i]) ? r.fixed_scale : (float)largest[i] / 127;
    }
    for (int64_t run = 0; run < r.runs; run++)
        quantize_run(r.q + run * r.block, r.y + run * r.block, r.block, r.scales[run]);
}

#endif
