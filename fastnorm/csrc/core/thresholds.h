/* The thresholds that several paths share. Each path has its own beside its driver.
 *
 * One that is marked [bits] fixes the order of some sum, so changing it changes the last bits of
 * results. Such a threshold must never depend on the processor or the threads. */
#pragma once

enum {
    /* [bits] Shorter rows go to the short path, since a horizontal sum would cost more than their
     * elements do. */
    FN_SHORTEST_ROW = 32,
    /* [bits] A mask weighs the elements of a shorter row, which costs less than trimming it. */
    FN_SHORTEST_TRIMMED_ROW = 256,
    /* [bits] Fewer adjacent columns would leave vectors partly empty: see fn_arrangement. */
    FN_FEWEST_COLUMNS = 16,
    /* [bits] A call of a kernel on a smaller matrix costs more than staging its elements does. */
    FN_LEAST_MATRIX = 256,

    /* ---- Threads ---- */
    /* Below this, waking the threads costs more than it saves. A task gets at least half as many.
     * [bits] The number of chunks of a large array is derived from it too. */
    FN_PARALLEL_ELEMENTS = 1 << 15,
    /* Finalizing a slice takes as long as normalizing this many elements. */
    FN_ELEMENTS_PER_SLICE = 16,
    /* A task takes its range in this many runs, so that a neighbour can steal the last ones. */
    FN_RUNS_IN_A_RANGE = 16,
    /* A kernel cannot overlap or prefetch its first and last rows, so it gets runs this long. */
    FN_LONG_RUN_ELEMENTS = 1 << 18,
    /* A task steals from this many neighbours. Further ones are unlikely to have work left, and
     * asking each costs a cache miss. */
    FN_MOST_HELPED = 3,

    /* ---- Caches ---- */
    /* Arrays of this size in all would not stay in a last-level cache, so results bypass it.
     * With a cache of 32 MiB, doing so from 20 MiB on costs up to a quarter. */
    FN_STREAMED_BYTES = 24 << 20,
    /* The next four are for processors whose last-level cache is slow. Elsewhere, prefetching
     * beside cached stores costs time. Inputs are prefetched once they outgrow the first-level
     * cache, and results once a task's share outgrows the second. Results bypass the cache from 4
     * MiB for each task and 8 MiB in all. */
    FN_PREFETCHED_ELEMENTS = 16384,
    FN_PREFETCHED_TASK_BYTES = 5 << 19,
    FN_STREAMED_TASK_BYTES = 4 << 20,
    FN_LEAST_STREAMED_BYTES = 8 << 20,
    /* Up to this much scratch may lie on the stack. A few rows take little longer than malloc. */
    FN_STACK_SCRATCH_BYTES = 28 << 10,
    /* [bits] A staged piece stays in the second-level cache. One that fits the first is too short
     * for reads to overlap writes, and took up to twice as long. */
    FN_STAGED_ELEMENTS = 16384,

    /* ---- Gradients of parameters: see gradient_sums.h ---- */
    /* [bits] Each element of a copy must sum at least this many terms to be worth its memory. */
    FN_TERMS_PER_COPY = 64,
    /* [bits] The first few copies need fewer terms, so that a small batch can use threads too. */
    FN_FIRST_COPIES = 4,
    FN_TERMS_PER_FIRST_COPIES = 16,
    /* [bits] The most chunks, and the number that a path aims for in a large array. */
    FN_MOST_CHUNKS = 64,
    FN_WANTED_CHUNKS = 32,
    /* The subtrees for each task: enough to balance the load. */
    FN_SUBTREES_PER_TASK = 4,
    /* Copies of this many doubles are cleared and summed in parallel, with so many for each task.
     */
    FN_PARALLEL_COPIED_DOUBLES = 16384,
    FN_COPIED_DOUBLES = 1024
};
