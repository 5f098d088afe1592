/* The method for long slices, after Floyd and Rivest. A round has three parallel loops:
 *
 *   1. A random sample gives a bracket for each quantile: two values that very likely enclose it.
 *   2. One pass counts the values below each bracket and at its ends, and keeps those inside.
 *   3. The counts say where a rank lies among those candidates, and quickselect finds it.
 *
 * The ends are only counted, so ties need no room. A round takes the quantiles in ascending order,
 * as far as there is room. The rest wait for the next round, and so does one whose bracket missed
 * or overflowed. Each round draws a new sample, so the sample decides only how long this takes. */
#include <math.h>

#include "method.h"

/* The room after a bracket's candidates, for its two ends and the kernels' padding. */
enum { SLACK = 2 * FN_PADDING };

typedef struct {
    _Alignas(FN_CACHE_LINE) atomic_llong below;
    atomic_llong at_low, inside, at_high;
    double low, high;
    char *candidates;
    int64_t room;
} bracket;

typedef struct fn_long_slice {
    bracket brackets[FN_MOST_BRACKETS];
    int bracket_count;
    int64_t next_level; /* the first that is not yet found */
    atomic_llong count; /* of values */
    atomic_bool has_nan;
} long_slice;

typedef struct {
    fn_stage stage;
    fn_rank_list list;
    fn_filter *filters; /* FN_MOST_BRACKETS for each slice of a block */
    char *held;         /* their candidates */
    int64_t held_pitch;
    char *collected; /* a piece without its missing values */
} worker;

static long_slice *state_of(const fn_quantiles_job *job, int64_t slice) {
    return job->long_slices + (slice - job->first);
}

static int64_t candidate_pitch(const fn_quantiles_job *job) {
    return fn_round_up((job->capacity + SLACK) * fn_real_size(job), FN_CACHE_LINE);
}

static char *candidates_of(const fn_quantiles_job *job, int64_t slice) {
    return job->candidates + (slice - job->first) * candidate_pitch(job);
}

/* ---- The size of a bracket ------------------------------------------------------------------- */

/* Two ranks in a sample. One that lies beyond it stands for an infinity. */
typedef struct {
    int64_t first, last;
} rank_range;

/* The number of sampled values below a quantile is binomial. A margin of four standard deviations
 * misses less than once in 10,000 times. */
static rank_range ranks_around(double q, int64_t sampled) {
    const double centre = q * (double)sampled;
    const double margin = 4 * sqrt(centre * (1 - q)) + 4;
    return (rank_range){fn_max((int64_t)floor(centre - margin), -1),
                        fn_min((int64_t)ceil(centre + margin), sampled)};
}

/* The candidates that a bracket will hardly exceed, with their slack. Each gap between sampled
 * values holds length / sample_size of them on average. */
static int64_t room_for(const fn_quantiles_job *job, rank_range ranks) {
    const double gaps = (double)(ranks.last - ranks.first);
    const double share = (gaps + 4 * sqrt(gaps) + 8) / (double)job->sample_size;
    return (int64_t)(fmin(share, 1) * (double)job->length) + SLACK;
}

/* Gives the next levels to brackets, as far as `capacity` allows. Those that overlap
 * share one. Returns the number of brackets. */
static int choose_brackets(const fn_quantiles_job *job, long_slice *s, int64_t sampled,
                           rank_range *ranges) {
    int count = 0;
    int64_t used = 0;
    for (int64_t level = s->next_level; level < job->wanted.count; level++) {
        rank_range ranks = ranks_around(job->levels[level].q, sampled);
        const bool joins = count && ranks.first <= ranges[count - 1].last;
        if (joins) {
            ranks.first = fn_min(ranks.first, ranges[count - 1].first);
            ranks.last = fn_max(ranks.last, ranges[count - 1].last);
            used -= s->brackets[count - 1].room;
        }
        const int64_t room = room_for(job, ranks);
        used += room;
        if (used > job->capacity || (!joins && count == FN_MOST_BRACKETS)) break;
        count += !joins;
        ranges[count - 1] = ranks;
        s->brackets[count - 1].room = room;
    }
    return count;
}

