/* Runs a kernel on a panel of any arrays. What it cannot take where it lies goes through scratch a
 * piece at a time, in up to three steps: `where` and `weights` are applied (selection.c), an array
 * with a source is brought, and a type without a loop is converted to reals. */
#pragma once

#include "../../core/view.h"

/* An array that is brought has the buffer of its operand's number. */
enum { FN_REAL_X = FN_SHAPED_OPERANDS, FN_REAL_OTHER, FN_REAL_WEIGHTS, FN_BUFFERS };

typedef struct {
    const fn_copy_kernels *copies;
    int64_t converted, packed; /* elements in a buffer; a cell that is summed must fit in both */
    int64_t at[FN_BUFFERS], bytes;
    char *scratch; /* set by each task */
} fn_stage;

/* The view is optional, for dense arrays. */
fn_stage fn_plan_stage(const fn_target *, const fn_arrays *, const fn_view *, int64_t converted,
                       int64_t packed);

static inline char *fn_buffer(const fn_stage *s, int which) { return s->scratch + s->at[which]; }

/* The traffic of a kernel whose y is scratch. */
static inline fn_cache_policy fn_into_scratch(fn_cache_policy cache_policy) {
    return cache_policy == FN_NO_PREFETCH ? FN_NO_PREFETCH : FN_PREFETCH_INPUTS;
}

void fn_run_tile(const fn_kernels *, const fn_tile *, const fn_stage *);

/* Convert rows between a matrix of reals and one of any type. Neither has a source. */
void fn_to_reals(const fn_kernels *, fn_matrix reals, fn_matrix from, int64_t rows, int64_t width);
void fn_from_reals(const fn_kernels *, fn_matrix to, fn_matrix reals, int64_t rows, int64_t width);

/* ---- Pieces of a panel ----------------------------------------------------------------------- */

enum { FN_TILE_MATRICES = 6 };
#define FN_MATRICES_OF(p) {&(p)->x, &(p)->dy, &(p)->residual, &(p)->y, &(p)->where, &(p)->weights}

/* Moves the panel's matrices on, and nothing else. */
static inline void fn_skip_data(fn_tile *p, int64_t rows, int64_t columns) {
    fn_matrix *const matrices[] = FN_MATRICES_OF(p);
    for (int i = 0; i < FN_TILE_MATRICES; i++) {
        fn_matrix *m = matrices[i];
        if (m->data) m->data += rows * m->stride + columns * fn_type_size(m->type);
    }
}

void fn_cut_piece(fn_tile *piece, const fn_kernels *, const fn_tile *, int64_t row, int64_t column,
                  int64_t rows, int64_t width);

/* Gives `step` pieces of at most so many elements, each with the whole of its sums. */
typedef void fn_step(const fn_kernels *, fn_tile *piece, const fn_stage *);
void fn_run_pieces(const fn_kernels *, const fn_tile *, const fn_stage *, int64_t elements,
                   fn_step *step);

/* Sums one panel of rows while it stores another. False, with nothing done, if they do not suit. */
bool fn_run_overlapped(const fn_kernels *, const fn_tile *summed, const fn_tile *stored,
                       const fn_stage *);

/* selection.c */
/* The part of a panel of rows that `where` selects, if that is one run and the same in all rows. */
bool fn_trim_tile(const fn_kernels *, const fn_tile *, const fn_stage *, fn_tile *trimmed);
/* Does what the plain kernel left of the whole panel: its counts, or its zeros. */
void fn_finish_trimmed(const fn_kernels *, const fn_tile *whole, const fn_tile *trimmed,
                       const fn_stage *);
void fn_run_selected(const fn_kernels *, const fn_tile *, const fn_stage *);
