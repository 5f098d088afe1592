#include "problem.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void require_isa(void) {
    if (!fastnorm_isa()) exit(77);
    const char *wanted = getenv("FASTNORM_ISA");
    CHECK(!wanted || !strcmp(wanted, fastnorm_isa()), "running %s", fastnorm_isa());
}

setup usual_setup(fastnorm_type type, int32_t layout, int64_t first, int64_t second,
                  int64_t third) {
    const int64_t channels = layout == FASTNORM_NCHW ? second : third;
    return (setup){.type = type,
                   .result_type = type <= FASTNORM_BF16 ? type : FASTNORM_F32,
                   .rank = 3,
                   .shape = {first, second, third},
                   .groups = channels % 3 ? 1 : 3,
                   .axes = FASTNORM_AXIS(layout == FASTNORM_NCHW ? 2 : 1),
                   .spread = 1,
                   .eps = 1e-5,
                   .p = 2,
                   .scale = 2.5,
                   .percentiles = {10, 71},
                   .running = {.training = 1, .momentum = 0.25},
                   .window = {.before = 2, .after = 1, .scale = 0.25, .beta = 0.75, .k = 2},
                   .moving = {.length = 5, .decay = 0.3, .min_count = 1},
                   .scaling = {.low = -1, .high = 3, .scale = 0.5},
                   .options = {.layout = layout}};
}

char *guarded(int slot, size_t bytes, placement where) {
    enum { ROOM = 1 << 25 };
    static char *rooms[WORKSPACE_SLOT + 1];
    CHECK(bytes <= ROOM, "%zu bytes", bytes);
    if (!rooms[slot]) {
        const size_t page = sysconf(_SC_PAGESIZE);
        char *start = mmap(NULL, ROOM + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(start != MAP_FAILED && !mprotect(start + page, ROOM, PROT_READ | PROT_WRITE),
              "no memory");
        rooms[slot] = start + page;
    }
    return rooms[slot] + (where == BEFORE_GUARD ? ROOM - bytes : 0);
}

void allocate(problem *p, role r, fastnorm_type type, int32_t rank, const int64_t *shape) {
    buffer *b = &p->buffers[r];
    const bool gaps = p->setup.gaps && r <= SUM && !(r == Y && type == FASTNORM_I8);
    b->step = element_size(type) * (gaps ? 2 : 1);
    b->count = 1;
    for (int32_t i = rank - 1; i >= 0; i--) {
        b->shape[i] = shape[i];
        b->strides[i] = b->count * b->step;
        b->count *= shape[i];
    }
    b->bytes = b->count ? (b->count - 1) * b->step + element_size(type) : 0;
    if (p->setup.placement == ON_HEAP) free(b->memory);
    b->memory =
        p->setup.placement == ON_HEAP ? malloc(b->bytes) : guarded(r, b->bytes, p->setup.placement);
    if (b->bytes) memset(b->memory, 0xff, b->bytes);
    b->array = (fastnorm_array){b->memory, type, rank, b->shape, gaps ? b->strides : NULL};
    p->arrays[r] = &b->array;
}

void *element(const problem *p, role r, int64_t index) {
    return p->buffers[r].memory + index * p->buffers[r].step;
}

static int64_t shape_along(const setup *s, uint64_t axes, int32_t *rank, int64_t *shape) {
    int64_t count = 1;
    *rank = 0;
    for (int32_t i = 0; i < s->rank; i++)
        if (axes >> i & 1) count *= shape[(*rank)++] = s->shape[i];
    return count;
}

int64_t index_along(const problem *p, uint64_t axes, int64_t index) {
    int64_t along = 0;
    int64_t step = 1;
    for (int32_t i = p->setup.rank - 1; i >= 0; index /= p->setup.shape[i--])
        if (axes >> i & 1) {
            along += index % p->setup.shape[i] * step;
            step *= p->setup.shape[i];
        }
    return along;
}

static void find_slices(problem *p) {
    const setup *s = &p->setup;
    const family family = p->function->family;
    p->channel_axis = s->options.layout == FASTNORM_NCHW || !s->rank ? 1 : s->rank - 1;
    const uint64_t channels = FASTNORM_AXIS(p->channel_axis);
    const bool per_sample = family == INSTANCE || family == GROUP || family == SWITCHABLE;
    const bool by_channel = per_sample || family == BATCH || family == FOLD;
    p->kept_axes = by_channel ? channels | per_sample : ~s->axes;
    p->parameter_axes = by_channel ? channels : family == WEIGHT_NORM ? ~s->axes : s->axes;
    int32_t rank;
    int64_t shape[MOST_AXES];
    p->count = shape_along(s, UINT64_MAX, &rank, shape);
    p->slices = shape_along(s, p->kept_axes, &rank, shape);
    if (family == GROUP && s->groups > 0 && s->groups <= 1024) p->slices = s->shape[0] * s->groups;
}

static void allocate_role(problem *p, role r) {
    const setup *s = &p->setup;
    const family family = p->function->family;
    const bool is_running = r == RUNNING_MEAN || r == RUNNING_VAR;
    fastnorm_type type = r == X ? s->type : s->result_type;
    /* Only float64 holds the statistics of any data. */
    if (r >= MEAN ? !has_typed_statistics(family) || s->spread != 1 : is_running && s->spread != 1)
        type = FASTNORM_F64;
    if (family == QUANTIZED && r == Y) type = FASTNORM_I8;
    if (family == QUANTIZED && r == SAVED) type = FASTNORM_F32;
    int32_t rank = 1;
    int64_t shape[MOST_AXES] = {p->slices};
    if (r <= RUNNING_VAR)
        shape_along(s, r <= SUM ? UINT64_MAX : p->parameter_axes, &rank, shape);
    else if (r <= DVAR_LOGITS)
        shape[0] = 3;
    else if (r == SAVED && family == SWITCHABLE)
        shape[0] *= 3;
    else if (r >= MOMENTS)
        shape[0] *= FASTNORM_MOMENT_ROWS;
    allocate(p, r, type, rank, shape);
}

/* From -1 to 1. */
static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) * 0x1p-52 - 1;
}

