/* The contract between the paths and the kernels: the arguments of every kernel, and the table of
 * function pointers through which it is called. Kernels only compute. They start no threads and
 * allocate nothing.
 *
 * Each instruction set has two tables, compiled from the same source. One computes in float32 and
 * the other in float64, and `real` stands for that type. */
#pragma once

#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "fastnorm.h"

/* A kernel opens with its contract, which builds with FASTNORM_DEBUG check. */
#ifdef FASTNORM_DEBUG
#define FN_ASSERT(condition)                                                                       \
    ((condition) ? (void)0 : fn_break_contract(#condition, __FILE__, __LINE__))
#include <stdio.h>
#include <stdlib.h>
static inline void fn_break_contract(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}
#else
#define FN_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

/* Scratch arrays end with this many spare elements, so that kernels may use whole vectors on
 * them. */
enum { FN_PADDING = 16 };

enum { FN_PAGE_BYTES = 4096 };

static inline int64_t fn_type_size(fastnorm_type type) {
    static const int8_t sizes[] = {4, 8, 2, 2, 1, 1, 2, 2, 4, 4, 8, 8, 1};
    return sizes[type & ~FASTNORM_SWAPPED];
}

static inline bool fn_is_float(fastnorm_type type) {
    return type == FASTNORM_F32 || type == FASTNORM_F64 || type == FASTNORM_F16 ||
           type == FASTNORM_BF16;
}

/* The integer types that some scalings can store. */
static inline bool fn_is_unsigned_result(fastnorm_type type) {
    return type == FASTNORM_U8 || type == FASTNORM_U16;
}

/* What a kernel does about the caches. It changes no result. */
typedef enum {
    FN_NO_PREFETCH,
    FN_PREFETCH_INPUTS,
    FN_PREFETCH_ALL, /* the inputs, and y too */
    FN_STREAM /* prefetches the inputs, and y may bypass the cache: call `finish_streaming` */
} fn_cache_policy;

/* No result shows whether a kernel used non-temporal stores, so each that does sets this flag for
 * the tests. Once set it is only read, so threads do not contend for it. */
extern atomic_bool fn_has_streamed;
static inline void fn_note_streaming(bool streams) {
    if (streams && !atomic_load_explicit(&fn_has_streamed, memory_order_relaxed))
        fn_has_streamed = true;
}

/* The prefetch distance. It hides the latency of the last-level cache, and reaches the next page in
 * time. */
enum { FN_PREFETCH_BYTES = 1536 };
/* The same for a loop that only moves data, and so gets there sooner. */
enum { FN_FAR_PREFETCH_BYTES = 8192 };

/* ---- Tiles ----------------------------------------------------------------------------------- */

/* Rows of adjacent elements. */
typedef struct {
    char *data;
    int64_t stride; /* the bytes from row to row */
    fastnorm_type type;
    /* If set, `data` and `stride` are virtual: see fn_strided. A kernel never gets such a matrix.
     */
    const struct fn_strided *strided;
} fn_matrix;

/* From here on, a term could overflow the float32 sums of dweight and dbias. */
#define FN_HUGE_DY 0x1p88f

/* What to do with a tile. Here d = x - centre, z = (d * scale + shift) * weight + bias, and
 * g = dy * transform'(z). */
typedef enum {
    /* For `sums`, which gives `first` and `second` for each segment. */
    FN_TOTALS, /* sum of x */
    /* These two are only for columns, and only the float64 kernels have them. Of float32, the
     * results are good for float32 alone. The first gives the mean, and for float64 what rounding
     * took from it. Its optional `residual` holds the low parts of x. The second takes only
     * float32, and gives the mean and the sum of squared deviations from it. */
    FN_MEANS,
    FN_MOMENTS,
    FN_DEVIATIONS,          /* sum of d, sum of d^2. The second is 0 only if every d is. */
    FN_DEVIATIONS_OMIT_NAN, /* the same without NaN. The number of other values goes to `count`. */
    FN_WEIGHTED,            /* the same with `frequencies`, whose sum goes to `count` */
    FN_SQUARES,             /* nothing, sum of x^2 */
    FN_MAGNITUDES,          /* nothing, sum of |x| */
    FN_EXTREMES,            /* minimum, maximum, of the values whose frequency is not 0 */
    /* Sum of g * weight, sum of g * weight * (d * scale2 + shift2). In a float32 tile with a weight
     * or a bias, the first is NaN if a gradient reaches FN_HUGE_DY. */
    FN_GRADIENTS,
    /* The bits of FN_TOTALS of FN_DWEIGHT_TERMS, and of FN_DBIAS_TERMS. These sums go across the
     * segments, and `by_row` is their direction. It takes only reals, and no transform. */
    FN_TERM_TOTALS,
    /* For `map`, which stores into y. */
    FN_APPLY,         /* transform(z) */
    FN_DX,            /* g * weight * scale + d * scale2 + shift2 */
    FN_ADD,           /* x + residual */
    FN_DWEIGHT_TERMS, /* g * (d * scale2 + shift2) */
    FN_DBIAS_TERMS    /* g */
} fn_operation;

static inline bool fn_stores(fn_operation operation) { return operation >= FN_APPLY; }
static inline bool fn_stores_terms(fn_operation operation) {
    return operation == FN_DWEIGHT_TERMS || operation == FN_DBIAS_TERMS;
}
static inline bool fn_reads_dy(fn_operation operation) {
    return operation == FN_GRADIENTS || operation == FN_TERM_TOTALS || operation == FN_DX ||
           fn_stores_terms(operation);
}

/* A transform is one of the public activations, or one of these functions of feature scaling.
 * transforms.h defines them. */
enum {
    FN_RANGE = FASTNORM_LEAKY_RELU + 1,
    FN_RATIO,
    FN_CLIP,
    FN_WINSORIZE,
    FN_LOG,
    FN_LOGISTIC,
    FN_ARCTAN,
    FN_AFFINE,
    FN_EXPM1,
    FN_LOGIT,
    FN_TAN
};

static inline bool fn_is_activation(int32_t function) {
    return function == FASTNORM_IDENTITY || function == FASTNORM_RELU ||
           function == FASTNORM_SILU || function == FASTNORM_GELU ||
           function == FASTNORM_GELU_TANH || function == FASTNORM_LEAKY_RELU;
}

/* What takes the place of d in FN_DX: d itself, its sign for the 1-norm, or nothing if the
 * statistics do not depend on x. */
typedef enum { FN_DX_BY_DEVIATION, FN_DX_BY_SIGN, FN_DX_FIXED_STATISTICS } fn_dx_term;

typedef struct {
    int32_t function;
    fn_dx_term dx_term;
    bool omit_nan;
    fastnorm_interval range;  /* of FN_RANGE */
    fastnorm_interval limits; /* of the results of FN_RANGE, FN_RATIO and FN_CLIP */
    double negative_slope;
} fn_transform;

static const fn_transform FN_NO_TRANSFORM = {.function = FASTNORM_IDENTITY};
static const fastnorm_interval FN_NO_LIMITS = {-INFINITY, INFINITY};

/* A second input of x's shape, which a norm adds or multiplies in. */
typedef enum {
    FN_NO_TERM,
    FN_RESIDUAL_FIRST, /* norm(x + residual), where the sum is stored too */
    FN_RESIDUAL_LAST,  /* norm(x) + residual */
    FN_GATE_FIRST,     /* norm(x * f(gate)) */
    FN_GATE_LAST       /* norm(x) * f(gate) */
} fn_term_kind;

typedef struct {
    fn_term_kind kind;
    int32_t gate_function; /* f: FASTNORM_GATE_SILU or FASTNORM_GATE_SIGMOID */
} fn_term;

static inline bool fn_is_gate(fn_term term) {
    return term.kind == FN_GATE_FIRST || term.kind == FN_GATE_LAST;
}

/* The coefficients that fn_operation names, in the order of their arrays. */
enum { FN_CENTRE, FN_SCALE, FN_SHIFT, FN_SCALE2, FN_SHIFT2, FN_COEFFICIENTS };

/* A tile is a rectangle of an array. Its segments are either its rows or its columns, and each
 * segment lies within one slice. */
typedef struct {
    fn_operation operation;
    bool by_row; /* the segments are rows */
    int64_t rows, width;
    fn_matrix x, dy, residual, y;
    /* Optional. Staging turns both into `frequencies` of reals, so a kernel never gets `where`. The
     * sums of gradients only ask whether a frequency is 0. */
    fn_matrix where, frequencies;
    const fn_transform *transform;
    const char *coefficients; /* FN_COEFFICIENTS scratch arrays, with a real for each segment */
    int64_t pitch;            /* the bytes from one of those arrays to the next */
    /* Optional: reals that vary within a segment. In a tile of columns, a parameter may have just
     * one value for each row, and `is_broadcast` then says so. */
    fn_matrix weight, bias;
    bool is_broadcast[2];
    double *first, *second, *count; /* scratch arrays that receive the sums */
    bool needs_no_low_parts;        /* FN_MEANS may then leave `second` unset */
    bool *has_spoiled_mean;         /* FN_MEANS and FN_MOMENTS set it if some mean is not finite */
    /* Optional, for each segment. Staging multiplies x and dx by them: see rescaling.h. */
    const double *factors;
    int64_t next_block_bytes; /* for prefetching: from x and dy to the next block to sum, or 0 */
    fn_cache_policy cache_policy;
    /* FN_GRADIENTS also stores g into y. Then x, dy and y must all hold reals. */
    bool saves_activation_gradient;
} fn_tile;

/* Returns false, with nothing done, if it has no loop for the tile's types. It always has one for
 * `real`. */
typedef bool fn_tile_kernel(const fn_tile *);

/* A tile of reals for local response norm. It holds all channels: along each row, or down each
 * column. */
typedef struct {
    bool by_row, backward;
    int64_t rows, width;
    fn_matrix x, dy, y;
    int64_t period; /* if not 0, each row holds several positions, of this many channels each */
    fastnorm_window window;
    double square_limit; /* the largest x^2 that float32 can take */
    bool *needs_f64;     /* a flag for each position, filled in if the kernel returns false */
    char *scratch;       /* FN_LRN_BUFFERS arrays of `capacity` reals */
    int64_t capacity;
    int64_t ahead; /* for prefetching: the bytes from x and dy to the next tile */
    bool prefetches_y;
} fn_lrn_tile;
enum { FN_LRN_BUFFERS = 4, FN_LRN_SHORT_RUN = 16 /* a period is below this */ };

/* Float32 values to quantize to int8, in runs of `block` elements that each have a scale. */
typedef struct {
    const float *y; /* dense scratch */
    int8_t *q;
    float *scales;
    int64_t runs, block;
    float fixed_scale; /* 0 to derive each scale from its run */
    /* Meanwhile the kernel prefetches as many elements of this size from this address. */
    uintptr_t prefetched;
    int64_t prefetched_size;
} fn_quantized_runs;

/* y = a * f(gate), and optionally dgate = a * b * f'(gate). All are matrices of reals, and a result
 * may be an input. */
typedef struct {
    int32_t function;
    int64_t rows, width;
    fn_matrix gate, a, b, y, dgate;
} fn_gated_rows;

/* y = (x - mean) / std, or its inverse, by known statistics. A deviation of 0 counts as 1. */
typedef struct {
    enum { FN_STANDARDIZES = 1, FN_UNSTANDARDIZES } direction;
    /* If not 0, the bytes from each float64 mean to what rounding took from it. */
    int64_t to_mean_low;
    bool has_unit; /* x is divided by a unit first, which only the tiled path does */
} fn_standardization;

/* x and y hold reals. The statistics both hold reals, or both float64. */
typedef struct {
    fn_standardization how;
    int64_t rows, width;
    fn_matrix x, mean, std, y;
    const fastnorm_interval *limits; /* optional, for y */
} fn_standardized_tile;

/* Pixels of interleaved bytes, to be normalized into a plane of floats for each channel. */
enum { FN_MOST_PIXEL_BYTES = 4 };
typedef struct {
    const char *first; /* the lowest byte of the first pixel that belongs to a channel */
    int64_t rows, width;
    int64_t stride; /* the bytes from row to row */
    int64_t step;   /* the bytes from pixel to pixel, from -4 to 4 */
    int channels;
    int places[FN_MOST_PIXEL_BYTES]; /* the offset of each channel's byte in a pixel */
    fn_matrix y;                     /* the first channel's plane, of float32 or a half type */
    int64_t plane_stride;
    const char *coefficients; /* as in fn_tile, with a float32 for each channel */
    int64_t pitch;
    fn_cache_policy cache_policy;
} fn_pixels;

/* rows/arguments.h has the contract. A kernel returns whether it flagged a row for a retry. */
typedef struct fn_rows fn_rows;
typedef struct fn_row_gradients fn_row_gradients;
typedef bool fn_row_kernel(const fn_rows *);

/* paths/short/kernel_arguments.h has the contract. A float32 kernel returns whether it flagged a
 * slice. In float64 only `short_measure` can fail. It then returns true, and makes that slice's
 * rstd NaN. */
typedef struct fn_short_slices fn_short_slices;
typedef bool fn_short_kernel(const fn_short_slices *);

/* The softmax of scale * x, or its logarithm. */
typedef struct {
    double scale;
    bool logarithm, backward;
} fn_softmax;

/* The true bools of a row, from `first` to `end`. Both are -1 if they are not a single run. */
typedef struct {
    int64_t first, end;
} fn_true_run;

/* paths/softmax/kernel_arguments.h has the contract. */
typedef struct fn_softmax_tile fn_softmax_tile;

/* paths/quantiles/kernel_arguments.h has the contract. */
typedef struct fn_quantile_kernels fn_quantile_kernels;

/* The kernels that read or write array data. */
typedef struct {
    fastnorm_type real;
    bool has_half_loops; /* the row kernels also take float16 and bfloat16 as they are */
    fn_row_kernel *rows_forward, *rows_backward;
    /* rows_forward for up to FN_MOST_GROUP_ROWS rows of layer or RMS norm, with no term. If any
     * needs a retry, it stores none. It sets no flags, and has no use for scratch. */
    fn_row_kernel *one_group;
    /* Stores dy times the activation's derivative into y, which is scratch. All three hold reals.
     */
    void (*rows_through_activation)(const fn_rows *);
    /* Adds the subtotals to the totals. */
    void (*accumulate_row_gradients)(fn_row_gradients *, int64_t width);
    fn_short_kernel *short_measure, *short_forward, *short_backward;
    fn_tile_kernel *sums, *map;
    void (*gate)(const fn_gated_rows *);
    void (*softmax)(const fn_softmax_tile *);
    void (*standardize)(const fn_standardized_tile *);
    /* These store one tile of rows and sum another of the same width, a few rows of each in turn,
     * with the bits of `sums` and `map`. Either tile may be NULL. They return false, with nothing
     * done, if they have no loop. */
    bool (*planes_forward)(const fn_tile *summed, const fn_tile *stored);
    bool (*planes_backward)(const fn_tile *summed, const fn_tile *stored);
    /* A fence, after which other threads may read what this one has streamed. */
    void (*finish_streaming)(void);
    /* Returns false, with nothing stored, if a square is beyond the limit. */
    bool (*lrn)(const fn_lrn_tile *);
    /* Only the float32 tables have these two, and the portable one lacks the second. */
    void (*quantize)(const fn_quantized_runs *);
    void (*split_pixels)(const fn_pixels *);
    /* These convert any type at any stride to adjacent reals, and back to a result's type. */
    void (*gather)(void *to, const char *from, int64_t stride, fastnorm_type, int64_t count);
    void (*scatter)(char *to, int64_t stride, fastnorm_type, const void *from, int64_t count);
    /* NumPy's tile(repeat(from, repeats), concatenated), for reals. */
    void (*repeat)(void *to, const void *from, int64_t count, int64_t repeats,
                   int64_t concatenated);
    /* to[i] = from[i] * factors[i * step], in reals. The step is 0 or 1. */
    void (*multiply)(void *to, const void *from, const void *factors, int step, int64_t count);
    const fn_quantile_kernels *quantiles;
} fn_kernels;

/* Whether the row kernels take a type without conversion. */
static inline bool fn_is_native(const fn_kernels *kernels, fastnorm_type type) {
    return type == kernels->real ||
           (kernels->has_half_loops && (type == FASTNORM_F16 || type == FASTNORM_BF16));
}

/* ---- Statistics: float64 scratch arrays with a value for each slice -------------------------- */

/* m2 is the sum of squared deviations from the mean, or has the other form that rescaling.h
 * describes. Each `_low` array holds the low parts of double-double numbers. */
typedef struct {
    double *count, *mean, *mean_low; /* FN_HAS_MOMENTS: these, m2 and m2_low */
    union {
        struct {
            double *m2, *m2_low;
            double *min, *max; /* FN_HAS_EXTREMES */
        };
        struct {
            /* FN_HAS_GRADIENTS: the two sums of FN_GRADIENTS */
            double *sum_low, *dot_low, *sum, *dot;
        };
    };
} fn_slice_stats;
enum { FN_HAS_MOMENTS = 1, FN_HAS_EXTREMES = 2, FN_HAS_GRADIENTS = 4 };

/* One tile's sums of deviations from a pivot, and of their squares. A pivot is a guess at the mean.
 * The nearer it is, the fewer digits cancel in the variance. */
typedef struct {
    const double *first, *second; /* `first` is NULL if there is no pivot */
    const double *counts;         /* NULL if all equal `count` */
    double count;
    void *pivots; /* of type `real` */
    fastnorm_type real;
    bool *out_of_range; /* receives whether each slice's sums left the range of `real` */
} fn_tile_sums;
enum { FN_POOR_PIVOT = 1, FN_OUT_OF_RANGE = 2 };

/* Two linear functions of d = x - mean, from which a tile's (scale, shift) and (scale2, shift2) are
 * rounded. The first is d * gain * weight + bias. With z = d * gain, the second is
 *
 *   for FN_APPLY, just gain2 and bias2, which are the parameters of a transform;
 *   for FN_GRADIENTS and the terms of gradients, z;
 *   for FN_DX, gain * (z * gain2 + bias2), with the sign of d for z under FN_DX_BY_SIGN. */
typedef struct {
    const double *mean, *mean_low, *gain;
    const double *weight, *bias, *gain2, *bias2; /* optional */
    fn_operation operation;
    fn_dx_term dx_term;
} fn_coefficient_inputs;

/* Each pair is for the mean and the variance. */
typedef struct {
    double *running[2];
    const double *batch[2];
    double largest[2]; /* that the type of the running array holds */
    double momentum;
    /* Optional. A channel is left out unless it has at least 2 values, and more than `ddof`. */
    const double *counts;
    double ddof;
} fn_running_update;

typedef struct {
    /* pivots = values * factor, or 0 where that is not finite. */
    void (*pivots)(void *pivots, fastnorm_type real, const double *values, double factor,
                   int64_t slices);
    /* Turns a tile's sums into moments, and returns the bits of what was wrong with them. A pivot
     * that is too far from the mean is moved there, for the caller to sum again. That is judged
     * together with the optional moments `before` this tile. A slice out of range gets an m2 of
     * NaN. */
    int (*moments)(const fn_slice_stats *tile, const fn_tile_sums *, const fn_slice_stats *before,
                   int64_t slices);
    /* Chan's merge for moments, and the plain one for the other `contents`. */
    void (*merge)(const fn_slice_stats *into, const fn_slice_stats *from, int contents,
                  int64_t slices);
    /* 1 / sqrt(m2 / divisor + eps). It is 0 if that sum is 0 or m2 is infinite, and NaN if the sum
     * overflows. The optional `counts` replace the divisor. Returns whether some m2 is negative, in
     * which case the caller must work out that slice itself. */
    bool (*rstd)(double *rstd, const double *m2, double divisor, const double *counts, double eps,
                 int64_t slices);
    /* Rounds the inputs to a tile's coefficients. `out_of_range` receives whether `real` cannot
     * hold each set of them. Returns whether there is any such. */
    bool (*coefficients)(char *to, int64_t pitch, bool *out_of_range, fastnorm_type real,
                         const fn_coefficient_inputs *, int64_t count);
    /* Sets `count` and `m2_low` of whole slices. Returns whether some m2 is neither 0 nor in the
     * safe range of rescaling.h. */
    bool (*complete_moments)(const fn_slice_stats *, double count, int64_t slices);
    bool (*all_finite)(const double *a, const double *b, int64_t count);
    /* to[i * step] += from[i]. `to` needs no padding. Unless `to_compensation` is 0, this is Kahan
     * summation, and each sum's compensation lies that many elements after it. */
    void (*accumulate)(double *to, int64_t step, int64_t to_compensation, const double *from,
                       int64_t count);
    /* The same from float32, which needs no compensation. */
    void (*accumulate_f32)(double *to, int64_t step, const float *from, int64_t count);
    /* var = m2 / (count - ddof), and std = sqrt(var + eps). Each is optional. Returns false if a
     * count is too small. */
    bool (*variances)(double *var, double *std, const fn_slice_stats *, double ddof, double eps,
                      int64_t slices);
    /* Moves a running mean and variance toward the batch's. Returns false if it has left some
     * channel as it was, since that would not stay finite. */
    bool (*update_running)(const fn_running_update *, int64_t channels);
    /* 1 / value, or NaN where that overflows. A value of 0 counts as 1. */
    void (*invert)(double *to, const double *from, int64_t count);
    void (*zeros_to_ones)(double *values, int64_t count);
    /* exp, and log1p of values that are not negative, in place. Those of the C library would give
     * other bits on other systems. */
    void (*exponentiate)(double *values, int64_t count);
    void (*take_log1p)(double *values, int64_t count);
    /* Merges the sums of a softmax's pieces into those of the first. Each piece has its arrays
     * after those of the last, and all are `pitch` apart. */
    void (*merge_softmax)(const fn_softmax *, double *sums, int64_t pitch, int64_t slices,
                          int64_t pieces);
} fn_statistics_kernels;

/* ---- Copies: elements of any type, moved as bytes -------------------------------------------- */

/* Evenly spaced rows of evenly spaced elements, in the caller's memory. */
typedef struct {
    char *data;
    int64_t size;         /* of an element */
    int64_t length, step; /* the elements in a row, and the bytes from each to the next */
    int64_t runs, stride; /* the rows, and the bytes from each to the next */
    bool swapped;         /* the byte order is not the machine's */
    /* Optional: the offset of each element in a row that is not evenly spaced. In scratch such rows
     * are `pitch` elements apart, where others adjoin. */
    const int64_t *positions;
    int64_t pitch;
} fn_strided_rows;

/* `count` rows of `length` elements in an array, and a matrix in scratch with a column for each. */
typedef struct {
    bool to_columns; /* the direction */
    int64_t size;    /* of an element */
    char *rows;
    int64_t count, stride;
    int64_t length, run;      /* the elements of a row are adjacent in runs of this many */
    const int64_t *positions; /* the offset of each within its row, or NULL if all are adjacent */
    char *columns;
    int64_t pitch;   /* the bytes from row to row of that matrix */
    bool may_spill;  /* its rows adjoin, and it is padded */
    bool prefetches; /* the rows have no gaps, and those after them are wanted next */
} fn_transposition;

typedef struct {
    /* These copy to and from scratch, where the elements are adjacent and in native byte order. */
    void (*pack)(char *to, const fn_strided_rows *);
    void (*unpack)(const fn_strided_rows *, char *from); /* may change the scratch */
    void (*transpose)(const fn_transposition *);
    /* Zeroes the elements whose bool is false. Both arrays are scratch. */
    void (*zero_unselected)(char *elements, int64_t size, const char *bools, int64_t count);
    /* How many adjacent bools equal `value`, up to the first that does not. */
    int64_t (*count_leading)(const char *bools, int64_t count, bool value);
} fn_copy_kernels;

/* The kernel_arguments.h of each path has the contract. */
typedef struct fn_nonlinear_kernels fn_nonlinear_kernels;
typedef struct fn_window_kernels fn_window_kernels;

typedef struct {
    fn_kernels data;
    /* Only the float64 tables have these. */
    fn_statistics_kernels statistics;
    const fn_copy_kernels *copies;
    const fn_nonlinear_kernels *nonlinear;
    const fn_window_kernels *windows;
} fn_table;

extern const fn_table fn_portable_f32, fn_portable_f64, fn_avx2_f32, fn_avx2_f64, fn_avx512_f32,
    fn_avx512_f64, fn_neon_f32, fn_neon_f64;
