#include "x86.h"

#ifdef __x86_64__
#define REAL_BITS 32
#define KERNEL_TABLE fn_avx2_narrow
BEGIN_AVX2
#include "../simd/avx2.h"

#include "../kernels/all.h"
END_TARGET
#endif
