/* Copies between scratch and an array of any strides and byte order. A matrix of such an array has
 * virtual addresses, those of a dense array (see fn_strided), and this file finds the real ones. */
#pragma once

#include "../core/view.h"

static inline fn_matrix fn_dense_matrix(void *data, int64_t width, fastnorm_type type) {
    return (fn_matrix){data, width * fn_type_size(type), type, NULL};
}

/* The real address of an element of a matrix's first row. */
const char *fn_real_address(const fn_matrix *, int64_t column);

/* Finds the real place of a matrix's first rows, for as many as are evenly spaced, and returns
 * their number. It is 0 if the elements of the first row are not evenly spaced. */
int64_t fn_find_even_rows(const fn_matrix *, int64_t rows, int64_t width, fn_strided_rows *);

/* How many of a strided matrix's rows are the first row again, because it is broadcast. */
int64_t fn_count_repeated_rows(const fn_matrix *, int64_t rows, int64_t width);

/* Gives a matrix real addresses, if a kernel can use all these rows in place. */
bool fn_resolve_strided(fn_matrix *, int64_t rows, int64_t width);
static inline bool fn_resolve(fn_matrix *m, int64_t rows, int64_t width) {
    return !m->strided || fn_resolve_strided(m, rows, width);
}

/* Visits all elements of a matrix at their real addresses, a set of rows at a time. `index` is the
 * number of the set's first element in a dense copy of the matrix. The sets follow from the shape
 * and the strides alone. */
typedef struct {
    void (*visit)(void *context, const fn_strided_rows *, int64_t index);
    void *context;
} fn_walker;
void fn_walk(const fn_walker *, fn_matrix, int64_t rows, int64_t width);

/* These copy between any matrix and a dense one of the same type in scratch. Unpacking may change
 * the scratch, and quantizes a result that has a quantizer. */
fn_matrix fn_pack(const fn_copy_kernels *, const fn_matrix *, int64_t rows, int64_t width,
                  char *scratch);
void fn_unpack(const fn_copy_kernels *, const fn_matrix *, int64_t rows, int64_t width,
               char *scratch);

/* How many of the first `count` bools of `where` equal `value`, up to the first that does not. */
int64_t fn_count_leading_bools(const fn_copy_kernels *, const fn_matrix *where, int64_t count,
                               bool value);

/* The same from position `start` on, and for a matrix with real addresses too. */
FN_INLINE int64_t fn_end_of_bools(const fn_copy_kernels *copies, fn_matrix where, int64_t start,
                                  int64_t width, bool value) {
    where.data += start;
    if (!where.strided) return start + copies->count_leading(where.data, width - start, value);
    return start + fn_count_leading_bools(copies, &where, width - start, value);
}

/* For the first row of `where`. */
FN_INLINE fn_true_run fn_find_true_run(const fn_copy_kernels *copies, fn_matrix where,
                                       int64_t width) {
    const int64_t first = fn_end_of_bools(copies, where, 0, width, false);
    const int64_t end = fn_end_of_bools(copies, where, first, width, true);
    const bool has_more = fn_end_of_bools(copies, where, end, width, false) < width;
    return has_more ? (fn_true_run){-1, -1} : (fn_true_run){first, end};
}
