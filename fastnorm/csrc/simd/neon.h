/* AArch64 Advanced SIMD. types.h lists what each function does. */
#pragma once

#include <arm_neon.h>

#include "bytes16.h"

#define HAS_TRUE_FMA true
INLINE f32v fma_32(f32v a, f32v b, f32v c) { return vfmaq_f32(c, a, b); }
INLINE f64v fma_64(f64v a, f64v b, f64v c) { return vfmaq_f64(c, a, b); }
INLINE f32v sqrt_32(f32v a) { return vsqrtq_f32(a); }
INLINE f64v sqrt_64(f64v a) { return vsqrtq_f64(a); }

INLINE uint16x4_t low_half(raw a) { return vget_low_u16((uint16x8_t)a); }
INLINE raw as_low_half(uint16x4_t a) { return (raw)vcombine_u16(a, vdup_n_u16(0)); }

INLINE f32v from_f16(raw a) { return vcvt_f32_f16(vreinterpret_f16_u16(low_half(a))); }
INLINE raw to_f16(f32v a) { return as_low_half(vreinterpret_u16_f16(vcvt_f16_f32(a))); }
INLINE u32v widen_u16(raw a) { return vmovl_u16(low_half(a)); }
INLINE raw pack_u16(u32v a) { return as_low_half(vmovn_u32(a)); }
INLINE u32v widen_u8(raw a) { return widen_u16((raw)vmovl_u8(vget_low_u8((uint8x16_t)a))); }
INLINE raw to_i8(f32v a) {
    const int16x4_t words = vqmovn_s32(vcvtnq_s32_f32(a));
    return as_low_half(vreinterpret_u16_s8(vqmovn_s16(vcombine_s16(words, words))));
}
INLINE raw load_pieces(const char *from, int64_t distance) {
    (void)distance;
    return load_pair(from, 16);
}
INLINE raw shuffle_bytes(raw a, raw indices) {
    return (raw)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)indices);
}
INLINE f64v widen_low(f32v a) { return vcvt_f64_f32(vget_low_f32(a)); }
INLINE f64v widen_high(f32v a) { return vcvt_high_f64_f32(a); }
INLINE f32v to_f32(f64v a) { return vcombine_f32(vcvt_f32_f64(a), vdup_n_f32(0)); }

#include "bfloat16.h"
