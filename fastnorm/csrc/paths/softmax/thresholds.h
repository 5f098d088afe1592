/* The thresholds of the softmax path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] The longest piece of a row, in bytes of reals, and of a column. Either stays in the
     * second-level cache. A slice of several pieces computes each exponential twice. */
    FN_SOFTMAX_ROW_BYTES = 1 << 18,
    FN_SOFTMAX_COLUMN = 1024,
    /* A tile of short columns has so many elements, to stay in the first-level cache. */
    FN_SOFTMAX_COLUMN_TILE = 2560,
    /* One of long columns has so many of them, to read a few cache lines from each row. */
    FN_SOFTMAX_FEWEST_COLUMNS = 64,
    /* An element takes as long as this many do in a norm, so threads pay sooner. */
    FN_SOFTMAX_COST = 2
};
