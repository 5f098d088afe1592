/* How the sweeps add up a row: blocked Kahan summation.
 *
 * A row is read in steps of two 512-bit blocks. Six steps are added plainly into a subtotal, and
 * the subtotals go into a total by Kahan summation. So the error does not grow with the row's
 * width, and the compensation costs little. */
#pragma once

#include "../lanes.h"

enum { STEP = 2 * LANES_512, STEPS_PER_SUBTOTAL = 6, MAX_GROUP_ROWS = 16, MAX_SUMS_PER_ROW = 3 };

/* `first` and `second` together are the current subtotal. A sum of products uses one for each block
 * of a step, which makes two independent dependency chains. A plain sum adds the two blocks to each
 * other and uses only `first`. Its `second` stays -0, whose addition the compiler drops. */
typedef struct {
    vec512 first, second, total, compensation;
} running_sum;

INLINE void start_sum(running_sum *s) {
    EACH_IN_512(k) s->first.part[k] = s->second.part[k] = s->total.part[k] = splat(-0.0);
    EACH_IN_512(k) s->compensation.part[k] = splat(0);
}

/* Moves the subtotal into the total. */
INLINE void add_subtotal(running_sum *s) {
    EACH_IN_512(k) {
        add_compensated(&s->total.part[k], &s->compensation.part[k],
                        s->first.part[k] + s->second.part[k]);
        s->first.part[k] = s->second.part[k] = splat(-0.0);
    }
}

/* `rest` is the sum of the elements after the row's last whole step. */
INLINE void add_rest(running_sum *s, const vec512 *rest) {
    EACH_IN_512(k) s->first.part[k] += rest->part[k];
}

INLINE void finish_sum(vec512 *to, const running_sum *s) {
    EACH_IN_512(k) to->part[k] = s->total.part[k] + (s->first.part[k] + s->second.part[k]);
}

/* The sums of a group of rows, before and after their lanes are reduced. With n sums for each row,
 * those of row i start at index i * n. */
typedef struct {
    vec512 in_lanes[MAX_SUMS_PER_ROW * MAX_GROUP_ROWS];
    double reduced[MAX_SUMS_PER_ROW * MAX_GROUP_ROWS];
} group_sums;

/* A reduction reads ROWS_PER_REDUCTION blocks at once. This zeroes those that it reads beyond the
 * `used` ones, so that it never computes on uninitialized memory. */
INLINE void clear_padding_sums(group_sums *s, int used) {
    for (int i = used; i % ROWS_PER_REDUCTION; i++)
        EACH_IN_512(k) s->in_lanes[i].part[k] = (vec){0};
}

INLINE void reduce_sums(group_sums *s, int first, int end) {
    for (int i = first & -ROWS_PER_REDUCTION; i < end; i += ROWS_PER_REDUCTION)
        reduce_lanes(BY_SUM, s->reduced + i, s->in_lanes + i);
}
