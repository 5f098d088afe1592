/* Cuts a call's slices into batches, so that scratch with a value for each slice stays small. */
#pragma once

#include "../core/view.h"

typedef struct {
    int32_t axis; /* the kept axis that is cut */
    int64_t extent, piece;
    int64_t slices; /* the most in a batch */
} fn_batches;

/* For a view that is not yet simplified. The batches have about `wanted` slices each. */
fn_batches fn_plan_batches(const fn_view *, int64_t wanted);

/* x, y and the optional mask of one batch. */
typedef struct {
    fastnorm_array x, y, where;
    int64_t shape[FASTNORM_MAX_RANK], where_shape[FASTNORM_MAX_RANK];
    int64_t strides[3][FASTNORM_MAX_RANK];
} fn_slice_batch;

/* `start` is the batch's first position on the axis that is cut. */
void fn_cut_batch(fn_slice_batch *, const fn_batches *, int64_t start, const fastnorm_array *x,
                  const fastnorm_array *y, const fastnorm_array *where);
