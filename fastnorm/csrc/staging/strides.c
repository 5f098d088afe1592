/* Translates the virtual addresses of a strided array into real ones, and packs and unpacks its
 * rows. */
#include "strides.h"

#include <stdlib.h>
#include <string.h>

/* Returns the real address of the element at a virtual one, and sets its position on each axis. */
static char *locate(const fn_strided *s, const char *virtual_address, int64_t *position) {
    int64_t index = (virtual_address - s->data) >> __builtin_ctzll(s->size);
    int64_t offset = 0;
    for (int32_t i = 0; i < s->rank; i++) {
        position[i] = fn_next_digit(&index, s->axes[i].extent);
        offset += position[i] * s->axes[i].stride;
    }
    return s->data + offset;
}

const char *fn_real_address(const fn_matrix *m, int64_t column) {
    const char *const address = m->data + column * fn_type_size(m->type);
    int64_t position[FN_MOST_STRIDED_AXES];
    return m->strided ? locate(m->strided, address, position) : address;
}

/* Rows are evenly spaced only if each lies a whole number of steps along one axis from the last.
 * `first` and `last` are the positions of the first row's two ends. */
static void count_even_rows(const fn_matrix *m, int64_t rows, const int64_t *first,
                            const int64_t *last, fn_strided_rows *even) {
    const fn_strided *s = m->strided;
    int32_t axis = 0;
    int64_t steps = m->stride >> __builtin_ctzll(s->size);
    if (rows == 1 || !steps) return;
    for (; axis < s->rank - 1 && steps >= s->axes[axis].extent; steps /= s->axes[axis++].extent)
        if (steps % s->axes[axis].extent) return;
    for (int32_t outer = axis + 1; outer < s->rank; outer++)
        if (first[outer] != last[outer]) return;
    even->stride = steps * s->axes[axis].stride;
    even->runs = fn_min(rows, (s->axes[axis].extent - 1 - last[axis]) / steps + 1);
}

static fn_strided_rows one_row(const fn_strided *s, char *data, int64_t length) {
    return (fn_strided_rows){.data = data,
                             .size = s->size,
                             .length = length,
                             .step = s->axes[0].stride,
                             .runs = 1,
                             .swapped = s->swapped};
}

int64_t fn_find_even_rows(const fn_matrix *m, int64_t rows, int64_t width, fn_strided_rows *even) {
    const fn_strided *s = m->strided;
    const int64_t size = fn_type_size(m->type);
    if (!s) {
        *even = (fn_strided_rows){m->data, size, width, size, .runs = rows, .stride = m->stride};
        return rows;
    }
    int64_t position[FN_MOST_STRIDED_AXES];
    *even = one_row(s, locate(s, m->data, position), width);
    position[0] += width - 1;
    if (position[0] >= s->axes[0].extent) return 0;
    count_even_rows(m, rows, position, position, even);
    return even->runs;
}

int64_t fn_count_repeated_rows(const fn_matrix *m, int64_t rows, int64_t width) {
    if (rows <= 1) return 1;
    const fn_strided *s = m->strided;
    int64_t first[FN_MOST_STRIDED_AXES], last[FN_MOST_STRIDED_AXES];
    fn_strided_rows even = one_row(s, locate(s, m->data, first), width);
    locate(s, m->data + (width - 1) * s->size, last);
    count_even_rows(m, rows, first, last, &even);
    return even.stride ? 1 : even.runs;
}

bool fn_resolve_strided(fn_matrix *m, int64_t rows, int64_t width) {
    fn_strided_rows even;
    if (!m->strided->usable_in_place || fn_find_even_rows(m, rows, width, &even) < rows)
        return false;
    *m = (fn_matrix){even.data, even.stride, m->type, NULL};
    return true;
}

/* The largest set of evenly spaced rows at the start of `count` virtually adjacent elements. */
static fn_strided_rows first_even_rows(const fn_strided *s, const char *virtual_address,
                                       int64_t count, int64_t *position) {
    char *const data = locate(s, virtual_address, position);
    const int64_t extent = s->axes[0].extent;
    const int64_t length = fn_min(count, extent - position[0]);
    fn_strided_rows even = one_row(s, data, length);
    even.runs = length < extent ? 1 : fn_min(count / extent, s->axes[1].extent - position[1]);
    even.stride = s->axes[1].stride;
    return even;
}

