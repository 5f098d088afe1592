/* How the row kernels add. A step is two packs, and a band is six steps. Bands go into a
 * compensated total, so the error does not grow with the width. */
#pragma once

#include "../lanes.h"

enum { STEP = 2 * PACK, BAND_STEPS = 6, MOST_BUNDLED = 16, MOST_KINDS = 3 };

/* A sum of products has a chain for each pack of a step. A plain one adds the two first, and
 * leaves `second` alone: it starts as -0, which the compiler knows to change nothing. */
typedef struct {
    pack first, second, total, excess;
} running_sum;

INLINE void start_sum(running_sum *s) {
    EACH_IN_PACK(k) s->first.part[k] = s->second.part[k] = s->total.part[k] = splat(-0.0);
    EACH_IN_PACK(k) s->excess.part[k] = splat(0);
}

INLINE void close_band(running_sum *s) {
    EACH_IN_PACK(k) {
        add_compensated(&s->total.part[k], &s->excess.part[k],
                        s->first.part[k] + s->second.part[k]);
        s->first.part[k] = s->second.part[k] = splat(-0.0);
    }
}

/* `rest` has what the row has beyond its last step. */
INLINE void add_rest(running_sum *s, const pack *rest) {
    EACH_IN_PACK(k) s->first.part[k] += rest->part[k];
}

INLINE void finish_sum(pack *to, const running_sum *s) {
    EACH_IN_PACK(k) to->part[k] = s->total.part[k] + (s->first.part[k] + s->second.part[k]);
}

/* The sums of a bundle of rows, of a few kinds. Row i's are side by side from i * kinds on. */
typedef struct {
    pack packs[MOST_KINDS * MOST_BUNDLED];
    double joined[MOST_KINDS * MOST_BUNDLED];
} bundle_sums;

/* Joins take in packs beyond the last, whose sums go unused. */
INLINE void clear_spare_packs(bundle_sums *s, int used) {
    for (int i = used; i % JOINED_ROWS; i++)
        EACH_IN_PACK(k) s->packs[i].part[k] = (vec){0};
}

INLINE void join_sums(bundle_sums *s, int first, int end) {
    for (int i = first & -JOINED_ROWS; i < end; i += JOINED_ROWS)
        join_packs(BY_SUM, s->joined + i, s->packs + i);
}
