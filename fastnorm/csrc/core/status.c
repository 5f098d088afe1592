/* The version, and the message of each status. */
#include "fastnorm.h"

const char *fastnorm_version(void) { return FASTNORM_VERSION; }

const char *fastnorm_status_message(fastnorm_status status) {
    switch (status) {
    case FASTNORM_OK: return "success";
    case FASTNORM_WARNING_NOT_FINITE:
        return "batch statistics were not finite; those channels kept their running statistics";
    case FASTNORM_WARNING_TOO_FEW: return "a slice had no more than ddof values, and gave NaN";
    /* It opens with NumPy's words, which existing filters of warnings look for. */
    case FASTNORM_WARNING_EMPTY: return "All-NaN slice encountered, or one with no values at all";
    case FASTNORM_ERROR_NULL: return "a required pointer is NULL";
    case FASTNORM_ERROR_TYPE: return "an element type is unknown, or a result is not a float type";
    case FASTNORM_ERROR_SHAPE: return "a rank, shape or stride is wrong";
    case FASTNORM_ERROR_VALUE: return "a value is out of its range";
    case FASTNORM_ERROR_NAN: return "the input contains NaN";
    case FASTNORM_ERROR_WORKSPACE: return "the workspace is too short";
    case FASTNORM_ERROR_MEMORY: return "out of memory";
    case FASTNORM_ERROR_ISA: return "FASTNORM_ISA names no instruction set of this processor";
    default: return "unknown status";
    }
}
