#include "plan.h"

enum {
    MOST_CELLS = 1024,
    MOST_PARTS = 256,
    MOST_SHARDS = 64,
    /* Rows */
    LONGEST_ROW = 32768,
    LONGEST_CROSSED_ROW = 8192, /* its parameters may be copied to scratch */
    TILE_ELEMENTS = 65536,
    PART_ELEMENTS = 32768,
    LEAST_BLOCK = 8192,
    MOST_BLOCK = 32768,
    SHORT_ROW = 128, /* shorter reduced rows are taken as columns, where the shape allows */
    /* Columns */
    LINE_ELEMENTS = 256,
    TILE_LINES = 256,
    PART_LINES = 512,
    STRIP_ELEMENTS = 32768,
    /* Each element of a copy of the gradients stands for at least this many of the data. */
    ELEMENTS_PER_GRADIENT = 64
};

static bool has_parameters(const fn_axis *axis) {
    return axis->stride[FN_WEIGHT] || axis->stride[FN_BIAS] || axis->stride[FN_DWEIGHT] ||
           axis->stride[FN_DBIAS];
}

/* This and plan_columns return the most slices that a block should have. */
static int64_t plan_rows(fn_plan *plan, fn_view *view, int32_t next_reduced) {
    fn_view_take(view, 0, &plan->along);
    plan->crossed = has_parameters(&plan->along);
    /* Where a kept axis lies between, it makes better rows for a panel unless the slice is large.
     */
    const fn_axis *next = next_reduced < 0 ? NULL : &view->axes[next_reduced];
    const bool use_next = next && !(plan->crossed && has_parameters(next)) &&
                          (next_reduced == 1 || next->extent * plan->along.extent >= 4096);
    fn_view_take(view, use_next ? next_reduced : -1, &plan->inner);
    plan->along_piece =
        fn_even_piece(plan->along.extent, plan->crossed ? LONGEST_CROSSED_ROW : LONGEST_ROW, 256);
    plan->along_pieces = fn_divide_up(plan->along.extent, plan->along_piece);
    if (use_next) {
        const int64_t rows = plan->inner.extent;
        plan->inner_piece =
            fn_even_piece(rows, fn_min(TILE_ELEMENTS / plan->along_piece, MOST_CELLS), 1);
        if (plan->inner_piece < rows ||
            !fn_continues(&plan->lane, &plan->inner, rows, FN_DATA_OPERANDS))
            return 1;
    }
    /* Gradients of crossed parameters are summed down a block, which is slow for a few rows. */
    const bool sums_down = plan->along.stride[FN_DWEIGHT] || plan->along.stride[FN_DBIAS];
    /* Larger blocks spread their fixed cost, but there must be enough to share out. */
    const int64_t elements =
        fn_min(fn_max(view->slices * view->length / 16, LEAST_BLOCK), MOST_BLOCK);
    return fn_max(fn_divide_up(elements, plan->along.extent * plan->inner.extent), sums_down ? 16
                                                                                   : plan->crossed
                                                                                       ? 4
                                                                                       : 1);
}

/* Enough narrow rows to fill whole vectors of any instruction set. */
static int64_t choose_folds(int64_t width, int64_t rows) {
    if (width >= LINE_ELEMENTS) return 1;
    const int64_t whole = 16 / fn_min(width & -width, 16);
    const int64_t unit = whole * width <= MOST_CELLS ? whole : 1;
    const int64_t units = fn_min(fn_max(LINE_ELEMENTS / (unit * width), 1), rows / (unit * 16));
    return units ? units * unit : 1;
}

static int64_t plan_columns(fn_plan *plan, fn_view *view, int32_t along, int32_t lane) {
    fn_view_take(view, lane == 0 ? -1 : 0, &plan->inner);
    fn_view_take(view, along, &plan->along);
    const fn_axis *innermost = lane == 0 ? &plan->lane : &plan->inner;
    plan->crossed = has_parameters(&plan->along);
    plan->inner_piece = plan->inner.extent;
    const bool lane_in_line =
        lane == 0 ||
        (lane == 1 && fn_continues(&plan->lane, innermost, innermost->extent, FN_DATA_OPERANDS));
    const int64_t slices = lane_in_line ? plan->lane.extent : 1,
                  width = slices * plan->inner.extent;
    if (!plan->crossed) plan->folds = choose_folds(width, plan->along.extent);
    plan->folds_adjoin = fn_continues(&plan->along, innermost, width, FN_DATA_OPERANDS);
    const int64_t lines = plan->along.extent / plan->folds;
    /* A multiple of four tiles divides evenly among threads. */
    const int64_t tiles = lines <= PART_LINES ? fn_divide_up(lines, TILE_LINES)
                                              : fn_round_up(fn_divide_up(lines, TILE_LINES), 4);
    plan->along_piece = fn_min(fn_round_up(fn_divide_up(lines, tiles), 8), lines);
    /* Rows that fill no last line are a tile of their own. */
    plan->along_pieces =
        fn_divide_up(lines, plan->along_piece) + (plan->along.extent % plan->folds > 0);
    /* A block of short columns should stay in the cache between its passes. */
    const int64_t cells =
        lines > PART_LINES ? MOST_CELLS : fn_max(STRIP_ELEMENTS / lines, LINE_ELEMENTS);
    return fn_min(slices, fn_max(cells / plan->inner.extent, 1));
}

