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
    FN_PREFETCHED_ELEMENTS = 16384,
    FN_PREFETCHED_TASK_BYTES = 5 << 19,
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
    FN_MOST_CHUNKS = 64,
    /* The rows' shards share copies, so they may be this short, until there are this many. */
    FN_LEAST_CHUNK_ROWS = 16,
    FN_WANTED_CHUNKS = 32,
    /* No order: adding this many repays a parallel loop, and this many a task of it. */
    FN_PARALLEL_COPIED_DOUBLES = 16384,
    FN_COPIED_DOUBLES = 1024,

    /* ---- Switchable norm ---- */
    /* Mixing this many planes repays two parallel loops, and this many a task of them. */
    FN_PARALLEL_PLANES = 256,
    FN_MIXED_PLANES = 16
};
