/* One oneDNN primitive on plain arrays: planned once, then run many times. */
#include <dnnl.h>
#include <string.h>

enum { X, RESULT, WEIGHT, BIAS, MEAN, VAR, DY }; /* the caller's arrays */
enum { MOST_ARGUMENTS = 12 };

typedef struct {
    const char *name;
    dnnl_memory_desc_t data;
    unsigned flags;
    int64_t groups;
    float eps;
    const float *window; /* size, alpha, beta, k */
} norm;

static dnnl_engine_t engine;
static dnnl_stream_t stream;
static dnnl_primitive_t primitive;
static dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
static int count;

static int is(const norm *n, const char *name) { return !strcmp(n->name, name); }

static int is_softmax(const norm *n) { return is(n, "softmax") || is(n, "log_softmax"); }

static dnnl_alg_kind_t softmax_kind(const norm *n) {
    return is(n, "softmax") ? dnnl_softmax_accurate : dnnl_softmax_log;
}

static dnnl_primitive_desc_t forward(const norm *n, dnnl_prop_kind_t kind) {
    dnnl_primitive_desc_t d = NULL;
    const float *w = n->window;
    if (is(n, "layer_norm") || is(n, "rms_norm"))
        dnnl_layer_normalization_forward_primitive_desc_create(&d, engine, kind, n->data, n->data,
                                                               NULL, n->eps, n->flags, NULL);
    else if (is(n, "batch_norm"))
        dnnl_batch_normalization_forward_primitive_desc_create(&d, engine, kind, n->data, n->data,
                                                               n->eps, n->flags, NULL);
    else if (is(n, "group_norm") || is(n, "instance_norm"))
        dnnl_group_normalization_forward_primitive_desc_create(&d, engine, kind, n->data, n->data,
                                                               n->groups, n->eps, n->flags, NULL);
    else if (is(n, "local_response_norm"))
        dnnl_lrn_forward_primitive_desc_create(&d, engine, kind, dnnl_lrn_across_channels, n->data,
                                               n->data, (int)w[0], w[1], w[2], w[3], NULL);
    else if (is_softmax(n))
        dnnl_softmax_forward_primitive_desc_create(&d, engine, kind, softmax_kind(n), n->data,
                                                   n->data, 1, NULL);
    return d;
}

static dnnl_primitive_desc_t backward(const norm *n, dnnl_primitive_desc_t hint) {
    dnnl_primitive_desc_t d = NULL;
    const dnnl_memory_desc_t x = n->data;
    const float *w = n->window;
    if (is(n, "layer_norm"))
        dnnl_layer_normalization_backward_primitive_desc_create(&d, engine, dnnl_backward, x, x, x,
                                                                NULL, n->eps, n->flags, hint, NULL);
    else if (is(n, "batch_norm"))
        dnnl_batch_normalization_backward_primitive_desc_create(&d, engine, dnnl_backward, x, x, x,
                                                                n->eps, n->flags, hint, NULL);
    else if (is(n, "local_response_norm"))
        dnnl_lrn_backward_primitive_desc_create(&d, engine, dnnl_lrn_across_channels, x, x, x,
                                                (int)w[0], w[1], w[2], w[3], hint, NULL);
    else if (is_softmax(n))
        dnnl_softmax_backward_primitive_desc_create(&d, engine, softmax_kind(n), x, x, x, 1, hint,
                                                    NULL);
    else
        dnnl_group_normalization_backward_primitive_desc_create(
            &d, engine, dnnl_backward, x, x, x, n->groups, n->eps, n->flags, hint, NULL);
    return d;
}

/* Passes over a role that the primitive does not have. */
static void bind(dnnl_primitive_desc_t d, int role, void *memory) {
    const_dnnl_memory_desc_t layout = dnnl_primitive_desc_query_md(d, dnnl_query_exec_arg_md, role);
    if (!layout || !dnnl_memory_desc_get_size(layout)) return;
    arguments[count].arg = role;
    dnnl_memory_create(&arguments[count++].memory, layout, engine, memory);
}

void run(void) {
    dnnl_primitive_execute(primitive, stream, count, arguments);
    dnnl_stream_wait(stream);
}

/* Returns 0 if oneDNN lacks the operation. A backward pass gets what its forward one saves. */
int plan(const char *name, int training, int is_backward, int relu, const char *type, int rank,
         const int64_t *shape, const int64_t *strides, void **arrays, int groups, float eps,
         const float *window) {
    if (!engine) {
        dnnl_engine_create(&engine, dnnl_cpu, 0);
        dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
    }
    while (count) dnnl_memory_destroy(arguments[--count].memory);
    norm n = {name, NULL, dnnl_use_scale, groups, eps, window};
    n.flags |= (is(&n, "rms_norm") ? dnnl_rms_norm : dnnl_use_shift) |
               (training ? 0 : dnnl_use_global_stats) | (relu ? dnnl_fuse_norm_relu : 0);
    if (is(&n, "instance_norm")) n.groups = shape[1];
    const dnnl_data_type_t element = !strcmp(type, "float32")    ? dnnl_f32
                                     : !strcmp(type, "bfloat16") ? dnnl_bf16
                                                                 : dnnl_f16;
    dnnl_memory_desc_create_with_strides(&n.data, rank, shape, element, strides);
    dnnl_primitive_desc_t d =
        forward(&n, is_backward ? dnnl_forward_training : dnnl_forward_inference);
    if (!d || dnnl_primitive_create(&primitive, d) != dnnl_success) return 0;
    bind(d, DNNL_ARG_SRC, arrays[X]);
    bind(d, DNNL_ARG_DST, is_backward ? DNNL_MEMORY_ALLOCATE : arrays[RESULT]);
    bind(d, DNNL_ARG_SCALE, arrays[WEIGHT]);
    bind(d, DNNL_ARG_SHIFT, arrays[BIAS]);
    bind(d, DNNL_ARG_MEAN, training ? DNNL_MEMORY_ALLOCATE : arrays[MEAN]);
    bind(d, DNNL_ARG_VARIANCE, training ? DNNL_MEMORY_ALLOCATE : arrays[VAR]);
    bind(d, DNNL_ARG_WORKSPACE, DNNL_MEMORY_ALLOCATE);
    if (!is_backward) return 1;
    run();
    if (!(d = backward(&n, d)) || dnnl_primitive_create(&primitive, d) != dnnl_success) return 0;
    bind(d, DNNL_ARG_DIFF_DST, arrays[DY]);
    bind(d, DNNL_ARG_DIFF_SRC, arrays[RESULT]);
    bind(d, DNNL_ARG_DIFF_SCALE, DNNL_MEMORY_ALLOCATE);
    bind(d, DNNL_ARG_DIFF_SHIFT, DNNL_MEMORY_ALLOCATE);
    return 1;
}
