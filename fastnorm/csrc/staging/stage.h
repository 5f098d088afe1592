/* Staging: the one way in which a path gets a piece of any array in a form that its kernel takes.
 *
 * No mix of strides, byte order and type has a loop of its own. A piece that a kernel cannot use in
 * place is packed into a dense buffer, and converted if the path asks for another type:
 *
 *   x = fn_stage_in(stage, FN_X, array_x, real, rows, width);
 *   y = fn_result_buffer(stage, FN_Y, array_y, real, rows, width);
 *   kernel(x, y);
 *   fn_write_back(stage, FN_Y, array_y, y, rows, width);
 *
 * A piece that already has that form is not copied. The type asked for is the matrix's own, which
 * only packs it, or float32 or float64. */
#pragma once

#include "../core/scratch.h"
#include "strides.h"

/* One task's buffers. A converted y shares the buffer of x, since every kernel can work in place.
 */
typedef struct {
    const fn_target *target;
    const fn_copy_kernels *copies;
    int64_t packed_elements, converted_elements; /* the most that a piece may have */
    int64_t row_multiple; /* converted rows are padded to a multiple of this many elements */
    char *packed[FN_BIAS + 1], *converted[FN_BIAS + 1];
} fn_stage;

/* Kernels use whole vectors in scratch, so each buffer has padding. */
FN_INLINE char *fn_carve_buffer(fn_scratch *scratch, int64_t bytes) {
    return bytes ? fn_carve(scratch, bytes + FN_PADDING * sizeof(double)) : NULL;
}

static inline int64_t fn_element_size(const fn_view *view, int operand) {
    return fn_has(view, operand) ? fn_type_size(view->arrays.array[operand]->type) : 0;
}

/* An operand as rows of `width` elements, from this element on in the view's dense order. */
static inline fn_matrix fn_rows_at(const fn_view *view, int operand, int64_t element,
                                   int64_t width) {
    const int64_t size = fn_element_size(view, operand);
    return fn_matrix_in(view, operand, element * size, width * size);
}

/* Leaves `row_multiple` at 1. */
FN_INLINE void fn_lay_out_stage(fn_stage *stage, fn_scratch *scratch, const fn_target *target,
                                const fn_view *view, int64_t packed_elements,
                                int64_t converted_elements) {
    stage->target = target;
    stage->copies = target->f64->copies;
    stage->packed_elements = packed_elements;
    stage->converted_elements = converted_elements;
    stage->row_multiple = 1;
    for (int k = 0; view->strided && k < FN_SHAPED_OPERANDS; k++) {
        /* A tile holds x + residual as its y, and later as its x. */
        const int64_t sum_size = k == FN_X || k == FN_Y ? fn_element_size(view, FN_SUM) : 0;
        /* A masked tile may also store reals in scratch as its y. */
        const bool has_terms = k == FN_Y && view->strided >> FN_DWEIGHT;
        const int64_t size = has_terms ? 8 : fn_max(fn_element_size(view, k), sum_size);
        stage->packed[k] = fn_carve_buffer(scratch, packed_elements * size);
    }
    const int64_t bytes = converted_elements * sizeof(double);

    char **converted = stage->converted;
    converted[FN_X] = converted[FN_Y] = converted[FN_SUM] = fn_carve_buffer(scratch, bytes);
    converted[FN_DY] = fn_carve_buffer(scratch, fn_has(view, FN_DY) * bytes);
    converted[FN_RESIDUAL] = fn_carve_buffer(scratch, fn_has(view, FN_RESIDUAL) * bytes);
    converted[FN_WHERE] = converted[FN_FREQUENCIES] =
        fn_carve_buffer(scratch, fn_has_where_or_weights(view) * packed_elements * sizeof(double));
    for (int k = FN_WEIGHT; k <= FN_BIAS; k++) {
        if (!(view->strided >> k & 1)) continue;
        stage->packed[k] = fn_carve_buffer(scratch, packed_elements * fn_element_size(view, k));
        converted[k] = fn_carve_buffer(scratch, bytes);
    }
}

/* The buffer of an operand as a matrix of float32 or float64. */
static inline fn_matrix fn_converted_buffer(const fn_stage *stage, int operand, fastnorm_type real,
                                            int64_t width) {
    return fn_dense_matrix(stage->converted[operand], fn_round_up(width, stage->row_multiple),
                           real);
}

/* The slow paths of fn_stage_in, fn_result_buffer and fn_write_back. */
fn_matrix fn_copy_in(const fn_stage *, int operand, fn_matrix, fastnorm_type, int64_t rows,
                     int64_t width);
fn_matrix fn_place_result(const fn_stage *, int operand, fn_matrix, fastnorm_type, int64_t rows,
                          int64_t width);
void fn_copy_out(const fn_stage *, int operand, fn_matrix result, fn_matrix stored, int64_t rows,
                 int64_t width);

/* Returns these rows of an input, with real addresses and of this type. */
static inline fn_matrix fn_stage_in(const fn_stage *stage, int operand, fn_matrix input,
                                    fastnorm_type type, int64_t rows, int64_t width) {
    if (!input.strided && input.type == type) return input;
    return fn_copy_in(stage, operand, input, type, rows, width);
}

/* The same for an input that may be broadcast. If its rows repeat, only one is staged. */
fn_matrix fn_stage_repeated(const fn_stage *, int operand, fn_matrix, fastnorm_type, int64_t rows,
                            int64_t width);

/* The same for the listed columns, at most FN_MOST_LISTED_COLUMNS, of rows that are whole slices.
 */
fn_matrix fn_stage_columns(const fn_stage *, int operand, fn_matrix, fastnorm_type, int64_t rows,
                           const int64_t *columns, int64_t count);
enum { FN_MOST_LISTED_COLUMNS = 64 };

/* Returns where a kernel should store these rows of a result in this type. */
static inline fn_matrix fn_result_buffer(const fn_stage *stage, int operand, fn_matrix result,
                                         fastnorm_type type, int64_t rows, int64_t width) {
    if (!result.strided && result.type == type) return result;
    return fn_place_result(stage, operand, result, type, rows, width);
}

/* Moves what the kernel stored into the result, unless it is there already. */
static inline void fn_write_back(const fn_stage *stage, int operand, fn_matrix result,
                                 fn_matrix stored, int64_t rows, int64_t width) {
    if (result.strided || result.type != stored.type)
        fn_copy_out(stage, operand, result, stored, rows, width);
}

/* The cache policy for a kernel whose y is a buffer, which must stay in the cache. */
static inline fn_cache_policy fn_policy_for_buffer(fn_cache_policy policy) {
    return policy == FN_NO_PREFETCH ? FN_NO_PREFETCH : FN_PREFETCH_INPUTS;
}
