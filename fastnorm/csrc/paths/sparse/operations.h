/* Private to the sparse path: its three operations, each in the file of its name. */
#pragma once

#include "sparse.h"

void fn_plan_survey(fn_sparse_job *);
void fn_run_survey(const fn_sparse_job *, fn_call *);

enum { FN_TALLY_BYTES = 64 };
void fn_run_sparse_moments(const fn_sparse_job *, fn_call *);

void fn_run_sparse_scaling(const fn_sparse_job *, fn_call *);
