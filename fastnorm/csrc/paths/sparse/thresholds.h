/* The thresholds of the sparse path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] Clearing and merging a tally takes as long as adding several entries to it. */
    FN_ENTRIES_PER_TALLY = 32,
    /* So many columns are tallied at a time, however few the entries. */
    FN_LEAST_TALLIED_COLUMNS = 16384,
    /* More tallies than this outgrow the second-level cache, and are prefetched. */
    FN_CACHED_TALLIES = 4096,
    /* A hash table of this many slots stays in the second-level cache. */
    FN_SPARSE_TABLE = 32768
};
