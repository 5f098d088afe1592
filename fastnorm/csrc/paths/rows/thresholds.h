/* The thresholds of the row path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] A longer row may have to be shared among tasks, and its scratch outgrows the cache. */
    FN_LONGEST_ROW = 32768,
    /* The most rows that the kernel gets at a time. Each needs a retry flag on the stack. */
    FN_MOST_BLOCK_ROWS = 1024,
    /* A block that a backward call must measure first stays in the second-level cache. */
    FN_MEASURED_ELEMENTS = 16384,
    /* For fewer rows, an aligned copy of the parameters costs more than it saves. */
    FN_FEW_ROWS = 4,
    /* [bits] Subtrees make chunks cheap in memory, so in a large array they may be this short. */
    FN_LEAST_CHUNK_ROWS = 16
};
