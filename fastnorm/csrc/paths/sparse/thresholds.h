/* The thresholds of this path. */
#pragma once

enum {
    /* ---- Sparse matrices (order) ---- */
    /* The shards' tallies then take no more memory than the entries do. */
    FN_ENTRIES_PER_TALLY = 8
};
