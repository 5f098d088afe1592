/* Stores one long row while it sums the next.
 *
 * Short rows go through their two passes in groups that fit the first-level cache. A long row does
 * not fit, and one pass after the other would leave either the reads or the writes idle. So a third
 * loop takes turns: it sums one step of the next row, and stores one of this. The bits are those of
 * the two plain loops. */
#pragma once

#include "sums.h"
#include "walk.h"

/* Stores the one row of a group by `step`, as STORE_ALONG_ROW does, and sums that of `g->next`. The
 * stores lead the sums by the few elements that align them. */
#define OVERLAP_ROWS(v, g, span, step, settings)                                                   \
    do {                                                                                           \
        const row stored_ = row_in_group(g, span, 0);                                              \
        const row summed_ = row_in_group((g)->next, &(g)->next->span, 0);                          \
        const int64_t width_ = (span)->width;                                                      \
        const int64_t lead_ = head_of(v.y, stored_.y, width_, (span)->cache_policy);               \
        const int64_t shared_ = (width_ - lead_) & -STEP;                                          \
        row_totals totals_ = {0};                                                                  \
        for (int64_t i_ = 0; i_ < lead_; i_ += LANES)                                              \
            step(v, &stored_, span, settings, i_, 1, (int)at_most(lead_ - i_, LANES));             \
        for (int64_t start_ = 0; start_ < width_; start_ = advanced(start_, SUBTOTAL_ELEMENTS)) {  \
            const int64_t end_ = at_most(start_ + SUBTOTAL_ELEMENTS, width_);                      \
            subtotals s_ = {0};                                                                    \
            int64_t i_ = start_;                                                                   \
            for (; i_ < at_most(end_, shared_); i_ = advanced(i_, STEP)) {                         \
                add_step(v, &summed_, &s_, &totals_.largest_dy, i_);                               \
                step(v, &stored_, span, settings, i_ + lead_, STEP_VECTORS, LANES);                \
            }                                                                                      \
            if (UNLIKELY(i_ < end_))                                                               \
                s_ = sum_subtotal(v, &summed_, s_, &totals_.largest_dy, i_, end_);                 \
            add_subtotal(&totals_, s_);                                                            \
        }                                                                                          \
        keep_totals(v, (g)->next, 0, &totals_);                                                    \
        ALONG_ROW(shared_ + lead_, width_, 0, 1, step, v, &stored_, span, settings);               \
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
