/* One call of the C API: its options, its status, its threads and its workspace.
 *
 * A function here that returns bool says whether the call should go on. If not, `status` has the
 * reason, so that an operation can chain its checks with &&. */
#pragma once

#include "../runtime/float_mode.h"
#include "../runtime/threads.h"
#include "../targets/select.h"
#include "integers.h"
#include "thresholds.h"

/* MinGW's GCC would check "printf" formats against Microsoft's old library, which C11 programs do
 * not use. */
#if defined(__MINGW32__) && !defined(__clang__)
#define FN_PRINTF gnu_printf
#else
#define FN_PRINTF printf
#endif

typedef struct {
    fastnorm_options options;
    fastnorm_status status;
    int takes; /* the FN_TAKES_ bits below */
    const fn_target *target;
    int32_t threads; /* the number to plan for; 0 until the team is claimed */
    fn_team team;
    fn_float_mode callers_mode;
    char *workspace; /* aligned to a cache line */
    void *allocation;
} fn_call;

/* The options that an operation supports. Setting any other is an error. */
enum {
    FN_TAKES_NONE = 0,
    FN_TAKES_ACTIVATION = 1,
    FN_TAKES_NAN_POLICY = 2,
    FN_TAKES_WHERE = 4,
    FN_TAKES_WEIGHTS = 8,
    FN_TAKES_SUM_STATS = 16,
    FN_TAKES_UNSIGNED_RESULT = 32 /* no option: y may be uint8 or uint16 */
};

/* Checks the options, and enters the standard floating-point mode. Even if it fails, the operation
 * must return through fn_end_call. */
bool fn_begin_call(fn_call *, const fastnorm_options *, int takes);
/* Sets the status and the message, and returns false. */
bool fn_fail(fn_call *, fastnorm_status, const char *format, ...)
    __attribute__((format(FN_PRINTF, 3, 4), cold));
bool fn_require(fn_call *, const void *pointer, const char *name);
bool fn_check_not_negative(fn_call *, double value, const char *name);

/* How many tasks should share this many units of work, which hold this many elements in all. */
int32_t fn_task_count(fn_call *, int64_t units, int64_t elements);
/* The parallel loop: runs task(argument, i) for each i below `count`, and returns when all are
 * done. The tasks may run in turn, so none may wait for another. */
void fn_run_tasks(const fn_call *, fastnorm_task, void *argument, int32_t count);

/* Sets `workspace`, from the caller's or from malloc. It is called once, after all checks. Under a
 * workspace query it reports the size and returns false. */
bool fn_reserve_workspace(fn_call *, int64_t bytes);

fastnorm_status fn_end_call(fn_call *);