/* ---- Walking a matrix ------------------------------------------------------------------------ */

/* Where the innermost axes are too short to be worth a loop each, a table lists the offsets of up
 * to so many elements, and serves for many rows. */
enum { LISTED_ELEMENTS = 256, SHORT_AXIS = 16 };

/* The first rows of a matrix that have the same offsets as the very first. */
static fn_strided_rows list_rows(const fn_matrix *m, int64_t rows, int64_t width,
                                 int64_t *offsets) {
    const fn_strided *s = m->strided;
    int64_t first[FN_MOST_STRIDED_AXES], last[FN_MOST_STRIDED_AXES];
    fn_strided_rows listed = one_row(s, locate(s, m->data, first), width);
    memcpy(last, first, s->rank * sizeof *last);
    offsets[0] = 0;
    for (int64_t i = 1, offset = 0; i < width; offsets[i++] = offset) {
        int32_t axis = 0;
        for (; last[axis] == s->axes[axis].extent - 1; last[axis++] = 0)
            offset -= last[axis] * s->axes[axis].stride;
        last[axis]++;
        offset += s->axes[axis].stride;
    }
    listed.positions = offsets;
    count_even_rows(m, rows, first, last, &listed);
    return listed;
}

static void walk_listed(const fn_walker *w, fn_matrix m, int64_t rows, int64_t width,
                        int64_t index) {
    int64_t offsets[LISTED_ELEMENTS];
    for (int64_t column = 0; column < width; column += LISTED_ELEMENTS)
        for (int64_t row = 0; row < rows;) {
            fn_matrix rest = m;
            rest.data += row * m.stride + column * m.strided->size;
            fn_strided_rows listed =
                list_rows(&rest, rows - row, fn_min(width - column, LISTED_ELEMENTS), offsets);
            listed.pitch = width;
            w->visit(w->context, &listed, index + row * width + column);
            row += listed.runs;
        }
}

/* The elements of as many of the innermost axes as fit a table, or 0 if that is not even two. */
static int64_t listed_period(const fn_strided *s) {
    int64_t period = 1;
    int32_t axes = 0;
    while (axes < s->rank && period * s->axes[axes].extent <= LISTED_ELEMENTS)
        period *= s->axes[axes++].extent;
    return axes >= 2 && s->axes[0].extent < SHORT_AXIS ? period : 0;
}

static void walk_periods(const fn_walker *w, fn_matrix m, int64_t count, int64_t index,
                         int64_t period) {
    const fn_strided *s = m.strided;
    for (int64_t taken; count; count -= taken, index += taken, m.data += taken * s->size) {
        const int64_t width = fn_min(count, period - (m.data - s->data) / s->size % period);
        const int64_t rows = width == period ? count / period : 1;
        m.stride = width * s->size;
        walk_listed(w, m, rows, width, index);
        taken = rows * width;
    }
}

/* Walks virtually adjacent elements that cross an axis of the array. Whole matrices of the two
 * innermost axes follow each other along the third, and need not be located. */
static void walk_run(const fn_walker *w, fn_matrix m, int64_t count, int64_t index) {
    const fn_strided *s = m.strided;
    const int64_t period = listed_period(s);
    if (period) walk_periods(w, m, count, index, period);
    for (int64_t done = 0; !period && done < count;) {
        int64_t position[FN_MOST_STRIDED_AXES];
        fn_strided_rows even = first_even_rows(s, m.data + done * s->size, count - done, position);
        const int64_t elements = even.runs * even.length;
        const bool is_whole = s->rank > 2 && elements == s->axes[0].extent * s->axes[1].extent;
        for (int64_t left = is_whole ? s->axes[2].extent - position[2] : 1;;
             even.data += s->axes[2].stride) {
            w->visit(w->context, &even, index + done);
            done += elements;
            if (!--left || done + elements > count) break;
        }
    }
}

