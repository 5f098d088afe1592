/* Decides when a call prefetches, and when its results bypass the cache. This is the one choice
 * that depends on the processor, and it changes no result. */
#pragma once

#include "view.h"

fn_cache_policy fn_choose_cache_policy(const fn_target *, const fn_arrays *, int64_t elements,
                                       int32_t tasks);

/* For the tests: whether results ever bypass this processor's cache, and whether any has done so
 * since the flag was last taken. */
bool fn_can_stream(void);
bool fn_take_streaming_flag(void);
