/* This only moves bytes, so 16-byte vectors of the baseline instruction set serve everywhere. */
#include "transpose.h"

#define VECTOR_BYTES 16
#include "../simd/types.h"

INLINE void move(bool inwards, char *in_matrix, char *in_array, int64_t bytes) {
    memcpy(inwards ? in_matrix : in_array, inwards ? in_array : in_matrix, bytes);
}

INLINE char *element_at(const fn_slice_grid *g, char *slice, int64_t position) {
    return slice + (g->positions ? g->positions[position] : position * g->element_bytes);
}

INLINE u32v load(const char *from, int bytes) {
    uint64_t word;
    u32v a;
    if (bytes == 16) {
        memcpy(&a, from, 16);
        return a;
    }
    memcpy(&word, from, 8);
    return (u32v)(u64v){word, 0};
}

INLINE u32v zip_low(u32v a, u32v b) { return SHUFFLE(u32v, a, b, 0, 4, 1, 5); }
INLINE u32v zip_high(u32v a, u32v b) { return SHUFFLE(u32v, a, b, 2, 6, 3, 7); }

/* Transposes `rows` rows of `columns` 32-bit elements. Each is 2 or 4, and one of them is 4. */
INLINE void reader(char *to, int64_t to_stride, const char *from, int64_t from_stride, int rows,
                   int columns) {
    const u32v a = load(from, 4 * columns);
    const u32v b = load(from + from_stride, 4 * columns);
    if (rows == 2) {
        const u64v pairs[] = {(u64v)zip_low(a, b), (u64v)zip_high(a, b)};
        _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) {
            const uint64_t pair = pairs[i / 2][i % 2];
            memcpy(to + i * to_stride, &pair, 8);
        }
        return;
    }
    const u32v c = load(from + 2 * from_stride, 4 * columns);
    const u32v d = load(from + 3 * from_stride, 4 * columns);
    const u32v ac[] = {zip_low(a, c), zip_high(a, c)};
    const u32v bd[] = {zip_low(b, d), zip_high(b, d)};
    _Pragma("GCC unroll 4") for (int i = 0; i < columns; i++) {
        const u32v turned = i % 2 ? zip_high(ac[i / 2], bd[i / 2]) : zip_low(ac[i / 2], bd[i / 2]);
        memcpy(to + i * to_stride, &turned, 16);
    }
}

/* Four slices at a time, `side` positions of each. The last piece of a run overlaps the one before.
 */
INLINE void turn_runs(bool inwards, int side, const fn_slice_grid *g, char *matrix,
                      int64_t row_bytes, char *array, int64_t count) {
    const int64_t stride = g->strides[0];
    const int64_t run = g->run;
    for (int64_t start = 0; start < g->length; start += run)
        for (int64_t k = 0; k < run; k += side) {
            const int64_t position = start + (k + side > run ? run - side : k);
            char *in_matrix = matrix + position * row_bytes;
            char *const in_array = element_at(g, array, position);
            for (int64_t i = 0; i < count; i += 4, in_matrix += 16) {
                if (inwards)
                    reader(in_matrix, row_bytes, in_array + i * stride, stride, 4, side);
                else
                    reader(in_array + i * stride, stride, in_matrix, row_bytes, side, 4);
            }
        }
}

INLINE void move_slices(bool inwards, int64_t size, const fn_slice_grid *g, char *matrix,
                        int64_t row_bytes, char *array) {
    const int64_t count = g->counts[0];
    const int64_t stride = g->strides[0];
    const int64_t turned = size == 4 && g->run > 1 ? count & -4 : 0;
    if (turned && g->run >= 4)
        turn_runs(inwards, 4, g, matrix, row_bytes, array, turned);
    else if (turned)
        turn_runs(inwards, 2, g, matrix, row_bytes, array, turned);
    for (int64_t position = 0; turned < count && position < g->length; position++) {
        char *const in_matrix = matrix + position * row_bytes;
        char *const in_array = element_at(g, array, position);
        if (stride == size && count >= 16)
            move(inwards, in_matrix, in_array, count * size);
        else
            _Pragma("GCC unroll 4") for (int64_t i = turned; i < count; i++)
                move(inwards, in_matrix + i * size, in_array + i * stride, size);
    }
}

INLINE void move_grid(bool inwards, fn_slice_grid g, char *matrix, int64_t pitch) {
    const int64_t size = g.element_bytes;
    if (g.strides[1] == g.strides[0] * g.counts[0]) {
        g.counts[0] *= g.counts[1];
        g.counts[1] = 1;
    }
    for (int64_t i = 0; i < g.counts[1]; i++) {
        char *const in_matrix = matrix + i * g.counts[0] * size;
        char *const in_array = g.data + i * g.strides[1];
        switch (size) {
        case 1: move_slices(inwards, 1, &g, in_matrix, pitch, in_array); break;
        case 2: move_slices(inwards, 2, &g, in_matrix, 2 * pitch, in_array); break;
        case 4: move_slices(inwards, 4, &g, in_matrix, 4 * pitch, in_array); break;
        default: move_slices(inwards, 8, &g, in_matrix, 8 * pitch, in_array);
        }
    }
}

void fn_to_columns(const fn_slice_grid *g, void *matrix, int64_t pitch) {
    move_grid(true, *g, matrix, pitch);
}
void fn_from_columns(const fn_slice_grid *g, const void *matrix, int64_t pitch) {
    move_grid(false, *g, (char *)matrix, pitch);
}
