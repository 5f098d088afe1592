#define REAL_BITS 32
#define KERNEL_TABLE fn_portable_narrow
#include "../simd/portable.h"

#include "../kernels/all.h"
