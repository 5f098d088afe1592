/* Which instruction sets are compiled. A quick build may name fewer: -DFN_TARGETS=FN_AVX2. */
#pragma once

#define FN_PORTABLE 1
#define FN_AVX2 2
#define FN_AVX512 4
#define FN_NEON 8

#ifndef FN_TARGETS
#if defined(__x86_64__)
#define FN_TARGETS (FN_PORTABLE | FN_AVX2 | FN_AVX512)
#elif defined(__aarch64__)
#define FN_TARGETS (FN_PORTABLE | FN_NEON)
#else
#define FN_TARGETS FN_PORTABLE
#endif
#endif

#if FN_TARGETS & FN_PORTABLE
#define FN_IF_PORTABLE(...) __VA_ARGS__
#else
#define FN_IF_PORTABLE(...)
#endif
#if FN_TARGETS & FN_AVX2
#define FN_IF_AVX2(...) __VA_ARGS__
#else
#define FN_IF_AVX2(...)
#endif
#if FN_TARGETS & FN_AVX512
#define FN_IF_AVX512(...) __VA_ARGS__
#else
#define FN_IF_AVX512(...)
#endif
#if FN_TARGETS & FN_NEON
#define FN_IF_NEON(...) __VA_ARGS__
#else
#define FN_IF_NEON(...)
#endif

/* An X-macro that calls define(name, is_supported, caches, argument) for each of them. The two
 * functions are in runtime/cpu.h. NULL stands for always, and for FN_FAST_LAST_CACHE. A processor
 * that supports one of these sets supports all before it. */
#define FN_EACH_TARGET(define, argument)                                                           \
    FN_IF_PORTABLE(define(portable, NULL, NULL, argument))                                         \
    FN_IF_AVX2(define(avx2, fn_cpu_has_avx2, fn_cpu_caches, argument))                             \
    FN_IF_AVX512(define(avx512, fn_cpu_has_avx512, fn_cpu_caches, argument))                       \
    FN_IF_NEON(define(neon, NULL, NULL, argument))
