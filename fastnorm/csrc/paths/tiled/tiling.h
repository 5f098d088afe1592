/* How the tiled path cuts up a view.
 *
 *   block    a run of neighbouring slices, which go through the steps together
 *   tile     a rectangle of a block, which one call of a kernel handles
 *   segment  one row or one column of a tile, which lies within one slice
 *   part     a run of a block's tiles, which one task reduces in order
 *   chunk    a run of blocks, which one task adds in order into a copy of dweight and dbias
 *
 * Where tiles and parts cut a slice fixes the order of its sums, so that follows from the shape and
 * the memory order alone. So does the width of a block whose slices add into the same element of a
 * gradient. The width of other blocks, and so of their tiles, changes no bit. They shrink until
 * each task has an even share. */
#pragma once

#include "../../core/view.h"

typedef struct {
    bool by_row; /* the segments are rows, as in NCHW; otherwise columns, as in NHWC */
    /* A parameter varies along a segment, as layer norm's weight does. Both are then expanded to
     * x's shape, where otherwise they are folded into the coefficients. */
    bool elementwise;
    bool inner_parameters; /* a folded one varies within a slice, as group norm's does */

    /* These three axes are taken out of the view, which keeps the others. For group norm in NHWC,
     * they are the positions, the channels of a group, and the groups. */
    fn_axis along; /* reduced: within a segment */
    /* reduced: from segment to segment of one slice; it need not be innermost in memory */
    fn_axis inner;
    fn_axis across; /* kept: from slice to slice of one block */
    /* The most that a tile has of each axis, and the number of such pieces. */
    int64_t along_piece, inner_piece, across_piece;
    int64_t along_pieces, inner_pieces, across_pieces;

    /* For columns: so many short rows are treated as one long row, so that 3 columns fill vectors
     * as 300 do. The tile then has that many times the segments. */
    int64_t concatenated;
    bool concatenated_adjoin; /* there are no gaps between those rows */

    int64_t blocks, chunks;
    int64_t tiles, parts; /* of each block */
    /* If the blocks along `across` add into different elements of the gradients, this is their
     * number, and otherwise 1. The blocks of a chunk lie that far apart, and that many chunks share
     * a copy. */
    int64_t block_stride;
    /* There are chunk_copies * part_copies copies of the gradients. A factor is 1 if those units
     * share no element of a gradient. */
    int64_t chunk_copies, part_copies;
} fn_tiling;

void fn_plan_tiling(fn_tiling *, fn_view *, int32_t tasks);

static inline int64_t fn_most_segments(const fn_tiling *tiling) {
    return tiling->concatenated * tiling->across_piece * tiling->inner_piece;
}
