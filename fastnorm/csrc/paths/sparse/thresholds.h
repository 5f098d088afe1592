/* The thresholds of the sparse path. core/thresholds.h explains the mark [bits]. */
#pragma once

enum {
    /* [bits] With so many entries for each tally, the tallies take no more memory than the entries.
     */
    FN_ENTRIES_PER_TALLY = 8
};
