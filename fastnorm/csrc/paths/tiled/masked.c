/* Applies a panel's `where` and `weights`. Runs that are all true go to the plain kernels, and runs
 * that are all false to none. What a cell gets never depends on its neighbours' bools: a row is
 * judged alone, and columns take a short cut only where it gives the same bits.
 *
 * A sum of moments leaves each cell's count in `count`, and needs centres even where they are 0. */
#include <math.h>
#include <string.h>

#include "../short/thresholds.h"
#include "staged.h"

static bool is_counted(fn_operation operation) {
    return !fn_stores(operation) && !fn_reads_dy(operation) && operation != FN_EXTREMES;
}

static void fill(double *to, double value, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = value;
}

static int64_t count_sums(const fn_tile *p) {
    return p->by_row != (p->operation == FN_PARAMETER_GRADIENTS) ? p->rows : p->width;
}

/* ---- All true, or all false ------------------------------------------------------------------ */

static void run_plain(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    p->where = (fn_matrix){0};
    fn_run_tile(kernels, p, stage);
    if (is_counted(p->operation) && p->operation != FN_DEVIATIONS_OMIT_NAN)
        fill(p->count, (double)(p->by_row ? p->width : p->rows), count_sums(p));
}

static void send_zeros(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    (void)kernels;
    memset(fn_buffer(stage, FN_Y), 0, p->rows * p->width * fn_type_size(p->y.type));
    fn_send(stage->copies, &p->y, p->rows, p->width, fn_buffer(stage, FN_Y));
}

static void run_empty(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    const int64_t bytes = p->width * fn_type_size(p->y.type);
    if (!fn_stores(p->operation)) {
        const bool extremes = p->operation == FN_EXTREMES;
        fill(p->first, extremes ? INFINITY : 0, count_sums(p));
        fill(p->second, extremes ? -INFINITY : 0, count_sums(p));
        if (is_counted(p->operation)) fill(p->count, 0, count_sums(p));
    } else if (!fn_resolve(&p->y, p->rows, p->width)) {
        fn_run_pieces(kernels, p, stage, stage->packed, send_zeros);
    } else if (p->y.stride == bytes) {
        memset(p->y.data, 0, p->rows * bytes);
    } else {
        for (int64_t row = 0; row < p->rows; row++) memset(p->y.data + row * p->y.stride, 0, bytes);
    }
}

/* How many rows from the start of `where` on have the bools of the first, by its strides. */
static int64_t rows_that_repeat(const fn_matrix *where, int64_t rows, int64_t width) {
    fn_strided_rows sheet;
    const int64_t found = rows > 1 ? fn_find_sheet(where, rows, width, &sheet) : 0;
    return found && !sheet.stride ? found : 1;
}

static bool is_all(const fn_copy_kernels *copies, const fn_tile *p, bool value) {
    fn_matrix where = p->where;
    const bool adjoin = where.stride == p->width;
    const int64_t width = adjoin ? p->rows * p->width : p->width;
    for (int64_t rows = adjoin ? 1 : p->rows, same; rows;
         rows -= same, where.data += same * where.stride) {
        if (fn_span(copies, &where, width, value) < width) return false;
        same = rows_that_repeat(&where, rows, width);
    }
    return true;
}

/* Whether weights of 1 give the plain kernel's bits. Rows have other loops, and so have the
 * gradients of a half type. */
static bool has_plain_bits(const fn_kernels *kernels, const fn_tile *p) {
    if (p->operation == FN_GRADIENTS) return !p->by_row && p->x.type == kernels->real;
    return p->operation == FN_DEVIATIONS ? !p->by_row : !is_counted(p->operation);
}

/* False, with nothing done, if the panel's bools differ, or the plain kernel has other bits. */
static bool run_uniform(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    if (!p->where.strided) return false;
    if (has_plain_bits(kernels, p) && !p->weights.strided && is_all(stage->copies, p, true))
        run_plain(kernels, p, stage);
    else if (is_all(stage->copies, p, false))
        run_empty(kernels, p, stage);
    else
        return false;
    return true;
}

/* ---- Element by element ---------------------------------------------------------------------- */

static void weigh(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage,
                  const fn_matrix *bools) {
    const fn_matrix reals =
        fn_adjoining(fn_buffer(stage, FN_REAL_WEIGHTS), p->width, kernels->real);
    fn_matrix given = p->weights;
    if (!given.strided) {
        fn_to_reals(kernels, reals, *bools, p->rows, p->width);
    } else if (given.type == kernels->real) {
        fn_bring(stage->copies, &given, p->rows, p->width, reals.data);
    } else {
        given =
            fn_bring(stage->copies, &given, p->rows, p->width, fn_buffer(stage, FN_FREQUENCIES));
        fn_to_reals(kernels, reals, given, p->rows, p->width);
    }
    if (given.data && bools->data)
        stage->copies->keep(reals.data, fn_type_size(reals.type), bools->data, p->rows * p->width);
    p->weights = reals;
    if (is_counted(p->operation)) p->operation = FN_WEIGHTED;
}

