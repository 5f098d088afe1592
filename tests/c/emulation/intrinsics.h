/* Included before the AVX-512 sources, to run them on a processor with AVX2. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <string.h>

#define BEGIN_TARGET(features)
#define END_TARGET
#define FN_EMULATED

/* The rest are missing from SIMDe 0.7. */

#define LANES(type, count) type __attribute__((vector_size(count * sizeof(type))))
#define CONVERT(a, count, from, to)                                                                \
    __builtin_convertvector((LANES(from, count))(a), LANES(to, count))

static inline simde__m512i load_masked(uint64_t mask, const char *from) {
    LANES(char, 64) bytes = {0};
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1) bytes[i] = from[i];
    return (simde__m512i)bytes;
}

static inline void store_masked(char *to, uint64_t mask, simde__m512i a) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1) to[i] = ((LANES(char, 64))a)[i];
}

static inline void store_aligned(simde__m512i *to, simde__m512i a) {
    if ((uintptr_t)to % sizeof a) __builtin_trap();
    memcpy(to, &a, sizeof a);
}

typedef union {
    simde__m512 whole;
    simde__m256 halves[2];
} float_halves;

typedef union {
    simde__m256i whole;
    simde__m128i halves[2];
} f16_halves;

static inline simde__m512 widen_f16(simde__m256i a) {
    const f16_halves from = {a};
    return (float_halves){
        .halves = {simde_mm256_cvtph_ps(from.halves[0]), simde_mm256_cvtph_ps(from.halves[1])}}
        .whole;
}

static inline simde__m256i round_to_f16(simde__m512 a) {
    const float_halves from = {a};
    return (f16_halves){.halves = {simde_mm256_cvtps_ph(from.halves[0], 0),
                                   simde_mm256_cvtps_ph(from.halves[1], 0)}}
        .whole;
}

static inline simde__m512i round_to_integers(simde__m512 a) {
    LANES(int32_t, 16) whole;
    for (int i = 0; i < 16; i++)
        whole[i] = __builtin_fabsf(a[i]) < 0x1p31f ? (int32_t)__builtin_rintf(a[i]) : INT32_MIN;
    return (simde__m512i)whole;
}

/* SIMDe's own rounds the product. */
#define FUSED(name, vector, count, fma)                                                            \
    static __attribute__((noinline, unused)) vector name(vector a, vector b, vector c) {           \
        for (int i = 0; i < count; i++) c[i] = fma(a[i], b[i], c[i]);                              \
        return c;                                                                                  \
    }
FUSED(fused_floats, simde__m512, 16, __builtin_fmaf)
FUSED(fused_doubles, simde__m512d, 8, __builtin_fma)

#undef _mm512_fmadd_ps
#define _mm512_fmadd_ps fused_floats
#undef _mm512_fmadd_pd
#define _mm512_fmadd_pd fused_doubles
#undef _mm512_maskz_loadu_epi8
#define _mm512_maskz_loadu_epi8 load_masked
#undef _mm512_mask_storeu_epi8
#define _mm512_mask_storeu_epi8 store_masked
#undef _mm512_stream_si512
#define _mm512_stream_si512 store_aligned
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps widen_f16
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(a, rounding) round_to_f16(a)
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(a) ((simde__m512i)CONVERT(a, 16, uint8_t, uint32_t))
#undef _mm512_cvtpd_ps
#define _mm512_cvtpd_ps(a) CONVERT(a, 8, double, float)
#undef _mm512_cvtps_pd
#define _mm512_cvtps_pd(a) CONVERT(a, 8, float, double)
#undef _mm512_extractf32x8_ps
#define _mm512_extractf32x8_ps(a, half) ((float_halves){a}.halves[half])
#undef _mm512_zextps256_ps512
#define _mm512_zextps256_ps512(a) ((float_halves){.halves = {a}}.whole)
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32 round_to_integers

#define COMPRESS(name, vector, count)                                                              \
    static inline vector name(vector rest, unsigned lanes, vector a) {                             \
        for (int i = 0, place = 0; i < count; i++)                                                 \
            if (lanes >> i & 1) rest[place++] = a[i];                                              \
        return rest;                                                                               \
    }
COMPRESS(compress_floats, simde__m512, 16)
COMPRESS(compress_doubles, simde__m512d, 8)

#undef _mm512_mask_compress_ps
#define _mm512_mask_compress_ps compress_floats
#undef _mm512_mask_compress_pd
#define _mm512_mask_compress_pd compress_doubles
#undef _mm512_mask_cmp_ps_mask
#define _mm512_mask_cmp_ps_mask(lanes, a, b, how) ((lanes) & _mm512_cmp_ps_mask(a, b, how))
#undef _mm512_mask_cmp_pd_mask
#define _mm512_mask_cmp_pd_mask(lanes, a, b, how) ((lanes) & _mm512_cmp_pd_mask(a, b, how))
