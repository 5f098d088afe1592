#include "gradient_copies.h"

static int64_t size_of(const fn_arrays *arrays, int operand) {
    return arrays->array[operand] ? fn_element_count(arrays->array[operand]) : 0;
}

int64_t fn_gradient_pitch(const fn_arrays *arrays) {
    return fn_round_up(size_of(arrays, FN_DWEIGHT) + size_of(arrays, FN_DBIAS), 8);
}

int64_t fn_affordable_copies(const fn_arrays *arrays, int64_t elements) {
    const int64_t terms =
        elements / fn_max(fn_max(size_of(arrays, FN_DWEIGHT), size_of(arrays, FN_DBIAS)), 1);
    const int64_t few = fn_min(terms / FN_ELEMENTS_PER_FEW_GRADIENTS, FN_FEW_GRADIENTS);
    return fn_max(fn_max(terms / FN_ELEMENTS_PER_GRADIENT, few), 1);
}

void fn_locate_gradients(const fn_arrays *arrays, double *copy, double **starts) {
    starts[0] = copy, starts[1] = copy + size_of(arrays, FN_DWEIGHT);
}

void fn_hand_in_gradients(const fn_slice_kernels *slices, double *copies, int64_t pitch,
                          int64_t count, int64_t index, atomic_bool *arrivals) {
    for (int64_t apart = 1; apart < count; apart *= 2) {
        index &= -2 * apart;
        if (!atomic_exchange(&arrivals[index + apart], true)) return;
        slices->accumulate(copies + index * pitch, 1, copies + (index + apart) * pitch, pitch);
    }
}

void fn_store_gradients(const fn_target *target, const fn_arrays *arrays, double *copies,
                        int64_t count) {
    const int64_t pitch = fn_gradient_pitch(arrays);
    for (int64_t apart = 1; apart < count; apart *= 2)
        for (int64_t i = 0; i + apart < count; i += 2 * apart)
            target->wide->slices.accumulate(copies + i * pitch, 1, copies + (i + apart) * pitch,
                                            pitch);
    double *sums[2];
    fn_locate_gradients(arrays, copies, sums);
    for (int i = 0; i < 2; i++) {
        const fastnorm_array *to = arrays->array[i ? FN_DBIAS : FN_DWEIGHT];
        if (to)
            target->wide->panels.scatter(to->data, fn_type_size(to->type), to->type, sums[i],
                                         fn_element_count(to));
    }
}
