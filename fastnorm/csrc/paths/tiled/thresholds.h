/* The thresholds of the tiled path. core/thresholds.h explains the mark [bits]. */
#pragma once

#include "../../core/thresholds.h"

enum {
    /* ---- Rows and columns alike ---- */
    /* [bits] With this many segments, a tile's coefficients stay in the first-level cache. */
    FN_MOST_SEGMENTS = 1024,
    /* [bits] A block's parts are merged in groups, and then the groups on one thread. */
    FN_MOST_PARTS = 256,
    FN_GROUPED_PARTS = 8,
    /* [bits] The mean of this many values is almost always within half a standard deviation of the
     * true mean, which makes it a good pivot. */
    FN_PIVOT_SAMPLE = 64,
    /* [bits] Reduced rows shorter than the first of these are summed down columns instead, if the
     * next reduced axis has at least the second. If a parameter varies along the rows, the first
     * limit is FN_MOST_SEGMENTS. */
    FN_SHORT_ROW = 128,
    FN_SHORTEST_COLUMN = 4,
    /* [bits] Parameters that vary between shorter segments of a slice are applied elementwise. */
    FN_SHORTEST_FOLDED_SEGMENT = 16,
    /* A sum down columns needs all rows of a tile at once. A staging buffer of this many elements
     * holds them, even for concatenated rows. */
    FN_STAGED_TILE = 65536,

    /* ---- Segments that are rows ---- */
    /* [bits] A tile stays in the second-level cache, along with any elementwise parameters. */
    FN_TILE_ELEMENTS = 65536,
    FN_LONGEST_TILE_ROW = FN_STAGED_ELEMENTS,
    FN_LONGEST_ELEMENTWISE_ROW = 8192,
    /* [bits] Shorter rows are joined, if they can be, for the sums of x. */
    FN_SHORTEST_SEPARATE_ROW = 512,
    /* [bits] A part of this size dwarfs the cost of its merge and of the queue. */
    FN_PART_ELEMENTS = 32768,
    /* [bits] If a kept axis lies between the rows of a slice, a smaller slice shares its tiles with
     * its neighbours along that axis. */
    FN_LEAST_OWN_TILE = 4096,
    /* [bits] of gradients that a block's slices share. The elements in a block: large blocks spread
     * their fixed cost, but the tasks need enough of them. */
    FN_LEAST_BLOCK = 8192,
    FN_MOST_BLOCK = 32768,
    FN_WANTED_BLOCKS = 16,
    /* [bits] of those gradients. The fewest rows in a block, which share the loads of elementwise
     * parameters and the sums of their gradients. */
    FN_LEAST_ELEMENTWISE_ROWS = 4,
    FN_LEAST_GRADIENT_ROWS = 16,

    /* ---- Segments that are columns ---- */
    /* [bits] Short rows are concatenated up to this length, as long as so many rows remain. */
    FN_CONCATENATED_ELEMENTS = 256,
    FN_LEAST_CONCATENATED_ROWS = 16,
    /* [bits] Sums of this many rows are accurate enough in float32. */
    FN_TILE_ROWS = 256,
    /* [bits] A part needs this many rows of the array to be worth its pivots and its merge. */
    FN_PART_ROWS = 384,
    /* [bits] It also needs this many rows after they are concatenated. */
    FN_CONCATENATED_PART_ROWS = 96,
    /* [bits] A block has more parts than this only if each then has two whole tiles. */
    FN_MOST_SHORT_PARTS = 64,
    /* [bits] of shared gradients. To give each thread work, blocks shrink down to this many
     * columns. */
    FN_NARROWEST_STRIP = 64,
    /* [bits] of shared gradients. A block of short columns with this many elements stays in the
     * cache between its passes. */
    FN_STRIP_ELEMENTS = 32768,

    /* ---- The schedule ---- */

    /* With fewer chunks for each task, an uneven load costs more than the phased schedule does. */
    FN_CHUNKS_PER_TASK = 4,
    /* Processors do not prefetch for stores to shorter rows that lie apart. */
    FN_WIDE_ROW_BYTES = 2048,
    /* The cache has room to prefetch a block of this many elements while another is stored. */
    FN_PREFETCHED_BLOCK = 65536
};
