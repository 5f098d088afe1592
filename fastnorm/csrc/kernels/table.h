/* What the engine may ask of an instruction set. Kernels only compute: no threads, no allocation.
 *
 * Each instruction set has two tables. The narrow one computes in float32 and the wide one in
 * float64; `real` stands for that type. */
#pragma once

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

/* Scratch arrays have this many spare elements, so that kernels may use whole vectors on them. */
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

/* What a kernel does about the caches. It changes no result. */
typedef enum {
    FN_NO_PREFETCH,
    FN_PREFETCH_INPUTS, /* ahead of their use */
    FN_PREFETCH_ALL,    /* y too */
    FN_STREAM /* fetches the inputs, and y may bypass the cache: call `finish_streaming` */
} fn_cache_policy;

/* No result shows whether a kernel streamed, so each one that does raises this flag for the tests.
 * It is only read once it is up, which costs threads nothing. */
extern atomic_bool fn_has_streamed;
static inline void fn_note_streaming(bool streams) {
    if (streams && !atomic_load_explicit(&fn_has_streamed, memory_order_relaxed))
        fn_has_streamed = true;
}

/* Far enough to hide the last-level cache, and to cross into the next page in time. */
enum { FN_PREFETCH_BYTES = 1536 };
/* For a loop that only moves data, and so gets there sooner. */
enum { FN_FAR_PREFETCH_BYTES = 8192 };

/* ---- Panels: array data ---------------------------------------------------------------------- */

typedef struct {
    char *data;
    int64_t stride; /* bytes from row to row; the elements of a row are adjacent */
    fastnorm_type type;
    const struct fn_strided *strided; /* see engine/source.h; NULL in all that a kernel reads */
} fn_matrix;

/* With d = x - centre, z = (d * scale + shift) * weight + bias and g = dy * curve'(z): */
typedef enum {
    /* For `sums`, which gives `first` and `second` of each cell. */
    FN_TOTALS,              /* sum of x */
    FN_DEVIATIONS,          /* sum of d, sum of d^2. The second is 0 only if every d is. */
    FN_DEVIATIONS_OMIT_NAN, /* the same without NaN; the number of other values goes to `count` */
    FN_WEIGHTED,            /* the same with `frequencies`, whose sum goes to `count` */
    FN_SQUARES,             /* nothing, sum of x^2 */
    FN_MAGNITUDES,          /* nothing, sum of |x| */
    FN_EXTREMES,  /* minimum, maximum; with `frequencies`, of the values whose weight is not 0 */
    FN_GRADIENTS, /* sum of g * weight, sum of g * weight * (d * scale2 + shift2) */
    FN_PARAMETER_GRADIENTS, /* the same without `weight`, summed across the cells, not within each
                             */
    /* For `map`, which stores into y. */
    FN_APPLY, /* curve(z) */
    FN_DX,    /* g * weight * scale + d * scale2 + shift2 */
    FN_ADD    /* x + residual */
} fn_operation;

static inline bool fn_stores(fn_operation operation) {
    return operation == FN_APPLY || operation == FN_DX || operation == FN_ADD;
}
static inline bool fn_reads_dy(fn_operation operation) {
    return operation == FN_GRADIENTS || operation == FN_PARAMETER_GRADIENTS || operation == FN_DX;
}

