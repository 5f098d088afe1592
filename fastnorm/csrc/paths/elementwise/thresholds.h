/* The thresholds of the elementwise path. None changes a result. */
#pragma once

enum {
    /* From this many elements in a slice on, the tiled path's coefficients repay their cost. They
     * do so sooner if they are rounded from float64 to float32. */
    FN_SHORTEST_TILED_SLICE = 20,
    FN_SHORTEST_ROUNDED_SLICE = 5,
    /* The tiled path is also slow if the two innermost axes, which make its tiles, hold fewer. */
    FN_LEAST_TILED_MATRIX = 512,
    /* The staged operands of a tile of several rows stay in the first-level cache, or nearly. */
    FN_ELEMENTWISE_TILE = 4096,
    /* The rows of a tile are at least this long. */
    FN_LEAST_ELEMENTWISE_WIDTH = 64,
    /* Fewer rows do not repay a table of offsets, and more would leave each row too short. */
    FN_FEWEST_ELEMENTWISE_ROWS = 8,
    FN_MOST_ELEMENTWISE_ROWS = 32
};
