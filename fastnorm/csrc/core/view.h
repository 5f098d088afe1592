/* A view presents all arrays of a call as one set of axes, each of them reduced or kept.
 *
 * A slice is the elements that share one position on the kept axes, and so one mean and variance.
 * An operation builds a view in the caller's order of axes. fn_view_simplify then sorts them into
 * memory order and joins neighbours, so that a path sees the same few axes whatever the rank. */
#pragma once

#include "array.h"

/* The operands, which index `fn_arrays.array` and every array of strides or offsets. */
enum {
    /* These have x's shape. */
    FN_X,
    FN_DY,
    FN_RESIDUAL,
    FN_Y,   /* the result: y, or dx */
    FN_SUM, /* the result x + residual */
    FN_DATA_OPERANDS,
    /* No call has both a residual and a gate, so these share their places. */
    FN_GATE = FN_RESIDUAL,
    FN_DGATE = FN_SUM,
    /* These broadcast to x's shape: the options `where` and `weights`. The code calls the second
     * `frequencies`, to tell it from the parameter `weight`. */
    FN_WHERE = FN_DATA_OPERANDS,
    FN_FREQUENCIES,
    FN_SHAPED_OPERANDS,
    /* The parameters. */
    FN_WEIGHT = FN_SHAPED_OPERANDS,
    FN_BIAS,
    /* The strides of the last three count elements, not bytes. */
    FN_DWEIGHT,
    FN_DBIAS,
    FN_ARRAYS,
    FN_SLICE = FN_ARRAYS, /* no array: its offset is the number of the slice, in memory order */
    FN_OPERANDS
};

typedef struct {
    const fastnorm_array *array[FN_ARRAYS]; /* NULL where absent */
    const char *const *names;               /* for error messages */
} fn_arrays;

typedef struct {
    int64_t extent;
    int64_t stride[FN_OPERANDS];
    bool reduced;
} fn_axis;

/* Makes a float32 result into int8 as it is written back. */
typedef struct {
    const fn_kernels *f32;
    fastnorm_quantization settings; /* `block` is never 0 here */
} fn_quantizer;

/* Each has two elements or more, and an array has at most 2^52. */
enum { FN_MOST_STRIDED_AXES = 52 };

/* The true layout of an array that is not dense, aligned and in native byte order.
 *
 * Paths plan and address such an array as if it were dense, which is why it gets a dense array's
 * bits. Staging translates those virtual addresses into real ones with this. */
typedef struct fn_strided {
    char *data;   /* the first element, under both addressings */
    int64_t size; /* of an element */
    bool swapped;
    bool usable_in_place;          /* a kernel can use a run of the innermost axis in place */
    bool is_transposed_mask;       /* it is a mask, and its memory order is far from the data's */
    const fn_quantizer *quantizer; /* optional: `data` is then a dense int8 array */
    int32_t rank;                  /* at least 2 */
    struct {
        int64_t extent, stride;
    } axes[FN_MOST_STRIDED_AXES]; /* innermost first */
} fn_strided;

enum { FN_ROW_MAJOR = -1 };

/* How the axes are arranged after they are sorted. Every array is then addressed as if it were
 * dense in that order, and staging makes up for the difference. */
typedef enum {
    FN_AS_IN_MEMORY,
    /* As in memory, unless kept axes cut the slices into small or flat matrices. The reduced axes
     * are then neighbours. Short slices under a mask become the columns of one wide matrix. */
    FN_AS_LARGE_MATRICES,
    /* The reduced axes are innermost, unless the slices are short. The row path then takes them at
     * any length. */
    FN_AS_ROWS,
    /* The same, for short slices too. */
    FN_ALWAYS_AS_ROWS,
    /* The reduced axes are neighbours. They are innermost if the slices are best taken as rows, and
     * otherwise come after the axis of the columns. */
    FN_AS_ROWS_OR_COLUMNS,
    /* The same, with columns at any length. */
    FN_AS_COLUMNS
} fn_arrangement;

typedef struct {
    fn_arrays arrays;
    int64_t slices; /* how many there are */
    int64_t length; /* the elements in each */
    int32_t rank, kept_rank;
    bool simplified;
    bool reduces_batch;            /* the caller's first axis is reduced */
    const fn_quantizer *quantizer; /* optional, for y */
    int leader; /* the operand into whose memory order the axes are sorted, or FN_ROW_MAJOR */
    fn_arrangement arrangement;
    fn_axis axes[FASTNORM_MAX_RANK + 1];
    /* The kept axes in memory order, with their steps in the caller's row-major order of slices.
     * `kept_rank` is 0 if the two orders agree. */
    struct {
        int64_t extent, step;
    } kept[FASTNORM_MAX_RANK + 1];
    unsigned strided; /* a bit for each operand that is addressed through `layouts` */
    fn_strided layouts[FN_ARRAYS];
} fn_view;