/* Activations are curves too, under their public values. Scaling curves are in curves.h. */
enum {
    FN_RANGE = FASTNORM_LEAKY_RELU + 1,
    FN_CLIPPED_RANGE,
    FN_RATIO,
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

/* What stands for d in the second term of FN_DX. */
typedef enum { FN_DX_BY_DEVIATION, FN_DX_BY_SIGN, FN_DX_FIXED_STATISTICS } fn_dx_term;

typedef struct {
    int32_t function;
    fn_dx_term dx_term;
    bool omit_nan;
    double low, high; /* of FN_RANGE, and the limits of FN_RATIO */
    double negative_slope;
} fn_transform;

static const fn_transform FN_NO_TRANSFORM = {.function = FASTNORM_IDENTITY};

enum { FN_CENTRE, FN_SCALE, FN_SHIFT, FN_SCALE2, FN_SHIFT2, FN_COEFFICIENTS };

/* A rectangle of an array. A cell is one row or one column of it, and lies within one slice. */
typedef struct {
    fn_operation operation;
    bool by_row; /* cells are rows */
    int64_t rows, width;
    fn_matrix x, dy, residual, y;
    fn_matrix where, frequencies; /* optional. A kernel gets no `where`, and reals for `frequencies`, of
                                 which a gradient sees only whether they are 0. */
    const fn_transform *transform;
    const char *coefficients;  /* FN_COEFFICIENTS scratch arrays, with a real for each cell */
    int64_t pitch;             /* bytes from one of those arrays to the next */
    const void *weight, *bias; /* optional: a real for each position along a cell */
    double *first, *second, *count;
    const double
        *factors; /* optional, see range.h: staging multiplies x and dx by one for each cell */
    int64_t next; /* bytes from x and dy to the block that is summed after this one, or 0 */
    fn_cache_policy cache_policy;
    fn_matrix prefetched; /* optional, of x's type: a sum down columns fetches it meanwhile */
    bool saves_activation_gradient; /* FN_GRADIENTS with a curve stores g into y, which like x and
                            dy holds reals */
} fn_tile;

/* False, with nothing done, if it has no loop for the panel's types. It has one where all are
 * `real`. */
typedef bool fn_tile_kernel(const fn_tile *);

/* Local response norm of a panel of reals that holds all channels: along each row, or down each
 * column. */
typedef struct {
    bool by_row, backward;
    int64_t rows, width;
    fn_matrix x, dy, y;
    /* If not 0, each row is runs of this many channels, one after the other. */
    int64_t period;
    fastnorm_window window;
    double square_limit; /* the largest x^2 that float32 can take */
    bool *needs_f64;     /* for each position; a kernel that returns false has set those that do */
    char *scratch;       /* FN_LRN_BUFFERS arrays of `capacity` reals */
    int64_t capacity;
    int64_t ahead; /* bytes from x and dy to the next panel */
    bool prefetches_y;
} fn_lrn_tile;
enum { FN_LRN_BUFFERS = 4, FN_LRN_SHORT_RUN = 16 /* a period is below this */ };

/* Rows of float32 to int8, in runs of `block` elements. */
typedef struct {
    const float *y; /* scratch, dense */
    int8_t *q;
    float *scales;
    int64_t runs, block;
    float fixed_scale; /* or 0 */
} fn_quantized_runs;

/* Pixels of interleaved bytes, to a plane of floats for each channel. */
enum { FN_MOST_PIXEL_BYTES = 4 };
typedef struct {
    const char *first; /* the lowest byte in use of the first pixel */
    int64_t rows, width;
    int64_t stride, step; /* bytes from row to row, and from pixel to pixel: up to 4 either way */
    int channels, places[FN_MOST_PIXEL_BYTES]; /* of each channel's byte in a pixel */
    fn_matrix y;                               /* the first channel's plane, of a narrow type */
    int64_t plane_stride;
    const char *coefficients; /* as in fn_tile, with a float32 for each channel */
    int64_t pitch;
    fn_cache_policy cache_policy;
} fn_pixels;

typedef struct fn_rows fn_rows;                 /* rows.h */
typedef struct fn_short_slices fn_short_slices; /* shorts.h */
/* True if it found a slice unfit. In float64 only measuring does, and makes that rstd NaN. */
typedef bool fn_short_kernel(const fn_short_slices *);
typedef struct fn_row_gradients fn_row_gradients;
/* Returns how many rows it handed back. */
typedef bool fn_row_kernel(const fn_rows *);

typedef struct {
    fastnorm_type real;
    bool has_half_loops; /* the row kernels do, beside reals */
    fn_row_kernel *rows_forward, *rows_backward;
    /* As rows_forward, for one row with no activation or factor, and not for FN_MAGNITUDES. False,
     * with nothing stored, if the row is unusual or the target has few loops. */
    bool (*one_row)(const fn_rows *);
    /* Stores dy times the activation's slope in y, which is scratch. All three hold reals. */
    void (*rows_through_activation)(const fn_rows *);
    void (*accumulate_row_gradients)(fn_row_gradients *, int64_t width);
    fn_short_kernel *short_measure, *short_forward, *short_backward;
    fn_tile_kernel *sums, *map;
    /* Sums one panel of rows while it stores another as wide, with the bits of the two above.
     * Either may be NULL. False, with nothing done, if the sweeps do not take them. */
    bool (*planes_forward)(const fn_tile *summed, const fn_tile *stored);
    bool (*planes_backward)(const fn_tile *summed, const fn_tile *stored);
    void (*finish_streaming)(void); /* before another thread may read what this one stored */
    /* False, with nothing stored, if a square is beyond the limit. */
    bool (*lrn)(const fn_lrn_tile *);
    /* These two are narrow only, and the second is NULL where the target has few loops. */
    void (*quantize)(const fn_quantized_runs *);
    void (*split_pixels)(const fn_pixels *);
    /* Convert between reals and any type at any stride. */
    void (*gather)(void *to, const char *from, int64_t stride, fastnorm_type, int64_t count);
    void (*scatter)(char *to, int64_t stride, fastnorm_type, const void *from, int64_t count);
    /* Writes each real `repeats` times, and the whole run `concatenated` times. */
    void (*repeat)(void *to, const void *from, int64_t count, int64_t repeats,
                   int64_t concatenated);
    /* to[i] = from[i] * factors[i * step], in reals. The step is 0 or 1. */
    void (*multiply)(void *to, const void *from, const void *factors, int step, int64_t count);
} fn_kernels;

static inline bool fn_is_native(const fn_kernels *kernels, fastnorm_type type) {
    return type == kernels->real ||
           (kernels->has_half_loops && (type == FASTNORM_F16 || type == FASTNORM_BF16));
}

/* ---- Slices: float64 scratch arrays with a value for each ------------------------------------ */

typedef struct {
    double *count, *mean, *mean_low; /* FN_HAS_MOMENTS, with m2 and m2_low */
    union {
        struct {
            double *m2, *m2_low, *min, *max; /* the last two are FN_HAS_EXTREMES; see range.h */
        };
        struct {
            double *sum_low, *dot_low, *sum,
                *dot; /* FN_HAS_GRADIENTS: the results of FN_GRADIENTS */
        };
    };
} fn_slice_stats;
enum { FN_HAS_MOMENTS = 1, FN_HAS_EXTREMES = 2, FN_HAS_GRADIENTS = 4 };

/* The sums of one tile about its pivots. */
typedef struct {
    const double *first, *second; /* `first` is NULL for sums about zero */
    const double *counts;         /* NULL where all equal `count` */
    double count;
    void *pivots;
    fastnorm_type real;
    bool *out_of_range; /* receives nonzero where the sums left the range of `real` */
} fn_tile_sums;
enum { FN_POOR_PIVOT = 1, FN_OUT_OF_RANGE = 2 };

/* Two lines in d = x - mean, which become a panel's (scale, shift) and (scale2, shift2). The first
 * is d * gain * weight + bias. With z = d * gain, the second is
 *
 *   for FN_APPLY, d * gain2 + bias2, if those are given;
 *   for FN_GRADIENTS and FN_PARAMETER_GRADIENTS, z;
 *   for FN_DX, gain * (z * gain2 + bias2), with the sign of d for z under FN_DX_BY_SIGN. */
typedef struct {
    const double *mean, *mean_low, *gain;
    const double *weight, *bias, *gain2, *bias2; /* optional */
    fn_operation operation;
    fn_dx_term dx_term;
} fn_coefficient_inputs;

typedef struct {
    /* pivots = values * factor, or 0 where that is not finite. */
    void (*pivots)(void *pivots, fastnorm_type real, const double *values, double factor,
                   int64_t slices);
    /* Turns sums into moments, and says what was wrong with them. It moves a pivot that is poor,
     * judged with the optional moments `before` this tile. Out of range, m2 is NaN. */
    int (*moments)(const fn_slice_stats *tile, const fn_tile_sums *, const fn_slice_stats *before,
                   int64_t slices);
    void (*merge)(const fn_slice_stats *into, const fn_slice_stats *from, int contents,
                  int64_t slices);
    /* 1 / sqrt(m2 / divisor + eps); 0 where the sum is 0 or m2 is infinite, and NaN where the sum
     * overflows. The optional `counts` stand for the divisor. True if some m2 is
     * negative. */
    bool (*rstd)(double *rstd, const double *m2, double divisor, const double *counts, double eps,
                 int64_t slices);
    /* Rounds lines to a panel's coefficients. `needs_f64` receives nonzero where `real` cannot hold
     * them; true if there are any such. */
    bool (*coefficients)(char *to, int64_t pitch, bool *out_of_range, fastnorm_type real,
                         const fn_coefficient_inputs *, int64_t count);
    bool (*all_finite)(const double *a, const double *b, int64_t count);
    /* to[i * step] += from[i]. `to` needs no spare elements. Unless `to_compensation` is 0, what
     * rounding has added to each sum is kept that many elements after it. */
    void (*accumulate)(double *to, int64_t step, int64_t to_compensation, const double *from,
                       int64_t count);
    /* The same from float32, which needs no excess. */
    void (*accumulate_f32)(double *to, int64_t step, const float *from, int64_t count);
    /* var = m2 / (count - ddof), and the root of var + eps; each is optional. False if a count is
     * too small. */
    bool (*variances)(double *var, double *std, const fn_slice_stats *, double ddof, double eps,
                      int64_t slices);
    /* 1 / value, and NaN where that overflows. A spread of 0 counts as 1. */
    void (*invert)(double *to, const double *from, int64_t count);
    void (*zeros_to_ones)(double *spreads, int64_t count);
    /* exp, and log1p of what is not negative, in place. Those of C libraries differ in their bits.
     */
    void (*exponentiate)(double *values, int64_t count);
    void (*take_log1p)(double *values, int64_t count);
} fn_statistics_kernels;

/* ---- Moves: elements of any type, as bytes --------------------------------------------------- */

/* Runs of elements at even distances, in the caller's memory. */
typedef struct {
    char *data;
    int64_t size;         /* of an element */
    int64_t length, step; /* elements in a run, and bytes from each to the next */
    int64_t runs, stride;
    bool swapped;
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
    int64_t pitch; /* the bytes from row to row of that matrix */
} fn_transposition;

typedef struct {
    /* Between a sheet and scratch, where its elements are adjacent and native. */
    void (*pack)(char *to, const fn_strided_rows *);
    void (*unpack)(const fn_strided_rows *, char *from); /* may change the scratch */
    void (*transpose)(const fn_transposition *);
    /* Zeroes the elements whose bool is false. Both are scratch. */
    void (*zero_unselected)(char *elements, int64_t size, const char *bools, int64_t count);
    /* How many of these adjacent bools come before one that is not `value`. */
    int64_t (*count_leading)(const char *bools, int64_t count, bool value);
} fn_copy_kernels;

typedef struct {
    fn_kernels data;
    /* These two are in the wide table only. */
    fn_statistics_kernels statistics;
    const fn_copy_kernels *copies;
} fn_table;

extern const fn_table fn_portable_f32, fn_portable_f64, fn_avx2_f32, fn_avx2_f64, fn_avx512_f32,
    fn_avx512_f64, fn_neon_f32, fn_neon_f64;
