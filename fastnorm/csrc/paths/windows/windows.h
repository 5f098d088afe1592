/* The path of moving windows: rolling, expanding and exponential.
 *
 * No value is ever subtracted from a sum, so none leaves a trace once it has left the window. As in
 * the method of van Herk, Gil and Werman, a series is cut into blocks. A rolling window is then a
 * suffix of one block, some whole blocks, and a prefix of another:
 *
 *            leaving          carried        entering
 *        |.....######|###########|###########|####.......|
 *
 * A kernel gathers the moments of all suffixes in one pass backwards, and those of the prefixes in
 * one forwards, by Welford's update. One merge by Chan's formula then gives each window's. A window
 * of up to one block has no carried blocks. An expanding or exponential one carries all earlier
 * blocks, and has no leaving one.
 *
 * The vector lanes hold different series. Where those are too few, they also hold neighbouring runs
 * of rows of one series. A strip is a set of neighbouring series, and a segment is a range of a
 * strip's rows. Tasks share the strips, and cut them into segments if they are too few. The blocks
 * lie in fixed places, so neither choice changes a bit. */
#pragma once

#include "../../core/work.h"

typedef struct {
    fn_windows windows;
    const fn_view *view;
    const fn_target *target;
    double decay; /* of the earlier weights in one step */

    /* The data is matrices with a row for each position, and a column for each series. */
    int64_t matrices, columns;
    int64_t strip, strips; /* the columns of a strip, and the strips of a matrix */

    int64_t block;        /* its rows */
    int64_t leaving_rows; /* those of a block's first window that lie before the carried blocks */
    /* Carried blocks are merged in groups of this many, which a rolling window spans. It is 0 if
     * nothing is carried. */
    int64_t group;
    int64_t run, runs; /* a tile has up to `runs` runs of `run` rows, each with its own lanes */

    int64_t segment, segments; /* the rows of a segment, and the segments of a series */
    fn_tasks tasks;

    /* If expanding or exponential series are cut, a first loop finds the moments of their groups.
     */
    int64_t measured_groups;
    fn_series_moments *group_moments;
    /* If rolling windows overwrite x, this many elements are saved for each task or segment. */
    int64_t saved_elements;
    double *saved;
} fn_windows_job;

extern const fn_path fn_windows_path;
