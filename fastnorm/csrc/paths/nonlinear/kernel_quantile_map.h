/* The quantile transform: a piecewise linear map between a column's quantiles and the references.
 *
 * A binary search finds each value's interval. It has no branch on the data, and several searches
 * run in step, so that their loads overlap. */
#pragma once

#include "../../kernels/elementary.h"
#include "../../kernels/load_store.h"
#include "kernel_arguments.h"

enum { SEARCHES = 8, MAPPED_AT_A_TIME = 64 };

/* Normal results stop at the quantiles of this tail, as in scikit-learn, so that they are finite.
 */
static const double LEAST_TAIL = 1e-7;

typedef struct {
    const double *from, *to;
    int64_t count;
} knots;

/* For each of SEARCHES values, finds the last knot that is below it, or if `is_inclusive` at most
 * it. That is the first knot if there is none. */
INLINE void search(knots k, const double *x, bool is_inclusive, int64_t *places) {
    EACH_OF(SEARCHES, i) places[i] = 0;
    for (int64_t left = k.count; left > 1; left -= left / 2)
        EACH_OF(SEARCHES, i) {
            const int64_t further = places[i] + left / 2;
            const bool is_past = is_inclusive ? k.from[further] <= x[i] : k.from[further] < x[i];
            places[i] = __builtin_expect_with_probability(is_past, true, 0.5) ? further : places[i];
        }
}

/* The two knots around each value. */
typedef struct {
    double from[2][MAPPED_AT_A_TIME], to[2][MAPPED_AT_A_TIME];
} intervals;

/* A value that several knots share goes to the middle of their results. */
INLINE void find_intervals(knots k, const double *x, intervals *found, int at) {
    int64_t places[SEARCHES];
    bool has_ties = false;
    search(k, x + at, true, places);
    EACH_OF(SEARCHES, i) {
        const int64_t next = places[i] + (places[i] + 1 < k.count);
        found->from[0][at + i] = k.from[places[i]];
        found->from[1][at + i] = k.from[next];
        found->to[0][at + i] = k.to[places[i]];
        found->to[1][at + i] = k.to[next];
        has_ties |= k.from[places[i] - (places[i] > 0)] == x[at + i];
    }
    if (!has_ties) return;
    int64_t before[SEARCHES];
    search(k, x + at, false, before);
    EACH_OF(SEARCHES, i) {
        const int64_t first = at_most(before[i] + 1, places[i]);
        if (first < places[i]) found->to[0][at + i] = (k.to[first] + k.to[places[i]]) / 2;
    }
}

INLINE vec interpolated(knots k, vec x, const intervals *found, int at) {
    const vec left = vload(found->from[0] + at);
    const vec right = vload(found->from[1] + at);
    const vec unit = vselect(is_finite(right - left), splat(1), splat(0.5));
    const vec share = (x * unit - left * unit) / (right * unit - left * unit);
    vec y = between(vload(found->to[0] + at), vload(found->to[1] + at), share);
    y = vselect(x >= k.from[k.count - 1], splat(k.to[k.count - 1]), y);
    return vselect(x <= k.from[0], splat(k.to[0]), y);
}

/* The inverse takes the two tails to the column's extremes. */
INLINE vec from_normal(vec z) {
    vec bell;
    const vec p = normal_cdf(z, &bell);
    return vselect(p + LEAST_TAIL > 1, splat(1), zero_unless(~(p < LEAST_TAIL), p));
}

INLINE vec to_normal(vec p) {
    const double tail = LEAST_TAIL - DBL_EPSILON;
    return normal_quantile(clamp(p, tail, 1 - tail));
}

static void map_quantiles(const fn_quantile_map *map, int64_t column, fn_column_run run) {
    const double *quantiles = map->quantiles + column * map->count;
    const knots k = map->inverse ? (knots){map->references, quantiles, map->count}
                                 : (knots){quantiles, map->references, map->count};
    double x[MAPPED_AT_A_TIME] = {0};
    intervals found;
    for (int64_t start = 0; start < run.count; start += MAPPED_AT_A_TIME) {
        const int count = (int)at_most(run.count - start, MAPPED_AT_A_TIME);
        for (int i = 0; i < count; i += LANES) {
            const vec given =
                load_at(REAL_TYPE, (address)run.x, start + i, (int)at_most(count - i, LANES));
            vstore(x + i, map->is_normal && map->inverse ? from_normal(given) : given);
        }
        for (int i = 0; i < count; i += SEARCHES) find_intervals(k, x, &found, i);
        for (int i = 0; i < count; i += LANES) {
            vec y = interpolated(k, vload(x + i), &found, i);
            if (map->is_normal && !map->inverse) y = to_normal(y);
            store_float(REAL_TYPE, run.y + (start + i) * sizeof(real), y,
                        (int)at_most(count - i, LANES));
        }
    }
}
