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
