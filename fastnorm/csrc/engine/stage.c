#include "stage.h"

#include "integers.h"
#include "tuning.h"

static fn_panel piece_of(const fn_panel *whole, int64_t real_bytes, int64_t row, int64_t column) {
    fn_panel p = *whole;
    const int64_t cell = p.by_row ? row : column, along = p.by_row ? column : row;
    const int64_t result = p.operation == FN_PARAMETERS ? along : cell;
    fn_skip_data(&p, row, column);
    if (p.coefficients) p.coefficients += cell * real_bytes;
    if (p.weight) p.weight = (const char *)p.weight + along * real_bytes;
    if (p.bias) p.bias = (const char *)p.bias + along * real_bytes;
    if (!fn_stores(p.operation)) p.first += result, p.second += result, p.count += result;
    return p;
}

/* Rows that adjoin are converted as one. */
static int64_t rows_in_a_run(const fn_panel *p, const fn_matrix *m) {
    return m->stride == p->width * fn_type_size(m->type) ? p->rows : 1;
}

static fn_matrix in_buffer(const fn_kernels *kernels, const fn_panel *p, double *buffer) {
    return (fn_matrix){(char *)buffer, p->width * fn_type_size(kernels->real), kernels->real};
}

static void stage_input(const fn_kernels *kernels, const fn_panel *p, fn_matrix *m,
                        double *buffer) {
    if (m->type == kernels->real) return;
    const fn_matrix from = *m;
    *m = in_buffer(kernels, p, buffer);
    for (int64_t row = 0, run = rows_in_a_run(p, &from); row < p->rows; row += run)
        kernels->gather(m->data + row * m->stride, from.data + row * from.stride,
                        fn_type_size(from.type), from.type, run * p->width);
}

static void run_piece(const fn_kernels *kernels, fn_panel *p, fn_stage stage) {
    const fn_matrix y = p->y;
    const bool unstages = fn_stores(p->operation) && y.type != kernels->real;
    stage_input(kernels, p, &p->x, stage.buffers);
    if (p->operation == FN_ADD || fn_reads_dy(p->operation))
        stage_input(kernels, p, p->operation == FN_ADD ? &p->residual : &p->dy,
                    stage.buffers + stage.elements + FN_SPARE);
    if (unstages) p->y = in_buffer(kernels, p, stage.buffers), p->traffic = FN_PLAIN;
    (fn_stores(p->operation) ? kernels->map : kernels->sums)(p);
    for (int64_t row = 0, run = rows_in_a_run(p, &y); unstages && row < p->rows; row += run)
        kernels->scatter(y.data + row * y.stride, fn_type_size(y.type), y.type,
                         p->y.data + row * p->y.stride, run * p->width);
}

void fn_run_panel(const fn_kernels *kernels, const fn_panel *whole, fn_stage stage) {
    const bool stores = fn_stores(whole->operation);
    if ((stores ? kernels->map : kernels->sums)(whole)) return;
    /* A piece has the whole of each sum. Where it can, it stays in the first-level cache. */
    const int64_t small = fn_min(stage.elements, FN_STAGED_ELEMENTS);
    int64_t rows = whole->rows, width = whole->width;
    if (stores) width = fn_min(width, small);
    if (stores || whole->by_row != (whole->operation == FN_PARAMETERS))
        rows = fn_max(small / width, 1);
    else
        width = fn_even_piece(width, stage.elements / rows, 16);
    for (int64_t row = 0; row < whole->rows; row += rows)
        for (int64_t column = 0; column < whole->width; column += width) {
            fn_panel p = piece_of(whole, fn_type_size(kernels->real), row, column);
            p.rows = fn_min(rows, whole->rows - row),
            p.width = fn_min(width, whole->width - column);
            FN_ASSERT(p.rows * p.width <= stage.elements);
            p.next = 0, p.fetched.data = NULL;
            run_piece(kernels, &p, stage);
        }
}
