/* How a view is cut up.
 *
 * A block is a run of neighbouring slices. A tile is one panel's worth of a block, and a part is a
 * run of tiles. A shard is a run of blocks that add into the same copy of a parameter's gradient.
 *
 * Tiles and parts fix the order of every sum, so they follow from the shape and memory order of one
 * slice alone. So do blocks that share an element of a gradient side by side. Other blocks narrow
 * to suit the tasks. */
#pragma once

#include "../../core/view.h"
#include "../short/thresholds.h"
#include "thresholds.h"

typedef struct {
    bool by_row;      /* cells are rows of memory; otherwise columns */
    bool elementwise; /* a parameter varies along the cells */
    bool row_by_row;  /* one varies both along and across them: only sums of x take whole tiles */
    bool inner_parameters; /* a parameter varies between the cells of one slice */
    /* These three are taken out of the view, which keeps the other axes. */
    fn_axis along;  /* reduced, within a cell */
    fn_axis inner;  /* reduced, from cell to cell of one slice */
    fn_axis across; /* kept, from slice to slice of one block */
    /* Columns only: this many short rows count as one, of as many times the cells. */
    int64_t concatenated;
    bool concatenated_adjoin; /* nothing lies between those rows */
    /* The most that one tile has of each axis, and the number of such pieces. */
    int64_t along_piece, inner_piece, across_piece;
    int64_t along_pieces, inner_pieces, across_pieces;
    int64_t blocks, tiles, parts, chunks;
    /* Blocks side by side that share no element of a gradient, or 1. A shard is then every such
     * block of one strand, and the strands share their copies. */
    int64_t strands;
    int64_t chunk_copies, part_copies; /* of the parameters' gradients: 1, or one for each */
} fn_plan;

void fn_make_plan(fn_plan *, fn_view *, int32_t tasks);
