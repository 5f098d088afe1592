/* How the row kernels add. A step is two packs, and a band is six steps. Bands go into a
 * compensated total, so the error does not grow with the width. */
#pragma once

#include "../lanes.h"

enum { STEP = 2 * LANES_512, STEPS_PER_SUBTOTAL = 6, MAX_GROUP_ROWS = 16, MAX_SUMS_PER_ROW = 3 };

/* A sum of products has a chain for each pack of a step. A plain one adds the two first, and
 * leaves `second` alone: it starts as -0, which the compiler knows to change nothing. */
typedef struct {
    vec512 first, second, total, compensation;
} running_sum;

INLINE void start_sum(running_sum *s) {
    EACH_IN_512(k) s->first.part[k] = s->second.part[k] = s->total.part[k] = splat(-0.0);
    EACH_IN_512(k) s->compensation.part[k] = splat(0);
}

INLINE void add_subtotal(running_sum *s) {
    EACH_IN_512(k) {
        add_compensated(&s->total.part[k], &s->compensation.part[k],
                        s->first.part[k] + s->second.part[k]);
        s->first.part[k] = s->second.part[k] = splat(-0.0);
    }
}

/* `rest` has what the row has beyond its last step. */
INLINE void add_rest(running_sum *s, const vec512 *rest) {
    EACH_IN_512(k) s->first.part[k] += rest->part[k];
}

INLINE void finish_sum(vec512 *to, const running_sum *s) {
    EACH_IN_512(k) to->part[k] = s->total.part[k] + (s->first.part[k] + s->second.part[k]);
}

/* The sums of a bundle of rows, of a few kinds. Row i's are side by side from i * kinds on. */
typedef struct {
    vec512 vec512s[MAX_SUMS_PER_ROW * MAX_GROUP_ROWS];
    double reduced[MAX_SUMS_PER_ROW * MAX_GROUP_ROWS];
} group_sums;

/* Joins take in packs beyond the last, whose sums go unused. */
INLINE void clear_padding_sums(group_sums *s, int used) {
    for (int i = used; i % ROWS_PER_REDUCTION; i++)
        EACH_IN_512(k) s->vec512s[i].part[k] = (vec){0};
}

INLINE void reduce_sums(group_sums *s, int first, int end) {
    for (int i = first & -ROWS_PER_REDUCTION; i < end; i += ROWS_PER_REDUCTION)
        reduce_lanes(BY_SUM, s->reduced + i, s->vec512s + i);
}
