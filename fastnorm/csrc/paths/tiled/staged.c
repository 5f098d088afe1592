#include "staged.h"

fn_stage fn_plan_stage(const fn_target *target, const fn_arrays *arrays, const fn_view *view,
                       int64_t converted, int64_t packed) {
    const fastnorm_array *const *a = arrays->array;
    const bool selects = view && fn_selects(view);
    int64_t bytes[FN_BUFFERS] = {0};
    for (int k = 0; view && view->strided && k < FN_SHAPED_OPERANDS; k++)
        if (a[k]) bytes[k] = packed * fn_type_size(a[k]->type);
    /* The sum of a residual stands for x, and for y. */
    if (bytes[FN_SUM]) {
        bytes[FN_X] = fn_max(bytes[FN_X], bytes[FN_SUM]);
        bytes[FN_Y] = fn_max(bytes[FN_Y], bytes[FN_SUM]);
    }
    bytes[FN_REAL_X] = converted * 8;
    bytes[FN_REAL_OTHER] = a[FN_DY] || a[FN_RESIDUAL] ? converted * 8 : 0;
    bytes[FN_REAL_WEIGHTS] = selects ? packed * 8 : 0;
    fn_stage s = {.copies = target->f64->copies, .converted = converted, .packed = packed};
    for (int k = 0; k < FN_BUFFERS; k++) {
        s.at[k] = s.bytes;
        s.bytes += bytes[k] ? fn_round_up(bytes[k], 64) + FN_PADDING * 8 : 0;
    }
    return s;
}

/* ---- Pieces ---------------------------------------------------------------------------------- */

void fn_cut_piece(fn_tile *p, const fn_kernels *kernels, const fn_tile *whole, int64_t row,
                  int64_t column, int64_t rows, int64_t width) {
    const int64_t segment = whole->by_row ? row : column;
    const int64_t along = whole->by_row ? column : row;
    const int64_t result = whole->operation == FN_PARAMETER_GRADIENTS ? along : segment;
    const int64_t size = fn_type_size(kernels->real);
    *p = *whole;
    fn_skip_data(p, row, column);
    p->rows = rows;
    p->width = width;
    if (p->coefficients) p->coefficients += segment * size;
    if (p->factors) p->factors += segment;
    if (p->weight) p->weight = (const char *)p->weight + along * size;
    if (p->bias) p->bias = (const char *)p->bias + along * size;
    if (!fn_stores(p->operation)) {
        p->first += result;
        p->second += result;
        p->count += result;
    }
    p->next = 0;
    p->prefetched.data = NULL;
}

void fn_run_pieces(const fn_kernels *kernels, const fn_tile *whole, const fn_stage *stage,
                   int64_t elements, fn_step *step) {
    const bool stores = fn_stores(whole->operation);
    const int64_t small = fn_min(elements, FN_STAGED_ELEMENTS);
    int64_t rows = whole->rows;
    int64_t width = whole->width;
    if (stores) width = fn_min(width, small);
    if (stores || whole->by_row != (whole->operation == FN_PARAMETER_GRADIENTS))
        rows = fn_max(small / width, 1);
    else
        width = fn_even_piece(width, elements / rows, 16);
    for (int64_t row = 0; row < whole->rows; row += rows)
        for (int64_t column = 0; column < whole->width; column += width) {
            fn_tile p;
            fn_cut_piece(&p, kernels, whole, row, column, fn_min(rows, whole->rows - row),
                         fn_min(width, whole->width - column));
            FN_ASSERT(p.rows * p.width <= elements);
            step(kernels, &p, stage);
        }
}

/* NULL if the operation reads x alone. */
static fn_matrix *other_input(fn_tile *p) {
    return p->operation == FN_ADD ? &p->residual : fn_reads_dy(p->operation) ? &p->dy : NULL;
}

/* ---- Types ----------------------------------------------------------------------------------- */

/* Rows that adjoin on both sides are converted as one. */
static int64_t rows_in_a_run(fn_matrix a, fn_matrix b, int64_t rows, int64_t width) {
    return a.stride == width * fn_type_size(a.type) && b.stride == width * fn_type_size(b.type)
               ? rows
               : 1;
}

void fn_to_reals(const fn_kernels *kernels, fn_matrix reals, fn_matrix from, int64_t rows,
                 int64_t width) {
    for (int64_t row = 0, run = rows_in_a_run(reals, from, rows, width); row < rows; row += run)
        kernels->gather(reals.data + row * reals.stride, from.data + row * from.stride,
                        fn_type_size(from.type), from.type, run * width);
}

void fn_from_reals(const fn_kernels *kernels, fn_matrix to, fn_matrix reals, int64_t rows,
                   int64_t width) {
    for (int64_t row = 0, run = rows_in_a_run(reals, to, rows, width); row < rows; row += run)
        kernels->scatter(to.data + row * to.stride, fn_type_size(to.type), to.type,
                         reals.data + row * reals.stride, run * width);
}