static void run_mixed(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    const fn_copy_kernels *copies = stage->copies;
    const int64_t count = p->rows * p->width;
    if (fn_stores(p->operation) && run_uniform(kernels, p, stage)) return;
    const fn_matrix y = p->y;
    const fn_matrix bools = p->where.strided ? fn_bring(copies, &p->where, p->rows, p->width,
                                                        fn_buffer(stage, FN_WHERE))
                                             : p->where;
    p->where = (fn_matrix){0};
    if (fn_stores(p->operation)) {
        p->y = fn_adjoining(fn_buffer(stage, FN_Y), p->width, y.type);
        p->cache_policy = fn_into_scratch(p->cache_policy);
    } else {
        weigh(kernels, p, stage, &bools);
    }
    fn_run_tile(kernels, p, stage);
    if (!fn_stores(p->operation)) return;
    copies->keep(p->y.data, fn_type_size(y.type), bools.data, count);
    fn_send(copies, &y, p->rows, p->width, p->y.data);
}

/* ---- Rows with one true run, as in a padded batch -------------------------------------------- */

typedef struct {
    int64_t first, end;
} true_run;

static const true_run BROKEN = {-1, -1};

static true_run find_true_run(const fn_copy_kernels *copies, fn_matrix where, int64_t width) {
    const int64_t first = fn_span(copies, &where, width, false);
    where.data += first;
    const int64_t end = first + fn_span(copies, &where, width - first, true);
    where.data += end - first;
    return fn_span(copies, &where, width - end, false) < width - end ? BROKEN
                                                                     : (true_run){first, end};
}

static void zero_around(const fn_kernels *kernels, const fn_tile *rows, true_run run,
                        const fn_stage *stage) {
    fn_tile p;
    if (run.first > 0) {
        fn_cut_piece(&p, kernels, rows, 0, 0, rows->rows, run.first);
        run_empty(kernels, &p, stage);
    }
    if (run.end < rows->width) {
        fn_cut_piece(&p, kernels, rows, 0, run.end, rows->rows, rows->width - run.end);
        run_empty(kernels, &p, stage);
    }
}

static void run_trimmed(const fn_kernels *kernels, fn_tile *rows, true_run run,
                        const fn_stage *stage) {
    if (run.first == BROKEN.first || (rows->weights.strided && run.first < run.end)) {
        fn_run_pieces(kernels, rows, stage, stage->packed, run_mixed);
    } else if (run.first == run.end) {
        run_empty(kernels, rows, stage);
    } else {
        fn_tile p;
        fn_cut_piece(&p, kernels, rows, 0, run.first, rows->rows, run.end - run.first);
        run_plain(kernels, &p, stage);
        if (fn_stores(p.operation)) zero_around(kernels, rows, run, stage);
    }
}

static bool is_trimmed(const fn_tile *p) {
    return p->where.strided && p->by_row && p->operation != FN_PARAMETER_GRADIENTS &&
           p->width >= FN_SHORTEST_ROW;
}

bool fn_trim_tile(const fn_kernels *kernels, const fn_tile *p, const fn_stage *stage,
                  fn_tile *trimmed) {
    true_run run = {0, p->width};
    if (p->weights.strided) return false;
    if (p->where.strided) {
        if (!is_trimmed(p) || rows_that_repeat(&p->where, p->rows, p->width) < p->rows)
            return false;
        run = find_true_run(stage->copies, p->where, p->width);
    }
    if (run.first == run.end) return false;
    fn_cut_piece(trimmed, kernels, p, 0, run.first, p->rows, run.end - run.first);
    return true;
}

void fn_finish_trimmed(const fn_kernels *kernels, const fn_tile *whole, const fn_tile *trimmed,
                       const fn_stage *stage) {
    if (!whole->where.strided) return;
    const int64_t first = trimmed->where.data - whole->where.data;
    if (is_counted(whole->operation)) fill(whole->count, (double)trimmed->width, whole->rows);
    if (fn_stores(whole->operation))
        zero_around(kernels, whole, (true_run){first, first + trimmed->width}, stage);
}

static void run_rows(const fn_kernels *kernels, const fn_tile *p, const fn_stage *stage) {
    fn_matrix where = p->where;
    true_run run = BROKEN;
    for (int64_t start = 0, row = 0; start < p->rows;) {
        const true_run next = row < p->rows ? find_true_run(stage->copies, where, p->width) : run;
        if (row == p->rows || (row > start && (next.first != run.first || next.end != run.end))) {
            fn_tile alike;
            fn_cut_piece(&alike, kernels, p, start, 0, row - start, p->width);
            run_trimmed(kernels, &alike, run, stage);
            start = row;
        }
        const int64_t same = rows_that_repeat(&where, p->rows - row, p->width);
        run = next;
        row += same;
        where.data += same * where.stride;
    }
}

void fn_run_selected(const fn_kernels *kernels, const fn_tile *whole, const fn_stage *stage) {
    fn_tile p = *whole;
    if (is_trimmed(&p))
        run_rows(kernels, &p, stage);
    else if (!run_uniform(kernels, &p, stage))
        fn_run_pieces(kernels, &p, stage, stage->packed, run_mixed);
}
