/* What a call does about the caches. It is the one choice that depends on the processor. */
#pragma once

#include "view.h"

fn_traffic fn_choose_traffic(const fn_target *, const fn_arrays *, int64_t elements, int32_t tasks);
