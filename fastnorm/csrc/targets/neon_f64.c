/* Compiles the float64 kernels for NEON. */
#include "../kernels/table.h"
#include "built.h"

#if FN_TARGETS & FN_NEON
#define REAL_BITS 64
#define KERNEL_TABLE fn_neon_f64
#include "../simd/neon.h"

#include "all.h"
#endif
