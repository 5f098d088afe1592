/* The kernels that share the forward sweeps, and so are compiled together. */
#pragma once

#include "planes_forward.h"
#include "rows_forward.h"
