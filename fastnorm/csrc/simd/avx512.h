/* AVX-512 F, BW, DQ and VL. types.h lists what each function does. */
#pragma once

#define VECTOR_BYTES 64
#include "types.h"

#define EVENS_32 0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30
#define ODDS_32 1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31
#define EVENS_64 0, 8, 2, 10, 4, 12, 6, 14
#define ODDS_64 1, 9, 3, 11, 5, 13, 7, 15

#define HAS_TRUE_FMA true
INLINE f32v fma_32(f32v a, f32v b, f32v c) { return _mm512_fmadd_ps(a, b, c); }
INLINE f64v fma_64(f64v a, f64v b, f64v c) { return _mm512_fmadd_pd(a, b, c); }
INLINE f32v min_32(f32v a, f32v b) { return _mm512_min_ps(a, b); }
INLINE f64v min_64(f64v a, f64v b) { return _mm512_min_pd(a, b); }
INLINE f32v max_32(f32v a, f32v b) { return _mm512_max_ps(a, b); }
INLINE f64v max_64(f64v a, f64v b) { return _mm512_max_pd(a, b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE f32v sqrt_32(f32v a) { return _mm512_sqrt_ps(a); }
INLINE f64v sqrt_64(f64v a) { return _mm512_sqrt_pd(a); }
INLINE bool any_bit(raw a) { return _mm512_test_epi32_mask((__m512i)a, (__m512i)a) != 0; }

INLINE unsigned less_32(f32v a, f32v b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
INLINE unsigned less_64(f64v a, f64v b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
INLINE unsigned at_most_32(f32v a, f32v b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
INLINE unsigned at_most_64(f64v a, f64v b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
INLINE unsigned not_outside_32(f32v a, f32v low, f32v high) {
    return _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(a, low, _CMP_NLT_UQ), high, a, _CMP_NLT_UQ);
}
INLINE unsigned not_outside_64(f64v a, f64v low, f64v high) {
    return _mm512_mask_cmp_pd_mask(_mm512_cmp_pd_mask(a, low, _CMP_NLT_UQ), high, a, _CMP_NLT_UQ);
}
/* The empty asm keeps GCC from counting in 16 bits, which waits for the register's old value. */
INLINE int count_bits(unsigned lanes) {
    __asm__("" : "+r"(lanes));
    return __builtin_popcount(lanes);
}
/* Compressing straight to memory is very slow on Zen 4. */
INLINE void store_selected_32(float *to, f32v a, unsigned lanes) {
    _mm512_storeu_ps(to, _mm512_mask_compress_ps(a, (uint16_t)lanes, a));
}
INLINE void store_selected_64(double *to, f64v a, unsigned lanes) {
    _mm512_storeu_pd(to, _mm512_mask_compress_pd(a, (uint8_t)lanes, a));
}

INLINE uint64_t first_bits(int count) { return ~(uint64_t)0 >> (64 - count); }
INLINE raw load_first(const char *from, int bytes) {
    return (raw)_mm512_maskz_loadu_epi8(first_bits(bytes), from);
}
INLINE void store_first(char *to, raw a, int bytes) {
    _mm512_mask_storeu_epi8(to, first_bits(bytes), (__m512i)a);
}

INLINE __m256i low_half(raw a) { return _mm512_castsi512_si256((__m512i)a); }
INLINE raw as_low_half(__m256i a) { return (raw)_mm512_castsi256_si512(a); }
INLINE raw load_half(const char *from) {
    return as_low_half(_mm256_loadu_si256((const __m256i *)from));
}
INLINE void store_half(char *to, raw a) { _mm256_storeu_si256((__m256i *)to, low_half(a)); }
INLINE void stream(char *to, raw a) { _mm512_stream_si512((__m512i *)to, (__m512i)a); }
INLINE void stream_word(char *to, int32_t a) { _mm_stream_si32((int *)to, a); }
INLINE void stream_fence(void) { _mm_sfence(); }

INLINE f32v from_f16(raw a) { return _mm512_cvtph_ps(low_half(a)); }
INLINE raw to_f16(f32v a) { return as_low_half(_mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)); }
#define HAS_F16_MOVES
INLINE f32v load_f16(const char *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}
INLINE void store_f16(char *to, f32v a) {
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}
INLINE f32v from_bf16(raw a) {
    const u32v to_high_words = (u32v){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
    return (f32v)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)to_high_words, (__m512i)a);
}
/* Rounds to nearest even. A NaN is truncated instead, since a carry could turn it into a number. */
INLINE raw to_bf16(f32v a) {
    const u32v high_words = (u32v){0, 1, 2, 3, 4, 5, 6, 7} * 0x40004 + 0x30001;
    const __m512i bits = (__m512i)a;
    const __m512i carry =
        _mm512_mask_blend_epi32(_mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000)),
                                _mm512_set1_epi32(0x7fff), _mm512_set1_epi32(0x8000));
    const __m512i rounded =
        _mm512_mask_add_epi32(bits, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), bits, carry);
    return (raw)_mm512_permutexvar_epi16((__m512i)high_words, rounded);
}
/* With AVX512-BF16, one instruction converts both vectors. It flushes subnormals to zero, so if any
 * result has a zero exponent, the inputs are checked for them. The instruction is inline assembly,
 * so that it needs no separate compilation target. */
#define HAS_TWO_TO_BF16
INLINE raw two_to_bf16(f32v a, f32v b) {
#ifndef FN_EMULATED
    enum { SUBNORMAL = 0x20 };
    if (__builtin_expect(__builtin_cpu_supports("avx512bf16") != 0, true)) {
        __m512i both;
        __asm__ volatile("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both) : "v"(b), "v"(a));
        if (__builtin_expect(!_mm512_testn_epi16_mask(both, _mm512_set1_epi16(0x7f80)), true) ||
            !(_mm512_fpclass_ps_mask(a, SUBNORMAL) | _mm512_fpclass_ps_mask(b, SUBNORMAL)))
            return (raw)both;
    }
#endif
    return (raw)_mm512_inserti64x4((__m512i)to_bf16(a), low_half(to_bf16(b)), 1);
}
INLINE u32v widen_u8(raw a) {
    return (u32v)_mm512_cvtepu8_epi32(_mm512_castsi512_si128((__m512i)a));
}
INLINE raw to_i8(f32v a) {
    return (raw)_mm512_castsi128_si512(_mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(a)));
}
INLINE raw load_pieces(const char *from, int64_t distance) {
    __m512i a = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)from));
    a = _mm512_inserti32x4(a, _mm_loadu_si128((const __m128i *)(from + distance)), 1);
    a = _mm512_inserti32x4(a, _mm_loadu_si128((const __m128i *)(from + 2 * distance)), 2);
    return (raw)_mm512_inserti32x4(a, _mm_loadu_si128((const __m128i *)(from + 3 * distance)), 3);
}
INLINE raw shuffle_bytes(raw a, raw indices) {
    return (raw)_mm512_shuffle_epi8((__m512i)a, (__m512i)indices);
}
#define HAS_WIDENING_LOAD
INLINE f64v load_widened(const char *from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)from));
}
INLINE f64v widen_low(f32v a) { return _mm512_cvtps_pd(_mm512_castps512_ps256(a)); }
INLINE f64v widen_high(f32v a) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(a, 1)); }
INLINE f32v to_f32(f64v a) { return _mm512_zextps256_ps512(_mm512_cvtpd_ps(a)); }
