#include "tiling.h"

#include "../../core/gradient_sums.h"

static bool has_parameters(const fn_axis *axis) {
    return axis->stride[FN_WEIGHT] || axis->stride[FN_BIAS] || axis->stride[FN_DWEIGHT] ||
           axis->stride[FN_DBIAS];
}

static int64_t row_parts(int64_t elements) {
    return elements <= FN_PART_ELEMENTS ? 1 : fn_round_up(elements / FN_PART_ELEMENTS, 2);
}

/* This and plan_columns return the most slices that a block should have. */
static int64_t plan_rows(fn_plan *plan, fn_view *view, int32_t next_reduced) {
    fn_view_take(view, 0, &plan->along);
    plan->elementwise = has_parameters(&plan->along);
    /* Where a kept axis lies between, it makes better rows for a panel unless the slice is large.
     */
    const fn_axis *next = next_reduced < 0 ? NULL : &view->axes[next_reduced];
    const bool use_next =
        next && !(plan->elementwise && has_parameters(next)) &&
        (next_reduced == 1 || next->extent * plan->along.extent >= FN_LEAST_OWN_TILE);
    fn_view_take(view, use_next ? next_reduced : -1, &plan->inner);
    plan->along_piece =
        fn_even_piece(plan->along.extent,
                      plan->elementwise ? FN_LONGEST_ELEMENTWISE_ROW : FN_LONGEST_TILE_ROW, 256);
    plan->along_pieces = fn_divide_up(plan->along.extent, plan->along_piece);
    if (use_next) {
        const int64_t rows = plan->inner.extent;
        plan->inner_piece =
            fn_even_piece(rows, fn_min(FN_TILE_ELEMENTS / plan->along_piece, FN_MOST_SEGMENTS), 1);
        if (plan->inner_piece < rows ||
            !fn_continues(&plan->across, &plan->inner, rows, FN_DATA_OPERANDS))
            return 1;
    }
    const bool sums_down = plan->along.stride[FN_DWEIGHT] || plan->along.stride[FN_DBIAS];
    const int64_t elements = fn_min(
        fn_max(view->slices * view->length / FN_WANTED_BLOCKS, FN_LEAST_BLOCK), FN_MOST_BLOCK);
    const int64_t least = sums_down           ? FN_LEAST_GRADIENT_ROWS
                          : plan->elementwise ? FN_LEAST_ELEMENTWISE_ROWS
                                              : 1;
    return fn_max(fn_divide_up(elements, plan->along.extent * plan->inner.extent), least);
}

/* Enough short rows to fill whole vectors of any instruction set. */
static int64_t choose_concatenated(int64_t width, int64_t rows) {
    if (width >= FN_SPLICED_ELEMENTS) return 1;
    const int64_t whole = 16 / fn_min(width & -width, 16);
    const int64_t unit = whole * width <= FN_MOST_SEGMENTS ? whole : 1;
    const int64_t units = fn_min(fn_max(FN_SPLICED_ELEMENTS / (unit * width), 1),
                                 rows / (unit * FN_LEAST_SPLICED_ROWS));
    return units ? units * unit : 1;
}

/* A power of two divides evenly among the usual numbers of threads. */
static int64_t column_parts(int64_t rows, int64_t concatenated) {
    const int64_t short_parts =
        fn_min(fn_min(rows * concatenated / FN_PART_ROWS, rows / FN_SPLICED_PART_ROWS),
               FN_MOST_SHORT_PARTS);
    return fn_round_down_to_power(
        fn_min(fn_max(fn_max(short_parts, rows / (2 * FN_TILE_ROWS)), 1), FN_MOST_PARTS));
}

static int64_t plan_columns(fn_plan *plan, fn_view *view, int32_t along, int32_t across) {
    fn_view_take(view, across == 0 ? -1 : 0, &plan->inner);
    fn_view_take(view, along, &plan->along);
    const fn_axis *innermost = across == 0 ? &plan->across : &plan->inner;
    plan->elementwise = has_parameters(&plan->along);
    plan->row_by_row = plan->elementwise && across == 0 && has_parameters(&plan->across) &&
                       plan->across.extent >= FN_LEAST_OWN_ROW && fn_has(view, FN_Y);
    plan->inner_piece = plan->inner.extent;
    const bool across_in_row =
        across == 0 || (across == 1 && fn_continues(&plan->across, innermost, innermost->extent,
                                                    FN_DATA_OPERANDS));
    const int64_t slices = across_in_row ? plan->across.extent : 1;
    const int64_t width = slices * plan->inner.extent;
    if (!plan->elementwise) plan->concatenated = choose_concatenated(width, plan->along.extent);
    if (plan->row_by_row) plan->elementwise = false;
    plan->concatenated_adjoin = fn_continues(&plan->along, innermost, width, FN_DATA_OPERANDS);
    const int64_t rows = plan->along.extent / plan->concatenated;
    const int64_t parts = column_parts(rows, plan->concatenated);
    const int64_t tiles = fn_round_up(fn_divide_up(rows, FN_TILE_ROWS), parts);
    plan->along_piece = fn_min(fn_round_up(fn_divide_up(rows, tiles), 4), rows);
    /* Rows left over from splicing are a tile of their own. */
    plan->along_pieces =
        fn_divide_up(rows, plan->along_piece) + (plan->along.extent % plan->concatenated > 0);
    const int64_t segments =
        parts > 1 ? FN_MOST_SEGMENTS : fn_max(FN_STRIP_ELEMENTS / rows, FN_SPLICED_ELEMENTS);
    return fn_min(slices, fn_max(segments / plan->inner.extent, 1));
}

