/* Compiles every kernel into KERNEL_TABLE. The file that includes this one first defines REAL_BITS
 * and KERNEL_TABLE, and includes one instruction set's header from simd/.
 *
 * tools/develop.py compiles a target once for each header below, named by FN_ONE_HEADER, so that a
 * change to one kernel rebuilds no other. The files in flat/ name their kernels in the same way. */
#pragma once

#ifdef FN_ONE_HEADER
#include FN_ONE_HEADER
#else
#include "../kernels/gate.h"
#include "../paths/elementwise/kernel.h"
#include "../paths/lrn/kernel.h"
#include "../paths/nonlinear/kernel.h"
#include "../paths/pixels/kernel.h"
#include "../paths/quantiles/kernel.h"
#include "../paths/short/kernel.h"
#include "../paths/softmax/kernel.h"
#include "../paths/tiled/kernel_map.h"
#include "../paths/tiled/kernel_sums.h"
#include "../paths/windows/kernel.h"
#include "../staging/kernel_copy.h"
#include "../staging/kernel_quantize.h"
#include "backward.h"
#include "forward.h"
#include "registry.h"
#endif
