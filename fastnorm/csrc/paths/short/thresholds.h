/* The thresholds of this path. */
#pragma once

enum {
    /* ---- The short-slice kernels (order) ---- */
    /* A shorter row or plane would not repay the joining of its lanes. */
    FN_SHORTEST_ROW = 32,
    /* Of a group of such planes. A block's matrices stay in the second-level cache. */
    FN_LONGEST_SHORT_SLICE = 640,
    /* With shorter slices they stay in the first. */
    FN_SHORT_BLOCK = 2048,
    FN_MOST_SHORT_SLICES = 512,
    /* This many blocks repay adding their gradients to a copy. */
    FN_CHUNK_BLOCKS = 32
};
