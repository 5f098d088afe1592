/* Loads and stores that convert between each element type and `vec`, and helpers for addressing and
 * prefetching. This is the only place where element types differ. A `count` argument is the number
 * of lanes to move: LANES, or fewer at the end of a row. */
#pragma once

#include "vector.h"

/* X-macros that call define(suffix, type, ...) for each of a list of types. FOR_REAL lists only
 * `real`. FOR_FLOATS adds the half types where they have loops of their own. The driver converts
 * any other type in scratch. */
#if REAL_BITS == 32
#define FOR_REAL(define, ...) define(f32, FASTNORM_F32, __VA_ARGS__)
#else
#define FOR_REAL(define, ...) define(f64, FASTNORM_F64, __VA_ARGS__)
#endif
#if REAL_BITS == 32 && !defined(FEW_LOOPS)
#define HAS_HALF_LOOPS true
#define FOR_FLOATS(define, ...)                                                                    \
    FOR_REAL(define, __VA_ARGS__)                                                                  \
    define(f16, FASTNORM_F16, __VA_ARGS__) define(bf16, FASTNORM_BF16, __VA_ARGS__)
#else
#define HAS_HALF_LOOPS false
#define FOR_FLOATS FOR_REAL
#endif

/* Whether FOR_FLOATS lists the type. */
INLINE bool is_native(int type) {
    return type == REAL_TYPE || (HAS_HALF_LOOPS && (type == FASTNORM_F16 || type == FASTNORM_BF16));
}

INLINE raw load_whole(const char *from) {
    raw a;
    memcpy(&a, from, sizeof a);
    return a;
}
INLINE void store_whole(char *to, raw a) { memcpy(to, &a, sizeof a); }

/* These two move `count` elements of `size` bytes, and touch no memory beyond them. */
INLINE raw load_bytes(const char *from, int size, int count) {
    if (count == LANES && size * LANES == VECTOR_BYTES) return load_whole(from);
    if (count == LANES && size * LANES == VECTOR_BYTES / 2) return load_half(from);

#ifdef HAS_WORD_LOADS
    if (size >= 4) return load_words_first(from, size / 4 * count);
#endif
    return load_first(from, size * count);
}

INLINE void store_bytes(char *to, raw a, int size, int count) {
    if (count == LANES && size * LANES == VECTOR_BYTES)
        vstore((real *)to, (vec)a);
    else if (count == LANES && size * LANES == VECTOR_BYTES / 2)
        store_half(to, a);
    else
        store_first(to, a, size * count);
}

#if REAL_BITS == 32
INLINE vec from_single(f32v a) { return a; }
INLINE f32v to_single(vec a) { return a; }
INLINE f32v toward_half(vec a) { return a; }
#else
INLINE vec from_single(f32v a) { return widen_low(a); }
INLINE f32v to_single(vec a) { return to_f32(a); }
/* Rounds to odd, so that the second rounding, to a half type, gives what a single one would. */
INLINE f32v toward_half(vec a) {
    const uint64_t dropped = (1 << 29) - 1;
    return to_f32((vec)(((bits)a | (((bits)a & dropped) + dropped)) & ~dropped));
}
#endif

INLINE vec load_float(fastnorm_type type, const char *from, int count) {
#if defined(HAS_F16_MOVES) && REAL_BITS == 32
    if (type == FASTNORM_F16 && count == LANES) return load_f16(from);
#endif
#if defined(HAS_WIDENING_LOAD) && REAL_BITS == 64
    if (type == FASTNORM_F32 && count == LANES) return load_widened(from);
#endif
    if (type == FASTNORM_F16) return from_single(from_f16(load_bytes(from, 2, count)));
    if (type == FASTNORM_BF16) return from_single(from_bf16(load_bytes(from, 2, count)));
    if (type == FASTNORM_F32) return from_single((f32v)load_bytes(from, 4, count));
    return (vec)load_bytes(from, 8, count);
}

