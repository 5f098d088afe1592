/* Cuts a tile into pieces, and stages each for the kernel: first for its strides, then for its
 * types. */
#include "pieces.h"

void fn_cut_piece(fn_tile *tile, const fn_kernels *kernels, const fn_tile *whole, int64_t row,
                  int64_t column, int64_t rows, int64_t width) {
    const int64_t segment = whole->by_row ? row : column;
    const int64_t size = fn_type_size(kernels->real);
    *tile = *whole;
    fn_skip_data(tile, row, column);
    tile->rows = rows;
    tile->width = width;
    if (tile->coefficients) tile->coefficients += segment * size;
    if (tile->factors) tile->factors += segment;
    if (!fn_stores(tile->operation)) {
        tile->first += segment;
        tile->second += segment;
        tile->count += segment;
    }
    tile->next_block_bytes = 0;
}

void fn_run_pieces(const fn_kernels *kernels, const fn_tile *whole, const fn_stage *stage,
                   int64_t elements, fn_piece_runner *run) {
    const bool stores = fn_stores(whole->operation);
    const int64_t small = fn_min(elements, FN_STAGED_ELEMENTS);
    int64_t rows = whole->rows;
    int64_t width = whole->width;
    if (stores) width = fn_min(width, small);
    if (stores || whole->by_row)
        rows = fn_max(small / width, 1);
    else
        width = fn_even_piece(width, elements / rows, 16);
    for (int64_t row = 0; row < whole->rows; row += rows)
        for (int64_t column = 0; column < whole->width; column += width) {
            fn_tile tile;
            fn_cut_piece(&tile, kernels, whole, row, column, fn_min(rows, whole->rows - row),
                         fn_min(width, whole->width - column));
            FN_ASSERT(tile.rows * tile.width <= elements);
            run(kernels, &tile, stage);
        }
}

/* The input beside x, and its operand. NULL if the operation reads x alone. */
static fn_matrix *second_input(fn_tile *tile) {
    return tile->operation == FN_ADD      ? &tile->residual
           : fn_reads_dy(tile->operation) ? &tile->dy
                                          : NULL;
}
static int second_operand(const fn_tile *tile) {
    return tile->operation == FN_ADD ? FN_RESIDUAL : FN_DY;
}

bool fn_resolve_tile(fn_tile *tile) {
    fn_matrix *second = second_input(tile);
    bool all = fn_resolve(&tile->x, tile->rows, tile->width);
    if (second) all &= fn_resolve(second, tile->rows, tile->width);
    if (fn_stores(tile->operation)) all &= fn_resolve(&tile->y, tile->rows, tile->width);
    return all;
}

/* Stages the matrices of a piece in the kernels' type, or else each in its own. */
static void stage_piece(const fn_stage *stage, fn_tile *tile, const fn_kernels *converts_for) {
    fn_matrix *const matrices[] = {&tile->x, second_input(tile),
                                   fn_stores(tile->operation) ? &tile->y : NULL};
    const int operands[] = {FN_X, second_operand(tile), FN_Y};
    const char *const y = tile->y.data;
    for (int i = 0; i < 3; i++) {
        fn_matrix *m = matrices[i];
        if (!m) continue;
        const fastnorm_type type = converts_for ? converts_for->real : m->type;
        *m = (m == &tile->y ? fn_result_buffer : fn_stage_in)(stage, operands[i], *m, type,
                                                              tile->rows, tile->width);
    }
    if (tile->y.data != y) tile->cache_policy = fn_policy_for_buffer(tile->cache_policy);
}

/* How much of a parameter must be staged. Rows that repeat take one row, and where the kernel can
 * broadcast a value along its row, those take one column. */
typedef struct {
    int64_t rows, width;
    bool is_in_place;
} parameter_part;

