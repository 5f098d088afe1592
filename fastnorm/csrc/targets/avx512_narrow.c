#include "x86.h"

#ifdef __x86_64__
#define REAL_BITS 32
#define KERNEL_TABLE fn_avx512_narrow
BEGIN_AVX512
#include "../simd/avx512.h"

#include "../kernels/all.h"
END_TARGET
#endif
