/* The method for long slices of 8 or 16 bits. Each task counts how often every pattern of bits
 * occurs in its parts of a slice. The counts are added up, and read in the order of the values.
 *
 * The counts are indexed by the data, so the loops are scalar. */
#include <math.h>

#include "method.h"

/* A task's counts have 32 bits, so that more of them fit the cache. They go into the shared totals
 * before they could overflow. */
typedef struct {
    fn_stage stage;
    fn_rank_list list;
    uint32_t *counts; /* a histogram for each slice of a block */
    int64_t first;    /* that block's first slice */
    int64_t counted;  /* elements of each */
} worker;

/* An increment waits for the one before it if both are of one count. So neighbouring elements use
 * different copies of a histogram. */
enum { COPIES = 2 };

static fastnorm_type type_of(const fn_quantiles_job *job) {
    return fn_type_of(job->view->arrays.array[FN_X]);
}

static int64_t count_bins(const fn_quantiles_job *job) {
    return (int64_t)1 << 8 * fn_type_size(type_of(job));
}

/* The padding keeps the copies of one count in different sets of the cache. */
static int64_t copy_pitch(const fn_quantiles_job *job) { return count_bins(job) + 3 * FN_PADDING; }

static int64_t block_counts(const fn_quantiles_job *job) {
    return job->block * COPIES * copy_pitch(job);
}

static atomic_llong *totals_of(const fn_quantiles_job *job, int64_t slice) {
    return job->totals + (slice - job->first) * count_bins(job);
}

static void lay_out_worker(worker *w, const fn_quantiles_job *job, fn_scratch *scratch) {
    fn_lay_out_stage(&w->stage, scratch, job->target, job->view, job->block * job->piece, 0);
    fn_lay_out_rank_list(&w->list, job, scratch);
    w->counts = FN_CARVE(scratch, uint32_t, block_counts(job));
}

static int64_t plan(fn_quantiles_job *job, fn_call *call) {
    fn_plan_blocks(job, FN_HISTOGRAM_BYTES / (COPIES * count_bins(job) * sizeof(uint32_t)));
    const int64_t elements = job->slices * job->length;
    job->tasks.count = fn_quantile_tasks(call, elements / FN_LONGEST_COPIED_SLICE, elements);
    const int64_t most = job->tasks.count * (int64_t)FN_HISTOGRAM_BYTES / sizeof(atomic_llong);
    job->batch = fn_min(fn_max(most / count_bins(job) / job->block, 1) * job->block, job->slices);
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    return measured.bytes;
}

static void lay_out(fn_quantiles_job *job, fn_scratch *scratch) {
    job->totals = FN_CARVE(scratch, atomic_llong, job->batch * count_bins(job));
}

/* ---- Counting -------------------------------------------------------------------------------- */

FN_INLINE void count_element(int size, uint32_t *counts, const char *x, const char *where,
                             int64_t i) {
    uint16_t bits = (uint8_t)x[i * size];
    if (size == 2) memcpy(&bits, x + 2 * i, 2);
    counts[bits] += !where || where[i];
}

FN_INLINE void count_elements(int size, uint32_t *counts, int64_t pitch, const char *x,
                              const char *where, int64_t count) {
    int64_t i = 0;
    _Pragma("GCC unroll 4") for (; i + COPIES <= count; i += COPIES)
        _Pragma("GCC unroll 4") for (int copy = 0; copy < COPIES; copy++)
            count_element(size, counts + copy * pitch, x, where, i + copy);
    for (; i < count; i++) count_element(size, counts, x, where, i);
}

/* Each combination of constants gets a loop of its own. */
static void count_piece(const fn_quantiles_job *job, uint32_t *counts, fn_slice_piece p) {
    const bool has_bytes = fn_type_size(type_of(job)) == 1;
    const int64_t pitch = copy_pitch(job);
    if (p.where && has_bytes)
        count_elements(1, counts, pitch, p.x, p.where, p.count);
    else if (p.where)
        count_elements(2, counts, pitch, p.x, p.where, p.count);
    else if (has_bytes)
        count_elements(1, counts, pitch, p.x, NULL, p.count);
    else
        count_elements(2, counts, pitch, p.x, NULL, p.count);
}

static void add_to_totals(const fn_quantiles_job *job, worker *w) {
    const int64_t bins = count_bins(job);
    const int64_t pitch = copy_pitch(job);
    for (int64_t i = 0; i < fn_min(job->block, job->end - w->first); i++) {
        const uint32_t *counts = w->counts + i * COPIES * pitch;
        atomic_llong *totals = totals_of(job, w->first + i);
        for (int64_t bin = 0; bin < bins; bin++) {
            uint32_t count = 0;
            for (int copy = 0; copy < COPIES; copy++) count += counts[copy * pitch + bin];
            if (count) totals[bin] += count;
        }
    }
    w->counted = 0;
}

static void count_part(const fn_quantiles_job *job, worker *w, fn_part part) {
    if (w->counted && (part.first != w->first || w->counted > INT32_MAX)) add_to_totals(job, w);
    if (!w->counted) memset(w->counts, 0, block_counts(job) * sizeof *w->counts);
    w->first = part.first;
    w->counted += part.end - part.start;
    for (int64_t start = part.start; start < part.end; start += job->piece) {
        const fn_quantile_tile tile =
            fn_stage_tile(job, &w->stage, type_of(job), part.first, part.slices, start,
                          fn_min(job->piece, part.end - start));
        for (int64_t i = 0; i < part.slices; i++)
            count_piece(job, w->counts + i * COPIES * copy_pitch(job), fn_piece_of(job, &tile, i));
    }
}

