/* The entry for every tile, at the end of this file, and what it does about `where` and
 * `frequencies`. A part that is all true goes to the unmasked kernels, and one that is all false
 * needs none. Elsewhere, a sum gets a weight for each element, and a result is zeroed in scratch.
 *
 * A segment's bits never depend on its neighbours' bools. Each row is judged alone, and columns
 * take a shortcut only where it gives the same bits.
 *
 * A masked sum of moments also leaves each segment's count in `count`. It reads the centres even
 * for an operation that has none, so those must be 0. */
#include "run_tile.h"

#include <math.h>
#include <string.h>

#include "../core/passes.h"

/* Both always have virtual addresses until they are staged. */
static bool has_where(const fn_tile *tile) { return tile->where.strided; }
static bool has_frequencies(const fn_tile *tile) { return tile->frequencies.strided; }

/* A mask in another memory order is too slow to scan where it lies. */
static bool can_scan_where(const fn_tile *tile) {
    return has_where(tile) && !tile->where.strided->is_transposed_mask;
}

static bool needs_counts(fn_operation operation) {
    return !fn_stores(operation) && !fn_reads_dy(operation) && operation != FN_EXTREMES;
}

static int64_t count_sums(const fn_tile *tile) { return tile->by_row ? tile->rows : tile->width; }

/* ---- All true, or all false ------------------------------------------------------------------ */

static void run_all_true(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    tile->where = (fn_matrix){0};
    fn_run_unmasked_tile(kernels, tile, stage);
    if (needs_counts(tile->operation) && tile->operation != FN_DEVIATIONS_OMIT_NAN)
        fn_fill(tile->count, (double)(tile->by_row ? tile->width : tile->rows), count_sums(tile));
}

static void unpack_zeros(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    (void)kernels;
    memset(stage->packed[FN_Y], 0, tile->rows * tile->width * fn_type_size(tile->y.type));
    fn_unpack(stage->copies, &tile->y, tile->rows, tile->width, stage->packed[FN_Y]);
}

static void run_all_false(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    const int64_t bytes = tile->width * fn_type_size(tile->y.type);
    if (!fn_stores(tile->operation)) {
        const bool extremes = tile->operation == FN_EXTREMES;
        fn_fill(tile->first, extremes ? INFINITY : 0, count_sums(tile));
        fn_fill(tile->second, extremes ? -INFINITY : 0, count_sums(tile));
        if (needs_counts(tile->operation)) fn_fill(tile->count, 0, count_sums(tile));
    } else if (!fn_resolve(&tile->y, tile->rows, tile->width)) {
        fn_run_pieces(kernels, tile, stage, stage->packed_elements, unpack_zeros);
    } else if (tile->y.stride == bytes) {
        memset(tile->y.data, 0, tile->rows * bytes);
    } else {
        for (int64_t row = 0; row < tile->rows; row++)
            memset(tile->y.data + row * tile->y.stride, 0, bytes);
    }
}

static bool is_all(const fn_copy_kernels *copies, const fn_tile *tile, bool value) {
    fn_matrix where = tile->where;
    const bool adjoin = where.stride == tile->width;
    const int64_t width = adjoin ? tile->rows * tile->width : tile->width;
    for (int64_t rows = adjoin ? 1 : tile->rows, same; rows;
         rows -= same, where.data += same * where.stride) {
        if (fn_count_leading_bools(copies, &where, width, value) < width) return false;
        same = fn_count_repeated_rows(&where, rows, width);
    }
    return true;
}

/* Whether the unmasked kernel gives the bits that weights of 1 would. It does not for the sums
 * along rows, nor for the gradients of a half type, which have other loops. */
static bool has_unmasked_bits(const fn_kernels *kernels, const fn_tile *tile) {
    if (tile->operation == FN_GRADIENTS) return !tile->by_row && tile->x.type == kernels->real;
    return tile->operation == FN_DEVIATIONS ? !tile->by_row : !needs_counts(tile->operation);
}

/* Runs a tile whose bools are all the same. Returns false, with nothing done, if they differ or if
 * the shortcut would change bits. */
static bool run_uniform(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    if (!can_scan_where(tile)) return false;
    if (has_unmasked_bits(kernels, tile) && !has_frequencies(tile) &&
        is_all(stage->copies, tile, true))
        run_all_true(kernels, tile, stage);
    else if (is_all(stage->copies, tile, false))
        run_all_false(kernels, tile, stage);
    else
        return false;
    return true;
}