static parameter_part find_part(const fn_kernels *kernels, const fn_tile *tile,
                                const fn_matrix *m) {
    fn_strided_rows even;
    const bool is_even = fn_find_even_rows(m, tile->rows, tile->width, &even) == tile->rows;
    return (parameter_part){is_even && !even.stride ? 1 : tile->rows,
                            is_even && !even.step && !tile->by_row ? 1 : tile->width,
                            is_even && m->strided->usable_in_place && m->type == kernels->real};
}

static bool parameters_fit(const fn_kernels *kernels, const fn_tile *tile, const fn_stage *stage) {
    const fn_matrix *const parameters[] = {&tile->weight, &tile->bias};
    for (int i = 0; i < 2; i++) {
        if (!parameters[i]->data) continue;
        const parameter_part part = find_part(kernels, tile, parameters[i]);
        if (!part.is_in_place && part.rows * part.width > stage->packed_elements) return false;
    }
    return true;
}

/* The parameters are staged last, since a broadcast one could not be cut into pieces. */
static bool run_kernel(const fn_kernels *kernels, const fn_tile *given, const fn_stage *stage) {
    if (!fn_has_parameters(given)) return fn_kernel_for(kernels, given)(given);
    fn_tile tile = *given;
    fn_matrix *const parameters[] = {&tile.weight, &tile.bias};
    for (int i = 0; i < 2; i++) {
        fn_matrix *m = parameters[i];
        if (!m->data) continue;
        const parameter_part part = find_part(kernels, &tile, m);
        *m = fn_stage_repeated(stage, FN_WEIGHT + i, *m, kernels->real, tile.rows, part.width);
        tile.is_broadcast[i] = part.width < tile.width;
    }
    return fn_kernel_for(kernels, &tile)(&tile);
}

/* Multiplies each segment by its factor: see rescaling.h. */
static void rescale(const fn_kernels *kernels, const fn_tile *tile, fn_matrix to, fn_matrix from) {
    for (int64_t row = 0; row < tile->rows; row++)
        kernels->multiply(to.data + row * to.stride, from.data + row * from.stride,
                          tile->factors + (tile->by_row ? row : 0), !tile->by_row, tile->width);
}

static void run_converted(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    const fn_matrix y = tile->y;
    stage_piece(stage, tile, kernels);
    if (tile->factors) {
        const fn_matrix x = tile->x;
        tile->x = fn_converted_buffer(stage, FN_X, kernels->real, tile->width);
        tile->cache_policy = FN_NO_PREFETCH;
        rescale(kernels, tile, tile->x, x);
    }
    run_kernel(kernels, tile, stage);
    if (tile->factors && tile->operation == FN_DX) rescale(kernels, tile, tile->y, tile->y);
    if (fn_stores(tile->operation)) fn_write_back(stage, FN_Y, y, tile->y, tile->rows, tile->width);
}

/* The kernel has loops for some types beside its own, so it is asked before any is converted. */
static void run_resolved(const fn_kernels *kernels, const fn_tile *tile, const fn_stage *stage) {
    if (tile->factors || !run_kernel(kernels, tile, stage))
        fn_run_pieces(kernels, tile, stage, stage->converted_elements, run_converted);
}

static void run_packed(const fn_kernels *kernels, fn_tile *tile, const fn_stage *stage) {
    fn_resolve_tile(tile);
    const fn_matrix y = tile->y;
    stage_piece(stage, tile, NULL);
    run_resolved(kernels, tile, stage);
    if (fn_stores(tile->operation)) fn_write_back(stage, FN_Y, y, tile->y, tile->rows, tile->width);
}

void fn_run_unmasked_tile(const fn_kernels *kernels, const fn_tile *whole, const fn_stage *stage) {
    fn_tile tile = *whole;
    if (fn_resolve_tile(&tile) && parameters_fit(kernels, &tile, stage))
        run_resolved(kernels, &tile, stage);
    else
        fn_run_pieces(kernels, &tile, stage, stage->packed_elements, run_packed);
}
