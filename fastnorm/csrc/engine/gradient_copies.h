/* The float64 copies that tasks sum the gradients of parameters in. A copy is dweight, then dbias.
 */
#pragma once

#include <stdatomic.h>

#include "view.h"

/* The doubles from one copy to the next: 0 if no gradient is wanted. */
int64_t fn_gradient_pitch(const fn_arrays *);

/* How many copies stay small beside this many elements of data. At least 1. */
int64_t fn_affordable_copies(const fn_arrays *, int64_t elements);

/* Where dweight and dbias start in a copy. */
void fn_locate_gradients(const fn_arrays *, double *copy, double **starts);

/* Says that a copy is complete, of a power of two. The task that completes a pair adds it, so that
 * the first copy ends as their sum, with the bits that fn_store_gradients would give.
 * `arrivals` has a flag for each copy, which starts as false. */
void fn_hand_in_gradients(const fn_slice_kernels *, double *copies, int64_t pitch, int64_t count,
                          int64_t index, atomic_bool *arrivals);

/* Adds the copies in pairs, and rounds the sum into the caller's arrays. */
void fn_store_gradients(const fn_target *, const fn_arrays *, double *copies, int64_t count);
