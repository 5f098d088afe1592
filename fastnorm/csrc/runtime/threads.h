#pragma once

#include "../names.h"
#include "fastnorm.h"

enum { FN_MAX_THREADS = 1024 };

/* A fastnorm_parallel_for on a team of `threads`, which is serial where OpenMP cannot be used. */
void fn_run_team(int32_t threads, fastnorm_task task, void *argument, int32_t count);
