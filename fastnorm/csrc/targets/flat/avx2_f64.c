/* Compiles the float64 kernels of the flat functions for AVX2. */
#define FN_ONE_HEADER "flat/all.h"
#define F64_TABLE fn_avx2_f64
#include "../avx2_f64.c"