static void convert_input(const fn_kernels *kernels, const fn_tile *p, fn_matrix *m, char *buffer) {
    if (!m || m->type == kernels->real) return;
    const fn_matrix from = *m;
    *m = fn_adjoining(buffer, p->width, kernels->real);
    fn_to_reals(kernels, *m, from, p->rows, p->width);
}

/* Multiplies each cell of a matrix of reals by its factor. */
static void rescale(const fn_kernels *kernels, const fn_tile *p, fn_matrix to, fn_matrix from) {
    for (int64_t row = 0; row < p->rows; row++)
        kernels->multiply(to.data + row * to.stride, from.data + row * from.stride,
                          p->factors + (p->by_row ? row : 0), !p->by_row, p->width);
}

static void run_converted(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    const fn_matrix y = p->y;
    const bool converts_y = fn_stores(p->operation) && y.type != kernels->real;
    convert_input(kernels, p, &p->x, fn_buffer(stage, FN_REAL_X));
    convert_input(kernels, p, other_input(p), fn_buffer(stage, FN_REAL_OTHER));
    if (p->factors) {
        const fn_matrix x = p->x;
        p->x = fn_adjoining(fn_buffer(stage, FN_REAL_X), p->width, kernels->real);
        p->cache_policy = FN_NO_PREFETCH;
        rescale(kernels, p, p->x, x);
    }
    if (converts_y) {
        p->y = fn_adjoining(fn_buffer(stage, FN_REAL_X), p->width, kernels->real);
        p->cache_policy = fn_into_scratch(p->cache_policy);
    }
    (fn_stores(p->operation) ? kernels->map : kernels->sums)(p);
    if (p->factors && p->operation == FN_DX) rescale(kernels, p, p->y, p->y);
    if (converts_y) fn_from_reals(kernels, y, p->y, p->rows, p->width);
}

static void run_readable(const fn_kernels *kernels, const fn_tile *p, const fn_stage *stage) {
    if (p->factors || !(fn_stores(p->operation) ? kernels->map : kernels->sums)(p))
        fn_run_pieces(kernels, p, stage, stage->converted, run_converted);
}

/* ---- Sources --------------------------------------------------------------------------------- */

/* Points the matrices that the operation uses at the arrays themselves. False if some cannot be. */
static bool resolve_tile(fn_tile *p) {
    fn_matrix *other = other_input(p);
    bool all = fn_resolve(&p->x, p->rows, p->width);
    if (other) all &= fn_resolve(other, p->rows, p->width);
    if (fn_stores(p->operation)) all &= fn_resolve(&p->y, p->rows, p->width);
    return all;
}

static void run_packed(const fn_kernels *kernels, fn_tile *p, const fn_stage *stage) {
    resolve_tile(p);
    fn_matrix *other = other_input(p);
    const fn_matrix y = p->y;
    const bool sends = fn_stores(p->operation) && y.strided;
    if (p->x.strided)
        p->x = fn_bring(stage->copies, &p->x, p->rows, p->width, fn_buffer(stage, FN_X));
    if (other && other->strided)
        *other = fn_bring(stage->copies, other, p->rows, p->width,
                          fn_buffer(stage, other == &p->dy ? FN_DY : FN_RESIDUAL));
    if (sends) {
        p->y = fn_adjoining(fn_buffer(stage, FN_Y), p->width, y.type);
        p->cache_policy = fn_into_scratch(p->cache_policy);
    }
    run_readable(kernels, p, stage);
    if (sends) fn_send(stage->copies, &y, p->rows, p->width, p->y.data);
}

void fn_run_tile(const fn_kernels *kernels, const fn_tile *whole, const fn_stage *stage) {
    if (whole->where.strided || whole->weights.strided) {
        fn_run_selected(kernels, whole, stage);
    } else if (whole->x.strided || whole->dy.strided || whole->residual.strided ||
               whole->y.strided) {
        fn_tile p = *whole;
        if (resolve_tile(&p))
            run_readable(kernels, &p, stage);
        else
            fn_run_pieces(kernels, &p, stage, stage->packed, run_packed);
    } else {
        run_readable(kernels, whole, stage);
    }
}

static bool sweep_both(const fn_kernels *kernels, const fn_tile *summed, const fn_tile *stored) {
    return (fn_reads_dy(summed->operation) ? kernels->planes_backward
                                           : kernels->planes_forward)(summed, stored);
}

bool fn_run_overlapped(const fn_kernels *kernels, const fn_tile *summed, const fn_tile *stored,
                       const fn_stage *stage) {
    if (!summed->where.strided && !summed->weights.strided && !summed->x.strided &&
        !summed->dy.strided && !stored->y.strided)
        return sweep_both(kernels, summed, stored);
    fn_tile a, b;
    if (!fn_trim_tile(kernels, summed, stage, &a) || !fn_trim_tile(kernels, stored, stage, &b))
        return false;
    if (!resolve_tile(&a) || !resolve_tile(&b) || !sweep_both(kernels, &a, &b)) return false;
    fn_finish_trimmed(kernels, summed, &a, stage);
    fn_finish_trimmed(kernels, stored, &b, stage);
    return true;
}
