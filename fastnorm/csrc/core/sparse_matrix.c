/* Searches the segments of a sparse matrix. */
#include "sparse_matrix.h"

int64_t fn_first_segment(const fn_sparse *m, int64_t parts, int64_t index) {
    const int64_t entry = fn_split_point(fn_entries(m), parts, index);
    int64_t low = 0;
    int64_t high = fn_segments(m);
    while (index < parts && low < high) {
        const int64_t middle = (low + high) / 2;
        if (fn_start(m, middle) < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

int64_t fn_longest_segment(const fn_sparse *m) {
    int64_t longest = 0;
    for (int64_t i = 0; i < fn_segments(m); i++)
        longest = fn_max(longest, fn_start(m, i + 1) - fn_start(m, i));
    return longest;
}