/* ---- Planning -------------------------------------------------------------------------------- */

static void lay_out_worker(worker *w, const fn_quantiles_job *job, fn_scratch *scratch) {
    const int64_t filters = job->block * FN_MOST_BRACKETS;
    const int64_t size = fn_real_size(job);
    fn_lay_out_block_stage(&w->stage, job, scratch);
    /* A sample is packed even from a dense array. */
    if (!job->view->strided)
        w->stage.packed[FN_X] =
            fn_carve_buffer(scratch, job->block * FN_MOST_LISTED_COLUMNS * size);
    fn_lay_out_rank_list(&w->list, job, scratch);
    w->filters = FN_CARVE(scratch, fn_filter, filters);
    w->held_pitch = (job->piece + FN_HANDED_CANDIDATES + FN_PADDING) * size;
    w->held = fn_carve(scratch, filters * w->held_pitch);
    w->collected = fn_carve(scratch, (job->piece + FN_PADDING) * size);
}

/* The room that the first round needs. */
static int64_t room_for_first_levels(const fn_quantiles_job *job) {
    int64_t room = 0;
    for (int64_t i = 0; i < fn_min(job->wanted.count, FN_MOST_BRACKETS); i++)
        room += room_for(job, ranks_around(job->wanted.q[i], job->sample_size));
    return room;
}

/* The candidates that each slice of a batch can afford. Each task that selects needs as many again.
 */
static int64_t affordable_candidates(const fn_quantiles_job *job) {
    const int64_t input_bytes = job->slices * job->length * fn_element_size(job->view, FN_X);
    const int64_t bytes =
        input_bytes / FN_INPUT_PER_CANDIDATE + job->tasks.count * (int64_t)FN_SPARE_CANDIDATE_BYTES;
    return bytes / (job->batch + fn_min(job->batch, job->tasks.count)) / fn_real_size(job);
}

/* A sample of length^(2/3) / 2 costs about as much as its candidates do. It is made larger if that
 * saves a round. */
static void plan_sample(fn_quantiles_job *job) {
    job->capacity = fn_min(affordable_candidates(job), job->length + SLACK);
    const int64_t largest = fn_min(job->length / FN_ELEMENTS_PER_SAMPLED, job->capacity);
    const double root = cbrt((double)job->length);
    job->sample_size = (int64_t)(root * root / 2);
    while (room_for_first_levels(job) > job->capacity && job->sample_size < largest)
        job->sample_size = fn_min(job->sample_size + job->sample_size / 4, largest);
    if (job->wanted.count <= FN_MOST_BRACKETS)
        job->capacity = fn_min(job->capacity, room_for_first_levels(job) * 5 / 4);
    /* The widest bracket must fit, and so must the sample. Rounding may add two ranks. */
    rank_range widest = ranks_around(0.5, job->sample_size);
    widest.last += 2;
    job->capacity = fn_max(fn_max(job->capacity, room_for(job, widest)), job->sample_size);
}

/* A batch shrinks until each of its slices has the least room that it needs. */
static int64_t plan(fn_quantiles_job *job, fn_call *call) {
    const int64_t elements = job->slices * job->length;
    job->tasks.count = fn_quantile_tasks(call, elements / FN_LONGEST_COPIED_SLICE, elements);
    const int64_t wanted = job->tasks.count * (int64_t)FN_BATCH_ELEMENTS / job->length;
    for (int64_t most = fn_max(wanted, FN_MOST_BLOCK_SLICES); most; most = job->batch / 2) {
        fn_plan_blocks(job, most);
        job->batch = fn_min(fn_max(fn_min(wanted, most) / job->block, 1) * job->block, job->slices);
        plan_sample(job);
        if (job->capacity <= affordable_candidates(job)) break;
    }
    fn_scratch measured = {0};
    worker w;
    lay_out_worker(&w, job, &measured);
    return measured.bytes;
}

