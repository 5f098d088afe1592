/* Cuts a view into blocks, tiles, parts and chunks. tiling.h defines those. */
#include "tiling.h"

#include "../../core/gradient_sums.h"
#include "thresholds.h"

static bool has_parameters(const fn_axis *axis) {
    return axis->stride[FN_WEIGHT] || axis->stride[FN_BIAS] || axis->stride[FN_DWEIGHT] ||
           axis->stride[FN_DBIAS];
}

static int64_t row_parts(int64_t elements) {
    return elements <= FN_PART_ELEMENTS ? 1 : fn_round_up(elements / FN_PART_ELEMENTS, 2);
}

/* Cuts up slices whose innermost axis is reduced. Like plan_columns, it returns the most slices
 * that a block should have. */
static int64_t plan_rows(fn_tiling *tiling, fn_view *view, int32_t next_reduced) {
    fn_view_take(view, 0, &tiling->along);
    /* The rows of a tile normally follow the next reduced axis. If a kept axis lies inside that one
     * and the slices are small, they follow the kept axis, which is nearer in memory. So they do
     * if a mask has another memory order. */
    const bool follows_mask = fn_has(view, FN_WHERE) && view->layouts[FN_WHERE].is_transposed_mask;
    const fn_axis *next = next_reduced < 0 ? NULL : &view->axes[next_reduced];
    const bool use_next =
        next && (next_reduced == 1 ||
                 (next->extent * tiling->along.extent >= FN_LEAST_OWN_TILE && !follows_mask));
    fn_view_take(view, use_next ? next_reduced : -1, &tiling->inner);
    tiling->along_piece =
        fn_even_piece(tiling->along.extent,
                      tiling->elementwise ? FN_LONGEST_ELEMENTWISE_ROW : FN_LONGEST_TILE_ROW, 256);
    tiling->along_pieces = fn_divide_up(tiling->along.extent, tiling->along_piece);
    if (use_next) {
        const int64_t rows = tiling->inner.extent;
        tiling->inner_piece = fn_even_piece(
            rows, fn_min(FN_TILE_ELEMENTS / tiling->along_piece, FN_MOST_SEGMENTS), 1);
        if (tiling->inner_piece < rows ||
            !fn_continues(&tiling->across, &tiling->inner, rows, FN_DATA_OPERANDS))
            return 1;
    }
    const bool sums_down = tiling->along.stride[FN_DWEIGHT] || tiling->along.stride[FN_DBIAS];
    const int64_t elements = fn_min(
        fn_max(view->slices * view->length / FN_WANTED_BLOCKS, FN_LEAST_BLOCK), FN_MOST_BLOCK);
    const int64_t least = sums_down             ? FN_LEAST_GRADIENT_ROWS
                          : tiling->elementwise ? FN_LEAST_ELEMENTWISE_ROWS
                                                : 1;
    return fn_max(fn_divide_up(elements, tiling->along.extent * tiling->inner.extent), least);
}

/* How many short rows to concatenate. The long row should be whole vectors on every instruction
 * set. */
static int64_t choose_concatenated(int64_t width, int64_t rows) {
    if (width >= FN_CONCATENATED_ELEMENTS) return 1;
    const int64_t whole = 16 / fn_min(width & -width, 16);
    const int64_t unit = whole * width <= FN_MOST_SEGMENTS ? whole : 1;
    const int64_t units = fn_min(fn_max(FN_CONCATENATED_ELEMENTS / (unit * width), 1),
                                 rows / (unit * FN_LEAST_CONCATENATED_ROWS));
    /* Rows that would leave most lanes empty are concatenated even if only half as many remain. */
    const bool is_narrow =
        2 * width < FN_FEWEST_COLUMNS && 2 * rows >= unit * FN_LEAST_CONCATENATED_ROWS;
    return units ? units * unit : is_narrow ? unit : 1;
}

/* The number of parts is a power of two, which divides evenly among the usual numbers of
 * threads. A small batch has two even so. Tasks would otherwise share each of its short rows, and
 * prefetch the cache lines that their neighbours write. */
static int64_t column_parts(const fn_view *view, int64_t rows, int64_t concatenated) {
    const int64_t short_parts =
        fn_min(fn_min(rows * concatenated / FN_PART_ROWS, rows / FN_CONCATENATED_PART_ROWS),
               FN_MOST_SHORT_PARTS);
    const bool is_halved = view->reduces_batch && view->slices <= FN_MOST_SEGMENTS &&
                           rows >= 2 * FN_CONCATENATED_PART_ROWS &&
                           view->slices * view->length >= FN_PARALLEL_ELEMENTS;
    return fn_round_down_to_power(fn_min(
        fn_max(fn_max(short_parts, rows / (2 * FN_TILE_ROWS)), 1 + is_halved), FN_MOST_PARTS));
}

