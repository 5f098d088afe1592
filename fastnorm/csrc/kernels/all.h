/* Compiles every kernel into KERNEL_TABLE, for REAL_BITS and the simd header that came before.
 *
 * tools/develop.py compiles a target once for each header below, named by FN_ONE_HEADER, so that a
 * change to one kernel rebuilds no other. */
#pragma once

#ifdef FN_ONE_HEADER
#include FN_ONE_HEADER
#else
#include "backward.h"
#include "forward.h"
#include "lrn.h"
#include "map.h"
#include "moves.h"
#include "pixels.h"
#include "quantize.h"
#include "registry.h"
#include "short_slices.h"
#include "sums.h"
#include "token.h"
#endif
