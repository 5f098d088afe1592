/* Compiles the float32 kernels for any processor. */
#include "../kernels/table.h"
#include "built.h"

#if FN_TARGETS & FN_PORTABLE
#define REAL_BITS 32
#define KERNEL_TABLE fn_portable_f32
#include "../simd/portable.h"

#include "all.h"
#endif
