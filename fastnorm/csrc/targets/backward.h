/* The kernels that share the backward row loops, and so are compiled together. */
#pragma once

#include "../paths/rows/kernel_backward.h"
#include "../paths/tiled/kernel_planes_backward.h"
