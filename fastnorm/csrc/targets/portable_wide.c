#define REAL_BITS 64
#define KERNEL_TABLE fn_portable_wide
#include "../simd/portable.h"

#include "../kernels/all.h"
