/* The kernels that pack and unpack strided rows, and those that apply bools. They move bytes,
 * whatever the type, so they are compiled once for each instruction set, with the float64 kernels.
 *
 * Rows that are adjacent, byte-swapped, broadcast, reversed or take every other element each have a
 * vector loop. Transposed rows go to the transposer, and any others go element by element. */
#pragma once

#include "kernel_transpose.h"

#if REAL_BITS == 64

#define LAST_FIRST_1(i) (VECTOR_BYTES - 1 - (i))
#define LAST_FIRST_2(i) (VECTOR_BYTES / 2 - 1 - (i))
#define LAST_FIRST_4(i) (VECTOR_BYTES / 4 - 1 - (i))
#define LAST_FIRST_8(i) (VECTOR_BYTES / 8 - 1 - (i))
INLINE raw reversed(int size, raw a) { return BY_SIZE(size, LAST_FIRST, a, a); }

#define EVEN_1(i) (2 * (i))
#define EVEN_2 EVEN_1
#define EVEN_4 EVEN_1
#define EVEN_8 EVEN_1
INLINE raw every_other(int size, raw a, raw b) { return BY_SIZE(size, EVEN, a, b); }

#define SWAP_2(i) ((i) ^ 1)
#define SWAP_4(i) ((i) ^ 3)
#define SWAP_8(i) ((i) ^ 7)
INLINE raw swapped(int size, raw a) {
    return size == 1   ? a
           : size == 2 ? SHUFFLE_AS(u8v, 1, SWAP_2, a, a)
           : size == 4 ? SHUFFLE_AS(u8v, 1, SWAP_4, a, a)
                       : SHUFFLE_AS(u8v, 1, SWAP_8, a, a);
}

/* Swaps the byte order in place, and leaves alone what follows the last element. */
INLINE void swap_in_scratch(int size, char *elements, int64_t bytes) {
    for (; bytes >= VECTOR_BYTES; bytes -= VECTOR_BYTES, elements += VECTOR_BYTES)
        store_whole(elements, swapped(size, load_whole(elements)));
    if (bytes) store_first(elements, swapped(size, load_whole(elements)), (int)bytes);
}

/* Copies each row from its element `first` on. For short rows the inner loop goes down the rows
 * instead, over as many as stay in the cache. */
INLINE void move_singly(bool packs, int size, char *scratch, fn_strided_rows s, int64_t first) {
    enum { SHORT_RUN = 8, RUNS_AT_A_TIME = 128 };
    const int64_t bytes = s.length * size;
    if (s.length - first >= SHORT_RUN) {
        for (int64_t run = 0; run < s.runs; run++)
            UNROLL for (int64_t i = first; i < s.length; i++)
                move_element(packs, size, scratch + run * bytes + i * size,
                             s.data + run * s.stride + i * s.step);
        return;
    }
    for (int64_t start = 0; start < s.runs; start += RUNS_AT_A_TIME) {
        const int64_t end = at_most(start + RUNS_AT_A_TIME, s.runs);
        for (int64_t i = first; i < s.length; i++)
            UNROLL for (int64_t run = start; run < end; run++)
                move_element(packs, size, scratch + run * bytes + i * size,
                             s.data + run * s.stride + i * s.step);
    }
}

INLINE void move_listed(int size, bool packs, char *scratch, fn_strided_rows s) {
    const int64_t least = shortest_side(size);
    if (size > 1 && packs && s.stride == size && !s.swapped && s.runs >= least &&
        s.length >= least) {
        transpose_by_squares(size, (strided_matrix){.data = scratch, s.pitch * size, s.runs},
                             (strided_matrix){.data = s.data, 0, s.length, s.positions});
        return;
    }
    /* Cache lines a multiple of 1 KiB apart evict each other. So rows that share them are read
     * together. */
    if (packs && !s.swapped && s.runs >= 4 && s.stride > 0 && s.stride < 64 &&
        s.positions[s.length > 1] % 1024 == 0) {
        for (int64_t i = 0; i < s.length; i++)
            UNROLL for (int64_t run = 0; run < s.runs; run++)
                move_element(true, size, scratch + (run * s.pitch + i) * size,
                             s.data + s.positions[i] + run * s.stride);
        return;
    }
    for (int64_t run = 0; run < s.runs; run++, s.data += s.stride, scratch += s.pitch * size) {
        if (s.swapped && !packs) swap_in_scratch(size, scratch, s.length * size);
        UNROLL for (int64_t i = 0; i < s.length; i++)
            move_element(packs, size, scratch + i * size, s.data + s.positions[i]);
        if (s.swapped && packs) swap_in_scratch(size, scratch, s.length * size);
    }
}

