# cython: language_level=3, binding=True, auto_pickle=False, autotestdict=False
# cython: freethreading_compatible=True
"""The Cython bindings, which check arguments, allocate results and raise errors.

All arithmetic is in the C core. The included files form one module, so that the process has one
copy of the C core, and one thread count.
"""

include "_bindings/arguments.pxi"
include "_bindings/arrays.pxi"
include "_bindings/stats.pxi"
include "_bindings/call.pxi"
include "_bindings/runtime.pxi"
include "_bindings/axis_norms.pxi"
include "_bindings/gated_norms.pxi"
include "_bindings/softmax.pxi"
include "_bindings/channel_norms.pxi"
include "_bindings/response_norms.pxi"
include "_bindings/weight_norms.pxi"
include "_bindings/reductions.pxi"
include "_bindings/statistics.pxi"
include "_bindings/quantiles.pxi"
include "_bindings/windows.pxi"
include "_bindings/known_scalings.pxi"
include "_bindings/int8_norms.pxi"
include "_bindings/tables.pxi"
include "_bindings/nonlinear.pxi"
include "_bindings/arrow.pxi"
include "_bindings/tensors.pxi"
include "_bindings/tensor_norms.pxi"
