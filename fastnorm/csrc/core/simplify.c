/* Simplifies a view: sorts its axes into memory order, arranges them as the operation asks, and
 * joins neighbours. */
#include <stdlib.h>
#include <string.h>

#include "scratch.h"
#include "view.h"

/* An insertion sort by the leader's strides, which also drops the axes of length 1. Where strides
 * are equal, the later axis is inner. A broadcast leader has no order of its own, and counts as
 * row-major. */
static void sort_axes(fn_view *view) {
    fn_axis *axes = view->axes;
    const int k = view->leader;
    bool is_row_major = k == FN_ROW_MAJOR;
    for (int32_t i = 0; !is_row_major && i < view->rank; i++)
        is_row_major = axes[i].extent > 1 && !axes[i].stride[k];
    int32_t sorted = 0;
    for (int32_t i = 0; i < view->rank; i++) {
        if (axes[i].extent == 1) continue;
        const fn_axis axis = axes[i];
        int32_t place = sorted++;
        for (; place && (is_row_major || llabs(axes[place - 1].stride[k]) >= llabs(axis.stride[k]));
             place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    view->rank = sorted;
}

/* Moves all reduced axes to just after the first `kept` kept ones. */
static void gather_reduced_axes(fn_view *view, int32_t kept) {
    fn_axis *axes = view->axes;
    int32_t placed = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int32_t i = placed; i < view->rank; i++) {
            if (pass == 0 ? axes[i].reduced || placed == kept : !axes[i].reduced) continue;
            const fn_axis axis = axes[i];
            for (int32_t place = i; place > placed; place--) axes[place] = axes[place - 1];
            axes[placed++] = axis;
        }
}

/* Takes neighbouring axes of one kind, and returns their elements. */
static int64_t take_alike(const fn_view *view, int32_t *axis, bool reduced) {
    int64_t elements = 1;
    for (; *axis < view->rank && view->axes[*axis].reduced == reduced; ++*axis)
        elements *= view->axes[*axis].extent;
    return elements;
}

/* A matrix has reduced axes on either side of kept ones. The kept axes outside all reduced ones
 * stay there, so that the size of a batch changes nothing. Those in between join the columns only
 * if these are too few. */
static void enlarge_matrices(fn_view *view) {
    int32_t axis = 0;
    const int64_t inner = take_alike(view, &axis, true);
    const int64_t kept = take_alike(view, &axis, false);
    int32_t column_axes = inner == 1 ? axis : 0;
    const int64_t outer = take_alike(view, &axis, true);
    const bool is_large =
        inner * kept * outer >= FN_LEAST_MATRIX && inner * outer >= FN_SHORTEST_ROW;
    if (is_large || inner * outer == view->length) return;
    const bool needs_columns =
        kept < FN_FEWEST_COLUMNS || kept * view->length < 4 * FN_LEAST_MATRIX;
    for (int32_t i = 0, passed = 0; inner == 1 && needs_columns && i < view->rank; i++) {
        passed += !view->axes[i].reduced;
        if (view->axes[i].reduced) column_axes = passed;
    }
    gather_reduced_axes(view, column_axes);
}

/* The mask's innermost axis, if a cache line or more of it lies between the data's neighbours, and
 * otherwise 0. Only the order of the mask's strides counts, so gaps in it change no result. */
static int32_t transposed_mask_axis(const fn_view *view) {
    const fn_axis *axes = view->axes;
    int32_t innermost = 0;
    int64_t between = 1;
    for (int32_t i = 1; i < view->rank; i++) {
        const int64_t stride = llabs(axes[i].stride[FN_WHERE]);
        if (!stride || stride >= llabs(axes[0].stride[FN_WHERE])) continue;
        between *= axes[i].extent;
        if (stride < llabs(axes[innermost].stride[FN_WHERE])) innermost = i;
    }
    return between >= FN_CACHE_LINE ? innermost : 0;
}

/* Moves that axis next to the data's innermost. A piece then holds whole cache lines of both. */
static void follow_mask(fn_view *view) {
    fn_axis *axes = view->axes;
    const int32_t from = transposed_mask_axis(view);
    int32_t to = 0;
    for (int64_t elements = 1; to < from && elements < FN_CACHE_LINE; to++)
        elements *= axes[to].extent;
    if (to == from) return;
    const fn_axis axis = axes[from];
    memmove(axes + to + 1, axes + to, (from - to) * sizeof axis);
    axes[to] = axis;
}

/* Columns that are adjacent in memory stay so, if there are enough to fill vectors. Failing that,
 * short slices become the columns of one wide matrix, and long ones become rows. */
static void arrange_axes(fn_view *view) {
    const bool is_short = view->length < FN_SHORTEST_ROW;
    if (view->arrangement == FN_ALWAYS_AS_ROWS || (view->arrangement == FN_AS_ROWS && !is_short))
        gather_reduced_axes(view, 0);
    if (view->arrangement <= FN_AS_LARGE_MATRICES) follow_mask(view);
    if (view->arrangement == FN_AS_LARGE_MATRICES && !is_short) enlarge_matrices(view);
    if (view->arrangement == FN_AS_LARGE_MATRICES && is_short && fn_has_where_or_weights(view))
        gather_reduced_axes(view, view->rank);
    if (view->arrangement < FN_AS_ROWS_OR_COLUMNS) return;
    int32_t inner = 0;
    const int64_t columns = take_alike(view, &inner, false);
    const bool needs_columns = is_short || view->arrangement == FN_AS_COLUMNS;
    gather_reduced_axes(view, columns >= FN_FEWEST_COLUMNS ? inner
                              : needs_columns              ? view->rank
                                                           : 0);
}

/* Kernels load inputs from any address. They align their stores to cache lines by skipping whole
 * elements, so a result must be aligned to its element size. */
static bool is_aligned_enough(const fn_view *view, int k) {
    const fastnorm_array *a = view->arrays.array[k];
    uint64_t offsets = (uintptr_t)a->data;
    if (k != FN_Y && k != FN_SUM) return true;
    for (int32_t i = 0; i < view->rank; i++) offsets |= (uint64_t)view->axes[i].stride[k];
    return !(offsets & (fn_type_size(a->type) - 1));
}

/* Records an operand's true layout, and gives it a dense array's strides in the view. It is marked
 * as strided unless the two agree and a kernel can use it in place. */
static void describe_strides(fn_view *view, int k) {
    const fastnorm_array *a = view->arrays.array[k];
    fn_strided *s = &view->layouts[k];
    s->data = a->data;
    s->size = k >= FN_DWEIGHT ? 1 : fn_type_size(a->type);
    s->swapped = a->type & FASTNORM_SWAPPED;
    s->quantizer = k == FN_Y ? view->quantizer : NULL;
    s->usable_in_place = !s->swapped && !s->quantizer && is_aligned_enough(view, k);
    s->is_transposed_mask = k == FN_WHERE && transposed_mask_axis(view);
    s->axes[0].extent = s->axes[1].extent = 1;
    s->axes[0].stride = s->axes[1].stride = s->size;
    int32_t rank = 0;
    for (int64_t i = 0, dense = s->size; i < view->rank; dense *= view->axes[i++].extent) {
        fn_axis *axis = &view->axes[i];
        if (rank && axis->stride[k] == s->axes[rank - 1].stride * s->axes[rank - 1].extent)
            s->axes[rank - 1].extent *= axis->extent;
        else {
            s->axes[rank].extent = axis->extent;
            s->axes[rank++].stride = axis->stride[k];
        }
        axis->stride[k] = dense;
    }
    s->rank = rank < 2 ? 2 : rank;
    s->usable_in_place &= s->axes[0].stride == s->size;
    /* All but the data always go through staging. */
    if (rank > 1 || !s->usable_in_place || k >= FN_DATA_OPERANDS) view->strided |= 1u << k;
}

/* Neighbours in memory then have consecutive numbers, so their axes can be joined. */
static void number_slices_in_memory_order(fn_view *view) {
    int64_t step = 1;
    bool reordered = false;
    view->kept_rank = 0;
    for (fn_axis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        if (axis->reduced) continue;
        view->kept[view->kept_rank].extent = axis->extent;
        view->kept[view->kept_rank++].step = axis->stride[FN_SLICE];
        reordered |= axis->stride[FN_SLICE] != step;
        axis->stride[FN_SLICE] = step;
        step *= axis->extent;
    }
    if (!reordered) view->kept_rank = 0;
}

static void join_axes(fn_view *view) {
    int32_t joined = view->rank > 0;
    for (int32_t i = 1; i < view->rank; i++) {
        fn_axis *last = &view->axes[joined - 1];
        fn_axis *axis = &view->axes[i];
        if (axis->reduced == last->reduced && fn_continues(axis, last, last->extent, FN_OPERANDS))
            last->extent *= axis->extent;
        else
            view->axes[joined++] = *axis;
    }
    view->rank = joined;
}

void fn_view_simplify(fn_view *view) {
    if (view->simplified) return;
    view->simplified = true;
    if (view->slices == 0 || view->length == 0) {
        view->rank = 1;
        view->kept_rank = 0;
        view->axes[0] = (fn_axis){view->slices, {[FN_SLICE] = 1}, false};
        return;
    }
    int64_t step = 1;
    for (int32_t i = view->rank - 1; i >= 0; i--)
        if (!view->axes[i].reduced) {
            view->axes[i].stride[FN_SLICE] = step;
            step *= view->axes[i].extent;
        }
    sort_axes(view);
    arrange_axes(view);
    if (!view->rank) view->axes[view->rank++] = (fn_axis){.extent = 1};
    for (int k = 0; k < FN_SHAPED_OPERANDS; k++)
        if (fn_has(view, k)) describe_strides(view, k);
    number_slices_in_memory_order(view);
    join_axes(view);
}

void fn_view_expand_parameters(fn_view *view) {
    for (int k = FN_WEIGHT; k < FN_ARRAYS; k++)
        if (fn_has(view, k)) describe_strides(view, k);
    join_axes(view);
}
