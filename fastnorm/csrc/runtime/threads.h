#pragma once

#include <stdbool.h>

#include "../names.h"
#include "fastnorm.h"

enum { FN_MAX_THREADS = 1024 };

typedef struct {
    int32_t size, most; /* now, and on a quiet machine */
    bool gives_way;     /* to other work, as it does unless somebody has chosen its size */
} fn_team;

fn_team fn_default_team(void);

/* A fastnorm_parallel_for, which is serial where OpenMP cannot be used. */
void fn_run_team(fn_team, fastnorm_task task, void *argument, int32_t count);
