/* The first pass of min-max and log scaling: each row's minimum and maximum, and from those the
 * parameters of its transform. */
#pragma once

#include "../../kernels/rows/sums.h"
#include "../../kernels/transforms.h"

/* A row has at least STEP elements, so its last step may overlap the one before. vmin and vmax drop
 * a NaN, so x * 0 is summed to detect one, and an infinity too. */
INLINE void find_row_extremes(row_variant v, row_group *g, const row_span *s, int i) {
    const address x = row_of(&s->x, i);
    const int64_t width = s->width;
    vec512 least, most;
    vec spoiled[STEP_VECTORS] = {{0}};
    EACH_IN_512(k) least.part[k] = most.part[k] = load_at(v.x, x, k * LANES, LANES);
    for (int64_t start = 0; start < width; start += STEP) {
        const int64_t at = at_most(start, width - STEP);
        EACH_IN_512(k) {
            const vec a = load_at(v.x, x, at + k * LANES, LANES);
            const vec b = load_at(v.x, x, at + LANES_512 + k * LANES, LANES);
            least.part[k] = vmin(least.part[k], vmin(a, b));
            most.part[k] = vmax(most.part[k], vmax(a, b));
            spoiled[k] = vfma(a, splat(0), spoiled[k]);
            spoiled[VECTORS_IN_512 + k] = vfma(b, splat(0), spoiled[VECTORS_IN_512 + k]);
        }
    }
    EACH_IN_512(k) most.part[k] += spoiled[k] + spoiled[VECTORS_IN_512 + k];
    g->lanes[0][i] = fold(BY_MIN, &least);
    g->lanes[1][i] = fold(BY_MAX, &most);
}
ROW_LOOPS(find_extremes, Y_LIKE_X, find_row_extremes, .moments = FN_EXTREMES);

/* Leaves the transform's parameters as the gain and the shift. Returns a bit for each row that must
 * be retried. */
INLINE unsigned measure_extremes(row_group *g) {
    unsigned to_retry = 0;
    find_extremes[MIX(g->span.x.type, g->span.x.type, REAL_TYPE)](g, 0, g->count);
    reduce_rows(BY_MIN, g->sums[0], g->lanes[0], 0, g->count);
    reduce_rows(BY_MAX, g->sums[1], g->lanes[1], 0, g->count);
    for (int i = 0; i < g->count; i += LANES) {
        const int count = (int)at_most(g->count - i, LANES);
        const scaling s =
            scaling_for_extremes(g->rows->transform->function,
                                 load_number(FASTNORM_F64, (char *)(g->sums[0] + i), count),
                                 load_number(FASTNORM_F64, (char *)(g->sums[1] + i), count));
        vstore(g->centre + i, s.centre);
        vstore(g->gain + i, s.scale2);
        vstore(g->shift + i, s.shift2);
        for (int k = 0; UNLIKELY(any(s.needs_f64)) && k < count; k++)
            to_retry |= (unsigned)(s.needs_f64[k] != 0) << (i + k);
    }
    return to_retry;
}