static void lay_out(fn_quantiles_job *job, fn_scratch *scratch) {
    job->long_slices = FN_CARVE(scratch, long_slice, job->batch);
    job->candidates = fn_carve(scratch, job->batch * candidate_pitch(job));
    job->spare = fn_carve(scratch, fn_min(job->batch, job->tasks.count) * candidate_pitch(job));
}

static fn_queue_reader begin_task(fn_quantiles_job *job, worker *w, int32_t task) {
    fn_scratch scratch = fn_scratch_of_task(&job->tasks, task);
    lay_out_worker(w, job, &scratch);
    return (fn_queue_reader){.queue = &job->queue, .task = task};
}

static bool are_finished(const fn_quantiles_job *job, int64_t first, int64_t end) {
    while (first < end && state_of(job, first)->next_level == job->wanted.count) first++;
    return first == end;
}

/* ---- 1. Sampling ----------------------------------------------------------------------------- */

/* A block is divided, if some tasks would otherwise have nothing to sample. */
static int64_t sampled_together(const fn_quantiles_job *job) {
    return fn_min(job->block, fn_divide_up(job->end - job->first, job->tasks.count));
}

/* Leaves the samples in the place of the candidates. One element is drawn from each of as many
 * equal runs, which goes through memory in order. Every element must be equally likely: with a
 * bias, the brackets of periodic data could miss in every round. */
static void draw_samples(const fn_quantiles_job *job, worker *w, int64_t first, int64_t slices,
                         int64_t *counts) {
    const double run = (double)job->length / (double)job->sample_size;
    for (int64_t start = 0; start < job->sample_size; start += FN_MOST_LISTED_COLUMNS) {
        fn_quantile_tile tile = {first, fn_min(FN_MOST_LISTED_COLUMNS, job->sample_size - start),
                                 fn_rows_from(job, FN_X, first, 0),
                                 fn_rows_from(job, FN_WHERE, first, 0)};
        int64_t columns[FN_MOST_LISTED_COLUMNS];
        for (int64_t i = start; i < start + tile.width; i++) {
            const double position = ((double)i + fn_random_share((job->round << 40) + i)) * run;
            columns[i - start] = fn_min((int64_t)position, job->length - 1);
        }
        tile.x = fn_stage_columns(&w->stage, FN_X, tile.x, job->kernels->real, slices, columns,
                                  tile.width);
        if (tile.where.data)
            tile.where = fn_stage_columns(&w->stage, FN_WHERE, tile.where, FASTNORM_BOOL, slices,
                                          columns, tile.width);
        for (int64_t i = 0; i < slices; i++) {
            const fn_slice_piece piece = fn_piece_of(job, &tile, i);
            char *const end = candidates_of(job, first + i) + counts[i] * fn_real_size(job);
            counts[i] += job->kernels->quantiles->collect(end, &piece, &(bool){false});
        }
    }
}

static void set_brackets(const fn_quantiles_job *job, int64_t slice, int64_t sampled, char *spare) {
    long_slice *s = state_of(job, slice);
    char *candidates = candidates_of(job, slice);
    rank_range ranges[FN_MOST_BRACKETS];
    int64_t ranks[2 * FN_MOST_BRACKETS];
    double ends[2 * FN_MOST_BRACKETS];
    s->bracket_count = choose_brackets(job, s, sampled, ranges);
    FN_ASSERT(s->bracket_count || s->next_level == job->wanted.count);
    for (int i = 0; i < s->bracket_count; i++) {
        ranks[2 * i] = fn_max(ranges[i].first, i ? ranks[2 * i - 1] : 0);
        ranks[2 * i + 1] = fn_min(ranges[i].last, sampled - 1);
    }
    if (sampled)
        job->kernels->quantiles->select(candidates, spare, sampled, ranks, ends,
                                        2 * s->bracket_count);
    s->count = 0;
    for (int i = 0; i < s->bracket_count; i++) {
        bracket *b = &s->brackets[i];
        b->low = ranges[i].first < 0 ? -INFINITY : ends[2 * i];
        b->high = ranges[i].last == sampled ? INFINITY : ends[2 * i + 1];
        b->below = b->at_low = b->inside = b->at_high = 0;
        b->candidates = candidates;
        candidates += b->room * fn_real_size(job);
    }
}

