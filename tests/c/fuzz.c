/* libFuzzer on the arguments of every function. Each buffer is exactly as large as its array says,
 * so the sanitizers see any access beyond it. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "support/pool.h"
#include "support/problem.h"

static const uint8_t *next, *end;

/* Below `limit`, and 0 once the input is used up. */
static int take(int limit) { return next < end ? *next++ % limit : 0; }

static double take_number(void) {
    static const double numbers[] = {0,     1,        -1,           0.5,      0.75,      2,
                                     1e-5,  65504,    1e19,         3e38,     -3e38,     1e-40,
                                     1e300, -DBL_MAX, DBL_TRUE_MIN, INFINITY, -INFINITY, NAN};
    return numbers[take(COUNT(numbers))];
}

static int64_t take_integer(void) {
    static const int64_t integers[] = {0,    1,    2,  3,         4,         5,         16,
                                       1024, 1025, -1, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    return integers[take(COUNT(integers))];
}

static setup take_setup(void) {
    const fastnorm_type type = take(FASTNORM_BOOL + 1);
    setup s = usual_setup(type, take(2), 0, 0, 0);
    s.result_type = take(FASTNORM_BF16 + 1);
    s.rank = take(MOST_AXES + 1);
    s.axes = take(1 << s.rank);
    int64_t room = take(64) == 63 ? 70000 : 1500; /* now and then enough for several threads */
    for (int32_t i = 0; i < s.rank; i++) {
        const int64_t wanted = take(4) == 3 ? 37 * take(256) : take(20);
        s.shape[i] = wanted < room ? wanted : room;
        if (s.shape[i]) room /= s.shape[i];
    }
    s.groups = 1 + take(4);
    s.p = 1 + take(2);
    s.gate_function = take(FASTNORM_GATE_SIGMOID + 1);
    s.gate_first = take(2);
    s.running.training = take(2);
    s.scaling.method = take(SCALING_METHODS);
    s.moving.kind = take(FASTNORM_ALPHA + 1);
    s.moving.length = 1 + take(256) * take(8);
    s.scaling.inverse = take(2);
    s.scaling.clip = take(2);
    s.options.activation = take(FASTNORM_LEAKY_RELU + 1);
    s.options.nan_policy = take(FASTNORM_NAN_RAISE + 1);
    s.options.threads = take(5);
    s.options.parallel_for = run_backwards;
    s.omitted = take(2) ? BIT(MEAN) | BIT(MOMENTS) : 0;
    if (take(2)) {
        s.offset = take_number();
        s.spread = take_number();
    }
    return s;
}

/* Any order of the axes, with gaps and reversals. Inputs may also repeat their elements. */
static void change_strides(problem *p, role r) {
    buffer *b = &p->buffers[r];
    const int64_t size = element_size(b->array.type);
    int64_t span = size;
    int64_t first = 0;
    int32_t order[MOST_AXES] = {0};
    for (int32_t i = 0; i < b->array.rank; i++) {
        const int k = take(i + 1);
        order[i] = order[k];
        order[k] = i;
    }
    for (int32_t i = 0; i < b->array.rank; i++) {
        static const int factors[] = {1, 1, -1, 2, 0};
        const int32_t axis = order[i];
        b->strides[axis] = span * factors[take(COUNT(factors))];
        const int64_t reach = b->shape[axis] ? b->strides[axis] * (b->shape[axis] - 1) : 0;
        span += llabs(reach);
        if (reach < 0) first -= reach;
    }
    char *memory = malloc(span);
    for (int64_t i = 0; i < span; i += size)
        if (b->bytes)
            memcpy(memory + i, b->memory + i % b->bytes, size);
        else
            memset(memory + i, 0, size);
    free(b->memory);
    b->memory = memory;
    b->bytes = span;
    b->step = size;
    b->count = span / size;
    b->array.data = memory + first;
    b->array.strides = b->strides;
}

/* Leaves a description that is true of its memory. */
static void change_array(problem *p, role r) {
    buffer *b = &p->buffers[r];
    if (!p->arrays[r]) return;
    int64_t shape[MOST_AXES];
    int32_t rank = b->array.rank;
    memcpy(shape, b->shape, sizeof shape);
    switch (take(r < MEAN ? 6 : 2)) {
    case 0:
        if (b->count) {
            const int64_t index = take(256) * b->count / 256;
            store_element(element(p, r, index), b->array.type, take_number());
        }
        return;
    case 1: p->arrays[r] = NULL; return;
    case 2: change_strides(p, r); return;
    case 3: /* x keeps its shape, which gave the statistics their size */
        if (r != X && rank) {
            const int axis = take(rank);
            shape[axis] = take(4);
        }
        break;
    case 4:
        if (r == X) break;
        rank = p->setup.rank;
        for (int32_t i = 0; i < rank; i++) shape[i] = take(2) ? p->setup.shape[i] : 1;
        break;
    }
    allocate(p, r, take(FASTNORM_BOOL + 1), rank, shape);
    if (b->bytes) memset(b->memory, take(256), b->bytes);
    /* A gradient that does not follow its parameter is only ever refused. */
    if ((r == WEIGHT || r == BIAS) && p->arrays[r + DWEIGHT - WEIGHT] && take(2))
        allocate(p, r + DWEIGHT - WEIGHT, take(FASTNORM_BF16 + 1), rank, shape);
}

/* Leaves a description that the library must not follow. */
static void spoil_array(buffer *b) {
    switch (take(7)) {
    case 0: b->array.data = NULL; break;
    case 1: b->array.shape = NULL; break;
    case 2: b->array.type = take(2) ? -1 : FASTNORM_BOOL + 1; break;
    case 3: b->array.rank = take(2) ? -1 : FASTNORM_MAX_RANK + 1; break;
    case 4: b->shape[take(MOST_AXES)] = take(2) ? INT64_MAX : INT64_MIN; break;
    default: /* harmless on an axis of length 1 */
        b->array.strides = b->strides;
        b->strides[take(MOST_AXES)] = take(2) ? INT64_MAX : INT64_MIN;
    }
}

/* A `where` or `weights` that broadcasts to x, in a role that the function does not have. */
static const fastnorm_array *add_selection(problem *p, role r, fastnorm_type type) {
    if (p->arrays[r] || take(3)) return NULL;
    const int32_t rank = take(p->setup.rank + 1);
    int64_t shape[MOST_AXES];
    for (int32_t i = 0; i < rank; i++)
        shape[i] = take(3) ? p->setup.shape[p->setup.rank - rank + i] : 1;
    allocate(p, r, type, rank, shape);
    const int64_t run = 1 + take(4) * take(100);
    for (int64_t i = 0; i < p->buffers[r].count; i++)
        store_element(element(p, r, i), type, (double)(i / run % 3));
    if (take(2)) change_strides(p, r);
    p->arrays[r] = NULL;
    return &p->buffers[r].array;
}

static void change_scalar(problem *p) {
    setup *s = &p->setup;
    double *numbers[] = {
        &s->eps,      &s->running.momentum, &s->running.ddof,   &s->window.scale, &s->window.beta,
        &s->window.k, &s->scaling.ddof,     &s->scaling.low,    &s->scaling.high, &s->scaling.scale,
        &s->scale,    s->percentiles,       s->percentiles + 1, &s->moving.decay};
    int32_t *choices[] = {&s->p,
                          &s->gate_function,
                          &s->gate_first,
                          &s->moving.kind,
                          &s->running.training,
                          &s->scaling.method,
                          &s->scaling.inverse,
                          &s->options.activation,
                          &s->options.nan_policy,
                          &s->options.threads,
                          &p->channel_axis};
    const int which = take(256);
    switch (take(8)) {
    case 0:
        s->window.before = take_integer();
        s->moving.length = s->window.after = take_integer();
        break;
    case 1: s->axes |= FASTNORM_AXIS(MOST_AXES + which % (64 - MOST_AXES)); break;
    case 2:
        s->groups = take_integer();
        p->arrays[MEAN] = NULL;
        break;
    case 3: p->without_structs = true; break;
    case 4: *choices[which % COUNT(choices)] = (int32_t)take_integer(); break;
    default: *numbers[which % COUNT(numbers)] = take_number();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    next = data;
    end = data + size;
    const function *f = &FUNCTIONS[take(FUNCTION_COUNT)];
    problem *p = make_problem(f, take_setup());
    for (int changes = take(8); changes; changes--)
        change_array(p, take(2) ? take(ROLES) : take(DWEIGHT));
    for (int changes = take(3); changes; changes--) change_scalar(p);
    p->setup.options.size = sizeof p->setup.options;
    if (f->family != FOLD) p->setup.options.where = add_selection(p, KERNEL_BIAS, FASTNORM_BOOL);
    if (f->family >= MEAN_VAR)
        p->setup.options.weights = add_selection(p, VAR_LOGITS, take(FASTNORM_BOOL + 1));
    if (take(4) == 3) p->buffers[take(SUM + 1)].array.type |= FASTNORM_SWAPPED;
    uint32_t written = written_roles(p);
    if (take(4) == 3) {
        const role input = f->backward ? DY : X;
        p->arrays[Y] = p->arrays[input];
        written |= BIT(input);
    }
    if (take(8) == 7) spoil_array(&p->buffers[take(MEAN)]);
    fastnorm_options *options = &p->setup.options;
    char detail[FASTNORM_DETAIL_BYTES] = "";
    options->detail = detail;
    const uint64_t inputs = digest(p, ~written);
    const uint64_t results = digest(p, written);
    const size_t needed = take(2) ? query_workspace(p) : 0;
    const size_t missing = take(16) == 15;
    if (needed) {
        options->workspace_bytes = needed - missing;
        options->workspace = malloc(options->workspace_bytes);
    }
    const fastnorm_status status = run(p);
    CHECK(!needed || (status == FASTNORM_ERROR_WORKSPACE) == missing, "%s", describe(p));
    CHECK(digest(p, ~written) == inputs, "%s", describe(p));
    CHECK(status >= 0 || (*detail && digest(p, written) == results), "%s", describe(p));
    free(options->workspace);
    free_problem(p);
    return 0;
}
