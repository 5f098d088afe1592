/* One task's state in the path of moving windows, and the functions that the path's files share. */
#pragma once

#include "../../staging/stage.h"
#include "kernel_arguments.h"
#include "windows.h"

static inline bool fn_rolls(const fn_windows_job *job) { return job->windows.kind == FN_ROLLING; }

/* A task's buffers for the rows that a tile reads. */
enum { FN_ENTERING, FN_LEAVING, FN_OWN, FN_WINDOW_INPUTS };

typedef struct {
    const fn_windows_job *job;
    fn_stage stage;

    /* The current segment: its first series, how many it has, and its rows. */
    int64_t series, width;
    int64_t start, end;

    double *inputs[FN_WINDOW_INPUTS], *results[2];
    double *in_order; /* several runs, before and after they are transposed into lanes */
    double *suffixes;

    /* If the results overwrite x: the last rows before `stored_end`, each at its position modulo
     * their number, and then the first rows after the segment. */
    double *saved;
    int64_t stored_end;

    /* For each lane: the moments of its block, and of the blocks that are carried into it. */
    fn_series_moments *measured, *carried;
    /* For each series: see carry.c. */
    fn_series_moments *older, *recent;
} fn_window_worker;

/* The rows of a tile: `runs` runs of `rows` each, from `start` on. */
typedef struct {
    int64_t start, rows, runs;
} fn_window_rows;

/* ---- transfer.c ------------------------------------------------------------------------------ */

/* Returns these rows as float64, with a column for each run of each series, and with `more` rows
 * after each run. A row beyond the array is missing, like a masked element. */
const double *fn_load_window_rows(fn_window_worker *, int input, fn_window_rows, int64_t more);
/* Where an operand's rows lie, as far as they are runs of adjacent elements. */
fn_byte_runs fn_locate_window_rows(const fn_window_worker *, int operand, fn_window_rows);
/* Moves the kernel's results into the arrays. */
void fn_write_window_rows(fn_window_worker *, fn_window_rows);
/* Saves the rows on either side of the segment, before its neighbours overwrite them. */
void fn_save_window_borders(fn_window_worker *);

/* ---- carry.c --------------------------------------------------------------------------------- */

/* Starts with no blocks, or with the job's `earlier` moments. */
void fn_start_carrying(fn_window_worker *, bool takes_earlier);
/* Sets `carried` for a tile of measured blocks, and carries those too. */
void fn_carry_blocks(fn_window_worker *, fn_window_rows);
/* Carries a whole group, with these moments for each series. */
void fn_carry_group(fn_window_worker *, const fn_series_moments *);
/* Finds the moments of all that an expanding or exponential window has carried, up to a row. */
fn_series_moments fn_carried_total(const fn_window_worker *, int64_t series, int64_t end);
