/* The kernels that share the backward sweeps, and so are compiled together. */
#pragma once

#include "planes_backward.h"
#include "rows_backward.h"
