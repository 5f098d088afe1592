/* Translates the virtual addresses of a strided array into real ones, and packs and unpacks its
 * rows. */
#include "strides.h"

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

int64_t fn_find_even_rows(const fn_matrix *m, int64_t rows, int64_t width, fn_strided_rows *even) {
    const fn_strided *s = m->strided;
    const int64_t size = fn_type_size(m->type);
    if (!s) {
        *even = (fn_strided_rows){m->data, size, width, size, rows, m->stride, false};
        return rows;
    }
    int64_t position[FN_MOST_STRIDED_AXES];
    *even = (fn_strided_rows){
        locate(s, m->data, position), size, width, s->axes[0].stride, 1, 0, s->swapped};
    position[0] += width - 1;
    if (position[0] >= s->axes[0].extent) return 0;
    if (rows == 1 || !m->stride) return 1;
    /* The rows are evenly spaced only if each lies a whole number of steps along one axis from the
     * last. */
    int32_t axis = 0;
    int64_t steps = m->stride >> __builtin_ctzll(size);
    for (; axis < s->rank - 1 && steps >= s->axes[axis].extent; steps /= s->axes[axis++].extent)
        if (steps % s->axes[axis].extent) return 1;
    even->stride = steps * s->axes[axis].stride;
    even->runs = fn_min(rows, (s->axes[axis].extent - 1 - position[axis]) / steps + 1);
    return even->runs;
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
                                       int64_t count) {
    int64_t position[FN_MOST_STRIDED_AXES];
    char *const data = locate(s, virtual_address, position);
    const int64_t extent = s->axes[0].extent;
    const int64_t length = fn_min(count, extent - position[0]);
    const int64_t runs =
        length < extent ? 1 : fn_min(count / extent, s->axes[1].extent - position[1]);
    return (fn_strided_rows){data, s->size,           length,    s->axes[0].stride,
                             runs, s->axes[1].stride, s->swapped};
}

static char *copy_even_rows(const fn_copy_kernels *copies, bool packs, const fn_strided_rows *even,
                            char *scratch) {
    if (packs)
        copies->pack(scratch, even);
    else
        copies->unpack(even, scratch);
    return scratch + even->runs * even->length * even->size;
}

/* A row of the matrix that crosses an axis of the array is copied in several parts. */
static void copy(const fn_copy_kernels *copies, bool packs, fn_matrix m, int64_t rows,
                 int64_t width, char *scratch) {
    if (m.stride == width * fn_type_size(m.type)) {
        width *= rows;
        rows = 1;
    }
    for (int64_t taken; rows > 0; rows -= taken) {
        fn_strided_rows even;
        taken = fn_find_even_rows(&m, rows, width, &even);
        if (taken) scratch = copy_even_rows(copies, packs, &even, scratch);
        for (int64_t done = 0; !taken && done < width; done += even.runs * even.length) {
            even = first_even_rows(m.strided, m.data + done * m.strided->size, width - done);
            scratch = copy_even_rows(copies, packs, &even, scratch);
        }
        taken = fn_max(taken, 1);
        m.data += taken * m.stride;
    }
}

fn_matrix fn_pack(const fn_copy_kernels *copies, const fn_matrix *m, int64_t rows, int64_t width,
                  char *scratch) {
    copy(copies, true, *m, rows, width, scratch);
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
        copy(copies, false, *m, rows, width, scratch);
}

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
        const fn_strided_rows even =
            first_even_rows(where->strided, where->data + done, count - done);
        for (int64_t run = 0; run < (even.stride ? even.runs : 1); run++) {
            const int64_t leading =
                count_leading_in_run(copies, &even, even.data + run * even.stride, value);
            if (leading < even.length) return done + run * even.length + leading;
        }
        done += even.runs * even.length;
    }
    return count;
}
