/* Compiles the float32 kernels for AVX2. */
#include "built.h"
#include "x86.h"

#if FN_TARGETS & FN_AVX2
#define REAL_BITS 32
#define KERNEL_TABLE fn_avx2_f32
BEGIN_AVX2
#include "../simd/avx2.h"

#include "all.h"
END_TARGET
#endif
