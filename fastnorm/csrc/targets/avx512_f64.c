/* Compiles the float64 kernels for AVX-512. */
#include "built.h"
#include "x86.h"

#if FN_TARGETS & FN_AVX512
#define REAL_BITS 64
#define KERNEL_TABLE fn_avx512_f64
BEGIN_AVX512
#include "../simd/avx512.h"

#include "all.h"
END_TARGET
#endif
