/* Compiles the float32 kernels for NEON. */
#include "../kernels/table.h"
#include "built.h"

#if FN_TARGETS & FN_NEON
#define REAL_BITS 32
#define KERNEL_TABLE fn_neon_f32
#include "../simd/neon.h"

#include "all.h"
#endif