/* The bytes of a vector in a float type, from the lowest on. */
INLINE raw to_type(fastnorm_type type, vec a) {
    if (type == FASTNORM_F16) return to_f16(toward_half(a));
    if (type == FASTNORM_BF16) return to_bf16(toward_half(a));
    return type == FASTNORM_F32 ? (raw)to_single(a) : (raw)a;
}

INLINE void store_float(fastnorm_type type, char *to, vec a, int count) {
#if defined(HAS_F16_MOVES) && REAL_BITS == 32
    if (type == FASTNORM_F16 && count == LANES) {
        store_f16(to, a);
        return;
    }
#endif
    store_bytes(to, to_type(type, a), (int)fn_type_size(type), count);
}

#define LOW_HALVES(i) ((i) + ((i) >= VECTOR_BYTES / 16) * (VECTOR_BYTES / 16))

/* Converts two vectors of float32 into one of a half type. Some instruction sets make bfloat16
 * faster that way. */
INLINE raw two_to_half(fastnorm_type type, const vec *two) {
#if defined(HAS_TWO_TO_BF16) && REAL_BITS == 32
    if (type == FASTNORM_BF16) return two_to_bf16(two[0], two[1]);
#endif
    return SHUFFLE(raw, to_type(type, two[0]), to_type(type, two[1]), INDICES_8(LOW_HALVES, 0));
}

INLINE void store_two_floats(fastnorm_type type, char *to, const vec *two) {
    if (type == FASTNORM_BF16 && REAL_BITS == 32) {
        vstore((real *)to, (vec)two_to_half(type, two));
        return;
    }
    store_float(type, to, two[0], LANES);
    store_float(type, to + LANES * fn_type_size(type), two[1], LANES);
}

/* Non-temporal stores of a multiple of four bytes. The processor combines them with their
 * neighbours into whole cache lines, which an ordinary store would have to fetch first. */
INLINE void stream_first(char *to, raw a, int bytes) {
    int32_t words[VECTOR_BYTES / 4];
    memcpy(words, &a, sizeof a);
    for (int i = 0; i < bytes / 4; i++) stream_word(to + 4 * i, words[i]);
}

/* Calls `loop` with the type as a compile-time constant, so that each type gets its own copy of it.
 * The value is 0, with no call, for a type that load_float does not take. */
#define WITH_CONSTANT_TYPE(loop, type, ...)                                                        \
    ((type) == REAL_TYPE       ? loop(REAL_TYPE, __VA_ARGS__)                                      \
     : (type) == FASTNORM_F32  ? loop(FASTNORM_F32, __VA_ARGS__)                                   \
     : (type) == FASTNORM_F16  ? loop(FASTNORM_F16, __VA_ARGS__)                                   \
     : (type) == FASTNORM_BF16 ? loop(FASTNORM_BF16, __VA_ARGS__)                                  \
                               : 0)

/* The same for the size of an element. */
#define WITH_CONSTANT_SIZE(size, loop, ...)                                                        \
    ((size) == 1   ? loop(1, __VA_ARGS__)                                                          \
     : (size) == 2 ? loop(2, __VA_ARGS__)                                                          \
     : (size) == 4 ? loop(4, __VA_ARGS__)                                                          \
                   : loop(8, __VA_ARGS__))

#define RETURN_CONVERTED(element)                                                                  \
    do {                                                                                           \
        element __attribute__((vector_size(LANES * sizeof(element)))) lanes = {0};                 \
        if (count == LANES)                                                                        \
            memcpy(&lanes, from, sizeof lanes);                                                    \
        else                                                                                       \
            memcpy(&lanes, from, count * sizeof(element));                                         \
        return __builtin_convertvector(lanes, vec);                                                \
    } while (0)

/* Integers of one or two bytes are exact in float32. */
INLINE vec from_small(i32v a) { return from_single(__builtin_convertvector(a, f32v)); }

