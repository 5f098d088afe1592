#include "../kernels/table.h"

#ifdef __aarch64__
#define REAL_BITS 64
#define KERNEL_TABLE fn_neon_wide
#include "../simd/neon.h"

#include "../kernels/all.h"
#endif
