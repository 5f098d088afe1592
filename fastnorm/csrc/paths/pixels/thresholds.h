/* The thresholds of the pixel path. */
#pragma once

enum {
    /* Making floats from bytes is nearly all stores, which a cache takes over twice as fast as
     * memory does. So results bypass the cache only from this size on, where they cannot fit. */
    FN_STREAMED_RESULT_BYTES = 32 << 20
};
