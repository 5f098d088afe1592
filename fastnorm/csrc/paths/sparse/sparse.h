/* The sparse path: checks, moments and scalings of a matrix in compressed rows or columns.
 *
 * A segment is one such row or column. Each task takes a run of segments with about its share of
 * the entries. The loops follow indices about in memory, so they are scalar. For moments, a
 * column's entries go into one cache line by Welford's update, and its zeros join them in one step
 * of Chan's merge. Compressed rows are cut into chunks, each with such a tally for every column.
 * The chunks follow from the matrix alone, so the threads change no bit. */
#pragma once

#include "../../core/work.h"

typedef struct {
    const fn_sparse *matrix;
    const fn_sparse_operation *operation;
    fn_tasks tasks;
    int64_t chunks; /* for the moments of compressed rows, and otherwise 0 */
    /* The columns that have tallies at a time. If most are empty, the rows are read several times.
     */
    int64_t tallied_columns;
    void *tallies;
    int64_t table_size; /* for a survey */
} fn_sparse_job;

extern const fn_path fn_sparse_path;
