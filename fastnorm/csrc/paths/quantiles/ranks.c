/* Lists the ranks that a slice's quantiles need, and stores the quantiles once their values are
 * found. */
#include <math.h>

#include "method.h"

void fn_lay_out_rank_list(fn_rank_list *list, const fn_quantiles_job *job, fn_scratch *scratch) {
    const int64_t levels = job->wanted.count + FN_PADDING;
    list->ranks = FN_CARVE(scratch, int64_t, 2 * levels);
    list->values = FN_CARVE(scratch, double, 2 * levels);
    list->places = FN_CARVE(scratch, fn_rank_pair, levels);
    list->lower = FN_CARVE(scratch, double, levels);
    list->upper = FN_CARVE(scratch, double, levels);
    list->weights = FN_CARVE(scratch, double, levels);
}

/* Returns the place of a rank, which is new or among the last two. */
static int64_t add_rank(fn_rank_list *list, int64_t rank) {
    if (!list->count || rank > list->ranks[list->count - 1]) list->ranks[list->count++] = rank;
    return list->count - 1 - (rank < list->ranks[list->count - 1]);
}

void fn_list_ranks(fn_rank_list *list, const fn_quantiles_job *job, int64_t values,
                   int64_t first_level, int64_t end_level) {
    list->first_level = first_level;
    list->end_level = end_level;
    list->count = 0;
    for (int64_t i = first_level; i < end_level; i++) {
        fn_rank_pair pair = fn_ranks_of(job->levels[i].q, values, job->wanted.method);
        pair.lower = add_rank(list, pair.lower);
        pair.upper = add_rank(list, pair.upper);
        list->places[i - first_level] = pair;
    }
}

static void store(const fn_quantiles_job *job, int64_t row, int64_t slice, double value) {
    const fastnorm_type type = job->wanted.type;
    const int64_t size = fn_type_size(type);
    char *const to = (char *)job->wanted.result + (row * job->slices + slice) * size;
    job->target->f64->data.scatter(to, size, type, &value, 1);
}

static int64_t callers_slice(const fn_quantiles_job *job, int64_t slice) {
    return job->view ? fn_logical_slice(job->view, slice) : slice;
}

void fn_store_quantiles(const fn_rank_list *list, const fn_quantiles_job *job, int64_t slice) {
    const int64_t count = list->end_level - list->first_level;
    for (int64_t i = 0; i < count; i++) {
        list->lower[i] = list->values[list->places[i].lower];
        list->upper[i] = list->values[list->places[i].upper];
        list->weights[i] = list->places[i].weight;
    }
    fn_interpolate(job, list->lower, list->upper, list->weights, count);
    slice = callers_slice(job, slice);
    for (int64_t i = 0; i < count; i++)
        store(job, job->levels[list->first_level + i].row, slice, list->lower[i]);
}

bool fn_store_if_undefined(fn_quantiles_job *job, int64_t slice, int64_t values, bool has_nan) {
    const bool is_spoiled = has_nan && !job->wanted.omits_nan;
    if (values && !is_spoiled) return false;
    if (!is_spoiled) job->has_empty_slice = true;
    slice = callers_slice(job, slice);
    for (int64_t row = 0; row < job->wanted.count; row++) store(job, row, slice, NAN);
    return true;
}
