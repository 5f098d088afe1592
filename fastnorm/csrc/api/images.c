/* Images to floats by a known mean and standard deviation. The pixel path takes them all at once if
 * it can. Otherwise each image is standardized as any array would be, with the same bits. */
#include <float.h>
#include <inttypes.h>

#include "standardize.h"

static bool check_images(fn_call *call, const fastnorm_array *images, int64_t count) {
    if (count < 1)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "images must not be an empty list, got %" PRId64,
                       count);
    for (int64_t i = 0; i < count; i++) {
        /* `images` may be NULL, which must not be indexed. */
        if (!fn_check_array(call, i ? &images[i] : images, "images", FN_DATA_INPUT)) return false;
        if (images[i].rank != 3 && (images[i].rank != 4 || count > 1))
            return fn_fail(
                call, FASTNORM_ERROR_SHAPE,
                "images must be an image of 3 axes, a batch of 4 or a list of images, got %d axes",
                images[i].rank);
        if (!fn_has_shape(&images[i], images->rank, images->shape))
            return fn_fail_shape(call, &images[i], "each image", images->rank, images->shape,
                                 ", as the first has");
    }
    return true;
}

static bool check_result(fn_call *call, fn_images *images, const fn_batch *x, int32_t layout,
                         const fastnorm_array *y) {
    if (layout != FASTNORM_NCHW && layout != FASTNORM_NHWC)
        return fn_fail(call, FASTNORM_ERROR_VALUE, "result_layout must be 0 or 1, got %d", layout);
    if (!fn_check_array(call, y, "y", FN_DATA_RESULT)) return false;
    const int64_t *s = x->shape;
    const int64_t samples = s[FN_SAMPLE] * images->count;
    const int64_t shapes[][FN_IMAGE_AXES] = {{samples, s[FN_CHANNEL], s[FN_HEIGHT], s[FN_WIDTH]},
                                             {samples, s[FN_HEIGHT], s[FN_WIDTH], s[FN_CHANNEL]}};
    const bool single = images->count == 1 && images->inputs->rank == 3 && y->rank == 3;
    if (!fn_has_shape(y, FN_IMAGE_AXES - single, shapes[layout] + single))
        return fn_fail_shape(call, y, "y", FN_IMAGE_AXES - single, shapes[layout] + single, "");
    fn_arrange_batch(&images->y, y, layout);
    return true;
}

static bool check_statistic(fn_call *call, fn_batch *b, const fastnorm_array *a, const char *name,
                            int64_t channels) {
    if (!fn_check_array(call, a, name, FN_INPUT)) return false;
    if (a->rank > 1 || (a->rank == 1 && a->shape[0] != 1 && a->shape[0] != channels))
        return fn_fail_shape(call, a, name, 1, &channels, " for the channels, or be one number");
    *b = (fn_batch){{a->data, a->type, FN_IMAGE_AXES, b->shape, b->strides},
                    {1, fn_element_count(a), 1, 1},
                    {0, a->rank ? fn_stride(a, 0) : 0}};
    return true;
}

/* Returns false if float32 cannot hold the coefficients. */
static bool set_coefficients(const fn_table *f64, fn_images *images, const fn_standard *standard) {
    const int64_t channels = images->y.shape[FN_CHANNEL];
    double mean[FN_PIXEL_PITCH] = {0};
    double mean_low[FN_PIXEL_PITCH] = {0};
    double gain[FN_PIXEL_PITCH] = {0};
    bool needs_f64[FN_PIXEL_PITCH];
    f64->data.gather(mean, standard->mean->data, standard->mean->strides[FN_CHANNEL],
                     standard->mean->type, channels);
    f64->data.gather(gain, standard->std->data, standard->std->strides[FN_CHANNEL],
                     standard->std->type, channels);
    fn_standard_coefficients(&f64->statistics, mean, mean_low, gain, standard->unit, channels);
    const fn_coefficient_inputs inputs = {
        .mean = mean, .mean_low = mean_low, .gain = gain, .operation = FN_APPLY};
    return !f64->statistics.coefficients((char *)images->coefficients, sizeof *images->coefficients,
                                         needs_f64, FASTNORM_F32, &inputs, channels);
}

