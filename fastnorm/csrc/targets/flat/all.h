/* The kernels of the flat functions. They have object files of their own, so that a static program
 * which calls only those functions links no other kernel. */
#pragma once

#define FEW_LOOPS /* they take no half types */

/* They use only a part of the headers that they share with the other kernels. */
#pragma GCC diagnostic ignored "-Wunused-function"

#include "../../paths/rows/kernel_flat.h"
#include "../../paths/short/kernel_flat.h"
#include "../../paths/softmax/kernel_flat.h"