static void sample_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    worker w;
    fn_queue_reader reader = begin_task(job, &w, task);
    for (int64_t unit; fn_next_unit(&reader, &unit);) {
        const int64_t first = job->first + unit * sampled_together(job);
        const int64_t slices = fn_min(sampled_together(job), job->end - first);
        int64_t counts[FN_MOST_BLOCK_SLICES] = {0};
        if (!are_finished(job, first, first + slices)) draw_samples(job, &w, first, slices, counts);
        for (int64_t i = 0; i < slices; i++)
            set_brackets(job, first + i, counts[i], job->spare + task * candidate_pitch(job));
    }
}

/* ---- 2. Filtering ---------------------------------------------------------------------------- */

/* Moves a task's candidates to the bracket. What overflows its room is only counted. */
static void hand_over(const fn_quantiles_job *job, fn_filter *f, bracket *b) {
    const int64_t size = fn_real_size(job);
    const int64_t place = atomic_fetch_add(&b->inside, f->held);
    if (place + f->held + SLACK <= b->room)
        memcpy(b->candidates + place * size, f->candidates, f->held * size);
    f->held = 0;
}

/* Returns how many elements went through the filters. */
static int64_t filter_piece(const fn_quantiles_job *job, worker *w, long_slice *s,
                            fn_filter *filters, fn_slice_piece piece, bool is_last) {
    const fn_quantile_kernels *kernels = job->kernels->quantiles;
    const int64_t bytes = piece.count * fn_real_size(job);
    fn_prefetched next = {(uintptr_t)piece.x + bytes, s->bracket_count};
    bool has_nan = false;
    if (piece.where || piece.centre) {
        piece.count = kernels->collect(w->collected, &piece, &has_nan);
        piece.x = w->collected;
    }
    for (int i = 0; i < s->bracket_count; i++, next.start += bytes / next.share) {
        kernels->filter(filters + i, piece.x, piece.count, next);
        if (filters[i].held < FN_HANDED_CANDIDATES && !is_last) continue;
        kernels->drop_ends(filters + i);
        if (filters[i].held) hand_over(job, filters + i, s->brackets + i);
    }
    if (has_nan && !s->has_nan) s->has_nan = true;
    return piece.count;
}

static void add_counts(long_slice *s, const fn_filter *filters, int64_t filtered) {
    if (!s->bracket_count) return;
    s->count += filtered - filters[0].nans;
    if (filters[0].nans) s->has_nan = true;
    for (int i = 0; i < s->bracket_count; i++) {
        s->brackets[i].below += filters[i].below;
        s->brackets[i].at_low += filters[i].at_low;
        s->brackets[i].at_high += filters[i].at_high;
    }
}

static void filter_part(const fn_quantiles_job *job, worker *w, fn_part part) {
    int64_t counts[FN_MOST_BLOCK_SLICES] = {0};
    if (are_finished(job, part.first, part.first + part.slices)) return;
    for (int64_t i = 0; i < part.slices; i++) {
        const long_slice *s = state_of(job, part.first + i);
        for (int64_t k = 0, at = i * FN_MOST_BRACKETS; k < s->bracket_count; k++, at++)
            w->filters[at] = (fn_filter){s->brackets[k].low, s->brackets[k].high,
                                         .candidates = w->held + at * w->held_pitch};
    }
    for (int64_t start = part.start; start < part.end; start += job->piece) {
        const int64_t width = fn_min(job->piece, part.end - start);
        const fn_quantile_tile tile = fn_stage_tile(job, &w->stage, job->kernels->real, part.first,
                                                    part.slices, start, width);
        for (int64_t i = 0; i < part.slices; i++)
            counts[i] += filter_piece(job, w, state_of(job, part.first + i),
                                      w->filters + i * FN_MOST_BRACKETS, fn_piece_of(job, &tile, i),
                                      start + width == part.end);
    }
    for (int64_t i = 0; i < part.slices; i++)
        add_counts(state_of(job, part.first + i), w->filters + i * FN_MOST_BRACKETS, counts[i]);
}