/* The standardization of one input array into its part of y. */
typedef struct {
    fn_batch x, y;
    fn_view view;
    fn_plan plan;
} input_step;

static int64_t plan_input(fn_call *call, input_step *step, const fn_images *images,
                          const fn_standard *standard, int64_t index) {
    static const char *const names[FN_ARRAYS] = {[FN_X] = "images", [FN_Y] = "y"};
    const fn_arrays arrays = {{[FN_X] = &step->x.array, [FN_Y] = &step->y.array}, names};
    const fn_passes passes = fn_standard_passes(standard);
    fn_arrange_batch(&step->x, &images->inputs[index], images->layout);
    fn_arrange_batch(&step->y, &images->y.array, FASTNORM_NCHW);
    step->y.shape[FN_SAMPLE] = step->x.shape[FN_SAMPLE];
    if (index) step->y.array.data = (char *)step->y.array.data + index * step->y.strides[FN_SAMPLE];
    fn_view_standard(call, &step->view, &arrays, standard); /* the arrays have been checked */
    step->view.leader = FN_Y;
    return fn_plan_work(&step->plan, call, &(fn_work){.view = &step->view, .passes = &passes});
}

static void run(fn_call *call, fn_images *images, const fn_standard *standard) {
    const int64_t inputs = fn_element_count(&images->y.array) ? images->count : 0;
    fn_plan pixel_plan;
    input_step step;
    int64_t bytes = fn_plan_work(&pixel_plan, call, &(fn_work){.images = images});
    /* The values of the statistics can rule out the pixel path. A caller's workspace must do for
     * any values, so it must fit both paths. */
    const bool uses_pixel_path = pixel_plan.path && !call->options.workspace_query &&
                                 set_coefficients(call->target->f64, images, standard);
    for (int64_t i = 0; (!uses_pixel_path || call->options.workspace) && i < inputs; i++)
        bytes = fn_max(bytes, plan_input(call, &step, images, standard, i));
    if (!fn_reserve_workspace(call, bytes)) return;
    if (uses_pixel_path) fn_run_plan(&pixel_plan, call, call->workspace);
    for (int64_t i = 0; !uses_pixel_path && i < inputs; i++) {
        if (inputs > 1) plan_input(call, &step, images, standard, i);
        fn_run_plan(&step.plan, call, call->workspace);
    }
}

static bool check_max_value(fn_call *call, double max_value) {
    return (max_value >= DBL_MIN && max_value <= DBL_MAX) ||
           fn_fail(call, FASTNORM_ERROR_VALUE, "max_value must be positive and finite, got %g",
                   max_value);
}

fastnorm_status fastnorm_normalize_images(const fastnorm_array *images, int64_t count,
                                          const fastnorm_array *mean, const fastnorm_array *std,
                                          double max_value, int32_t result_layout,
                                          const fastnorm_array *y,
                                          const fastnorm_options *options) {
    fn_call call;
    if (!fn_begin_call(&call, options, FN_TAKES_NONE) || !check_images(&call, images, count))
        return fn_end_call(&call);
    fn_images described = {.inputs = images, .count = count, .layout = call.options.layout};
    fn_batch first, means, stds;
    fn_arrange_batch(&first, images, described.layout);
    if (check_max_value(&call, max_value) &&
        check_statistic(&call, &means, mean, "mean", first.shape[FN_CHANNEL]) &&
        check_statistic(&call, &stds, std, "std", first.shape[FN_CHANNEL]) &&
        check_result(&call, &described, &first, result_layout, y))
        run(&call, &described, &(fn_standard){&means.array, &stds.array, max_value, 0, NULL});
    return fn_end_call(&call);
}