static double moment(const setup *s, int64_t row, double u) {
    switch (row) {
    case FASTNORM_MOMENT_COUNT: return 6 + u;
    case FASTNORM_MOMENT_MEAN: return s->offset + s->spread * u / 4;
    case FASTNORM_MOMENT_M2: return s->spread * s->spread * (2 + u);
    case FASTNORM_MOMENT_MIN: return s->offset - s->spread * (3 + u) / 4;
    case FASTNORM_MOMENT_MAX: return s->offset + s->spread * (3 + u) / 4;
    default: return 0;
    }
}

static double input_value(const problem *p, role r, int64_t i, double u) {
    const setup *s = &p->setup;
    switch (r) {
    case X:
        if (s->options.nan_policy == FASTNORM_NAN_OMIT && i % 11 == 0) return NAN;
        if (p->function->family == SCALE && s->scaling.inverse) return 0.5 + 0.45 * u;
        return s->offset + s->spread * u;
    case DY: return u * fmin(1, s->spread * 1e10); /* so that dx of tiny data stays finite */
    case GATE: return 4 * u;
    case WEIGHT: return p->function->family == UPDATE ? 1 + u : u + copysign(0.5, u);
    case KERNEL_BIAS:
    case RUNNING_MEAN: return s->offset + s->spread * u / 4;
    case RUNNING_VAR: return s->spread * s->spread * (2 + u) / 4;
    case MOMENTS:
    case OTHER_MOMENTS: return moment(s, i / p->slices, u);
    default: return u;
    }
}

static const uint32_t RESULTS = BIT(Y) | BIT(SUM) | BIT(DWEIGHT) | BIT(DBIAS) | BIT(FOLDED_BIAS) |
                                BIT(DMEAN_LOGITS) | BIT(DVAR_LOGITS);
static const uint32_t STATISTICS = BIT(MEAN) | BIT(VAR) | BIT(STD) | BIT(RSTD) | BIT(SAVED);

uint32_t written_roles(const problem *p) {
    const function *f = p->function;
    if (f->backward || f->family == FOLD || f->family >= ZSCORE) return RESULTS;
    const uint32_t running = p->setup.running.training ? BIT(RUNNING_MEAN) | BIT(RUNNING_VAR) : 0;
    return RESULTS | STATISTICS | running | BIT(MOMENTS);
}

