/* The float64 copies that tasks sum the gradients of parameters in. A copy is dweight, then dbias.
 */
#pragma once

#include "view.h"

/* The doubles from one copy to the next: 0 if no gradient is wanted. */
int64_t fn_gradient_pitch(const fn_arrays *);

/* How many copies stay small beside this many elements of data. At least 1. */
int64_t fn_affordable_copies(const fn_arrays *, int64_t elements);

/* Where dweight and dbias start in a copy. */
void fn_locate_gradients(const fn_arrays *, double *copy, double **starts);

/* Adds the copies in pairs, and rounds the sum into the caller's arrays. */
void fn_store_gradients(const fn_target *, const fn_arrays *, double *copies, int64_t count);
