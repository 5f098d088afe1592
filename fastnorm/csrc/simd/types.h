/* Vector types of VECTOR_BYTES bytes. Arithmetic, comparisons and shifts come from the compiler's
 * vector extensions; the header of each instruction set adds what those cannot say:
 *
 *   fma, min, max, sqrt     min and max give their second argument where either is NaN
 *   any_bit                 whether a comparison held in any lane
 *   load_first, store_first touch only the first `bytes` bytes; a load fills the rest with zeros
 *   load_half, store_half   the low half of a register
 *   stream, stream_fence    an aligned store that bypasses the cache
 *   from_f16, to_f16, from_bf16, to_bf16, widen_u8, widen_low, widen_high, to_f32
 *   load_f16, store_f16     optional: a move and its conversion, in the form that GCC joins
 *   two_to_bf16             optional: two vectors into one, where that is cheaper
 *   FEW_LOOPS               optional: no loops for half types, overlapping sweeps or one token
 *   EVENS_*, ODDS_*         shuffle indices: the even or odd lanes of two vectors, 16 bytes by 16
 */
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
typedef u64v raw; /* bytes of no particular type */

#ifdef __clang__
#define SHUFFLE(index_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(index_type, a, b, ...) __builtin_shuffle(a, b, (index_type){__VA_ARGS__})
#endif
