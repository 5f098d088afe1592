/* The thresholds of the quantile path. Its results are exact, so none of them changes a bit. */
#pragma once

enum {
    /* Finding a quantile costs about as much as normalizing this many times the elements. */
    FN_QUANTILE_COST = 4,

    /* For one or two quantiles, the network takes slices of up to this length. */
    FN_NETWORK_LENGTH = 512,
    /* With few slices most lanes are idle, so it takes only so many elements for each slice. */
    FN_NETWORK_LENGTH_PER_SLICE = 64,
    /* A tile of the network fits the first-level cache, unless its rows would be shorter than this.
     */
    FN_NETWORK_TILE_BYTES = 16 << 10,
    FN_NETWORK_ROW_BYTES = 256,

    /* A longer slice is not copied. A shorter one and its spare room fit the second-level cache. */
    FN_LONGEST_COPIED_SLICE = 32768,
    /* Slices that share cache lines are read together: those within so many bytes, up to so many.
     */
    FN_BLOCK_ROW_BYTES = 256,
    FN_MOST_BLOCK_SLICES = 32,
    FN_COPIED_BLOCK_BYTES = 2 << 20,
    /* The elements that are staged at a time. Each slice's share fits the first-level cache. */
    FN_QUANTILE_TILE = 16384,
    FN_QUANTILE_PIECE_BYTES = 16 << 10,

    FN_FEWEST_HISTOGRAM_QUANTILES = 3,
    /* Clearing and reading a bin costs as much as comparing so many elements with one bracket. */
    FN_ELEMENTS_PER_BIN = 24,
    /* Of a task's histograms, and again of its share of the totals. */
    FN_HISTOGRAM_BYTES = 2 << 20,

    /* One pass over a long slice serves so many brackets. */
    FN_MOST_BRACKETS = 4,
    /* A task hands over its candidates once it has so many, since that takes atomic operations. */
    FN_HANDED_CANDIDATES = 512,
    /* All candidates take this share of the input's bytes, and so many more for each task. */
    FN_INPUT_PER_CANDIDATE = 11,
    FN_SPARE_CANDIDATE_BYTES = 2 << 20,
    /* A sample takes at most one of so many elements. */
    FN_ELEMENTS_PER_SAMPLED = 16,
    /* Long slices are taken in batches, with so many elements for each task. */
    FN_BATCH_ELEMENTS = 1 << 22,
    /* The tasks share a long slice in parts of so many elements. */
    FN_PART_ELEMENTS = 1 << 15
};
