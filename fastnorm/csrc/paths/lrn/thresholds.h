/* The thresholds of this path. */
#pragma once

enum {
    /* ---- Local response norm ---- */
    /* A tile's buffers stay in the first-level cache by rows, and in the second by columns. */
    FN_LRN_ROW_TILE = 2048,
    FN_LRN_COLUMN_TILE = 20480,
    FN_LRN_WIDEST_STRIP = 1024
};
