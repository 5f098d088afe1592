/* Chooses a cache policy from the size of a call's arrays and the kind of processor. */
#include "cache_policy.h"

/* The total size of the arrays of x's shape. An input that is also y counts once. */
static int64_t data_bytes(const fn_arrays *arrays, int64_t elements, bool *in_place) {
    const fastnorm_array *y = arrays->array[FN_Y];
    int64_t bytes = 0;
    for (int k = 0; k < FN_DATA_OPERANDS; k++) {
        const fastnorm_array *a = arrays->array[k];
        if (a && y && k != FN_Y && a->data == y->data)
            *in_place = true;
        else if (a)
            bytes += elements * fn_type_size(a->type);
    }
    return bytes;
}

fn_cache_policy fn_choose_cache_policy(const fn_target *target, const fn_arrays *arrays,
                                       int64_t elements, int32_t tasks) {
    if (elements < FN_PREFETCHED_ELEMENTS) return FN_NO_PREFETCH;
    bool in_place = false;
    const int64_t bytes = data_bytes(arrays, elements, &in_place);
    const bool writes_apart = arrays->array[FN_Y] && !in_place;
    const fn_cache_policy beyond_caches = writes_apart ? FN_STREAM : FN_PREFETCH_INPUTS;
    const fn_caches caches = target->caches ? target->caches() : FN_FAST_LAST_CACHE;
    if (caches == FN_FAST_LAST_CACHE)
        return bytes >= FN_STREAMED_BYTES ? beyond_caches : FN_NO_PREFETCH;
    if (!writes_apart || bytes / tasks < FN_PREFETCHED_TASK_BYTES) return FN_PREFETCH_INPUTS;
    if (caches == FN_SLOW_STREAMS) return FN_PREFETCH_ALL;
    /* Half types are limited by their arithmetic, until they no longer fit the cache. */
    if (fn_type_size(arrays->array[FN_Y]->type) == 2 && bytes < FN_STREAMED_BYTES)
        return FN_PREFETCH_INPUTS;
    return bytes >= FN_LEAST_STREAMED_BYTES && bytes / tasks >= FN_STREAMED_TASK_BYTES
               ? FN_STREAM
               : FN_PREFETCH_ALL;
}

bool fn_can_stream(void) {
    const fn_target *target = fn_chosen_target();
    return !target->caches || target->caches() != FN_SLOW_STREAMS;
}

bool fn_take_streaming_flag(void) { return atomic_exchange(&fn_has_streamed, false); }
