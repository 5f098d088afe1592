/* Compiles the float64 kernels of the flat functions for AVX-512. */
#define FN_ONE_HEADER "flat/all.h"
#define F64_TABLE fn_avx512_f64
#include "../avx512_f64.c"
