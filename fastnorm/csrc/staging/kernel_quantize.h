/* The kernel that quantizes staged rows of float32 to int8. */
#pragma once

#include "../kernels/quantize.h"

#if REAL_BITS == 32
void KERNEL(quantize)(const fn_quantized_runs *runs) { quantize_runs(*runs); }
#endif