/* Rows that lie side by side, as those of a transposed array do, are the columns of a dense matrix.
 * Returns false for any others, and for so few that single moves are as fast. */
static bool copy_transposed(bool packs, char *scratch, const fn_strided_rows *s) {
    const int64_t least = s->size == 1 ? 16 : shortest_side(s->size);
    if (s->stride != s->size || s->runs < least) return false;
    /* The transposer is faster along short rows than across them, so the two sides swap roles. */
    if (s->size == 4 && s->length > 1 && s->length < 16) {
        transpose(&(fn_transposition){.to_columns = !packs,
                                      .size = s->size,
                                      .rows = scratch,
                                      .count = s->runs,
                                      .stride = s->length * s->size,
                                      .length = s->length,
                                      .run = s->length,
                                      .columns = s->data,
                                      .pitch = s->step});
        return true;
    }
    if (s->length < least) return false;
    transpose(&(fn_transposition){.to_columns = packs,
                                  .size = s->size,
                                  .rows = s->data,
                                  .count = s->length,
                                  .stride = s->step,
                                  .length = s->runs,
                                  .run = s->runs,
                                  .columns = scratch,
                                  .pitch = s->length * s->size,
                                  .may_spill = true,
                                  .prefetches = s->step == s->runs * s->size});
    return true;
}

/* ---- Packing: a store may spill into what is written next ------------------------------------ */

typedef enum { ADJACENT, SWAPPED, SAME, BACKWARDS, EVERY_OTHER } spacing;

INLINE raw vector_of_run(spacing how, int size, const char *run, int64_t at) {
    switch (how) {
    case ADJACENT: return load_whole(run + at);
    case SWAPPED: return swapped(size, load_whole(run + at));
    case SAME: return repeated(size, run);
    case BACKWARDS: return reversed(size, load_whole(run - at + size - VECTOR_BYTES));
    default:
        return every_other(size, load_whole(run + 2 * at), load_whole(run + 2 * at + VECTOR_BYTES));
    }
}

/* Returns how many elements of each row it has packed. */
INLINE int64_t pack_vectors(spacing how, int size, char *to, fn_strided_rows s) {
    const int64_t bytes = s.length * size;
    /* Nothing beyond a run's last element may be read. */
    const int64_t whole = how == SAME ? bytes : (bytes - (how == EVERY_OTHER)) & -VECTOR_BYTES;
    const int64_t onward = s.runs > 1 ? s.stride : s.step;
    const int64_t far =
        bytes < FN_FAR_PREFETCH_BYTES || s.runs == 1 ? FN_FAR_PREFETCH_BYTES : bytes;
    const int64_t ahead = onward < 0 ? -far : far;
    const bool has_rest = (how == ADJACENT || how == SWAPPED) && whole < bytes;
    for (const char *run = s.data; s.runs--; run += s.stride, to += bytes) {
        for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
            const address later = (address)run + (how == EVERY_OTHER ? 2 * at : at) + ahead;
            if (how != SAME) prefetch_l2(how == BACKWARDS ? later - 2 * at : later);
            if (how == EVERY_OTHER && VECTOR_BYTES == 64) prefetch_l2(later + 64);
            store_whole(to + at, vector_of_run(how, size, run, at));
        }
        if (!has_rest) continue;
        const raw rest = load_first(run + whole, (int)(bytes - whole));
        store_whole(to + whole, how == SWAPPED ? swapped(size, rest) : rest);
    }
    return has_rest ? s.length : whole / size;
}

