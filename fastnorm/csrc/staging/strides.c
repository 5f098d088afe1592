#include "strides.h"

#include "../core/integers.h"

/* Returns the address of the element at a dense address, and sets its position on each axis. */
static char *locate(const fn_strided *s, const char *dense, int64_t *position) {
    int64_t index = (dense - s->data) >> __builtin_ctzll(s->size);
    int64_t offset = 0;
    for (int32_t i = 0; i < s->rank; i++) {
        position[i] = fn_next_digit(&index, s->axes[i].extent);
        offset += position[i] * s->axes[i].stride;
    }
    return s->data + offset;
}

int64_t fn_find_sheet(const fn_matrix *m, int64_t rows, int64_t width, fn_strided_rows *sheet) {
    const fn_strided *s = m->strided;
    const int64_t size = fn_type_size(m->type);
    if (!s) {
        *sheet = (fn_strided_rows){m->data, size, width, size, rows, m->stride, false};
        return rows;
    }
    int64_t position[FN_MOST_SOURCE_AXES];
    *sheet = (fn_strided_rows){
        locate(s, m->data, position), size, width, s->axes[0].stride, 1, 0, s->swapped};
    position[0] += width - 1;
    if (position[0] >= s->axes[0].extent) return 0;
    if (rows == 1 || !m->stride) return 1;
    /* From row to row is some whole steps on one axis, or the rows are not evenly spaced. */
    int32_t axis = 0;
    int64_t steps = m->stride >> __builtin_ctzll(size);
    for (; axis < s->rank - 1 && steps >= s->axes[axis].extent; steps /= s->axes[axis++].extent)
        if (steps % s->axes[axis].extent) return 1;
    sheet->stride = steps * s->axes[axis].stride;
    return sheet->runs = fn_min(rows, (s->axes[axis].extent - 1 - position[axis]) / steps + 1);
}

bool fn_resolve(fn_matrix *m, int64_t rows, int64_t width) {
    fn_strided_rows sheet;
    if (!m->strided) return true;
    if (!m->strided->is_readable || fn_find_sheet(m, rows, width, &sheet) < rows) return false;
    *m = (fn_matrix){sheet.data, sheet.stride, m->type, NULL};
    return true;
}

/* The largest that starts a run of `count` dense elements. */
static fn_strided_rows sheet_of_run(const fn_strided *s, const char *dense, int64_t count) {
    int64_t position[FN_MOST_SOURCE_AXES];
    char *const data = locate(s, dense, position);
    const int64_t extent = s->axes[0].extent;
    const int64_t length = fn_min(count, extent - position[0]);
    const int64_t runs =
        length < extent ? 1 : fn_min(count / extent, s->axes[1].extent - position[1]);
    return (fn_strided_rows){data, s->size,           length,    s->axes[0].stride,
                             runs, s->axes[1].stride, s->swapped};
}

static char *move_sheet(const fn_copy_kernels *copies, bool inwards, const fn_strided_rows *sheet,
                        char *scratch) {
    if (inwards)
        copies->pack(scratch, sheet);
    else
        copies->unpack(sheet, scratch);
    return scratch + sheet->runs * sheet->length * sheet->size;
}

static void move(const fn_copy_kernels *copies, bool inwards, fn_matrix m, int64_t rows,
                 int64_t width, char *scratch) {
    if (m.stride == width * fn_type_size(m.type)) {
        width *= rows;
        rows = 1;
    }
    for (int64_t taken; rows > 0; rows -= taken) {
        fn_strided_rows sheet;
        taken = fn_find_sheet(&m, rows, width, &sheet);
        if (taken) scratch = move_sheet(copies, inwards, &sheet, scratch);
        for (int64_t done = 0; !taken && done < width; done += sheet.runs * sheet.length) {
            sheet = sheet_of_run(m.strided, m.data + done * m.strided->size, width - done);
            scratch = move_sheet(copies, inwards, &sheet, scratch);
        }
        taken += !taken;
        m.data += taken * m.stride;
    }
}

fn_matrix fn_bring(const fn_copy_kernels *copies, const fn_matrix *m, int64_t rows, int64_t width,
                   char *scratch) {
    move(copies, true, *m, rows, width, scratch);
    return fn_adjoining(scratch, width, m->type);
}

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
        s->quantizer->f32->quantize(&(fn_quantized_runs){y + row * width, (int8_t *)s->data + index,
                                                         q->scales + index / q->block,
                                                         width / q->block, q->block, q->scale});
    }
}

void fn_send(const fn_copy_kernels *copies, const fn_matrix *m, int64_t rows, int64_t width,
             char *scratch) {
    if (m->strided && m->strided->quantizer)
        quantize(m, rows, width, (const float *)scratch);
    else
        move(copies, false, *m, rows, width, scratch);
}

static int64_t span_of_run(const fn_copy_kernels *copies, const fn_strided_rows *s,
                           const char *bools, bool value) {
    if (s->step == 1) return copies->span(bools, s->length, value);
    if (s->step == 0) return (*bools != 0) == value ? s->length : 0;
    int64_t i = 0;
    while (i < s->length && (bools[i * s->step] != 0) == value) i++;
    return i;
}

int64_t fn_span(const fn_copy_kernels *copies, const fn_matrix *where, int64_t count, bool value) {
    for (int64_t done = 0; done < count;) {
        const fn_strided_rows sheet =
            sheet_of_run(where->strided, where->data + done, count - done);
        for (int64_t run = 0; run < (sheet.stride ? sheet.runs : 1); run++) {
            const int64_t span =
                span_of_run(copies, &sheet, sheet.data + run * sheet.stride, value);
            if (span < sheet.length) return done + run * sheet.length + span;
        }
        done += sheet.runs * sheet.length;
    }
    return count;
}
