/* The transposer, for packing a transposed array and for the blocks of the short path. It only
 * moves bytes, so it is compiled once for each instruction set, with the float64 kernels.
 *
 * Elements of 2 to 8 bytes go in squares of whole vectors, if their rows are long or lie far apart.
 * Other rows would leave those mostly empty. They go in squares of 16-byte vectors if their
 * elements have 4 bytes, and otherwise element by element. Bytes go in such squares if they fill
 * them. */
#pragma once

#include "../kernels/load_store.h"

#if REAL_BITS == 64

#define SHUFFLE_AS(type, size, index, a, b)                                                        \
    (raw) SHUFFLE(type, (type)(a), (type)(b), INDICES_##size(index, 0))
#define BY_SIZE(size, index, a, b)                                                                 \
    ((size) == 1   ? SHUFFLE_AS(u8v, 1, index##_1, a, b)                                           \
     : (size) == 2 ? SHUFFLE_AS(u16v, 2, index##_2, a, b)                                          \
     : (size) == 4 ? SHUFFLE_AS(u32v, 4, index##_4, a, b)                                          \
                   : SHUFFLE_AS(u64v, 8, index##_8, a, b))

INLINE void move_element(bool to_scratch, int64_t size, char *in_scratch, char *in_array) {
    memcpy(to_scratch ? in_scratch : in_array, to_scratch ? in_array : in_scratch, size);
}

INLINE raw repeated(int size, const char *from) {
    uint64_t word = 0;
    memcpy(&word, from, size);
    return size == 1   ? (raw)((uint8_t)word + (u8v){0})
           : size == 2 ? (raw)((uint16_t)word + (u16v){0})
           : size == 4 ? (raw)((uint32_t)word + (u32v){0})
                       : word + (raw){0};
}

/* Where a position lies in the first row. */
INLINE char *in_rows(const fn_transposition *t, int size, int64_t position) {
    return t->rows + (t->positions ? t->positions[position] : position * size);
}

/* ---- Squares of whole vectors ---------------------------------------------------------------- */

#define UNROLL_FULLY _Pragma("GCC unroll 32")
#define ZIP(n, start, i) ((start) + (i) / 2 + (i) % 2 * (n))
#define FIRST_HALVES_1(i) ZIP(VECTOR_BYTES, 0, i)
#define FIRST_HALVES_2(i) ZIP(VECTOR_BYTES / 2, 0, i)
#define FIRST_HALVES_4(i) ZIP(VECTOR_BYTES / 4, 0, i)
#define FIRST_HALVES_8(i) ZIP(VECTOR_BYTES / 8, 0, i)
#define SECOND_HALVES_1(i) ZIP(VECTOR_BYTES, VECTOR_BYTES / 2, i)
#define SECOND_HALVES_2(i) ZIP(VECTOR_BYTES / 2, VECTOR_BYTES / 4, i)
#define SECOND_HALVES_4(i) ZIP(VECTOR_BYTES / 4, VECTOR_BYTES / 8, i)
#define SECOND_HALVES_8(i) ZIP(VECTOR_BYTES / 8, VECTOR_BYTES / 16, i)

/* Transposes a square of vectors by perfect shuffles. Each round moves one bit of the row's index
 * into the column's. */
INLINE void transpose_square(int size, raw *square) {
    const int side = VECTOR_BYTES / size;
    raw next[VECTOR_BYTES / 2];
    UNROLL_FULLY for (int round = 0; round < __builtin_ctz(side); round++) {
        UNROLL_FULLY for (int i = 0; i < side / 2; i++) {
            next[2 * i] = BY_SIZE(size, FIRST_HALVES, square[i], square[i + side / 2]);
            next[2 * i + 1] = BY_SIZE(size, SECOND_HALVES, square[i], square[i + side / 2]);
        }
        UNROLL_FULLY for (int i = 0; i < side; i++) square[i] = next[i];
    }
}

typedef struct {
    char *data;
    int64_t stride, count;
    const int64_t *offsets; /* optional: of each row, in place of the stride */
    bool may_spill;         /* a store may run on into the next rows, and beyond the last */
} strided_matrix;

INLINE char *row_at(strided_matrix m, int64_t row) {
    return m.data + (m.offsets ? m.offsets[row] : row * m.stride);
}

/* The last square each way overlaps the one before. A matrix that is smaller than a square needs
 * partial loads or stores. */
INLINE void transpose_by_squares(int size, strided_matrix to, strided_matrix from) {
    const int side = VECTOR_BYTES / size;
    const int loads = (int)at_most(from.count, side);
    const int stores = (int)at_most(to.count, side);
    /* The shuffles keep the processor from looking far enough ahead in a tall matrix. */
    enum { ROWS_AHEAD = 32 };
    const bool is_tall = !from.offsets && from.count >= 4 * ROWS_AHEAD && to.count <= 4 * side;
    const int64_t ahead = is_tall ? ROWS_AHEAD * from.stride : 0;
    for (int64_t row = 0; row < from.count; row += side)
        for (int64_t column = 0; column < to.count; column += side) {
            const int64_t i = at_most(row, from.count - loads);
            const int64_t j = at_most(column, to.count - stores);
            raw square[VECTOR_BYTES / 2], edge[VECTOR_BYTES / 2];
            const bool is_whole = stores == side && (loads == side || to.may_spill);
            if (ahead)
                UNROLL_FULLY for (int k = 0; k < side; k++)
                    prefetch_l2((address)row_at(from, i + k) + j * size + ahead);
            if (is_whole && loads == side) {
                UNROLL_FULLY for (int k = 0; k < side; k++) square[k] =
                    load_whole(row_at(from, i + k) + j * size);
            } else if (is_whole) {
                UNROLL_FULLY for (int k = 0; k < side; k++) square[k] =
                    load_whole(row_at(from, at_most(k, loads - 1)) + j * size);
            } else {
                for (int k = 0; k < side; k++) {
                    const char *row = row_at(from, i + at_most(k, loads - 1)) + j * size;
                    edge[k] = stores == side ? load_whole(row) : load_first(row, stores * size);
                }
                UNROLL_FULLY for (int k = 0; k < side; k++) square[k] = edge[k];
            }
            transpose_square(size, square);
            if (is_whole) {
                UNROLL_FULLY for (int k = 0; k < side; k++)
                    store_whole(row_at(to, j + k) + i * size, square[k]);
                continue;
            }
            UNROLL_FULLY for (int k = 0; k < side; k++) edge[k] = square[k];
            for (int k = 0; k < stores; k++)
                if (loads == side)
                    store_whole(row_at(to, j + k) + i * size, edge[k]);
                else
                    store_first(row_at(to, j + k) + i * size, edge[k], loads * size);
        }
}

/* A square that is less full is slower than moving its elements singly. */
INLINE int64_t shortest_side(int64_t size) {
    return VECTOR_BYTES / size / 4 > 4 ? VECTOR_BYTES / size / 4 : 4;
}

/* ---- Squares of 16-byte vectors -------------------------------------------------------------- */

typedef uint32_t four_words __attribute__((vector_size(16)));
typedef uint64_t two_pairs __attribute__((vector_size(16)));

INLINE four_words load_words(const char *from, int count) {
    uint64_t pair;
    four_words words;
    if (count == 4) {
        memcpy(&words, from, 16);
        return words;
    }
    memcpy(&pair, from, 8);
    return (four_words)(two_pairs){pair, 0};
}

INLINE four_words zip_low(four_words a, four_words b) {
    return SHUFFLE(four_words, a, b, 0, 4, 1, 5);
}
INLINE four_words zip_high(four_words a, four_words b) {
    return SHUFFLE(four_words, a, b, 2, 6, 3, 7);
}

/* Transposes 4 x 4, 4 x 2 or 2 x 4 elements of 32 bits. */
INLINE void transpose_words(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                            int rows, int columns) {
    const four_words a = load_words(from, columns);
    const four_words b = load_words(from + from_stride, columns);
    if (rows == 2) {
        const two_pairs pairs[] = {(two_pairs)zip_low(a, b), (two_pairs)zip_high(a, b)};
        UNROLL_FULLY for (int i = 0; i < 4; i++) {
            const uint64_t pair = pairs[i / 2][i % 2];
            memcpy(to + i * to_stride, &pair, 8);
        }
        return;
    }
    const four_words c = load_words(from + 2 * from_stride, columns);
    const four_words d = load_words(from + 3 * from_stride, columns);
    const four_words ac[] = {zip_low(a, c), zip_high(a, c)};
    const four_words bd[] = {zip_low(b, d), zip_high(b, d)};
    UNROLL_FULLY for (int i = 0; i < columns; i++) {
        const four_words column =
            i % 2 ? zip_high(ac[i / 2], bd[i / 2]) : zip_low(ac[i / 2], bd[i / 2]);
        memcpy(to + i * to_stride, &column, 16);
    }
}

/* Takes `side` positions of four rows at a time. The last step of a run overlaps the one before. */
INLINE void transpose_by_words(bool to_columns, int side, const fn_transposition *t,
                               int64_t count) {
    address next = (address)t->rows + t->count * t->stride;
    for (int64_t start = 0; start < t->length; start += t->run)
        for (int64_t k = 0; k < t->run; k += side) {
            const int64_t position = start + at_most(k, t->run - side);
            char *in_columns = t->columns + position * t->pitch;
            char *row = in_rows(t, 4, position);
            for (int64_t i = 0; i < count; i += 4, in_columns += 16, row += 4 * t->stride) {
                if (t->prefetches) prefetch_l1(next);
                next += side * 16;
                if (to_columns)
                    transpose_words(in_columns, t->pitch, row, t->stride, 4, side);
                else
                    transpose_words(row, t->stride, in_columns, t->pitch, side, 4);
            }
        }
}

/* Transposes 16 x 16 bytes, by perfect shuffles as above. */
INLINE void transpose_bytes(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    typedef uint8_t bytes __attribute__((vector_size(16)));
#define FIRST_BYTES(i) ZIP(16, 0, i)
#define SECOND_BYTES(i) ZIP(16, 8, i)
    bytes square[16], next[16];
    UNROLL_FULLY for (int i = 0; i < 16; i++) memcpy(square + i, from + i * from_stride, 16);
    UNROLL_FULLY for (int round = 0; round < 4; round++) {
        UNROLL_FULLY for (int i = 0; i < 8; i++) {
            next[2 * i] = SHUFFLE(bytes, square[i], square[i + 8], TIMES_16(FIRST_BYTES, 0));
            next[2 * i + 1] = SHUFFLE(bytes, square[i], square[i + 8], TIMES_16(SECOND_BYTES, 0));
        }
        UNROLL_FULLY for (int i = 0; i < 16; i++) square[i] = next[i];
    }
    UNROLL_FULLY for (int i = 0; i < 16; i++) memcpy(to + i * to_stride, square + i, 16);
}

INLINE void transpose_by_bytes(const fn_transposition *t) {
    for (int64_t row = 0; row < t->count; row += 16)
        for (int64_t position = 0; position < t->length; position += 16) {
            const int64_t i = at_most(row, t->count - 16);
            const int64_t j = at_most(position, t->length - 16);
            transpose_bytes(t->columns + j * t->pitch + i, t->pitch, t->rows + i * t->stride + j,
                            t->stride);
        }
}

/* ---- Any rows -------------------------------------------------------------------------------- */

/* Moves the rows from `first` on. */
INLINE void transpose_singly(bool to_columns, int size, const fn_transposition *t, int64_t first) {
    /* If the rows lie side by side, each position is one copy. */
    const bool are_adjacent = t->stride == size && t->count >= 16;
    for (int64_t position = 0; are_adjacent && position < t->length; position++)
        move_element(to_columns, t->count * size, t->columns + position * t->pitch,
                     in_rows(t, size, position));
    if (are_adjacent || first == t->count) return;
    /* For few rows, the inner loop goes along them. */
    if (t->count - first < t->length && t->count - first < 16) {
        for (int64_t i = first; i < t->count; i++)
            _Pragma("GCC unroll 4") for (int64_t position = 0; position < t->length; position++)
                move_element(to_columns, size, t->columns + position * t->pitch + i * size,
                             in_rows(t, size, position) + i * t->stride);
        return;
    }
    for (int64_t position = 0; position < t->length; position++) {
        char *const in_columns = t->columns + position * t->pitch;
        char *const in_array = in_rows(t, size, position);
        _Pragma("GCC unroll 4") for (int64_t i = first; i < t->count; i++)
            move_element(to_columns, size, in_columns + i * size, in_array + i * t->stride);
    }
}

INLINE void transpose_short_rows(int size, bool to_columns, const fn_transposition *t) {
    const int64_t by_words = size == 4 && t->run > 1 ? t->count & -4 : 0;
    if (by_words && t->run >= 4)
        transpose_by_words(to_columns, 4, t, by_words);
    else if (by_words)
        transpose_by_words(to_columns, 2, t, by_words);
    transpose_singly(to_columns, size, t, by_words);
}

/* Rows that lie far apart may evict each other from the cache. Even a mostly empty square then
 * pays, since it reads each cache line only once. */
INLINE bool suits_squares(int size, const fn_transposition *t) {
    enum { FAR_BYTES = 256, LONG_ROW_OF_WORDS = 32 };
    if (size == 1 || t->count < shortest_side(size) || t->run < shortest_side(size)) return false;
    if (t->stride > FAR_BYTES || t->stride < -FAR_BYTES) return true;
    return size == 4 ? t->run >= LONG_ROW_OF_WORDS : 2 * t->run * size > VECTOR_BYTES;
}

/* All rows are the same one, as those of a broadcast parameter are. */
INLINE void broadcast_row(int size, const fn_transposition *t) {
    const int64_t last = t->count * size - VECTOR_BYTES;
    for (int64_t position = 0; position < t->length; position++) {
        const raw value = repeated(size, in_rows(t, size, position));
        char *const to = t->columns + position * t->pitch;
        for (int64_t at = 0; at < last; at += VECTOR_BYTES) store_whole(to + at, value);
        store_whole(to + last, value);
    }
}

INLINE void transpose_elements(int size, const fn_transposition *t) {
    if (t->to_columns && !t->stride && t->count * size >= VECTOR_BYTES) {
        broadcast_row(size, t);
    } else if (size == 1 && t->to_columns && t->run == t->length &&
               at_most(t->count, t->run) >= 16) {
        transpose_by_bytes(t);
    } else if (suits_squares(size, t)) {
        for (int64_t start = 0; start < t->length; start += t->run) {
            const strided_matrix rows = {.data = in_rows(t, size, start), t->stride, t->count};
            const strided_matrix columns = {t->columns + start * t->pitch, t->pitch, t->run, NULL,
                                            t->may_spill};
            transpose_by_squares(size, t->to_columns ? columns : rows,
                                 t->to_columns ? rows : columns);
        }
    } else if (t->to_columns) {
        transpose_short_rows(size, true, t);
    } else {
        transpose_short_rows(size, false, t);
    }
}

static void transpose(const fn_transposition *given) {
    const fn_transposition t = *given; /* a copy, which no store can alias */
    FN_ASSERT(t.count > 0 && t.run > 0 && t.length % t.run == 0);
    WITH_CONSTANT_SIZE(t.size, transpose_elements, &t);
}

#endif
