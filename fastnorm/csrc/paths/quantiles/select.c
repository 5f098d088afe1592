/* Quickselect for several ranks at once. */
#include "select.h"

#include <math.h>

#include "../../core/integers.h"

/* An insertion sort. */
static void sort_few(double *values, int64_t count) {
    for (int64_t i = 1, place; i < count; i++) {
        const double value = values[i];
        for (place = i; place && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

/* Moves the values below `limit` to the front, with no branch on them, and returns their number. */
static int64_t partition(double *values, int64_t count, double limit) {
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i];
        values[i] = values[below];
        values[below] = value;
        below += value < limit;
    }
    return below;
}

/* Picks a pivot near this rank from a random sample, so that no order of the data is slow. */
static double pivot_near(const double *values, int64_t count, int64_t rank, uint64_t *state) {
    enum { MOST_SAMPLED = 63 };
    double sample[MOST_SAMPLED];
    const int sampled = count < 256 ? 3 : count < 16384 ? 15 : MOST_SAMPLED;
    for (int i = 0; i < sampled; i++) {
        *state = *state * 6364136223846793005u + 1442695040888963407u;
        sample[i] = values[(*state >> 12) % count];
    }
    sort_few(sample, sampled);
    /* Lean toward the middle, so that the rank most likely falls into the smaller part. */
    const int place = (int)(rank * sampled / count);
    const int margin = sampled / 8 + 1;
    return sample[2 * rank < count ? fn_min(place + margin, sampled / 2)
                                   : fn_max(place - margin, sampled / 2)];
}

/* Puts the values of these ascending ranks, which lie from `first` to `end`, in their places. */
static void select_ranks(double *values, int64_t first, int64_t end, const int64_t *ranks,
                         int count, uint64_t *state) {
    enum { FEW = 12 };
    while (count && end - first > FEW) {
        const double pivot =
            pivot_near(values + first, end - first, ranks[count / 2] - first, state);
        const int64_t cut = first + partition(values + first, end - first, pivot);
        /* If nothing is below the pivot, split off the values that equal it, which are then in
         * place. */
        const int64_t rest = cut > first ? cut
                                         : first + partition(values + first, end - first,
                                                             nextafter(pivot, INFINITY));
        int before = 0;
        while (before < count && ranks[before] < rest) before++;
        if (before == count && cut > first) {
            end = cut;
            continue;
        }
        if (cut > first) select_ranks(values, first, cut, ranks, before, state);
        first = rest;
        ranks += before;
        count -= before;
    }
    if (count) sort_few(values + first, end - first);
}

void fn_select_ranks(double *values, int64_t length, const int64_t *ranks, int count) {
    uint64_t random_state = 1;
    select_ranks(values, 0, length, ranks, count, &random_state);
}
