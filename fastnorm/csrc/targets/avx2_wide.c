#include "x86.h"

#ifdef __x86_64__
#define REAL_BITS 64
#define KERNEL_TABLE fn_avx2_wide
BEGIN_AVX2
#include "../simd/avx2.h"

#include "../kernels/all.h"
END_TARGET
#endif
