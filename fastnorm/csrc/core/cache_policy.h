/* What a call does about the caches. It is the one choice that depends on the processor. */
#pragma once

#include "view.h"

fn_cache_policy fn_choose_cache_policy(const fn_target *, const fn_arrays *, int64_t elements,
                                       int32_t tasks);

/* For the tests: whether results ever bypass this processor's cache, and whether any has since the
 * last time of asking. */
bool fn_can_stream(void);
bool fn_take_streaming_flag(void);
