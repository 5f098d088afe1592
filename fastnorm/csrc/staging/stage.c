/* Packs and converts pieces of arrays, and writes results back. */
#include "stage.h"

static const fn_kernels *kernels_for(const fn_stage *stage, fastnorm_type real) {
    FN_ASSERT(real == FASTNORM_F32 || real == FASTNORM_F64);
    return &(real == FASTNORM_F32 ? stage->target->f32 : stage->target->f64)->data;
}

/* If neither matrix has gaps between its rows, one call converts them all. */
static int64_t rows_at_a_time(fn_matrix a, fn_matrix b, int64_t rows, int64_t width) {
    const bool are_dense =
        a.stride == width * fn_type_size(a.type) && b.stride == width * fn_type_size(b.type);
    return are_dense ? rows : 1;
}

fn_matrix fn_copy_in(const fn_stage *stage, int operand, fn_matrix from, fastnorm_type type,
                     int64_t rows, int64_t width) {
    if (!fn_resolve(&from, rows, width))
        from = fn_pack(stage->copies, &from, rows, width, stage->packed[operand]);
    if (from.type == type) return from;
    const fn_kernels *kernels = kernels_for(stage, type);
    const fn_matrix to = fn_converted_buffer(stage, operand, type, width);
    const int64_t run = rows_at_a_time(to, from, rows, width);
    for (int64_t row = 0; row < rows; row += run)
        kernels->gather(to.data + row * to.stride, from.data + row * from.stride,
                        fn_type_size(from.type), from.type, run * width);
    return to;
}

fn_matrix fn_stage_repeated(const fn_stage *stage, int operand, fn_matrix input, fastnorm_type type,
                            int64_t rows, int64_t width) {
    const bool repeats = fn_count_repeated_rows(&input, rows, width) == rows;
    fn_matrix staged = fn_stage_in(stage, operand, input, type, repeats ? 1 : rows, width);
    if (repeats) staged.stride = 0;
    return staged;
}

/* A column has the same offset in every slice. Each is prefetched as it is located, so that their
 * cache misses overlap. */
fn_matrix fn_stage_columns(const fn_stage *stage, int operand, fn_matrix input, fastnorm_type type,
                           int64_t rows, const int64_t *columns, int64_t count) {
    const int64_t size = fn_type_size(input.type);
    const char *const first = fn_real_address(&input, 0);
    int64_t offsets[FN_MOST_LISTED_COLUMNS];
    for (int64_t i = 0; i < count; i++) {
        offsets[i] = fn_real_address(&input, columns[i]) - first;
        __builtin_prefetch(first + offsets[i]);
    }
    char *const packed = stage->packed[operand];
    fn_strided_rows even;
    for (int64_t row = 0; row < rows; row += even.runs, input.data += even.runs * input.stride) {
        fn_find_even_rows(&input, rows - row, 1, &even);
        even.length = even.pitch = count;
        even.positions = offsets;
        stage->copies->pack(packed + row * count * size, &even);
    }
    return fn_stage_in(stage, operand, fn_dense_matrix(packed, count, input.type), type, rows,
                       count);
}

fn_matrix fn_place_result(const fn_stage *stage, int operand, fn_matrix result, fastnorm_type type,
                          int64_t rows, int64_t width) {
    if (result.type != type) return fn_converted_buffer(stage, operand, type, width);
    if (fn_resolve(&result, rows, width)) return result;
    return fn_dense_matrix(stage->packed[operand], width, type);
}

void fn_copy_out(const fn_stage *stage, int operand, fn_matrix result, fn_matrix stored,
                 int64_t rows, int64_t width) {
    if (stored.type != result.type) {
        const fn_kernels *kernels = kernels_for(stage, stored.type);
        const fn_matrix to = fn_place_result(stage, operand, result, result.type, rows, width);
        const int64_t run = rows_at_a_time(to, stored, rows, width);
        for (int64_t row = 0; row < rows; row += run)
            kernels->scatter(to.data + row * to.stride, fn_type_size(to.type), to.type,
                             stored.data + row * stored.stride, run * width);
        stored = to;
    }
    if (result.strided && stored.data == stage->packed[operand])
        fn_unpack(stage->copies, &result, rows, width, stored.data);
}
