/* Packs and converts pieces of arrays, and writes results back. */
#include "stage.h"

/* Kernels use whole vectors in scratch, so each buffer has padding. */
static char *carve_buffer(fn_scratch *scratch, int64_t bytes) {
    return bytes ? fn_carve(scratch, bytes + FN_PADDING * sizeof(double)) : NULL;
}

static int64_t element_size(const fn_view *view, int operand) {
    return fn_has(view, operand) ? fn_type_size(view->arrays.array[operand]->type) : 0;
}

void fn_lay_out_stage(fn_stage *stage, fn_scratch *scratch, const fn_target *target,
                      const fn_view *view, int64_t packed_elements, int64_t converted_elements) {
    stage->target = target;
    stage->copies = target->f64->copies;
    stage->packed_elements = packed_elements;
    stage->converted_elements = converted_elements;
    stage->row_multiple = 1;
    for (int k = 0; view->strided && k < FN_SHAPED_OPERANDS; k++) {
        /* A tile holds x + residual as its y, and later as its x. */
        const int64_t sum_size = k == FN_X || k == FN_Y ? element_size(view, FN_SUM) : 0;
        const int64_t size = fn_max(element_size(view, k), sum_size);
        stage->packed[k] = carve_buffer(scratch, packed_elements * size);
    }
    const int64_t bytes = converted_elements * sizeof(double);
    const bool has_second_input = fn_has(view, FN_DY) || fn_has(view, FN_RESIDUAL);
    char **converted = stage->converted;
    converted[FN_X] = converted[FN_Y] = converted[FN_SUM] = carve_buffer(scratch, bytes);
    converted[FN_DY] = converted[FN_RESIDUAL] = carve_buffer(scratch, has_second_input * bytes);
    converted[FN_WHERE] = converted[FN_FREQUENCIES] =
        carve_buffer(scratch, fn_is_masked(view) * packed_elements * sizeof(double));
}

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

fn_matrix fn_stage_in(const fn_stage *stage, int operand, fn_matrix from, fastnorm_type type,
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

fn_matrix fn_stage_out(const fn_stage *stage, int operand, fn_matrix result, fastnorm_type type,
                       int64_t rows, int64_t width) {
    if (result.type != type) return fn_converted_buffer(stage, operand, type, width);
    if (fn_resolve(&result, rows, width)) return result;
    return fn_dense_matrix(stage->packed[operand], width, type);
}

void fn_write_back(const fn_stage *stage, int operand, fn_matrix result, fn_matrix stored,
                   int64_t rows, int64_t width) {
    if (stored.type != result.type) {
        const fn_kernels *kernels = kernels_for(stage, stored.type);
        const fn_matrix to = fn_stage_out(stage, operand, result, result.type, rows, width);
        const int64_t run = rows_at_a_time(to, stored, rows, width);
        for (int64_t row = 0; row < rows; row += run)
            kernels->scatter(to.data + row * to.stride, fn_type_size(to.type), to.type,
                             stored.data + row * stored.stride, run * width);
        stored = to;
    }
    if (result.strided && stored.data == stage->packed[operand])
        fn_unpack(stage->copies, &result, rows, width, stored.data);
}
