#include "../kernels/table.h"

#ifdef __aarch64__
#define REAL_BITS 32
#define KERNEL_TABLE fn_neon_narrow
#include "../simd/neon.h"

#include "../kernels/all.h"
#endif