static void save_statistics(problem *p) {
    const function *forward = FUNCTIONS;
    while (forward->family != p->function->family) forward++;
    forward->call(p);
    if (p->buffers[Y].bytes) memset(p->buffers[Y].memory, 0xff, p->buffers[Y].bytes);
}

problem *make_problem(const function *f, setup s) {
    problem *p = calloc(1, sizeof *p);
    if (f->family > SWITCHABLE) s.options.activation = FASTNORM_IDENTITY;
    if (f->family < MEAN_VAR) s.options.nan_policy = FASTNORM_NAN_PROPAGATE;
    if (f->family <= SWITCHABLE && s.omitted & BIT(MEAN)) s.omitted |= STATISTICS;
    if (f->family == ZSCORE) {
        s.scaling.method = FASTNORM_ZSCORE;
        s.scaling.inverse = 0;
    }
    if (f->family >= QUANTIZED && f->family <= IMAGES && s.rank) {
        const bool first = f->family == IMAGES && s.options.layout == FASTNORM_NCHW;
        s.axes = FASTNORM_AXIS(first ? 0 : s.rank - 1); /* where the parameters lie */
    }
    p->function = f;
    p->setup = s;
    find_slices(p);
    for (role r = 0; r < ROLES; r++) {
        if (!((f->required | (f->optional & ~s.omitted)) & BIT(r))) continue;
        allocate_role(p, r);
        uint64_t state = 0x9e3779b97f4a7c15u * (r + 1) + p->count;
        for (int64_t i = 0; !((RESULTS | STATISTICS) & BIT(r)) && i < p->buffers[r].count; i++)
            store_element(element(p, r, i), p->arrays[r]->type,
                          input_value(p, r, i, uniform(&state)));
    }
    if (f->backward && p->arrays[MEAN]) save_statistics(p);
    return p;
}

void free_problem(problem *p) {
    for (role r = 0; p->setup.placement == ON_HEAP && r < ROLES; r++) free(p->buffers[r].memory);
    free(p);
}

void run_successfully(const problem *p) {
    const fastnorm_status status = run(p);
    CHECK(status == FASTNORM_OK, "%s: %s", describe(p), fastnorm_status_message(status));
}

bool takes_clip(const problem *p) {
    const fastnorm_scaling *s = &p->setup.scaling;
    const bool has_use = !s->inverse && !s->clip && s->method <= FASTNORM_MINMAX;
    return strstr(p->function->name, "_clipped") && (has_use || p->function->family != SCALE);
}

size_t query_workspace(problem *p) {
    size_t bytes = 0;
    p->setup.options.workspace_query = &bytes;
    run(p);
    p->setup.options.workspace_query = NULL;
    return bytes;
}

/* Not the library's code, so it is no use to sanitizers or to the fuzzer's coverage. */
#ifdef __clang__
__attribute__((no_sanitize("address", "undefined", "thread", "coverage")))
#endif
/* Eight bytes at a time, since the larger tests would otherwise spend most of their time here. */
uint64_t digest_bytes(uint64_t hash, const void *memory, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 8) {
        uint64_t word = 0;
        if (bytes - at >= 8)
            memcpy(&word, (const char *)memory + at, 8);
        else
            memcpy(&word, (const char *)memory + at, bytes - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    return hash;
}

uint64_t digest(const problem *p, uint32_t roles) {
    uint64_t hash = 1;
    for (role r = 0; r < ROLES; r++)
        if (roles & BIT(r)) hash = digest_bytes(hash, p->buffers[r].memory, p->buffers[r].bytes);
    return hash;
}

const char *describe(const problem *p) {
    static char text[400];
    const setup *s = &p->setup;
    snprintf(text, sizeof text,
             "%s, type %d to %d, shape (%" PRId64 ", %" PRId64 ", %" PRId64 "), layout %d, "
             "data %g +- %g, activation %d, training %d, p %d, beta %g, scaling %d, inverse %d, "
             "omitted %#x",
             p->function->name, s->type, s->result_type, s->shape[0], s->shape[1], s->shape[2],
             s->options.layout, s->offset, s->spread, s->options.activation, s->running.training,
             s->p, s->window.beta, s->scaling.method, s->scaling.inverse, s->omitted);
    return text;
}
