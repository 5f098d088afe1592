/* Compiles the float64 kernels for any processor. */
#include "../kernels/table.h"
#include "built.h"

#if FN_TARGETS & FN_PORTABLE
#define REAL_BITS 64
#define KERNEL_TABLE fn_portable_f64
#include "../simd/portable.h"

#include "all.h"
#endif
