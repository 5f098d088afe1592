/* The thresholds of the short path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] From this length on, the tiled path is faster for the statistics and scalings of a
     * wide table's columns, since it reads them where they lie. */
    FN_SHORTEST_TILED_COLUMN = 16,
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
