/* Vector types of VECTOR_BYTES bytes. Arithmetic, comparisons and shifts come from the compiler's
 * vector extensions. The header of each instruction set adds what those cannot express:
 *
 *   - fma, min, max, sqrt: min and max give their second argument where either is NaN.
 *     HAS_TRUE_FMA says whether fma rounds only once.
 *   - any_bit: whether any bit is set, such as by a comparison that held in some lane.
 *   - less, at_most: compare, and give a bit for each lane. NaN gives 0.
 *   - not_outside: the same for the lanes that are neither below `low` nor above `high`, as NaN is.
 *   - store_selected: stores the lanes whose bit is set side by side, and may write a whole vector.
 *   - count_bits: how many lanes have their bit set.
 *   - load_first, store_first: touch only the first `bytes` bytes. A load zeroes the rest.
 *   - load_half, store_half: move the low half of a register.
 *   - stream, stream_word: aligned non-temporal stores. stream_fence must follow them.
 *   - from_f16, to_f16, from_bf16, to_bf16: convert a half type in the low half of a register.
 *   - widen_u8: zero-extends the low bytes to 32 bits.
 *   - widen_low, widen_high, to_f32: convert between half a vector of float32 and one of float64.
 *   - to_i8: rounds floats of at most 127 to even, into the low bytes. It saturates at -128.
 *   - load_pieces: loads each 128 bits of a vector from its own address, `distance` bytes apart.
 *   - shuffle_bytes: shuffles within each 128 bits. An index with its top bit set gives 0.
 *   - EVENS_*, ODDS_*: shuffle indices for the even or odd lanes of two vectors, per 128 bits.
 *
 * These are optional:
 *
 *   - load_f16, store_f16, load_widened: a move with its conversion, which GCC compiles to one
 * instruction.
 *   - four_to_i8: to_i8 of four vectors into one.
 *   - load_words_first: a faster load_first, for a number of 32-bit words.
 *   - two_to_bf16: converts two vectors into one, where that is cheaper.
 *   - FEW_LOOPS: leaves out the loops for half types, and the pixel kernel. Such a target needs no
 *     load_pieces or shuffle_bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

typedef float f32v __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64v __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32v __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t i64v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t u8v __attribute__((vector_size(VECTOR_BYTES)));
typedef u64v raw; /* bytes of no particular type */

/* INDICES_n(index, 0) lists index(0), index(1) and so on, once for each n-byte element of a vector.
 * It builds the indices of a shuffle. */
#define TIMES_2(index, i) index(i), index(i + 1)
#define TIMES_4(index, i) TIMES_2(index, i), TIMES_2(index, i + 2)
#define TIMES_8(index, i) TIMES_4(index, i), TIMES_4(index, i + 4)
#define TIMES_16(index, i) TIMES_8(index, i), TIMES_8(index, i + 8)
#define TIMES_32(index, i) TIMES_16(index, i), TIMES_16(index, i + 16)
#define TIMES_64(index, i) TIMES_32(index, i), TIMES_32(index, i + 32)
#if VECTOR_BYTES == 64
#define BY_WIDTH(of_16, of_32, of_64) of_64
#elif VECTOR_BYTES == 32
#define BY_WIDTH(of_16, of_32, of_64) of_32
#else
#define BY_WIDTH(of_16, of_32, of_64) of_16
#endif
#define INDICES_1 BY_WIDTH(TIMES_16, TIMES_32, TIMES_64)
#define INDICES_2 BY_WIDTH(TIMES_8, TIMES_16, TIMES_32)
#define INDICES_4 BY_WIDTH(TIMES_4, TIMES_8, TIMES_16)
#define INDICES_8 BY_WIDTH(TIMES_2, TIMES_4, TIMES_8)

#ifdef __clang__
#define SHUFFLE(index_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(index_type, a, b, ...) __builtin_shuffle(a, b, (index_type){__VA_ARGS__})
#endif
