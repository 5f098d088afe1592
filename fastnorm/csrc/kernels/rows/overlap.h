/* Stores one long row while it sums the next.
 *
 * Short rows go through their two passes in groups that fit the first-level cache. A long row does
 * not fit, and one pass after the other would leave either the reads or the writes idle. So a third
 * loop takes turns: it sums a subtotal of the next row, and stores as much of this one. The bits
 * are those of the two plain loops. */
#pragma once

#include "sums.h"
#include "walk.h"

/* Stores the one row of a group by `step`, as STORE_ALONG_ROW does, and sums that of `g->next`. */
#define OVERLAP_ROWS(v, g, span, step, settings)                                                   \
    do {                                                                                           \
        const row stored_ = row_in_group(g, span, 0);                                              \
        const row summed_ = row_in_group((g)->next, &(g)->next->span, 0);                          \
        const int64_t width_ = (span)->width;                                                      \
        const int64_t lead_ = -stored_.y % VECTOR_BYTES / sizeof(real);                            \
        row_totals totals_ = {0};                                                                  \
        if (lead_) step(v, &stored_, span, settings, 0, 1, (int)lead_);                            \
        for (int64_t start_ = 0; start_ < width_; start_ = advanced(start_, SUBTOTAL_ELEMENTS)) {  \
            add_subtotal(v, &summed_, &totals_, start_, width_);                                   \
            const int64_t end_ = at_most(start_ + lead_ + SUBTOTAL_ELEMENTS, width_);              \
            ALONG_ROW(start_ + lead_, end_, 0, STEP_VECTORS, step, v, &stored_, span, settings);   \
        }                                                                                          \
        keep_totals(v, (g)->next, 0, &totals_);                                                    \
    } while (0)

/* Whether a group should wait, to be stored beside the sums of the next. */
INLINE bool should_overlap(const row_group *g) { return g->most_rows == 1; }

typedef struct {
    row_loop *sum, *store;
    row_loop *overlap; /* optional */
} row_loops;

/* Stores the optional group `stored`, and sums the optional `summed`. */
INLINE void store_and_sum(row_loops loops, row_group *stored, row_group *summed) {
    if (stored && summed && loops.overlap) {
        stored->next = summed;
        loops.overlap(stored, 0, 1);
        return;
    }
    if (stored) loops.store(stored, 0, stored->count);
    if (summed) loops.sum(summed, 0, summed->count);
}
