/* The thresholds of the short path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] The tiled path is faster for a summary of a table's columns, if its tiles are this
     * large. It reads float32 where it lies. */
    FN_LEAST_SUMMARIZED_TILE = 192,
    /* [bits] of gradients. A block with fewer slices does not repay its fixed cost. */
    FN_FEWEST_SHORT_SLICES = 32,
    /* [bits] Group norm's slices may be this long, if their planes are short. The matrices of a
     * block then still stay in the second-level cache. */
    FN_LONGEST_SHORT_SLICE = 640,
    /* [bits] The elements and slices in a block, which keep its matrices in the first-level cache.
     */
    FN_SHORT_BLOCK = 2048,
    FN_MOST_SHORT_SLICES = 512,
    /* [bits] A chunk needs this many blocks to be worth its copy of the gradients. */
    FN_CHUNK_BLOCKS = 32
};