static bool lies_by_row(const fn_view *view, int32_t next_reduced) {
    const fn_axis *first = &view->axes[0];
    if (!first->reduced) return false;
    /* As rows, groups with parameters of their own would each be a block. */
    if (next_reduced < 0)
        return !(view->grouped && has_parameters(first) && first->extent < SHORT_ROW);
    const fn_axis *next = &view->axes[next_reduced];
    const bool is_short =
        has_parameters(first) ? first->extent <= MOST_CELLS : first->extent < SHORT_ROW;
    return !is_short || has_parameters(next) || next->extent < 4;
}

/* Whether two positions among the reduced axes, or the kept ones, share an element of a gradient.
 */
static bool shares_gradients(const fn_view *view, bool reduced) {
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++)
        for (int32_t i = 0; fn_has(view, k) && i < view->rank; i++) {
            const fn_axis *axis = &view->axes[i];
            if (axis->reduced == reduced && axis->extent > 1 && !axis->stride[k]) return true;
        }
    return false;
}

/* Threads that add into the same gradient need copies of it, which must stay small. */
static void plan_copies(fn_plan *plan, const fn_view *view, bool by_shard, bool by_part) {
    int64_t largest = 1;
    for (int k = FN_DWEIGHT; k <= FN_DBIAS; k++)
        if (fn_has(view, k)) largest = fn_max(largest, fn_element_count(view->arrays.array[k]));
    const int64_t affordable = view->slices * view->length / largest / ELEMENTS_PER_GRADIENT;
    const int64_t copies = fn_max(fn_min(affordable, MOST_PARTS), 1);
    if (by_part) plan->part_copies = plan->parts = fn_min(plan->parts, copies);
    if (by_shard) {
        const int64_t shards =
            fn_min(fn_min(copies / plan->part_copies, MOST_SHARDS), plan->blocks);
        /* A power of two divides evenly among the usual numbers of threads. */
        plan->shard_copies = plan->shards = (int64_t)1 << (63 - __builtin_clzll(shards));
    }
}

void fn_make_plan(fn_plan *plan, fn_view *view) {
    fn_view_simplify(view);
    const bool by_shard = shares_gradients(view, false), by_part = shares_gradients(view, true);
    const int32_t lane = fn_view_find(view, 0, false), next_reduced = fn_view_find(view, 1, true);
    plan->by_row = lies_by_row(view, next_reduced);
    fn_view_take(view, lane, &plan->lane);
    plan->lane.extent = fn_max(plan->lane.extent, 1);
    plan->folds = plan->inner_piece = plan->shard_copies = plan->part_copies = 1;
    int64_t block = plan->by_row ? plan_rows(plan, view, next_reduced)
                                 : plan_columns(plan, view, next_reduced, lane);
    /* A panel takes one run of crossed parameters for all its cells. */
    if (plan->crossed && has_parameters(&plan->lane)) block = 1;
    if (block * plan->inner_piece > MOST_CELLS) block = MOST_CELLS / plan->inner_piece;
    plan->inner_parameters = has_parameters(&plan->inner);
    plan->lane_piece =
        fn_even_piece(plan->lane.extent, block, plan->by_row ? block < 8 ? 4 : 8 : 16);
    plan->lane_pieces = fn_divide_up(plan->lane.extent, plan->lane_piece);
    plan->inner_pieces = fn_divide_up(plan->inner.extent, plan->inner_piece);
    plan->blocks = view->slices ? plan->lane_pieces : 0;
    plan->tiles = plan->along_pieces * plan->inner_pieces;
    for (const fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
        *(axis->reduced ? &plan->tiles : &plan->blocks) *= axis->extent;
    plan->parts = 1, plan->shards = plan->blocks;
    if (plan->tiles > 1) {
        const int64_t part =
            plan->by_row ? PART_ELEMENTS : PART_LINES * plan->folds * plan->inner.extent;
        const int64_t wanted = view->length <= part ? 1 : fn_round_up(view->length / part, 2);
        plan->parts = fn_min(fn_min(wanted, plan->tiles), MOST_PARTS);
    }
    if (by_shard || by_part) plan_copies(plan, view, by_shard, by_part);
}
