/* The arrays of a call as one set of axes, each of them reduced or kept. */
#pragma once

#include "../staging/strides.h"
#include "array.h"

enum {
    /* The FN_DATA_OPERANDS have x's shape. */
    FN_X,
    FN_DY,
    FN_RESIDUAL,
    FN_Y, /* the result: y, or dx */
    FN_SUM,
    FN_DATA_OPERANDS,
    /* These two broadcast to it, and select and weigh its elements. */
    FN_WHERE = FN_DATA_OPERANDS,
    FN_FREQUENCIES,
    FN_SHAPED_OPERANDS,
    FN_WEIGHT = FN_SHAPED_OPERANDS,
    FN_BIAS,
    /* The strides of these three count elements, not bytes. */
    FN_DWEIGHT,
    FN_DBIAS,
    FN_ARRAYS,
    FN_SLICE = FN_ARRAYS, /* no array: the number of the slice, in memory order */
    FN_OPERANDS
};

typedef struct {
    const fastnorm_array *array[FN_ARRAYS]; /* NULL where absent */
    const char *const *names;               /* for messages */
} fn_arrays;

typedef struct {
    int64_t extent;
    int64_t stride[FN_OPERANDS];
    bool reduced;
} fn_axis;

typedef struct {
    fn_arrays arrays;
    int64_t slices, length; /* the number of slices, and of elements in each */
    int32_t rank, kept_rank;
    bool simplified;
    const fn_quantizer *quantizer; /* optional, for y */
    int leader;                    /* the operand whose memory order the axes take */
    fn_axis axes[FASTNORM_MAX_RANK + 1];
    /* The kept axes in memory order, with their steps in the caller's row-major order of slices.
     * There are none if the two orders agree. */
    struct {
        int64_t extent, step;
    } kept[FASTNORM_MAX_RANK + 1];
    unsigned strided; /* a bit for each operand that has a source, once simplified */
    fn_strided sources[FN_SHAPED_OPERANDS];
} fn_view;

static inline bool fn_has(const fn_view *view, int operand) { return view->arrays.array[operand]; }

static inline bool fn_selects(const fn_view *view) {
    return fn_has(view, FN_WHERE) || fn_has(view, FN_FREQUENCIES);
}

/* The view is optional, for dense arrays. No data for an array that is absent. */
static inline fn_matrix fn_matrix_in(const fn_arrays *arrays, const fn_view *view, int operand,
                                     int64_t offset, int64_t stride) {
    const fastnorm_array *a = arrays->array[operand];
    if (!a) return (fn_matrix){0};
    return (fn_matrix){(char *)a->data + offset, stride, fn_type_of(a),
                       view && view->strided >> operand & 1 ? &view->sources[operand] : NULL};
}

/* Checks the arrays of x's shape and the call's `where` and `weights`, and gives the view x's axes.
 */
bool fn_view_data(fn_call *, fn_view *, const fn_arrays *, uint64_t reduced_axes);

/* Adds an input that broadcasts to x by NumPy's rules. */
bool fn_view_broadcast(fn_call *, fn_view *, int operand, const fastnorm_array *, const char *name);

/* Checks one parameter and its gradient, as fn_view_parameters does. */
bool fn_view_parameter(fn_call *, fn_view *, int operand, uint64_t axes, bool may_broadcast);

/* Checks weight, bias and their gradients. They have the shape of `axes`, or broadcast to x. */
bool fn_view_parameters(fn_call *, fn_view *, uint64_t axes, bool may_broadcast);

/* Chooses the reduced axes anew. */
void fn_view_reduce(fn_view *, uint64_t reduced_axes);

/* Removes all arrays but those whose bit is set. */
void fn_view_keep(fn_view *, unsigned operands);

/* Makes a kept axis into `groups` kept runs, each of them reduced. */
void fn_view_split(fn_view *, int32_t axis, int64_t groups);

/* Puts the axes in memory order, innermost first, and joins all that it can. The strides of all
 * FN_SHAPED_OPERANDS are then a dense array's. */
void fn_view_simplify(fn_view *);

/* The innermost axis of its kind from `start` on, or -1. */
int32_t fn_view_find(const fn_view *, int32_t start, bool reduced);

/* Moves an axis out, leaving one of length 1. An index of -1 gives one of length 1. */
void fn_view_take(fn_view *, int32_t index, fn_axis *);

/* From a slice's number in memory order to the caller's. */
int64_t fn_logical_slice(const fn_view *, int64_t slice);

/* Whether one step of `outer` is `count` steps of `inner` in each of the first `operands`. */
static inline bool fn_continues(const fn_axis *outer, const fn_axis *inner, int64_t count,
                                int operands) {
    for (int k = 0; k < operands; k++)
        if (outer->stride[k] != inner->stride[k] * count) return false;
    return true;
}

/* Adds the offsets of the index-th position among the reduced axes, or among the kept ones. */
void fn_advance(int64_t *offset, const fn_view *, bool reduced, int64_t index);

/* Whether float32 arithmetic serves the data: it holds the inputs, and no result is wider. */
bool fn_fits_f32(const fn_view *);
