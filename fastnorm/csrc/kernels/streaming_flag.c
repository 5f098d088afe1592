/* The flag by which the tests see that a kernel used non-temporal stores. */
#include "table.h"

atomic_bool fn_has_streamed;