/* Cuts up slices that are summed down columns. `along` and `across` are the indices of those
 * axes. */
static int64_t plan_columns(fn_tiling *tiling, fn_view *view, int32_t along, int32_t across) {
    fn_view_take(view, across == 0 ? -1 : 0, &tiling->inner);
    fn_view_take(view, along, &tiling->along);
    const fn_axis *innermost = across == 0 ? &tiling->across : &tiling->inner;
    tiling->inner_piece = tiling->inner.extent;
    const bool across_in_row =
        across == 0 || (across == 1 && fn_continues(&tiling->across, innermost, innermost->extent,
                                                    FN_DATA_OPERANDS));
    const int64_t slices = across_in_row ? tiling->across.extent : 1;
    const int64_t width = slices * tiling->inner.extent;
    if (!tiling->elementwise || width < FN_SHORTEST_ROW)
        tiling->concatenated = choose_concatenated(width, tiling->along.extent);
    tiling->concatenated_adjoin = fn_continues(&tiling->along, innermost, width, FN_DATA_OPERANDS);
    const int64_t rows = tiling->along.extent / tiling->concatenated;
    const int64_t parts = column_parts(view, rows, tiling->concatenated);
    const int64_t tiles = fn_round_up(fn_divide_up(rows, FN_TILE_ROWS), parts);
    tiling->along_piece = fn_min(fn_round_up(fn_divide_up(rows, tiles), 4), rows);
    /* The rows that are left over from concatenation form a tile of their own. */
    tiling->along_pieces =
        fn_divide_up(rows, tiling->along_piece) + (tiling->along.extent % tiling->concatenated > 0);
    const int64_t segments =
        parts > 1 ? FN_MOST_SEGMENTS
                  : fn_max(FN_STRIP_ELEMENTS / rows,
                           tiling->elementwise ? FN_CONCATENATED_ELEMENTS : FN_MOST_SEGMENTS);
    return fn_min(slices, fn_max(segments / tiling->inner.extent, 1));
}

/* Segments are rows if the innermost axis is reduced, unless it is so short that a second reduced
 * axis makes better columns. */
static bool lies_by_row(const fn_view *view, int32_t next_reduced, bool folds) {
    const fn_axis *first = &view->axes[0];
    if (!first->reduced) return false;
    if (next_reduced < 0) return true;
    const fn_axis *next = &view->axes[next_reduced];
    const bool is_short = folds && has_parameters(first) ? first->extent <= FN_MOST_SEGMENTS
                                                         : first->extent < FN_SHORT_ROW;
    return !is_short || (folds && has_parameters(next)) || next->extent < FN_SHORTEST_COLUMN;
}

/* Parameters are folded into the coefficients if they are constant along the segments. Short
 * segments do not repay that, unless each slice has one weight, as a channel has. */
static bool can_fold_parameters(const fn_view *view) {
    const int32_t next_reduced = fn_view_find(view, 1, true);
    const int32_t along = lies_by_row(view, next_reduced, true) ? 0 : next_reduced;
    const bool is_short = along < 0 || view->axes[along].extent < FN_SHORTEST_FOLDED_SEGMENT;
    for (int32_t i = 0; i < view->rank; i++)
        if ((view->axes[i].reduced || view->arrangement == FN_AS_LARGE_MATRICES) &&
            has_parameters(&view->axes[i]) && (i == along || is_short))
            return false;
    return true;
}

static bool is_shared(const fn_view *view, const fn_axis *axis) {
    return axis->extent > 1 && fn_shares_gradient(view, axis);
}

/* Whether two positions among the reduced axes, or the kept ones, share an element of a gradient.
 */
static bool shares_gradients(const fn_view *view, bool reduced) {
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        if (axis->reduced == reduced && is_shared(view, axis)) return true;
    return false;
}

/* Chunks or parts that add into the same gradient need a copy each, which limits their number. */
static void plan_copies(fn_tiling *tiling, const fn_view *view, bool by_chunk, bool by_part,
                        bool by_block) {
    const int64_t copies = fn_min(fn_affordable_copies(view), FN_MOST_PARTS);
    if (by_part) tiling->part_copies = tiling->parts = fn_min(tiling->parts, copies);
    if (by_chunk) {
        if (!by_block) tiling->block_stride = tiling->across_pieces;
        tiling->chunk_copies =
            fn_count_chunks(tiling->blocks / tiling->block_stride, copies / tiling->part_copies);
        tiling->chunks = tiling->chunk_copies * tiling->block_stride;
    }
}

