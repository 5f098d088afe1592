/* Every function of the API behind one signature, and arrays to call it with. */
#pragma once

#include <stdbool.h>

#include "check.h"
#include "elements.h"

/* Y is also dx, DY the residual, SUM dgate, and SAVED the scales of int8. WEIGHT and BIAS are also
 * a known deviation and mean, and Y and SUM a moving mean and variance. From MEAN on, the API takes
 * dense memory only. */
typedef enum {
    X,
    DY,
    GATE,
    Y,
    SUM,
    WEIGHT,
    BIAS,
    DWEIGHT,
    DBIAS,
    KERNEL_BIAS,
    FOLDED_BIAS,
    RUNNING_MEAN,
    RUNNING_VAR,
    MEAN_LOGITS,
    VAR_LOGITS,
    DMEAN_LOGITS,
    DVAR_LOGITS,
    MEAN,
    VAR,
    STD,
    RSTD,
    SAVED,
    MOMENTS,
    OTHER_MOMENTS,
    ROLES
} role;
#define BIT(role) (1u << (role))
#define EVERY_ROLE (BIT(ROLES) - 1)

enum { SCALING_METHODS = FASTNORM_ARCTAN + 1 };

/* A family is the functions that share their arguments and their reference. The order matters:
 * reference.c, problem.c and errors.c test ranges of it. For example, those from LAYER to
 * SWITCHABLE take an activation, and those from MEAN_VAR on a NaN policy. */
typedef enum {
    LAYER,
    RMS,
    BATCH,
    INSTANCE,
    GROUP,
    SWITCHABLE,
    WEIGHT_NORM,
    LP,
    GATED,
    RMS_ADD,
    SOFTMAX,
    LOG_SOFTMAX,
    LRN,
    FOLD,
    QUANTIZED,
    STANDARDIZE,
    UNSTANDARDIZE,
    IMAGES,
    MOVING,
    MEAN_VAR,
    UPDATE,
    MERGE,
    QUANTILE,
    ZSCORE,
    SCALE,
    PERCENTILE_SCALE,
    ROBUST_SCALE,
    WINSORIZE,
    FAMILIES
} family;

/* Whether a family's statistics are arrays of any float type, and not plain doubles. */
static inline bool has_typed_statistics(family f) { return f == MEAN_VAR || f == QUANTILE; }

typedef struct problem problem;
typedef struct {
    const char *name;
    fastnorm_status (*call)(const problem *);
    family family;
    bool backward;
    uint32_t required, optional; /* roles */
} function;
extern const function FUNCTIONS[];
extern const int FUNCTION_COUNT;
#define FOR_EACH_FUNCTION(f)                                                                       \
    for (const function *f = FUNCTIONS; f < FUNCTIONS + FUNCTION_COUNT; f++)

typedef enum { ON_HEAP, BEFORE_GUARD, AFTER_GUARD } placement;
enum { MOST_AXES = 5, WORKSPACE_SLOT = ROLES, MAX_VALUE = 3 /* of a pixel */ };

typedef struct {
    fastnorm_type type, result_type;
    int32_t rank;
    int64_t shape[MOST_AXES], groups;
    uint64_t axes;
    double offset, spread; /* x is uniform within offset +- spread */
    double eps;
    int32_t p;
    double scale; /* of softmax */
    int32_t gate_function, gate_first;
    double percentiles[2];    /* fastnorm_quantile finds the second */
    fastnorm_running running; /* without its arrays */
    fastnorm_window window;
    fastnorm_moving_window moving; /* along the first of `axes` */
    fastnorm_scaling scaling;
    fastnorm_options options; /* a function gets no activation or NaN policy that it refuses */
    uint32_t omitted;         /* optional roles */
    bool gaps;                /* no two elements of x or y are adjacent */
    placement placement;      /* only one problem at a time can have guard pages */
} setup;

typedef struct {
    fastnorm_array array;
    int64_t shape[MOST_AXES], strides[MOST_AXES], count, step;
    char *memory;
    size_t bytes;
} buffer;

struct problem {
    const function *function;
    setup setup;
    buffer buffers[ROLES];
    const fastnorm_array *arrays[ROLES]; /* NULL for a role that the call goes without */
    bool without_structs;                /* NULL for running, window, scaling and moments */
    int64_t count, slices;
    int32_t channel_axis;
    uint64_t kept_axes, parameter_axes;
};

/* Three axes. Calls that take `axes` reduce the one that is neither batch nor channels. */
setup usual_setup(fastnorm_type, int32_t layout, int64_t first, int64_t second, int64_t third);

/* The same setup gives the same data. */
problem *make_problem(const function *, setup);
void free_problem(problem *);
static inline fastnorm_status run(const problem *p) { return p->function->call(p); }
void run_successfully(const problem *);

/* Whether the function is one of the `_clipped` ones, with a scaling that has a use for limits. */
bool takes_clip(const problem *);
static const double LEAST_CLIPPED = -0.5;
static const double MOST_CLIPPED = 0.75;

/* Gives the role fresh, dense memory, full of garbage. */
void allocate(problem *, role, fastnorm_type, int32_t rank, const int64_t *shape);
void *element(const problem *, role, int64_t index);

/* Memory that touches a page which faults. A slot is reused by its next caller. */
char *guarded(int slot, size_t bytes, placement);
size_t query_workspace(problem *);

/* The row-major index of x's element among the given axes alone. */
int64_t index_along(const problem *, uint64_t axes, int64_t index);
uint32_t written_roles(const problem *);
uint64_t digest(const problem *, uint32_t roles);
uint64_t digest_bytes(uint64_t so_far, const void *memory, size_t bytes);
/* In static memory. */
const char *describe(const problem *);

/* Exits with ctest's code for a skip if FASTNORM_ISA names a set that the processor lacks. */
void require_isa(void);
