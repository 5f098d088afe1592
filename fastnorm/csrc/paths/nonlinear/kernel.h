/* The table of the nonlinear kernels. */
#pragma once

#include "kernel_arguments.h"

#if REAL_BITS == 64
#include "kernel_power_fit.h"
#include "kernel_quantile_map.h"

const fn_nonlinear_kernels KERNEL(nonlinear) = {map_quantiles, apply_power, add_logarithms,
                                                fit_power};
#endif
