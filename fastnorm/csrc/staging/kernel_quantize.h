/* Runs of float32 to int8, each by its own scale or a fixed one. */
#pragma once

#include "../kernels/lanes.h"
#include "../kernels/load_store.h"

#if REAL_BITS == 32

/* The largest size in each lane. A sum of sizes keeps a NaN, which a maximum would drop. */
INLINE vec largest_in_lanes(const float *y, int64_t count) {
    vec largest[GROUP] = {{0}}, sum[GROUP] = {{0}};
    int64_t i = 0;
    for (; i + GROUP * LANES <= count; i += GROUP * LANES)
        EACH_IN_GROUP(k) {
            const vec size = magnitude(get(y + i + k * LANES));
            largest[k] = larger(size, largest[k]), sum[k] += size;
        }
    vec all = larger(larger(largest[0], largest[1]), larger(largest[2], largest[3]));
    vec total = (sum[0] + sum[1]) + (sum[2] + sum[3]);
    for (; i < count; i += LANES) {
        const vec size = only(first_lanes(count - i), magnitude(get(y + i)));
        all = larger(size, all), total += size;
    }
    return pick(total != total, total, all);
}

INLINE raw quantized(const float *y, vec scale) {
    return to_i8(smaller(get(y) / scale, splat(127)));
}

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

void KERNEL(quantize)(const fn_runs *given) {
    const fn_runs r = *given;
    FN_ASSERT(r.runs > 0 && r.block > 0 && r.y && r.q && r.scales && r.fixed_scale >= 0);
    for (int64_t run = 0; run < r.runs; run += JOINED_ROWS) {
        pack lanes[JOINED_ROWS] = {0};
        double largest[JOINED_ROWS];
        for (int i = 0; i < JOINED_ROWS && run + i < r.runs; i++)
            lanes[i].part[0] = largest_in_lanes(r.y + (run + i) * r.block, r.block);
        join_packs(BY_MAX, largest, lanes);
        for (int i = 0; i < JOINED_ROWS && run + i < r.runs; i++)
            r.scales[run + i] =
                r.fixed_scale && !isnan(largest[i]) ? r.fixed_scale : (float)largest[i] / 127;
    }
    for (int64_t run = 0; run < r.runs; run++)
        quantize_run(r.q + run * r.block, r.y + run * r.block, r.block, r.scales[run]);
}

#endif