/* Loads any type. 16-bit integers borrow from_bf16, which moves 16 bits to the top of each lane. */
INLINE vec load_number(fastnorm_type type, const char *from, int count) {
    switch (type) {
    case FASTNORM_U8: return from_small((i32v)widen_u8(load_bytes(from, 1, count)));
    case FASTNORM_I8: return from_small((i32v)(widen_u8(load_bytes(from, 1, count)) << 24) >> 24);
    case FASTNORM_BOOL:
        return vmin(from_small((i32v)widen_u8(load_bytes(from, 1, count))), splat(1));
    case FASTNORM_U16: return from_small((i32v)((u32v)from_bf16(load_bytes(from, 2, count)) >> 16));
    case FASTNORM_I16: return from_small((i32v)from_bf16(load_bytes(from, 2, count)) >> 16);
    case FASTNORM_U32: RETURN_CONVERTED(uint32_t);
    case FASTNORM_I32: RETURN_CONVERTED(int32_t);
    case FASTNORM_U64: RETURN_CONVERTED(uint64_t);
    case FASTNORM_I64: RETURN_CONVERTED(int64_t);
    case FASTNORM_F64:
        if (REAL_BITS == 32) RETURN_CONVERTED(double); /* fall through */
    default: return load_float(type, from, count);
    }
}

/* This and store_any are out of line, for a type that is known only at run time. */
NOINLINE vec load_any(fastnorm_type type, const char *from, int count) {
    return load_number(type, from, count);
}

/* Stores uint8 or uint16. It saturates, rounds to even by adding a power of two, and gives 0 for
 * NaN. A 16-bit integer borrows to_bf16, which keeps the top of a lane whose rest is 0. */
INLINE void store_unsigned(fastnorm_type type, char *to, vec a, int count) {
    const real rounder = BY_PRECISION(0x1p23, 0x1p52);
    const vec within = vmin(vmax(a, splat(0)), splat(type == FASTNORM_U8 ? 255 : 65535));
    const f32v whole = to_single((within + rounder) - rounder);
    if (type == FASTNORM_U8)
        store_bytes(to, (raw)((u8v)to_i8(whole - 128) ^ 128), 1, count);
    else
        store_bytes(to, to_bf16((f32v)((u32v)(whole + 0x1p23f) << 16)), 2, count);
}

/* The float32 kernels never store float64. */
NOINLINE void store_any(fastnorm_type type, char *to, vec a, int count) {
    if (fn_is_unsigned_result(type))
        store_unsigned(type, to, a, count);
    else
        store_float(type == FASTNORM_F64 ? REAL_TYPE : type, to, a, count);
}

/* An address that steps through an array. Unlike a pointer, an integer may pass the array's end or
 * start from NULL without undefined behaviour. */
typedef uintptr_t address;

INLINE address address_in(fastnorm_type type, const fn_matrix *m, int64_t row, int64_t column) {
    return (address)m->data + row * m->stride + column * fn_type_size(type);
}

/* The empty asm hides the sum from the optimizer, so that a loop keeps one register for each array
 * and reaches its vectors by constant offsets. Otherwise GCC derives more addresses than there are
 * registers. */
INLINE address add_bytes(address at, int64_t bytes) {
    at += bytes;
    __asm__("" : "+r"(at));
    return at;
}

/* The vector `offset` elements after `at`, with zeros beyond `count` elements. */
INLINE vec load_at(fastnorm_type type, address at, int64_t offset, int count) {
    return load_float(type, (const char *)at + offset * fn_type_size(type), count);
}

#define EACH_CACHE_LINE(bytes, i) _Pragma("GCC unroll 16") for (int i = 0; i < (bytes); i += 64)

/* Prefetches into the L2 cache, which can have many more misses outstanding than L1. */
INLINE void prefetch_l2(address at) { __builtin_prefetch((const char *)at, 0, 2); }
/* Prefetches into the L1 cache, for data that is used within a few hundred cycles. */
INLINE void prefetch_l1(address at) { __builtin_prefetch((const char *)at); }

/* Keeps GCC from loading a vector from memory again for each use. */
#if defined(__AVX__) && !defined(FN_EMULATED)
#define KEEP_IN_REGISTER(a) __asm__("" : "+v"(a))
#else
#define KEEP_IN_REGISTER(a) ((void)0)
#endif