/* ---- Element by element ---------------------------------------------------------------------- */

/* Gives each element a weight in the kernels' type: its frequency, or 1, and 0 where it is masked.
 */
static void stage_weights(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage,
                          const fn_matrix *bools) {
    fn_matrix weights = *bools;
    if (has_frequencies(tile)) {
        /* They are packed even if they could be read in place, since some may be zeroed. */
        char *const *buffers =
            tile->frequencies.type == kernels->real ? stage->converted : stage->packed;
        weights = fn_pack(stage->copies, &tile->frequencies, tile->rows, tile->width,
                          buffers[FN_FREQUENCIES]);
    }
    weights = fn_stage_in(stage, FN_FREQUENCIES, weights, kernels->real, tile->rows, tile->width);
    if (tile->frequencies.data && bools->data)
        stage->copies->zero_unselected(weights.data, fn_type_size(weights.type), bools->data,
                                       tile->rows * tile->width);
    tile->frequencies = weights;
    if (needs_counts(tile->operation)) tile->operation = FN_WEIGHTED;
}

static void run_mixed(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    const fn_copy_kernels *copies = stage->copies;
    const int64_t count = tile->rows * tile->width;
    if (fn_stores(tile->operation) && run_uniform(kernels, tile, stage)) return;
    const fn_matrix y = tile->y;
    const fn_matrix bools = has_where(tile) ? fn_pack(copies, &tile->where, tile->rows, tile->width,
                                                      stage->packed[FN_WHERE])
                                            : tile->where;
    tile->where = (fn_matrix){0};
    if (fn_stores(tile->operation)) {
        tile->y = fn_dense_matrix(stage->packed[FN_Y], tile->width, y.type);
        tile->cache_policy = fn_policy_for_buffer(tile->cache_policy);
    } else {
        stage_weights(kernels, tile, stage, &bools);
    }
    fn_run_unmasked_tile(kernels, tile, stage);
    if (!fn_stores(tile->operation)) return;
    copies->zero_unselected(tile->y.data, fn_type_size(y.type), bools.data, count);
    fn_unpack(copies, &y, tile->rows, tile->width, tile->y.data);
}

/* ---- Rows with one true run, as in a padded batch -------------------------------------------- */

static void zero_around(const fn_kernels *kernels, const fn_tile *rows, fn_true_run run,
                        const fn_stage *stage) {
    fn_tile tile;
    if (run.first > 0) {
        fn_cut_piece(&tile, kernels, rows, 0, 0, rows->rows, run.first);
        run_all_false(kernels, &tile, stage);
    }
    if (run.end < rows->width) {
        fn_cut_piece(&tile, kernels, rows, 0, run.end, rows->rows, rows->width - run.end);
        run_all_false(kernels, &tile, stage);
    }
}

static void run_trimmed(const fn_kernels *kernels, fn_tile *rows, fn_true_run run,
                        const fn_stage *stage) {
    if (run.first < 0 || (has_frequencies(rows) && run.first < run.end)) {
        fn_run_pieces(kernels, rows, stage, stage->packed_elements, run_mixed);
    } else if (run.first == run.end) {
        run_all_false(kernels, rows, stage);
    } else {
        fn_tile tile;
        fn_cut_piece(&tile, kernels, rows, 0, run.first, rows->rows, run.end - run.first);
        run_all_true(kernels, &tile, stage);
        if (fn_stores(tile.operation)) zero_around(kernels, rows, run, stage);
    }
}

static bool may_be_trimmed(const fn_tile *tile) {
    return can_scan_where(tile) && tile->by_row && tile->width >= FN_SHORTEST_TRIMMED_ROW;
}

/* Cuts out the part of a tile that `where` selects. Returns false unless that is a single run, the
 * same in every row. */
static bool trim_tile(const fn_kernels *kernels, const fn_tile *tile, const fn_stage *stage,
                      fn_tile *trimmed) {
    fn_true_run run = {0, tile->width};
    if (has_frequencies(tile)) return false;
    if (has_where(tile)) {
        if (!may_be_trimmed(tile) ||
            fn_count_repeated_rows(&tile->where, tile->rows, tile->width) < tile->rows)
            return false;
        run = fn_find_true_run(stage->copies, tile->where, tile->width);
    }
    if (run.first == run.end) return false;
    fn_cut_piece(trimmed, kernels, tile, 0, run.first, tile->rows, run.end - run.first);
    return true;
}

