/* The threads that a call runs on. */
#pragma once

#include <stdbool.h>

#include "fastnorm.h"

enum { FN_MAX_THREADS = 1024 };

typedef struct {
    int32_t size;    /* what the machine has room for now */
    int32_t ceiling; /* what a lone call gets on a quiet machine */
    bool is_chosen;  /* the user has set the ceiling */
} fn_team;

/* The team's ceiling is `threads`, or the process's thread count if that is 0. Until it is
 * released, this team reduces the share of the cores that other calls get. */
fn_team fn_claim_team(int32_t threads);
void fn_release_team(fn_team);

/* A fastnorm_parallel_for, which is serial where the library has no threads. */
void fn_run_team(fn_team, fastnorm_task task, void *argument, int32_t count);
