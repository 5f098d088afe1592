/* The tiled path: any norm, statistic or scaling, over any axes. It takes all that no other path
 * does.
 *
 * A slice may be too long for the cache or for one thread, and may lie across memory, as a channel
 * does in NHWC. So slices are cut into tiles, and each block of neighbouring slices takes three
 * steps:
 *
 *   1. Reduce each tile to a count, a mean and a sum of squared deviations for each slice.
 *   2. Merge those by Chan's formula in float64, and finalize them into coefficients.
 *   3. Store (x - centre) * scale + shift, tile by tile, while the data is still in the cache.
 *
 * A backward call has one more reduction, of dy and of dy times the normalized x. Where a slice is
 * cut, and the order of the merges, follow from the shape alone. The threads decide only who does a
 * tile, and how many slices lie side by side in it.
 *
 *   tiled.c         the plan              tile.c          from a tile's place to a kernel call
 *   norms.c         a norm, as passes     measure.c       step 1
 *   tiling.c        cuts up the view      gradient.c      the backward reduction
 *   schedule.c      tasks and merges      terms.c         gradients of elementwise parameters
 *   worker.c        a task's scratch      coefficients.c  rounds the results of step 2 for a kernel
 *                                         store.c         step 3
 */
#pragma once

#include "../../core/gradient_sums.h"
#include "../../core/work.h"
#include "tiling.h"

typedef struct {
    const fn_view *view;
    fn_passes passes;
    fn_tiling tiling;
    const fn_target *target;
    const fn_kernels *kernels; /* one of the next two: those that are tried first */
    const fn_kernels *f32, *f64;
    const fn_statistics_kernels *statistics;

    bool phased;   /* the tasks share each block, and each step is a parallel loop of its own */
    bool overlaps; /* a task stores one block while it sums the next */
    /* Between the passes, dx holds dy times the activation's derivative, which is costly to
     * compute. */
    bool saves_activation_gradient;
    int64_t next_block_bytes; /* see fn_tile */
    fn_cache_policy cache_policy;

    /* The lengths of scratch arrays with a value for each slice of a block, or each segment of a
     * tile. */
    int64_t slice_pitch, segment_pitch;
    int64_t block_bytes; /* of the arrays of one fn_block */
    fn_tasks tasks;
    fn_gradient_sums gradients;

    /* Scratch that the tasks share if the job is phased. */
    char *shared_blocks;
    double *part_stats;     /* for each part of each block */
    atomic_llong *finished; /* for each chunk: the finished parts of each group, then the groups */
} fn_tiled_job;

extern const fn_path fn_tiled_path;