/* Does what the unmasked kernel left undone of the whole tile: its counts, or its zeros. */
static void finish_trimmed(const fn_kernels *kernels, const fn_tile *whole, const fn_tile *trimmed,
                           const fn_stage *stage) {
    if (!has_where(whole)) return;
    const int64_t first = trimmed->where.data - whole->where.data;
    if (needs_counts(whole->operation)) fn_fill(whole->count, (double)trimmed->width, whole->rows);
    if (fn_stores(whole->operation))
        zero_around(kernels, whole, (fn_true_run){first, first + trimmed->width}, stage);
}

enum { SCANNED_ROWS = 64 };

/* Finds the true runs of some rows from `first` on, and returns their number. A row that repeats is
 * scanned once, and then `repeats` says for how many it stands. */
static int64_t scan_rows(const fn_tile *tile, const fn_stage *stage, int64_t first,
                         fn_true_run *runs, int64_t *repeats) {
    fn_matrix where = tile->where;
    where.data += first * where.stride;
    *repeats = fn_count_repeated_rows(&where, tile->rows - first, tile->width);
    const int64_t most = fn_min(SCANNED_ROWS, stage->packed_elements / tile->width);
    const int64_t rows = *repeats > 1 ? 1 : fn_min(tile->rows - first, most);
    if (rows > 1 && !fn_resolve(&where, rows, tile->width))
        where = fn_pack(stage->copies, &where, rows, tile->width, stage->packed[FN_WHERE]);
    for (int64_t i = 0; i < rows; i++, where.data += where.stride)
        runs[i] = fn_find_true_run(stage->copies, where, tile->width);
    return rows;
}

static void run_alike(const fn_kernels *kernels, const fn_tile *tile, int64_t first, int64_t end,
                      fn_true_run run, const fn_stage *stage) {
    fn_tile alike;
    fn_cut_piece(&alike, kernels, tile, first, 0, end - first, tile->width);
    run_trimmed(kernels, &alike, run, stage);
}

/* Consecutive rows with the same true run go to the kernel together. */
static void run_rows(const fn_kernels *kernels, const fn_tile *tile, const fn_stage *stage) {
    fn_true_run runs[SCANNED_ROWS];
    fn_true_run run = {-1, -1};
    int64_t start = 0;
    for (int64_t row = 0, repeats; row < tile->rows;) {
        const int64_t scanned = scan_rows(tile, stage, row, runs, &repeats);
        for (int64_t i = 0; i < scanned; i++, row += repeats) {
            if (row > start && (runs[i].first != run.first || runs[i].end != run.end)) {
                run_alike(kernels, tile, start, row, run, stage);
                start = row;
            }
            run = runs[i];
        }
    }
    run_alike(kernels, tile, start, tile->rows, run, stage);
}

/* ---- Any tile -------------------------------------------------------------------------------- */

static bool is_masked(const fn_tile *tile) { return has_where(tile) || has_frequencies(tile); }

void fn_run_tile(const fn_kernels *kernels, const fn_tile *whole, const fn_stage *stage) {
    if (!is_masked(whole)) {
        /* Most tiles go straight to their kernel. */
        if (whole->factors || fn_has_strided_data(whole) || fn_has_parameters(whole) ||
            !fn_kernel_for(kernels, whole)(whole))
            fn_run_unmasked_tile(kernels, whole, stage);
        return;
    }
    fn_tile tile = *whole;
    if (may_be_trimmed(&tile))
        run_rows(kernels, &tile, stage);
    else if (!run_uniform(kernels, &tile, stage))
        fn_run_pieces(kernels, &tile, stage, stage->packed_elements, run_mixed);
}

bool fn_run_overlapped(const fn_kernels *kernels, const fn_tile *summed, const fn_tile *stored,
                       const fn_stage *stage) {
    bool (*const overlap)(const fn_tile *, const fn_tile *) =
        fn_reads_dy(summed->operation) ? kernels->planes_backward : kernels->planes_forward;
    if (!is_masked(summed) && !summed->x.strided && !summed->dy.strided && !stored->y.strided)
        return overlap(summed, stored);
    fn_tile a, b;
    if (!trim_tile(kernels, summed, stage, &a) || !trim_tile(kernels, stored, stage, &b))
        return false;
    if (!fn_resolve_tile(&a) || !fn_resolve_tile(&b) || !overlap(&a, &b)) return false;
    finish_trimmed(kernels, summed, &a, stage);
    finish_trimmed(kernels, stored, &b, stage);
    return true;
}
