/* The kernels that share the forward row loops, and so are compiled together. */
#pragma once

#include "../paths/rows/kernel_forward.h"
#include "../paths/tiled/kernel_planes_forward.h"
