/* Compiles the float32 kernels of the flat functions for any processor. */
#define FN_ONE_HEADER "flat/all.h"
#define F64_TABLE fn_portable_f64
#include "../portable_f32.c"
