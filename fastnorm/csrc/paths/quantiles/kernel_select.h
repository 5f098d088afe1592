/* Quickselect for several ranks at once, with a three-way partition in vectors.
 *
 * As in Floyd and Rivest's method, a pivot comes from a random sample, and lies near a wanted rank.
 * So no order of the data is slow, and ties only shorten the work. */
#pragma once

#include "../../kernels/lanes.h"
#include "kernel_filter.h"

/* So many values are ranked by comparing all pairs. */
enum { FEW = LANES >= 8 ? 32 : 16, FEW_VECTORS = FEW / LANES };

INLINE real largest_lane(vec a) {
    real largest = a[0];
    for (int i = 1; i < LANES; i++) largest = a[i] > largest ? a[i] : largest;
    return largest;
}

/* The value at a rank is the largest one that has no more than so many below it. */
INLINE void select_by_counting(int vectors, const real *values, int64_t count, const int64_t *ranks,
                               int64_t first_rank, double *found, int64_t wanted) {
    vec x[FEW_VECTORS];
    mask below[FEW_VECTORS];
    EACH_OF(vectors, k) {
        const mask is_value = first_lanes(count - k * LANES);
        x[k] = vselect(is_value, vload(values + k * LANES), splat(-INFINITY));
        below[k] = (mask){0};
    }
    for (int64_t i = 0; i < count; i++)
        EACH_OF(vectors, k) below[k] -= splat(values[i]) < x[k];
    for (int64_t i = 0; i < wanted; i++) {
        const integer rank = (integer)(ranks[i] - first_rank);
        vec largest = splat(-INFINITY);
        EACH_OF(vectors, k) largest = vselect(below[k] > rank, largest, vmax(largest, x[k]));
        found[i] = largest_lane(largest);
    }
}

NOINLINE void select_among_few(const real *values, int64_t count, const int64_t *ranks,
                               int64_t first_rank, double *found, int64_t wanted) {
    if (count <= FEW / 2)
        select_by_counting(FEW_VECTORS / 2, values, count, ranks, first_rank, found, wanted);
    else
        select_by_counting(FEW_VECTORS, values, count, ranks, first_rank, found, wanted);
}

/* The pivot leans from the rank toward the middle, so that the rank most likely falls into the
 * smaller part. */
NOINLINE real pivot_near(const real *values, int64_t count, int64_t rank, uint64_t *draws) {
    enum { MANY = 1024 };
    const int64_t sampled = count < MANY ? FEW / 4 : FEW;
    real sample[FEW] = {0};
    for (int64_t i = 0; i < sampled; i++)
        sample[i] = values[(int64_t)(fn_random_share(++*draws) * (double)count)];
    const int64_t place = (int64_t)((double)rank / (double)count * (double)sampled);
    const int64_t from_end = at_most(place, sampled - 1 - place);
    const int64_t leaning = at_most(from_end + 1 + from_end / 4, sampled / 2);
    const int64_t chosen = from_end == place ? leaning : sampled - 1 - leaning;
    double pivot;
    select_among_few(sample, sampled, &chosen, 0, &pivot, 1);
    return (real)pivot;
}

typedef struct {
    const real *values;
    vec pivot;
    real *less, *greater;
} partition;

INLINE void partition_vector(partition *p, int64_t at, int count) {
    const vec x = vload(p->values + at);
    p->less = append(p->less, x, lanes_less(x, p->pivot) & lanes_up_to(count));
    p->greater = append(p->greater, x, lanes_less(p->pivot, x) & lanes_up_to(count));
}

/* Some of a slice's values, which would be neighbours if it were sorted. */
typedef struct {
    real *values, *spare;
    int64_t count, first_rank;
} part;

/* A partition leaves the lesser values in place, and moves the greater ones to the spare room.
 * Those are dealt with first, and in turn use the room that they have left. */
static void select_in_part(part p, const int64_t *ranks, double *found, int64_t wanted,
                           uint64_t *draws) {
    while (wanted && p.count > FEW) {
        const real pivot = pivot_near(p.values, p.count, ranks[wanted / 2] - p.first_rank, draws);
        partition sides = {p.values, splat(pivot), p.values, p.spare};
        ALONG_RUN(p.count, partition_vector, &sides);
        const int64_t greater = sides.greater - p.spare;
        const part upper = {p.spare, sides.less, greater, p.first_rank + p.count - greater};
        if (ranks[0] >= upper.first_rank) {
            p = upper;
            continue;
        }
        p.count = sides.less - p.values;
        const int64_t all = wanted;
        while (ranks[wanted - 1] >= upper.first_rank) wanted--;
        if (wanted < all)
            select_in_part(upper, ranks + wanted, found + wanted, all - wanted, draws);
        while (wanted && ranks[wanted - 1] >= p.first_rank + p.count) found[--wanted] = pivot;
    }
    if (wanted) select_among_few(p.values, p.count, ranks, p.first_rank, found, wanted);
}

static void select_ranks(void *values, void *spare, int64_t count, const int64_t *ranks,
                         double *found, int64_t wanted) {
    FN_ASSERT(!wanted || (ranks[0] >= 0 && ranks[wanted - 1] < count));
    uint64_t draws = 0;
    select_in_part((part){values, spare, count, 0}, ranks, found, wanted, &draws);
}