static void filter_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    worker w;
    fn_queue_reader reader = begin_task(job, &w, task);
    for (int64_t part; fn_next_unit(&reader, &part);)
        filter_part(job, &w, fn_locate_part(job, part));
}

/* ---- 3. Selecting ---------------------------------------------------------------------------- */

/* The end of the levels that a bracket holds, from the next one on. With ties at its upper end,
 * those may be many more than it was chosen for. */
static int64_t end_of_held_levels(const fn_quantiles_job *job, const long_slice *s,
                                  const bracket *b) {
    const int64_t end_rank = b->below + b->at_low + b->inside + b->at_high;
    const bool has_overflowed = b->inside + SLACK > b->room;
    int64_t level = s->next_level;
    for (; !has_overflowed && level < job->wanted.count; level++) {
        const fn_rank_pair ranks = fn_ranks_of(job->levels[level].q, s->count, job->wanted.method);
        if (ranks.lower < b->below || ranks.upper >= end_rank) break;
    }
    return level;
}

/* The bracket's two ends join its candidates, and each stands for all values that equal it. */
static void select_in_bracket(const fn_quantiles_job *job, const bracket *b, fn_rank_list *list,
                              char *spare) {
    const int64_t inside = b->inside;
    const int64_t first_inside = b->below + b->at_low;
    const int64_t size = fn_real_size(job);
    job->target->f64->data.scatter(b->candidates + inside * size, size, job->kernels->real,
                                   (double[]){b->low, b->high}, 2);
    for (int64_t i = 0; i < list->count; i++)
        list->ranks[i] = fn_min(fn_max(list->ranks[i] - first_inside + 1, 0), inside + 1);
    job->kernels->quantiles->select(b->candidates, spare, inside + 2, list->ranks, list->values,
                                    list->count);
}

static void select_task(void *shared, int32_t task) {
    fn_quantiles_job *job = shared;
    worker w;
    fn_queue_reader reader = begin_task(job, &w, task);
    for (int64_t unit; fn_next_unit(&reader, &unit);) {
        const int64_t slice = job->first + unit;
        long_slice *s = state_of(job, slice);
        if (s->bracket_count && fn_store_if_undefined(job, slice, s->count, s->has_nan)) {
            s->next_level = job->wanted.count;
            continue;
        }
        for (const bracket *b = s->brackets; b < s->brackets + s->bracket_count; b++) {
            const int64_t end = end_of_held_levels(job, s, b);
            if (end == s->next_level) continue;
            fn_list_ranks(&w.list, job, s->count, s->next_level, end);
            select_in_bracket(job, b, &w.list, job->spare + task * candidate_pitch(job));
            fn_store_quantiles(&w.list, job, slice);
            s->next_level = end;
        }
    }
}

static void run(fn_quantiles_job *job, const fn_call *call) {
    while (fn_next_batch(job)) {
        const int64_t slices = job->end - job->first;
        memset(job->long_slices, 0, slices * sizeof(long_slice));
        for (job->round = 0; !are_finished(job, job->first, job->end); job->round++) {
            fn_share_units(job, call, sample_task, fn_divide_up(slices, sampled_together(job)));
            fn_share_units(job, call, filter_task, fn_count_parts(job));
            fn_share_units(job, call, select_task, slices);
        }
    }
}

const fn_quantile_method fn_by_brackets = {plan, lay_out, run};
