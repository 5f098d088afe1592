/* The thresholds of the path of moving windows. core/thresholds.h explains [bits]. */
#pragma once

enum {
    /* [bits] Longer rolling windows span several blocks. That takes one more pass, but keeps the
     * suffixes in the cache, and the chains of rounding errors short. */
    FN_LONGEST_ROLLING_BLOCK = 512,
    /* [bits] The most rows of a block, where a window has several. Runs that lie a power of two
     * apart would evict each other from the cache. */
    FN_CARRIED_BLOCK = 248,
    /* [bits] An expanding or exponential series has up to so many groups, which bounds the scratch
     * and the threads. */
    FN_MOST_WINDOW_GROUPS = 128,

    /* So few series share the lanes among this many runs. */
    FN_FEW_SERIES = 4,
    FN_WINDOW_RUNS = 8,
    /* A tile has about so many elements, and its runs at least so many rows. */
    FN_WINDOW_TILE = 16384,
    FN_WINDOW_RUN = 240,
    /* Segments that cost nothing to start come this many to a task, so that they can be stolen. */
    FN_SEGMENTS_PER_TASK = 4,
    /* An element takes as long as this many of a norm. */
    FN_WINDOW_COST = 8
};
