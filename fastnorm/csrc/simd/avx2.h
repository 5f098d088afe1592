/* AVX2 with FMA and F16C. types.h lists what each function does. */
#pragma once

#define VECTOR_BYTES 32
#include "pieces.h"

#define EVENS_32 0, 2, 8, 10, 4, 6, 12, 14
#define ODDS_32 1, 3, 9, 11, 5, 7, 13, 15
#define EVENS_64 0, 4, 2, 6
#define ODDS_64 1, 5, 3, 7

#define HAS_TRUE_FMA true
INLINE f32v fma_32(f32v a, f32v b, f32v c) { return _mm256_fmadd_ps(a, b, c); }
INLINE f64v fma_64(f64v a, f64v b, f64v c) { return _mm256_fmadd_pd(a, b, c); }
INLINE f32v min_32(f32v a, f32v b) { return _mm256_min_ps(a, b); }
INLINE f64v min_64(f64v a, f64v b) { return _mm256_min_pd(a, b); }
INLINE f32v max_32(f32v a, f32v b) { return _mm256_max_ps(a, b); }
INLINE f64v max_64(f64v a, f64v b) { return _mm256_max_pd(a, b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE f32v sqrt_32(f32v a) { return _mm256_sqrt_ps(a); }
INLINE f64v sqrt_64(f64v a) { return _mm256_sqrt_pd(a); }
INLINE bool any_bit(raw a) { return !_mm256_testz_si256((__m256i)a, (__m256i)a); }

INLINE unsigned less_32(f32v a, f32v b) { return _mm256_movemask_ps((f32v)(a < b)); }
INLINE unsigned less_64(f64v a, f64v b) { return _mm256_movemask_pd((f64v)(a < b)); }
INLINE unsigned at_most_32(f32v a, f32v b) { return _mm256_movemask_ps((f32v)(a <= b)); }
INLINE unsigned at_most_64(f64v a, f64v b) { return _mm256_movemask_pd((f64v)(a <= b)); }
INLINE unsigned not_outside_32(f32v a, f32v low, f32v high) {
    return _mm256_movemask_ps((f32v)((a < low) | (high < a))) ^ 0xff;
}
INLINE unsigned not_outside_64(f64v a, f64v low, f64v high) {
    return _mm256_movemask_pd((f64v)((a < low) | (high < a))) ^ 0xf;
}
INLINE int count_bits(unsigned lanes) { return __builtin_popcount(lanes); }

/* Tables list the numbers of the selected 32-bit words, in a byte each. */
#define LISTED(lanes, i, entry, width)                                                             \
    ((uint64_t)((lanes) >> i & 1) * (entry) << width * __builtin_popcount((lanes) & ((1 << i) - 1)))
#define WORD(lanes, i) LISTED(lanes, i, i, 8)
#define TWO_WORDS(lanes, i) LISTED(lanes, i, 0x202 * i + 0x100, 16)
#define ORDER_32(m)                                                                                \
    (WORD(m, 1) | WORD(m, 2) | WORD(m, 3) | WORD(m, 4) | WORD(m, 5) | WORD(m, 6) | WORD(m, 7))
#define ORDER_64(m) (TWO_WORDS(m, 0) | TWO_WORDS(m, 1) | TWO_WORDS(m, 2) | TWO_WORDS(m, 3))
INLINE f32v permute_words(f32v a, const uint64_t *order) {
    const __m128i bytes = _mm_loadl_epi64((const __m128i *)order);
    return _mm256_permutevar8x32_ps(a, _mm256_cvtepu8_epi32(bytes));
}
INLINE void store_selected_32(float *to, f32v a, unsigned lanes) {
    static const uint64_t orders[] = {TIMES_64(ORDER_32, 0), TIMES_64(ORDER_32, 64),
                                      TIMES_64(ORDER_32, 128), TIMES_64(ORDER_32, 192)};
    _mm256_storeu_ps(to, permute_words(a, orders + lanes));
}
INLINE void store_selected_64(double *to, f64v a, unsigned lanes) {
    static const uint64_t orders[] = {TIMES_16(ORDER_64, 0)};
    _mm256_storeu_pd(to, (f64v)permute_words((f32v)a, orders + lanes));
}

INLINE __m128i low_half(raw a) { return _mm256_castsi256_si128((__m256i)a); }
INLINE __m128i high_half(raw a) { return _mm256_extracti128_si256((__m256i)a, 1); }
INLINE raw as_low_half(__m128i a) { return (raw)_mm256_zextsi128_si256(a); }
INLINE raw load_half(const char *from) {
    return as_low_half(_mm_loadu_si128((const __m128i *)from));
}
INLINE void store_half(char *to, raw a) { _mm_storeu_si128((__m128i *)to, low_half(a)); }

#define HAS_WORD_LOADS
INLINE raw load_words_first(const char *from, int words) {
    return (raw)_mm256_maskload_ps((const float *)from,
                                   (__m256i)((i32v){0, 1, 2, 3, 4, 5, 6, 7} < words));
}
/* Masked stores are slow on AMD, and the lanes of masked loads are too coarse for the half types.
 */
INLINE raw load_first(const char *from, int bytes) {
    if (bytes <= 16) return as_low_half((__m128i)load_pair(from, bytes));
    const __m128i high = (__m128i)load_pair(from + 16, bytes - 16);
    return (raw)_mm256_inserti128_si256((__m256i)load_half(from), high, 1);
}
INLINE void store_first(char *to, raw a, int bytes) {
    const int low_bytes = bytes > 16 ? 16 : 0;
    if (low_bytes) store_half(to, a);
    const __m128i rest = low_bytes ? high_half(a) : low_half(a);
    store_pair(to + low_bytes, (word_pair)rest, bytes - low_bytes);
}
INLINE void stream(char *to, raw a) { _mm256_stream_si256((__m256i *)to, (__m256i)a); }
INLINE void stream_word(char *to, int32_t a) { _mm_stream_si32((int *)to, a); }
INLINE void stream_fence(void) { _mm_sfence(); }

INLINE f32v from_f16(raw a) { return _mm256_cvtph_ps(low_half(a)); }
INLINE raw to_f16(f32v a) { return as_low_half(_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)); }
#define HAS_F16_MOVES
INLINE f32v load_f16(const char *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}
INLINE void store_f16(char *to, f32v a) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}
INLINE f32v from_bf16(raw a) {
    const u32v to_high_words = (u32v){0, 1, 2, 3, 4, 5, 6, 7} * 0x2020000 + 0x1008080;
    return (f32v)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(low_half(a)),
                                     (__m256i)to_high_words);
}
/* Rounds to nearest even, in 16-bit lanes. The carry is added with signed and with unsigned
 * saturation, and the results are ORed, so that it cannot turn a NaN into a number. */