static void count_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w = {0};
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t part; fn_next_unit(&reader, &part);)
        count_part(job, &w, fn_locate_part(job, part));
    if (w.counted) add_to_totals(job, &w);
}

/* ---- Reading the totals ---------------------------------------------------------------------- */

/* The bins from the least value to the greatest. The first `negatives` have the sign bit. A float's
 * go backwards there, and its NaN are left out. */
typedef struct {
    int64_t count, negatives;
    int64_t first_negative, step;
} bin_order;

static bin_order order_of(const fn_quantiles_job *job) {
    const fastnorm_type type = type_of(job);
    const int64_t bins = count_bins(job);
    const int64_t infinity = type == FASTNORM_F16 ? 0x7c00 : 0x7f80;
    if (fn_is_float(type))
        return (bin_order){2 * (infinity + 1), infinity + 1, 0x8000 + infinity, -1};
    const bool is_signed = type == FASTNORM_I8 || type == FASTNORM_I16;
    return (bin_order){bins, is_signed ? bins / 2 : 0, bins / 2, 1};
}

static int64_t bin_at(bin_order order, int64_t place) {
    return place < order.negatives ? order.first_negative + place * order.step
                                   : place - order.negatives;
}

static int64_t total_of(const atomic_llong *totals, int64_t bin) {
    return atomic_load_explicit(totals + bin, memory_order_relaxed);
}

static double value_at(const fn_quantiles_job *job, bin_order order, int64_t place) {
    const uint16_t bits = (uint16_t)bin_at(order, place);
    double value[FN_PADDING];
    job->target->f64->data.gather(value, (const char *)&bits, 0, type_of(job), 1);
    return value[0];
}

static void read_values(const fn_quantiles_job *job, fn_rank_list *list, int64_t slice) {
    const atomic_llong *totals = totals_of(job, slice);
    const bin_order order = order_of(job);
    int64_t place = -1;
    int64_t passed = 0;
    for (int64_t i = 0; i < list->count; i++) {
        while (passed <= list->ranks[i]) passed += total_of(totals, bin_at(order, ++place));
        list->values[i] = value_at(job, order, place);
    }
}

/* The largest distance from a centre is always at one end of the values that are left. */
static void read_distances(const fn_quantiles_job *job, fn_rank_list *list, int64_t slice,
                           int64_t left) {
    const atomic_llong *totals = totals_of(job, slice);
    const bin_order order = order_of(job);
    const double centre = job->wanted.centres[fn_logical_slice(job->view, slice)];
    int64_t low = 0;
    int64_t high = order.count - 1;
    double distance = 0;
    for (int64_t i = list->count - 1; i >= 0; list->values[i--] = distance)
        while (left > list->ranks[i]) {
            while (!total_of(totals, bin_at(order, low))) low++;
            while (!total_of(totals, bin_at(order, high))) high--;
            const double below = fabs(value_at(job, order, low) - centre);
            const double above = fabs(value_at(job, order, high) - centre);
            distance = below > above ? below : above;
            left -= total_of(totals, bin_at(order, below > above ? low++ : high--));
        }
}

static void read_slice(fn_quantiles_job *job, fn_rank_list *list, int64_t slice) {
    const atomic_llong *totals = totals_of(job, slice);
    const bin_order order = order_of(job);
    int64_t values = 0;
    int64_t nans = 0;
    for (int64_t place = 0; place < order.count; place++)
        values += total_of(totals, bin_at(order, place));
    /* The NaN of either sign follow its infinity. An integer type has no such bins. */
    for (int64_t bin = order.count / 2; bin < count_bins(job) / 2; bin++)
        nans += total_of(totals, bin) + total_of(totals, bin + 0x8000);
    if (fn_store_if_undefined(job, slice, values, nans)) return;
    fn_list_ranks(list, job, values, 0, job->wanted.count);
    if (job->wanted.centres)
        read_distances(job, list, slice, values);
    else
        read_values(job, list, slice);
    fn_store_quantiles(list, job, slice);
}

static void read_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    worker w;
    lay_out_worker(&w, job, &scratch);
    fn_queue_reader reader = {.queue = &job->queue, .task = task};
    for (int64_t i; fn_next_unit(&reader, &i);) read_slice(job, &w.list, job->first + i);
}

/* Copies the totals of the batch from the caller's histograms, or to them. */
static void exchange_totals(const fn_quantiles_job *job) {
    const int64_t bytes = count_bins(job) * sizeof(int64_t);
    for (int64_t slice = job->first; slice < job->end; slice++) {
        const int64_t at = fn_logical_slice(job->view, slice) * count_bins(job);
        if (job->wanted.counted)
            memcpy(job->wanted.counted + at, totals_of(job, slice), bytes);
        else
            memcpy(totals_of(job, slice), job->wanted.histograms + at, bytes);
    }
}

static void run(fn_quantiles_job *job, const fn_call *call) {
    while (fn_next_batch(job)) {
        const int64_t slices = job->end - job->first;
        if (!job->wanted.histograms) {
            memset(job->totals, 0, slices * count_bins(job) * sizeof *job->totals);
            fn_share_units(job, call, count_task, fn_count_parts(job));
        }
        if (job->wanted.histograms || job->wanted.counted) exchange_totals(job);
        if (!job->wanted.counted) fn_share_units(job, call, read_task, slices);
    }
}

const fn_quantile_method fn_by_histogram = {plan, lay_out, run};