static bool lies_by_row(const fn_view *view, int32_t next_reduced) {
    const fn_axis *first = &view->axes[0];
    if (!first->reduced) return false;
    if (next_reduced < 0) return true;
    const fn_axis *next = &view->axes[next_reduced];
    const bool is_short =
        has_parameters(first) ? first->extent <= FN_MOST_SEGMENTS : first->extent < FN_SHORT_ROW;
    return !is_short || has_parameters(next) || next->extent < FN_SHORTEST_COLUMN;
}

static bool is_shared(const fn_view *view, const fn_axis *axis) {
    return axis->extent > 1 && ((fn_has(view, FN_DWEIGHT) && !axis->stride[FN_DWEIGHT]) ||
                                (fn_has(view, FN_DBIAS) && !axis->stride[FN_DBIAS]));
}

/* Whether two positions among the reduced axes, or the kept ones, share an element of a gradient.
 */
static bool shares_gradients(const fn_view *view, bool reduced) {
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        if (axis->reduced == reduced && is_shared(view, axis)) return true;
    return false;
}

/* Threads that add into the same gradient need copies of it, which must stay small. */
static void plan_copies(fn_plan *plan, const fn_view *view, bool by_chunk, bool by_part) {
    const int64_t copies =
        fn_min(fn_affordable_copies(&view->arrays, view->slices * view->length), FN_MOST_PARTS);
    if (by_part) plan->part_copies = plan->parts = fn_min(plan->parts, copies);
    if (by_chunk) {
        if (!is_shared(view, &plan->across)) plan->strands = plan->across_pieces;
        const int64_t chunks = fn_min(fn_min(copies / plan->part_copies, FN_MOST_CHUNKS),
                                      plan->blocks / plan->strands);
        plan->chunk_copies = fn_round_down_to_power(chunks);
        plan->chunks = plan->chunk_copies * plan->strands;
    }
}

static void count_parts(fn_plan *plan, const fn_view *view) {
    plan->inner_pieces = fn_divide_up(plan->inner.extent, plan->inner_piece);
    plan->tiles = plan->along_pieces * plan->inner_pieces;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        if (axis->reduced) plan->tiles *= axis->extent;
    const int64_t wanted =
        plan->by_row ? row_parts(view->length)
                     : column_parts(view->length / (plan->concatenated * plan->inner.extent),
                                    plan->concatenated);
    plan->parts = fn_max(fn_min(fn_min(wanted, plan->tiles), FN_MOST_PARTS), 1);
}

static void cut_blocks(fn_plan *plan, const fn_view *view, int64_t most_slices) {
    const int64_t unit = !plan->by_row ? 16 : most_slices < 8 ? 4 : 8;
    plan->across_piece = fn_even_piece(plan->across.extent, most_slices, unit);
    plan->across_pieces = fn_divide_up(plan->across.extent, plan->across_piece);
    plan->blocks = view->slices ? plan->across_pieces : 0;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        if (!axis->reduced) plan->blocks *= axis->extent;
}

static bool is_worth_a_block(const fn_plan *plan, const fn_view *view, int64_t slices) {
    if (!plan->by_row) return slices * plan->inner_piece >= FN_NARROWEST_STRIP;
    return slices * view->length >= FN_LEAST_BLOCK / 2 &&
           (!plan->elementwise || slices >= FN_LEAST_GRADIENT_ROWS);
}

/* Halves the blocks while an even share would leave the tasks idle for over a tenth of the time. */
static void shrink_blocks(fn_plan *plan, const fn_view *view, int64_t tasks) {
    while (plan->concatenated == 1 && view->slices) {
        const int64_t units = plan->blocks * plan->parts;
        const int64_t half = (plan->across_piece + 1) / 2;
        if (10 * units >= 9 * tasks * fn_divide_up(units, tasks) || half == plan->across_piece ||
            !is_worth_a_block(plan, view, half))
            return;
        const bool in_vectors = !plan->by_row && half > 16;
        cut_blocks(plan, view,
                   in_vectors ? fn_min(fn_round_up(half, 16), plan->across_piece - 1) : half);
    }
}

void fn_make_plan(fn_plan *plan, fn_view *view, int32_t tasks) {
    fn_view_simplify(view);
    const bool by_chunk = shares_gradients(view, false);
    const bool by_part = shares_gradients(view, true);
    const int32_t across = fn_view_find(view, 0, false);
    const int32_t next_reduced = fn_view_find(view, 1, true);
    plan->by_row = lies_by_row(view, next_reduced);
    fn_view_take(view, across, &plan->across);
    plan->across.extent = fn_max(plan->across.extent, 1);
    plan->concatenated = plan->inner_piece = plan->strands = plan->chunk_copies =
        plan->part_copies = 1;
    plan->row_by_row = false;
    int64_t block = plan->by_row ? plan_rows(plan, view, next_reduced)
                                 : plan_columns(plan, view, next_reduced, across);
    /* A panel takes one run of crossed parameters for all its cells. */
    if (plan->elementwise && has_parameters(&plan->across)) block = 1;
    if (block * plan->inner_piece > FN_MOST_SEGMENTS) block = FN_MOST_SEGMENTS / plan->inner_piece;
    plan->inner_parameters = has_parameters(&plan->inner);
    count_parts(plan, view);
    cut_blocks(plan, view, block);
    /* Blocks that add into the same gradient fix the order of its sum. */
    const bool large = view->slices * view->length >= FN_WANTED_CHUNKS * FN_PARALLEL_ELEMENTS;
    shrink_blocks(plan, view,
                  !is_shared(view, &plan->across) ? tasks
                  : large                         ? FN_WANTED_CHUNKS
                                                  : 1);
    plan->chunks = plan->blocks;
    if (by_chunk || by_part) plan_copies(plan, view, by_chunk, by_part);
}
