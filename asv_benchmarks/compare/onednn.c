/* One forward oneDNN primitive on plain arrays: planned once, then run many times. */
#include <dnnl.h>
#include <string.h>

static dnnl_engine_t engine;
static dnnl_stream_t stream;
static dnnl_primitive_t primitive;
static dnnl_exec_arg_t arguments[6];

/* `arrays` are x, y, weight, bias, mean and variance. Returns 0 if oneDNN lacks the operation. */
int plan(const char *name, int training, int relu, const char *type, int rank, const int64_t *shape,
         const int64_t *strides, void **arrays, int groups, float eps, const float *window) {
    static const int roles[] = {DNNL_ARG_SRC,   DNNL_ARG_DST,  DNNL_ARG_SCALE,
                                DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE};
    if (!engine) {
        dnnl_engine_create(&engine, dnnl_cpu, 0);
        dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
    }
    dnnl_memory_desc_t data, channels;
    const dnnl_data_type_t element = !strcmp(type, "float32")    ? dnnl_f32
                                     : !strcmp(type, "bfloat16") ? dnnl_bf16
                                                                 : dnnl_f16;
    dnnl_memory_desc_create_with_strides(&data, rank, shape, element, strides);
    dnnl_memory_desc_create_with_tag(&channels, 1, shape + 1, dnnl_f32, dnnl_a);
    const dnnl_prop_kind_t forward = dnnl_forward_inference;
    const unsigned affine = dnnl_use_scale | dnnl_use_shift;
    dnnl_primitive_desc_t d = NULL;
    int count = 4;
    if (!strcmp(name, "layer_norm") && rank == 2) {
        dnnl_layer_normalization_forward_primitive_desc_create(&d, engine, forward, data, data,
                                                               NULL, eps, affine, NULL);
    } else if (!strcmp(name, "rms_norm")) {
        dnnl_layer_normalization_forward_primitive_desc_create(
            &d, engine, forward, data, data, NULL, eps, dnnl_use_scale | dnnl_rms_norm, NULL);
        count = 3;
    } else if (!strcmp(name, "batch_norm")) {
        const unsigned flags =
            affine | (training ? 0 : dnnl_use_global_stats) | (relu ? dnnl_fuse_norm_relu : 0);
        dnnl_batch_normalization_forward_primitive_desc_create(&d, engine, forward, data, data, eps,
                                                               flags, NULL);
        count = training ? 4 : 6;
    } else if (!strcmp(name, "group_norm") || !strcmp(name, "instance_norm")) {
        dnnl_group_normalization_forward_primitive_desc_create(
            &d, engine, forward, data, data, name[0] == 'g' ? groups : shape[1], eps, affine, NULL);
    } else if (!strcmp(name, "local_response_norm")) {
        dnnl_lrn_forward_primitive_desc_create(&d, engine, forward, dnnl_lrn_across_channels, data,
                                               data, (int)window[0], window[1], window[2],
                                               window[3], NULL);
        count = 2;
    }
    if (!d || dnnl_primitive_create(&primitive, d) != dnnl_success) return 0;
    for (int i = 0; i < count; i++) {
        arguments[i].arg = roles[i];
        dnnl_memory_create(&arguments[i].memory, i < 2 ? data : channels, engine, arrays[i]);
    }
    return count;
}

void run(int count) {
    dnnl_primitive_execute(primitive, stream, count, arguments);
    dnnl_stream_wait(stream);
}
