/* Runs a kernel on any tile: of any strides and types, and with or without `where` and
 * `frequencies`. */
#pragma once

#include "pieces.h"

void fn_run_tile(const fn_kernels *, const fn_tile *, const fn_stage *);

/* Sums one tile of rows while it stores another, in one loop. Returns false, with nothing done, if
 * either would have to be staged. */
bool fn_run_overlapped(const fn_kernels *, const fn_tile *summed, const fn_tile *stored,
                       const fn_stage *);
