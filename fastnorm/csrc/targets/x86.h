/* Pragmas that enable AVX2 or AVX-512 for part of a file, so that one set of compiler flags serves
 * every file. */
#pragma once

#include "../kernels/table.h"

/* System headers come before the pragmas, which must not apply to them. */
#include <float.h>
#include <math.h>
#include <string.h>

/* A test defines these itself, to run the same source on emulated intrinsics. */
#if defined(__x86_64__) && !defined(BEGIN_TARGET)
#include <immintrin.h>

#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BEGIN_TARGET(features)                                                                     \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif
#endif

#define BEGIN_AVX2 BEGIN_TARGET("avx2,fma,f16c")
#define BEGIN_AVX512 BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
