/* The start and end of every call, its error messages, its parallel loops and its workspace. */
#include "call.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "scratch.h"

bool fn_fail(fn_call *call, fastnorm_status status, const char *format, ...) {
    call->status = status;
    if (call->options.detail) {
        va_list values;
        va_start(values, format);
        vsnprintf(call->options.detail, FASTNORM_DETAIL_BYTES, format, values);
        va_end(values);
    }
    return false;
}

bool fn_require(fn_call *call, const void *pointer, const char *name) {
    return pointer || fn_fail(call, FASTNORM_ERROR_NULL, "%s is required", name);
}

bool fn_check_not_negative(fn_call *call, double value, const char *name) {
    return (value >= 0 && value <= DBL_MAX) ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "%s must be finite and not negative, got %g", name,
                   value);
}

static bool check_choice(fn_call *call, int32_t value, int32_t last, const char *name) {
    return (value >= 0 && value <= last) ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "%s must be from 0 to %d in this call, got %d", name,
                   last, value);
}

static bool check_use(fn_call *call, const void *field, bool has_use, const char *name) {
    return !field || has_use ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "%s must be NULL in this call", name);
}

static bool copy_options(fn_call *call, const fastnorm_options *given) {
    const size_t size = given->size ? given->size : sizeof *given;
    if (size < sizeof *given || size > 4096)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "options.size is %zu", size);
    call->options = *given;
    /* A later header may have more fields. Ignoring one that is set would give a wrong result. */
    for (size_t i = sizeof *given; i < size; i++)
        if (((const char *)given)[i])
            return fn_fail(call, FASTNORM_ERROR_VALUE, "options sets a field of a later version");
    return true;
}

bool fn_begin_call(fn_call *call, const fastnorm_options *options, int takes) {
    static const fastnorm_options defaults;
    call->options = defaults;
    call->status = FASTNORM_OK;
    call->allocation = NULL;
    call->threads = 0;
    call->takes = takes;
    call->callers_mode = fn_enter_standard_mode();
    call->target = fn_chosen_target();
    if (options && !copy_options(call, options)) return false;
    if (!call->target)
        return fn_fail(call, FASTNORM_ERROR_ISA, "%s", fastnorm_status_message(FASTNORM_ERROR_ISA));
    const fastnorm_options *o = &call->options;
    const int32_t last_activation = takes & FN_TAKES_ACTIVATION ? FASTNORM_LEAKY_RELU : 0;
    const int32_t last_policy = takes & FN_TAKES_NAN_POLICY ? FASTNORM_NAN_RAISE : 0;
    return check_choice(call, o->layout, FASTNORM_NHWC, "layout") &&
           check_choice(call, o->activation, last_activation, "activation") &&
           check_choice(call, o->nan_policy, last_policy, "nan_policy") &&
           check_choice(call, o->threads, FN_MAX_THREADS, "threads") &&
           check_use(call, o->where, takes & FN_TAKES_WHERE, "where") &&
           check_use(call, o->weights, takes & FN_TAKES_WEIGHTS, "weights") &&
           check_use(call, o->sum_stats, takes & FN_TAKES_SUM_STATS, "sum_stats") &&
           (o->activation != FASTNORM_LEAKY_RELU || fabs(o->negative_slope) <= FLT_MAX ||
            fn_fail(call, FASTNORM_ERROR_VALUE,
                    "negative_slope must be finite and fit a float32, got %g", o->negative_slope));
}

/* The number of tasks normally follows the threads that are free just now. It must not if the user
 * chose a count, or if a workspace must fit a later call. Fewer threads may then run those
 * tasks. */
static void choose_threads(fn_call *call) {
    const fastnorm_options *o = &call->options;
    call->team = fn_claim_team(o->threads);
    const bool is_fixed =
        call->team.is_chosen || o->workspace || o->workspace_query || o->parallel_for;
    call->threads = is_fixed ? call->team.ceiling : call->team.size;
}

int32_t fn_task_count(fn_call *call, int64_t units, int64_t elements) {
    if (units <= 1 || elements < FN_PARALLEL_ELEMENTS) return 1;
    if (!call->threads) choose_threads(call);
    return (int32_t)fn_min(fn_min(call->threads, units), elements / (FN_PARALLEL_ELEMENTS / 2));
}

typedef struct {
    fastnorm_task task;
    void *argument;
} bound_task;

/* A pool's threads need not share the caller's floating-point mode. */
static void run_in_standard_mode(void *shared, int32_t index) {
    const bound_task *bound = shared;
    const fn_float_mode mode = fn_enter_standard_mode();
    bound->task(bound->argument, index);
    fn_return_to_mode(mode);
}

void fn_run_tasks(const fn_call *call, fastnorm_task task, void *argument, int32_t count) {
    const fastnorm_options *o = &call->options;
    bound_task bound = {task, argument};
    if (count == 1)
        task(argument, 0);
    else if (o->parallel_for)
        o->parallel_for(o->pool, run_in_standard_mode, &bound, count);
    else
        fn_run_team(call->team, run_in_standard_mode, &bound, count);
}

bool fn_reserve_workspace(fn_call *call, int64_t bytes) {
    const fastnorm_options *o = &call->options;
    const size_t needed = (size_t)bytes + FN_CACHE_LINE;
    if (o->workspace_query) {
        *o->workspace_query = needed;
        return false;
    }
    if (o->workspace && o->workspace_bytes < needed)
        return fn_fail(call, FASTNORM_ERROR_WORKSPACE, "the workspace needs %zu bytes, got %zu",
                       needed, o->workspace_bytes);
    char *start = o->workspace ? o->workspace : (call->allocation = malloc(needed));
    if (!start) return fn_fail(call, FASTNORM_ERROR_MEMORY, "cannot allocate %zu bytes", needed);
    call->workspace = start + (-(uintptr_t)start & (FN_CACHE_LINE - 1));
    return true;
}

fastnorm_status fn_end_call(fn_call *call) {
    if (call->threads) fn_release_team(call->team);
    free(call->allocation);
    fn_return_to_mode(call->callers_mode);
    return call->status;
}
