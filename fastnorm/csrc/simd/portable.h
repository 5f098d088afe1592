/* Any little-endian processor, by the compiler's vector extensions alone: SSE2 on x86-64.
 * types.h lists what each function does. */
#pragma once

#include <math.h>

#include "bytes16.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fastnorm needs a little-endian target");

/* This target is bound by arithmetic and conversions, so more specialized loops would gain
 * little. */
#define FEW_LOOPS

/* These round twice, unlike a true FMA. The error bounds allow for that. */
#define HAS_TRUE_FMA false
INLINE f32v fma_32(f32v a, f32v b, f32v c) { return a * b + c; }
INLINE f64v fma_64(f64v a, f64v b, f64v c) { return a * b + c; }
INLINE f32v sqrt_32(f32v a) { return (f32v){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }
INLINE f64v sqrt_64(f64v a) { return (f64v){sqrt(a[0]), sqrt(a[1])}; }

INLINE u32v widen_u16(raw a) {
    return (u32v)SHUFFLE(u16v, (u16v)a, (u16v){0}, 0, 8, 1, 9, 2, 10, 3, 11);
}
INLINE raw pack_u16(u32v a) {
    return (raw)SHUFFLE(u16v, (u16v)a, (u16v)a, 0, 2, 4, 6, 8, 10, 12, 14);
}
INLINE u32v widen_u8(raw a) {
    return widen_u16((raw)SHUFFLE(u8v, (u8v)a, (u8v){0}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21,
                                  6, 22, 7, 23));
}
INLINE raw to_i8(f32v a) {
    /* Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. */
    const u32v bytes = (u32v)(max_32(a, -128 - (f32v){0}) + 0x1.8p23f) & 0xff;
    return (raw){bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24, 0};
}
INLINE f64v widen_low(f32v a) { return (f64v){a[0], a[1]}; }
INLINE f64v widen_high(f32v a) { return (f64v){a[2], a[3]}; }
/* Without `volatile`, GCC 12's vectorizer drops the rounding where the result is widened again. */
INLINE f32v to_f32(f64v a) {
    const volatile f32v rounded = {(float)a[0], (float)a[1], 0, 0};
    return rounded;
}

enum { F16_REBIAS = (127 - 15) << 23 };

INLINE f32v from_f16(raw a) {
    const u32v half = widen_u16(a);
    const i32v magnitude = (i32v)(half & 0x7fff);
    const i32v normal = (magnitude << 13) + F16_REBIAS + ((magnitude >= 0x7c00) & F16_REBIAS);
    const f32v subnormal = __builtin_convertvector(magnitude, f32v) * 0x1p-24f;
    const raw size = where((raw)(magnitude < 0x400), (raw)subnormal, (raw)normal);
    return (f32v)((u32v)size | (half & 0x8000) << 16);
}

INLINE raw to_f16(f32v a) {
    const u32v bits = (u32v)a & 0x7fffffff;
    const f32v size = (f32v)bits;
    /* Floats from 0.5 to 1 are 2^-24 apart, like subnormal halves, so adding 0.5 rounds to one. */
    const u32v subnormal = (u32v)(size + 0.5f) - 0x3f000000;
    const u32v normal = (bits - F16_REBIAS + 0xfff + (bits >> 13 & 1)) >> 13;
    const u32v beyond = 0x7c00 | ((u32v)(size != size) & 0x200);
    raw half = where((raw)(size < 0x1p-14f), (raw)subnormal, (raw)normal);
    half = where((raw)(size < 0x1p16f), half, (raw)beyond);
    return pack_u16((u32v)half | ((u32v)a >> 16 & 0x8000));
}

#include "bfloat16.h"
