/* An array that is not dense and native. The engine plans and addresses it as if it were, which
 * gives it a dense array's bits, and a source says where each of those addresses really is. */
#pragma once

#include "../kernels/table.h"

/* Each has two elements or more, and an array at most 2^52. */
enum { FN_MOST_SOURCE_AXES = 52 };

/* Takes the rows of a float32 result in place of an array. */
typedef struct {
    const fn_kernels *f32;
    fastnorm_quantization settings; /* with a block that is not 0 */
} fn_quantizer;

typedef struct fn_strided {
    char *data; /* of the array, and of the dense one that stands for it */
    int64_t size;
    bool swapped;
    bool is_readable;              /* a kernel can take a run of the innermost axis where it lies */
    const fn_quantizer *quantizer; /* optional: `data` is then its dense int8 */
    int32_t rank;                  /* at least 2 */
    struct {
        int64_t extent, stride;
    } axes[FN_MOST_SOURCE_AXES]; /* innermost first */
} fn_strided;

/* How many of a matrix's first rows lie in one sheet, which is then set. */
int64_t fn_find_sheet(const fn_matrix *, int64_t rows, int64_t width, fn_strided_rows *);

/* Points the matrix at the array itself, if a kernel can take all those rows there. */
bool fn_resolve(fn_matrix *, int64_t rows, int64_t width);

/* Between any matrix and scratch, where its rows adjoin. */
fn_matrix fn_bring(const fn_copy_kernels *, const fn_matrix *, int64_t rows, int64_t width,
                   char *scratch);
void fn_send(const fn_copy_kernels *, const fn_matrix *, int64_t rows, int64_t width,
             char *scratch);

static inline fn_matrix fn_adjoining(char *scratch, int64_t width, fastnorm_type type) {
    return (fn_matrix){scratch, width * fn_type_size(type), type, NULL};
}

/* How many bools from the start of `where` on come before one that is not `value`. */
int64_t fn_span(const fn_copy_kernels *, const fn_matrix *where, int64_t count, bool value);