static void count_parts(fn_tiling *tiling, const fn_view *view) {
    tiling->inner_pieces = fn_divide_up(tiling->inner.extent, tiling->inner_piece);
    tiling->tiles = tiling->along_pieces * tiling->inner_pieces;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        if (axis->reduced) tiling->tiles *= axis->extent;
    const int64_t wanted =
        tiling->by_row
            ? row_parts(view->length)
            : column_parts(view, view->length / (tiling->concatenated * tiling->inner.extent),
                           tiling->concatenated);
    tiling->parts = fn_max(fn_min(fn_min(wanted, tiling->tiles), FN_MOST_PARTS), 1);
}

static void cut_blocks(fn_tiling *tiling, const fn_view *view, int64_t most_slices) {
    const int64_t unit = !tiling->by_row ? 16 : most_slices < 8 ? 4 : 8;
    tiling->across_piece = fn_even_piece(tiling->across.extent, most_slices, unit);
    tiling->across_pieces = fn_divide_up(tiling->across.extent, tiling->across_piece);
    tiling->blocks = view->slices ? tiling->across_pieces : 0;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        if (!axis->reduced) tiling->blocks *= axis->extent;
}

static bool is_worth_a_block(const fn_tiling *tiling, const fn_view *view, int64_t slices) {
    if (!tiling->by_row) return slices * tiling->inner_piece >= FN_NARROWEST_STRIP;
    return slices * view->length >= FN_LEAST_BLOCK / 2 &&
           (!tiling->elementwise || slices >= FN_LEAST_GRADIENT_ROWS);
}

/* Halves the blocks for as long as sharing them out would leave the tasks idle for over a tenth of
 * the time. */
static void shrink_blocks(fn_tiling *tiling, const fn_view *view, int64_t tasks) {
    while (tiling->concatenated == 1 && view->slices) {
        const int64_t units = tiling->blocks * tiling->parts;
        const int64_t half = (tiling->across_piece + 1) / 2;
        if (10 * units >= 9 * tasks * fn_divide_up(units, tasks) || half == tiling->across_piece ||
            !is_worth_a_block(tiling, view, half))
            return;
        const bool in_vectors = !tiling->by_row && half > 16;
        cut_blocks(tiling, view,
                   in_vectors ? fn_min(fn_round_up(half, 16), tiling->across_piece - 1) : half);
    }
}

void fn_plan_tiling(fn_tiling *tiling, fn_view *view, int32_t tasks) {
    const bool by_chunk = shares_gradients(view, false);
    const bool by_part = shares_gradients(view, true);
    tiling->elementwise = !can_fold_parameters(view);
    if (tiling->elementwise) fn_view_expand_parameters(view);
    const int32_t across = fn_view_find(view, 0, false);
    const int32_t next_reduced = fn_view_find(view, 1, true);
    tiling->by_row = lies_by_row(view, next_reduced, !tiling->elementwise);
    fn_view_take(view, across, &tiling->across);
    tiling->across.extent = fn_max(tiling->across.extent, 1);
    tiling->concatenated = tiling->inner_piece = tiling->block_stride = tiling->chunk_copies =
        tiling->part_copies = 1;
    int64_t block = tiling->by_row ? plan_rows(tiling, view, next_reduced)
                                   : plan_columns(tiling, view, next_reduced, across);
    if (block * tiling->inner_piece > FN_MOST_SEGMENTS)
        block = FN_MOST_SEGMENTS / tiling->inner_piece;
    tiling->inner_parameters = !tiling->elementwise && has_parameters(&tiling->inner);
    count_parts(tiling, view);
    cut_blocks(tiling, view, block);
    /* If the slices of a block add into the same gradient, its width fixes the order of that sum.
     * It must then not depend on the tasks. */
    const bool large = view->slices * view->length >= FN_WANTED_CHUNKS * FN_PARALLEL_ELEMENTS;
    const bool by_block =
        tiling->elementwise ? by_chunk || by_part : is_shared(view, &tiling->across);
    shrink_blocks(tiling, view, !by_block ? tasks : large ? FN_WANTED_CHUNKS : 1);
    tiling->chunks = tiling->blocks;
    if (by_chunk || by_part) plan_copies(tiling, view, by_chunk, by_part, by_block);
}