INLINE void pack_elements(int size, char *to, fn_strided_rows s) {
    if (s.step == size && s.swapped) {
        pack_vectors(SWAPPED, size, to, s);
        return;
    }
    const int64_t done = s.step == 0          ? pack_vectors(SAME, size, to, s)
                         : s.step == -size    ? pack_vectors(BACKWARDS, size, to, s)
                         : s.step == 2 * size ? pack_vectors(EVERY_OTHER, size, to, s)
                                              : 0;
    if (done < s.length && !copy_transposed(true, to, &s)) move_singly(true, size, to, s, done);
    if (s.swapped) swap_in_scratch(size, to, s.runs * s.length * size);
}

static void pack(char *to, const fn_strided_rows *s) {
    FN_ASSERT(s->length > 0 && s->runs > 0);
    fn_strided_rows bytes = *s;
    bytes.length *= s->size;
    if (s->positions)
        WITH_CONSTANT_SIZE(s->size, move_listed, true, to, *s);
    else if (s->step == s->size && !s->swapped)
        pack_vectors(ADJACENT, 1, to, bytes);
    else
        WITH_CONSTANT_SIZE(s->size, pack_elements, to, *s);
}

/* ---- Unpacking ------------------------------------------------------------------------------- */

INLINE void unpack_elements(int size, char *from, fn_strided_rows s) {
    const int64_t bytes = s.length * size;
    const int64_t whole = s.step == -size ? bytes & -VECTOR_BYTES : 0;
    if (s.swapped) swap_in_scratch(size, from, s.runs * bytes);
    if (s.step == size && bytes >= 16) {
        for (int64_t run = 0; run < s.runs; run++)
            memcpy(s.data + run * s.stride, from + run * bytes, bytes);
        return;
    }
    for (int64_t run = 0; whole && run < s.runs; run++)
        for (int64_t at = 0; at < whole; at += VECTOR_BYTES)
            store_whole(s.data + run * s.stride - at + size - VECTOR_BYTES,
                        reversed(size, load_whole(from + run * bytes + at)));
    if (!copy_transposed(false, from, &s)) move_singly(false, size, from, s, whole / size);
}

static void unpack(const fn_strided_rows *s, char *from) {
    FN_ASSERT(s->length > 0 && s->runs > 0);
    if (s->positions)
        WITH_CONSTANT_SIZE(s->size, move_listed, false, from, *s);
    else
        WITH_CONSTANT_SIZE(s->size, unpack_elements, from, *s);
}

/* ---- Bools ----------------------------------------------------------------------------------- */

#define HALF(i) ((i) / 2)
/* Widens bools into a vector with a mask for each element. */
INLINE raw mask_of_bools(int size, const char *bools) {
    const raw bytes = load_whole(bools);
    if (size == 1) return (raw)((u8v)bytes != 0);
    if (size == 2) {
        uint8_t __attribute__((vector_size(VECTOR_BYTES / 2))) half;
        memcpy(&half, bools, sizeof half);
        return (raw)(__builtin_convertvector(half, u16v) != 0);
    }
    const i32v words = widen_u8(bytes) != 0;
    return size == 4 ? (raw)words : SHUFFLE_AS(u32v, 4, HALF, words, words);
}

INLINE void zero_unselected_elements(int size, char *elements, const char *bools, int64_t count) {
    for (int64_t i = 0; i < count; i += VECTOR_BYTES / size)
        store_whole(elements + i * size,
                    load_whole(elements + i * size) & mask_of_bools(size, bools + i));
}

static void zero_unselected(char *elements, int64_t size, const char *bools, int64_t count) {
    WITH_CONSTANT_SIZE(size, zero_unselected_elements, elements, bools, count);
}

static int64_t count_leading(const char *bools, int64_t count, bool value) {
    if (value) {
        const char *end = memchr(bools, 0, count);
        return end ? end - bools : count;
    }
    int64_t i = 0;
    while (i + VECTOR_BYTES <= count && !any_bit(load_whole(bools + i))) i += VECTOR_BYTES;
    if (i < count && count - i < VECTOR_BYTES) {
        const raw last =
            i ? load_whole(bools + count - VECTOR_BYTES) : load_first(bools, (int)count);
        if (!any_bit(last)) return count;
    }
    while (i < count && !bools[i]) i++;
    return i;
}

const fn_copy_kernels KERNEL(copies) = {pack, unpack, transpose, zero_unselected, count_leading};

#endif
