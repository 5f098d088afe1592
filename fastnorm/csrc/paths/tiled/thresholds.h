/* The thresholds of this path. */
#pragma once

enum {
    /* ---- The general engine, both ways (order) ---- */
    /* A tile's coefficients stay in the first-level cache. */
    FN_MOST_SEGMENTS = 1024,
    /* Parts are merged in groups, and then the groups on one thread. */
    FN_MOST_PARTS = 256,
    FN_GROUPED_PARTS = 8,
    /* The mean of this many values is all but never half a deviation from that of the rest. */
    FN_PIVOT_SAMPLE = 64,
    /* Shorter reduced rows are taken as columns, given this many to sum down. */
    FN_SHORT_ROW = 128,
    FN_SHORTEST_COLUMN = 4,

    /* ---- The general engine, by rows ---- */
    /* Order: a tile stays in the second-level cache, and so do crossed parameters in scratch. */
    FN_TILE_ELEMENTS = 65536,
    FN_LONGEST_TILE_ROW = 16384,
    FN_LONGEST_ELEMENTWISE_ROW = 8192,
    /* Order: enough work for a merge and a turn in the queue to vanish beside it. */
    FN_PART_ELEMENTS = 32768,
    /* Order: with a kept axis between its rows, a smaller slice shares panels with others. */
    FN_LEAST_OWN_TILE = 4096,
    /* A plane of inference batch norm repays working out its line again for each sample. */
    FN_LEAST_OWN_PLANE = 512,
    /* Larger blocks spread their fixed cost, but there must be enough to share out. */
    FN_LEAST_BLOCK = 8192,
    FN_MOST_BLOCK = 32768,
    FN_WANTED_BLOCKS = 16,
    /* Rows share the loads of crossed parameters, whose gradients are summed down the block. */
    FN_LEAST_ELEMENTWISE_ROWS = 4,
    FN_LEAST_GRADIENT_ROWS = 16,

    /* ---- The general engine, by columns ---- */
    /* Order: shorter rows are spliced up to this length, while this many remain to sum down. */
    FN_SPLICED_ELEMENTS = 256,
    FN_LEAST_SPLICED_ROWS = 16,
    /* Order: a tile's sums are short enough for float32. */
    FN_TILE_ROWS = 256,
    /* Order: a part repays its pivots and its merge. Short ones stop at this many, and from there
     * on each has two whole tiles. */
    FN_PART_ROWS = 384,
    FN_SPLICED_PART_ROWS = 96,
    FN_MOST_SHORT_PARTS = 64,
    /* To give each thread work, blocks narrow down to this many columns. */
    FN_NARROWEST_STRIP = 64,
    /* Order: with a weight for each element, a row this wide repays lines of its own. */
    FN_LEAST_OWN_ROW = 32,
    /* A block of short columns stays in the cache between its passes. */
    FN_STRIP_ELEMENTS = 32768,

    /* ---- The general engine's schedule ---- */
    /* Working out a slice's lines takes as long as this many of its elements. */
    FN_ELEMENTS_PER_SLICE = 16,
    /* With fewer shards for each task, an uneven share costs more than the phases do. */
    FN_FUSED_CHUNKS = 4,
    /* Processors do not foresee stores to shorter rows that lie apart. */
    FN_FORESEEN_ROW_BYTES = 2048,
    /* While a block of up to this many elements is stored, the cache takes the next. */
    FN_PREFETCHED_BLOCK = 65536
};
