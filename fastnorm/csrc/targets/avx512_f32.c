/* Compiles the float32 kernels for AVX-512. */
#include "built.h"
#include "x86.h"

#if FN_TARGETS & FN_AVX512
#define REAL_BITS 32
#define KERNEL_TABLE fn_avx512_f32
BEGIN_AVX512
#include "../simd/avx512.h"

#include "all.h"
END_TARGET
#endif
