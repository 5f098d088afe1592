/* The types and helpers that let each kernel be written once. A kernel is compiled for every
 * instruction set, and for REAL_BITS of 32 and 64. `real` is then float or double, `vec` is one
 * register of LANES reals, and `mask` is the result of comparing two of those. */
#pragma once

#include <float.h>
#include <math.h>

#include "table.h"

#define NOINLINE static __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 8")
#define EACH_OF(count, i) UNROLL for (int i = 0; i < (count); i++)

/* Vectors in one iteration of an unrolled loop, which is enough to hide the loop's overhead. */
enum { UNROLLED = 4 };
#define EACH_UNROLLED(i) EACH_OF(UNROLLED, i)

/* Prefixes a kernel's name with that of its table, so that each target exports its own symbol.
 * targets/registry.h lists these kernels. */
#define KERNEL(name) PREFIXED(KERNEL_TABLE, name)
#define PREFIXED(table, name) PASTED(table, name)
#define PASTED(table, name) table##_##name

#if REAL_BITS == 32
typedef float real;
typedef int32_t integer;
typedef f32v vec;
typedef i32v mask;
typedef u32v bits;
#define BY_PRECISION(f32, f64) f32
#else
typedef double real;
typedef int64_t integer;
typedef f64v vec;
typedef i64v mask;
typedef u64v bits;
#define BY_PRECISION(f32, f64) f64
#endif

enum {
    LANES = VECTOR_BYTES / sizeof(real),
    REAL_TYPE = BY_PRECISION(FASTNORM_F32, FASTNORM_F64),
    MANTISSA_BITS = BY_PRECISION(23, 52),
    EXPONENT_BIAS = BY_PRECISION(127, 1023)
};

/* Broadcasts `a`. Subtracting 0 keeps the sign of -0, which adding 0 would not. */
INLINE vec splat(real a) { return a - (vec){0}; }
INLINE vec vfma(vec a, vec b, vec c) { return BY_PRECISION(fma_32, fma_64)(a, b, c); }
INLINE vec vsqrt(vec a) { return BY_PRECISION(sqrt_32, sqrt_64)(a); }
/* These two give `b` where either is NaN. */
INLINE vec vmin(vec a, vec b) { return BY_PRECISION(min_32, min_64)(a, b); }
INLINE vec vmax(vec a, vec b) { return BY_PRECISION(max_32, max_64)(a, b); }

INLINE vec zero_unless(mask when, vec a) { return (vec)(when & (mask)a); }
INLINE vec vselect(mask when, vec a, vec b) { return (vec)((when & (mask)a) | (~when & (mask)b)); }
INLINE bool any(mask when) { return any_bit((raw)when); }

INLINE vec vabs(vec a) { return zero_unless(~(mask)splat(-0.0), a); }
INLINE vec with_sign_of(vec sign, vec size) { return vselect((mask)splat(-0.0), sign, size); }
INLINE mask is_finite(vec a) { return vabs(a) < splat(INFINITY); }

/* In the `nonzero` lanes, raises a square that underflowed to the smallest subnormal number. A sum
 * of squares of 0 then proves that all values were 0. */
INLINE vec mark_nonzero(vec square, mask nonzero) { return vmax((vec)(nonzero & 1), square); }

/* A mask of the first `count` lanes. */
INLINE mask first_lanes(int64_t count) {
    static const integer numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    mask lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return count >= LANES ? ~(mask){0} : lanes < (integer)count;
}

INLINE int64_t at_most(int64_t value, int64_t limit) { return value < limit ? value : limit; }

/* An absent weight or bias is read from ONES or ZEROS, through a pointer that does not advance. So
 * one loop serves with and without it. The arrays cover the longest iteration. */
enum { ABSENT_ELEMENTS = 96 };
#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
static const _Alignas(64) real ONES[ABSENT_ELEMENTS] = {FOUR_TIMES(FOUR_TIMES(1, 1, 1, 1, 1, 1))};
/* Adding -0 changes nothing, where adding 0 would change the sign of a zero. */
static const _Alignas(64) real ZEROS[ABSENT_ELEMENTS] = {
    FOUR_TIMES(FOUR_TIMES(-0.0, -0.0, -0.0, -0.0, -0.0, -0.0))};

/* These two move a whole vector, so they are for scratch arrays, which are padded. */
INLINE vec vload(const real *from) {
    vec a;
    memcpy(&a, from, sizeof a);
    return a;
}
INLINE void vstore(real *to, vec a) { memcpy(to, &a, sizeof a); }
