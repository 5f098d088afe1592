/* The thresholds of this path. */
#pragma once

enum {
    /* ---- The row kernels ---- */
    /* Order: a longer row may have to be shared among tasks, and its scratch outgrows the cache. */
    FN_LONGEST_ROW = 32768,
    /* A kernel's first and last rows overlap with no other, so it should get many at a time. */
    FN_LEAST_ROW_RUN = 1 << 18,
    FN_MOST_BLOCK_ROWS = 1024,
    /* One that a backward call must measure first stays in the second-level cache. */
    FN_MEASURED_ELEMENTS = 16384,
    /* Fewer rows do not repay a copy of their parameters. */
    FN_FEW_ROWS = 4
};
