/* The thresholds of local response norm. */
#pragma once

enum {
    /* The elements in a tile. Its buffers stay in the first-level cache if the channels lie along
     * rows, and in the second if they lie down columns. */
    FN_LRN_ROW_TILE = 2048,
    FN_LRN_COLUMN_TILE = 20480,
    /* The most columns in a tile. */
    FN_LRN_WIDEST_STRIP = 1024
};
