/* Every threshold and size that decides how a call is cut up, with its reason. Those marked "order"
 * fix the order of sums, and so the last bits of results: none of them depends on the processor.
 * tests/c/paths.c holds which path each kind of shape takes. */
#pragma once

enum {
    /* ---- Threads and memory ---- */
    /* Below this, waking a team costs more than it saves. A task gets at least half as many. */
    FN_PARALLEL_ELEMENTS = 1 << 15,
    /* A task takes its range in this many runs, so that a neighbour can help with the last. */
    FN_RUNS_IN_A_RANGE = 16,
    /* Further neighbours are unlikely to have work left, and asking each costs a cache miss. */
    FN_MOST_HELPED = 3,
    /* Arrays of this size in all would not stay in a last-level cache, so results bypass it.
     * With a cache of 32 MiB, doing so from 20 MiB on costs up to a quarter. */
    FN_STREAMED_BYTES = 24 << 20,
    /* Planes made from bytes are nearly all stores, which a cache takes over twice as fast as
     * memory. So they stay in it for as long as they may fit. */
    FN_STREAMED_PLANE_BYTES = 32 << 20,
    /* Where the last-level cache is slow. Elsewhere, fetching beside cached stores costs time.
     * Inputs are fetched ahead once they outgrow the first-level cache, and results once a task's
     * share outgrows the second. From twice that cache on, results bypass the last. */
    FN_FETCHED_ELEMENTS = 16384,
    FN_FETCHED_TASK_BYTES = 5 << 19,
    FN_STREAMED_TASK_BYTES = 4 << 20,
    FN_LEAST_STREAMED_BYTES = 8 << 20,
    /* Less scratch lies on the stack: a token takes little longer than malloc and free. */
    FN_STACK_SCRATCH_BYTES = 28 << 10,

    /* ---- Staging ---- */
    /* A piece stays in the second-level cache. One for the first is too short for reads to overlap
     * writes: it took up to twice as long. */
    FN_STAGED_ELEMENTS = 16384,
    /* Sums down columns need all of a tile's rows at once. These hold a whole spliced tile. */
    FN_STAGED_TILE = 65536,

    /* ---- Gradients of parameters (order) ---- */
    /* An element of a float64 copy stands for at least this many of the data. */
    FN_ELEMENTS_PER_GRADIENT = 64,
    /* A few copies may cost more, so that a small batch is shared out too. */
    FN_FEW_GRADIENTS = 4,
    FN_ELEMENTS_PER_FEW_GRADIENTS = 16,
    FN_MOST_SHARDS = 64,
    /* The rows' shards share copies, so they may be this short, until there are this many. */
    FN_LEAST_SHARD_ROWS = 16,
    FN_WANTED_SHARDS = 32,
    /* No order: adding this many repays a parallel loop, and this many a task of it. */
    FN_PARALLEL_COPIED_DOUBLES = 16384,
    FN_COPIED_DOUBLES = 1024,

    /* ---- The short-slice kernels (order) ---- */
    /* A shorter row or plane would not repay the joining of its lanes. */
    FN_SHORTEST_ROW = 32,
    /* Of a group of such planes. A block's matrices stay in the second-level cache. */
    FN_LONGEST_SHORT_SLICE = 640,
    /* With shorter slices they stay in the first. */
    FN_SHORT_BLOCK = 2048,
    FN_MOST_SHORT_SLICES = 512,
    /* This many blocks repay adding their gradients to a copy. */
    FN_SHARD_BLOCKS = 32,

    /* ---- The row kernels ---- */
    /* Order: a longer row may have to be shared among tasks, and its scratch outgrows the cache. */
    FN_LONGEST_ROW = 32768,
    /* A kernel's first and last rows overlap with no other, so it should get many at a time. */
    FN_LEAST_ROW_RUN = 1 << 18,
    FN_MOST_BLOCK_ROWS = 1024,
    /* One that a backward call must measure first stays in the second-level cache. */
    FN_MEASURED_ELEMENTS = 16384,
    /* Fewer rows do not repay a copy of their parameters. */
    FN_FEW_ROWS = 4,

    /* ---- The general engine, both ways (order) ---- */
    /* A tile's coefficients stay in the first-level cache. */
    FN_MOST_CELLS = 1024,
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
    FN_LONGEST_CROSSED_ROW = 8192,
    /* Order: enough work for a merge and a turn in the queue to vanish beside it. */
    FN_PART_ELEMENTS = 32768,
    /* Order: with a kept axis between its rows, a smaller slice shares panels with others. */
    FN_LEAST_OWN_PANEL = 4096,
    /* A plane of inference batch norm repays working out its line again for each sample. */
    FN_LEAST_OWN_PLANE = 512,
    /* Larger blocks spread their fixed cost, but there must be enough to share out. */
    FN_LEAST_BLOCK = 8192,
    FN_MOST_BLOCK = 32768,
    FN_WANTED_BLOCKS = 16,
    /* Rows share the loads of crossed parameters, whose gradients are summed down the block. */
    FN_LEAST_CROSSED_ROWS = 4,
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
    FN_FUSED_SHARDS = 4,
    /* Processors do not foresee stores to shorter rows that lie apart. */
    FN_FORESEEN_ROW_BYTES = 2048,
    /* While a block of up to this many elements is stored, the cache takes the next. */
    FN_FETCHED_BLOCK = 65536,

    /* ---- Sparse matrices (order) ---- */
    /* The shards' tallies then take no more memory than the entries do. */
    FN_ENTRIES_PER_TALLY = 8,

    /* ---- Switchable norm ---- */
    /* Mixing this many planes repays two parallel loops, and this many a task of them. */
    FN_PARALLEL_PLANES = 256,
    FN_MIXED_PLANES = 16,

    /* ---- Local response norm ---- */
    /* A tile's buffers stay in the first-level cache by rows, and in the second by columns. */
    FN_LRN_ROW_TILE = 2048,
    FN_LRN_COLUMN_TILE = 20480,
    FN_LRN_WIDEST_STRIP = 1024
};
