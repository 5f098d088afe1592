/* What Linux says about this process. Elsewhere the answers are "no limit" and "no". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The CPU quota of this process's cgroups, rounded up to whole processors, or INT32_MAX for no
 * limit. The arguments are the paths of /proc/self/cgroup and /proc/self/mountinfo. */
int32_t fn_cgroup_quota(const char *membership, const char *mountinfo);

/* Whether this process was forked without exec, and loaded the library that holds `symbol` before
 * it loaded ours. */
bool fn_forked_with_library(uintptr_t symbol);

/* How many of `wanted` more OpenMP threads the limits on memory and on tasks allow. It finds out by
 * starting and joining that many threads. */
int32_t fn_startable_threads(int32_t wanted);
