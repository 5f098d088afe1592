/* The formulas in long double, and the error bounds. */
#pragma once

#include "problem.h"

/* Calls the function, and reports each of its results that is beyond its bound. */
bool is_accurate(const function *, setup);

/* ---- For the files that hold the formulas ---- */

typedef struct {
    const problem *p;
    wide *values[ROLES]; /* from before the call */
    uint32_t wrong;      /* roles */
} trial;

/* In units of eps * size plus the smallest subnormal. The half types are allowed 1. */
typedef struct {
    int in_float32, in_float64;
} bound;
static const bound FORWARD_BOUND = {4, 16};
static const bound ACTIVATED_BOUND = {6, 18};
static const bound GRADIENT_BOUND = {8, 32};
/* A variance has twice the relative error of its root. */
static const bound VARIANCE_BOUND = {8, 32};

/* Does nothing for a role that the call went without. */
void expect(trial *, role, int64_t index, wide exact, wide size, bound);

static inline wide value_or(const trial *t, role r, int64_t index, wide otherwise) {
    return t->values[r] ? t->values[r][index] : otherwise;
}

void expect_norm(trial *);
void expect_gated(trial *);
void expect_softmax(trial *);
void expect_lrn(trial *);
void expect_known_scaling(trial *);
void expect_statistics(trial *);
void expect_quantiles(trial *);
void expect_windows(trial *);

static const wide PI = 3.14159265358979323846264338327950288L;
