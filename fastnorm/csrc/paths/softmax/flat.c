/* Plans a flat softmax, as softmax.c would the same rows. */
#include "../../targets/flat/tables.h"
#include "plan.h"
#include "softmax.h"

void fn_run_flat_softmax(int32_t isa, fn_flat_softmax *f) {
    const bool f32 = fn_is_f32_scale(f->scale);
    f->by_row = f->width >= FN_SHORTEST_ROW;
    f->piece = fn_row_piece(f->width, f32 ? FASTNORM_F32 : FASTNORM_F64);
    (f32 ? fn_flat_softmax_f32 : fn_flat_softmax_f64)[isa](f);
}