#define HAS_TWO_TO_BF16
INLINE raw two_to_bf16(f32v a, f32v b) {
    const __m256i low_words_first = (__m256i)(raw){0x0d0c090805040100, 0x0f0e0b0a07060302,
                                                   0x0d0c090805040100, 0x0f0e0b0a07060302};
    const __m256i first = _mm256_shuffle_epi8((__m256i)a, low_words_first);
    const __m256i second = _mm256_shuffle_epi8((__m256i)b, low_words_first);
    const __m256i low = _mm256_unpacklo_epi64(first, second);
    const __m256i high = _mm256_unpackhi_epi64(first, second);
    const __m256i one = _mm256_set1_epi16(1);
    const __m256i half = _mm256_set1_epi16(INT16_MIN);
    const __m256i carry = _mm256_min_epu16(_mm256_subs_epu16(low | (high & one), half), one);
    const __m256i rounded = _mm256_adds_epi16(high, carry) | _mm256_adds_epu16(high, carry);
    return (raw)_mm256_permute4x64_epi64(rounded, 0xd8);
}
INLINE raw to_bf16(f32v a) { return two_to_bf16(a, a); }
INLINE u32v widen_u8(raw a) { return (u32v)_mm256_cvtepu8_epi32(low_half(a)); }
INLINE raw to_i8(f32v a) {
    const raw whole = (raw)_mm256_cvtps_epi32(a);
    const __m128i words = _mm_packs_epi32(low_half(whole), high_half(whole));
    return as_low_half(_mm_packs_epi16(words, words));
}
#define HAS_FOUR_TO_I8
INLINE raw four_to_i8(const f32v *a) {
    const __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(a[0]), _mm256_cvtps_epi32(a[1]));
    const __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(a[2]), _mm256_cvtps_epi32(a[3]));
    return (raw)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high),
                                            (__m256i)(i32v){0, 4, 1, 5, 2, 6, 3, 7});
}
INLINE raw load_pieces(const char *from, int64_t distance) {
    return (raw)_mm256_inserti128_si256((__m256i)load_half(from),
                                        _mm_loadu_si128((const __m128i *)(from + distance)), 1);
}
INLINE raw shuffle_bytes(raw a, raw indices) {
    return (raw)_mm256_shuffle_epi8((__m256i)a, (__m256i)indices);
}
#define HAS_WIDENING_LOAD
INLINE f64v load_widened(const char *from) {
    return _mm256_cvtps_pd(_mm_loadu_ps((const float *)from));
}
INLINE f64v widen_low(f32v a) { return _mm256_cvtps_pd(_mm256_castps256_ps128(a)); }
INLINE f64v widen_high(f32v a) { return _mm256_cvtps_pd(_mm256_extractf128_ps(a, 1)); }
INLINE f32v to_f32(f64v a) { return _mm256_zextps128_ps256(_mm256_cvtpd_ps(a)); }
