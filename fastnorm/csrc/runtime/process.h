/* What Linux says about this process. Elsewhere the answers are "no limit" and "no". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../names.h"

/* The processors' worth of time that the cgroups allow, rounded up; INT32_MAX for no limit.
 * It takes the files /proc/self/cgroup and /proc/self/mountinfo. */
int32_t fn_cgroup_quota(const char *membership, const char *mountinfo);

/* Whether this process is a fork, and had the library that holds `symbol` before it loaded ours. */
bool fn_forked_with_library(uintptr_t symbol);

/* How many of `wanted` more threads of OpenMP the limits on memory and on tasks have room for.
 * It finds out by starting them. */
int32_t fn_startable_threads(int32_t wanted);
