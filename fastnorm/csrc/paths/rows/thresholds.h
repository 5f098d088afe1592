/* The thresholds of the row path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] A longer row may have to be shared among tasks, and its scratch outgrows the cache. A
       view that is arranged FN_AS_ROWS has no such limit. */
    FN_LONGEST_ROW = 32768,
    /* The most rows that the kernel gets at a time. Each needs a retry flag on the stack. */
    FN_MOST_BLOCK_ROWS = 1024,
    /* Rows up to the first of these lengths are prefetched, once x has the second. For longer rows,
     * what is fetched would evict the group from the first-level cache. */
    FN_PREFETCHED_ROW_BYTES = 1024,
    FN_PREFETCHED_ROWS_BYTES = 1 << 19,
    /* For fewer rows, a copy of the parameters that is aligned, or is of reals, costs more than it
     * saves. */
    FN_FEW_ROWS = 4,
    /* Several rows with more elements in all gain little from one_group.c, and outgrow the
     * first-level cache. */
    FN_ONE_GROUP_ELEMENTS = 6144,
    /* [bits] Subtrees make chunks cheap in memory, so in a large array they may be this short. */
    FN_LEAST_CHUNK_ROWS = 16
};
