/* Compiles the float32 kernels of the flat functions for NEON. */
#define FN_ONE_HEADER "flat/all.h"
#define F64_TABLE fn_neon_f64
#include "../neon_f32.c"
