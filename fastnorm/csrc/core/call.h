/* One call of the C API: its options, its status, its threads and its workspace.
 * A function that returns bool says whether to go on; `status` then has the reason not to. */
#pragma once

#include "../runtime/float_mode.h"
#include "../runtime/threads.h"
#include "../targets/select.h"
#include "integers.h"
#include "thresholds.h"

/* To MinGW's GCC, "printf" is Microsoft's old one, which C11 programs do not get. */
#if defined(__MINGW32__) && !defined(__clang__)
#define FN_PRINTF gnu_printf
#else
#define FN_PRINTF printf
#endif

typedef struct {
    fastnorm_options options;
    fastnorm_status status;
    const fn_target *target;
    int32_t threads; /* to plan for; 0 until the team is claimed */
    fn_team team;
    fn_float_mode callers_mode;
    char *workspace; /* aligned to a cache line */
    void *allocation;
} fn_call;

/* The options that a call has a use for. */
enum {
    FN_TAKES_NONE = 0,
    FN_TAKES_ACTIVATION = 1,
    FN_TAKES_NAN_POLICY = 2,
    FN_TAKES_WHERE = 4,
    FN_TAKES_WEIGHTS = 8,
    FN_TAKES_SUM_STATS = 16
};

bool fn_begin_call(fn_call *, const fastnorm_options *, int takes);
bool fn_fail(fn_call *, fastnorm_status, const char *format, ...)
    __attribute__((format(FN_PRINTF, 3, 4), cold));
bool fn_require(fn_call *, const void *pointer, const char *name);
bool fn_check_not_negative(fn_call *, double value, const char *name);

/* How many tasks should share this many units of work, which hold this many elements in all. */
int32_t fn_task_count(fn_call *, int64_t units, int64_t elements);
void fn_run_tasks(const fn_call *, fastnorm_task, void *argument, int32_t count);

/* Comes after all checks, and once only. It is false for a workspace query too. */
bool fn_reserve_workspace(fn_call *, int64_t bytes);

fastnorm_status fn_end_call(fn_call *);