static inline bool fn_has(const fn_view *view, int operand) { return view->arrays.array[operand]; }

static inline bool fn_has_where_or_weights(const fn_view *view) {
    return fn_has(view, FN_WHERE) || fn_has(view, FN_FREQUENCIES);
}

/* ---- Building a view ------------------------------------------------------------------------- */

/* Checks the arrays of x's shape and the options `where` and `weights`. The view gets x's axes. */
bool fn_view_data(fn_call *, fn_view *, const fn_arrays *, uint64_t reduced_axes);

/* The simplified view of checked, dense rows of two elements or more, whose parameters are dense
 * too and have a row's shape. */
void fn_view_rows(fn_view *, const fn_arrays *, int64_t count, int64_t width);

/* Adds an input that broadcasts to x by NumPy's rules. */
bool fn_view_broadcast(fn_call *, fn_view *, int operand, const fastnorm_array *, const char *name);

/* Checks and adds weight, bias and their gradients. They have the shape of `axes`. With
 * `may_broadcast`, they may instead have x's rank and broadcast to it. */
bool fn_view_parameters(fn_call *, fn_view *, uint64_t axes, bool may_broadcast);

/* The same for FN_WEIGHT or FN_BIAS alone. */
bool fn_view_parameter(fn_call *, fn_view *, int operand, uint64_t axes, bool may_broadcast);

/* Replaces the choice of reduced axes. */
void fn_view_reduce(fn_view *, uint64_t reduced_axes);

/* Removes all arrays but those whose bit is set. */
void fn_view_keep(fn_view *, unsigned operands);

/* Splits a kept axis into a kept axis of `groups` and a reduced axis of their members. */
void fn_view_split(fn_view *, int32_t axis, int64_t groups);

/* Sorts the axes into memory order, innermost first, and joins all that it can. The strides of all
 * FN_SHAPED_OPERANDS are then those of a dense array: see fn_strided. */
void fn_view_simplify(fn_view *);

/* Gives the parameters and their gradients a dense array's strides too, in a simplified view, and
 * joins the axes that only they had kept apart. Staging then broadcasts them piece by piece. */
void fn_view_expand_parameters(fn_view *);

/* ---- Using a simplified view ----------------------------------------------------------------- */

/* The innermost axis from `start` on that is reduced, or that is kept. -1 if there is none. */
int32_t fn_view_find(const fn_view *, int32_t start, bool reduced);

/* Moves an axis out for the caller to loop over, and leaves one of length 1 in its place. An index
 * of -1 gives an axis of length 1. */
void fn_view_take(fn_view *, int32_t index, fn_axis *);

/* Adds the offsets of the index-th position on the remaining reduced axes, or on the kept ones. */
void fn_add_offsets(int64_t *offset, const fn_view *, bool reduced, int64_t index);

static inline void fn_step_along(int64_t *offset, const fn_axis *axis, int64_t steps) {
    for (int k = 0; k < FN_OPERANDS; k++) offset[k] += steps * axis->stride[k];
}

/* The rows of an operand from a byte offset on. An absent operand gives a matrix without data.
 * That of a gradient has elements of one byte, so that its offsets count them. */
static inline fn_matrix fn_matrix_in(const fn_view *view, int operand, int64_t offset,
                                     int64_t stride) {
    const fastnorm_array *a = view->arrays.array[operand];
    if (!a) return (fn_matrix){0};
    const bool counts_elements = operand == FN_DWEIGHT || operand == FN_DBIAS;
    return (fn_matrix){(char *)a->data + offset, stride,
                       counts_elements ? FASTNORM_U8 : fn_type_of(a),
                       view->strided >> operand & 1 ? &view->layouts[operand] : NULL};
}

/* Converts a slice's number in memory order to its number in the caller's row-major order. */
int64_t fn_logical_slice(const fn_view *, int64_t slice);

/* Whether one step of `outer` is `count` steps of `inner` in each of the first `operands`. */
static inline bool fn_continues(const fn_axis *outer, const fn_axis *inner, int64_t count,
                                int operands) {
    for (int k = 0; k < operands; k++)
        if (outer->stride[k] != inner->stride[k] * count) return false;
    return true;
}

/* Whether float32 holds every value of an array's type. */
static inline bool fn_holds_f32(const fastnorm_array *a) {
    return fn_type_of(a) == FASTNORM_F32 || fn_type_size(a->type) <= 2;
}

/* Whether the float32 kernels suit the data: float32 holds the inputs, and no result is wider. */
bool fn_fits_f32(const fn_view *);