/* A longer axis is better off with its own loop, if that can use vectors, or if too few rows would
 * share the table. */
static bool suits_list(const fn_strided *s, int64_t rows) {
    const int64_t step = llabs(s->axes[0].stride);
    return s->axes[0].extent < SHORT_AXIS ? rows > 1 : step > 2 * s->size && rows >= 8;
}

void fn_walk(const fn_walker *w, fn_matrix m, int64_t rows, int64_t width) {
    const int64_t size = fn_type_size(m.type);
    fn_strided_rows even;
    if (m.stride == width * size) {
        width *= rows;
        rows = 1;
    }
    for (int64_t row = 0, taken; row < rows; row += taken, m.data += taken * m.stride) {
        taken = fn_find_even_rows(&m, rows - row, width, &even);
        if (taken) {
            w->visit(w->context, &even, row * width);
        } else if (suits_list(m.strided, rows - row)) {
            taken = rows - row;
            walk_listed(w, m, taken, width, row * width);
        } else {
            taken = 1;
            walk_run(w, m, width, row * width);
        }
    }
}

/* ---- Packing and unpacking ------------------------------------------------------------------- */

typedef struct {
    const fn_copy_kernels *copies;
    char *scratch;
} dense_copy;

static void pack_rows(void *context, const fn_strided_rows *rows, int64_t index) {
    const dense_copy *copy = context;
    copy->copies->pack(copy->scratch + index * rows->size, rows);
}

static void unpack_rows(void *context, const fn_strided_rows *rows, int64_t index) {
    const dense_copy *copy = context;
    copy->copies->unpack(rows, copy->scratch + index * rows->size);
}

fn_matrix fn_pack(const fn_copy_kernels *copies, const fn_matrix *m, int64_t rows, int64_t width,
                  char *scratch) {
    fn_walk(&(fn_walker){pack_rows, &(dense_copy){copies, scratch}}, *m, rows, width);
    return fn_dense_matrix(scratch, width, m->type);
}

/* The result is a dense int8 array, which the view presents as float32. */
static void quantize(const fn_matrix *m, int64_t rows, int64_t width, const float *y) {
    const fn_strided *s = m->strided;
    const fastnorm_quantization *q = &s->quantizer->settings;
    FN_ASSERT(width % q->block == 0);
    if (m->stride == width * s->size) {
        width *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        const int64_t index = (m->data + row * m->stride - s->data) / (int64_t)sizeof(float);
        s->quantizer->f32->quantize(&(fn_quantized_runs){
            y + row * width, (int8_t *)s->data + index, q->scales + index / q->block,
            width / q->block, q->block, q->scale, 0, 0});
    }
}

void fn_unpack(const fn_copy_kernels *copies, const fn_matrix *m, int64_t rows, int64_t width,
               char *scratch) {
    if (m->strided && m->strided->quantizer)
        quantize(m, rows, width, (const float *)scratch);
    else
        fn_walk(&(fn_walker){unpack_rows, &(dense_copy){copies, scratch}}, *m, rows, width);
}

/* ---- Bools ----------------------------------------------------------------------------------- */

static int64_t count_leading_in_run(const fn_copy_kernels *copies, const fn_strided_rows *s,
                                    const char *bools, bool value) {
    if (s->step == 1) return copies->count_leading(bools, s->length, value);
    if (s->step == 0) return (*bools != 0) == value ? s->length : 0;
    int64_t i = 0;
    while (i < s->length && (bools[i * s->step] != 0) == value) i++;
    return i;
}

int64_t fn_count_leading_bools(const fn_copy_kernels *copies, const fn_matrix *where, int64_t count,
                               bool value) {
    for (int64_t done = 0; done < count;) {
        int64_t position[FN_MOST_STRIDED_AXES];
        const fn_strided_rows even =
            first_even_rows(where->strided, where->data + done, count - done, position);
        for (int64_t run = 0; run < (even.stride ? even.runs : 1); run++) {
            const int64_t leading =
                count_leading_in_run(copies, &even, even.data + run * even.stride, value);
            if (leading < even.length) return done + run * even.length + leading;
        }
        done += even.runs * even.length;
    }
    return count;
}
