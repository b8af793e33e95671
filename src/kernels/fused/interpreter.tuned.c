/* Interprets a fused run, a tile of points at a time. Each op is one call of a vector loop on the
 * tile, whose values lie in a few buffers that stay in cache. */
#include "kernels/cpu/parallel.h"
#include "kernels/fused/step.h"

enum {
    TILE_BYTES = 12 << 10,    /* of the widest value, if all the ops are maps */
    PRODUCT_BYTES = 24 << 10, /* and if not, since a product needs rows to reuse its matrix */
    PRODUCT_ROWS = 48,
    RESIDENT_BYTES = 1 << 20, /* more matrices than this crowd the cache, and get twice the rows */
    VECTOR_POINTS = 16,
    NEVER = INT32_MAX
};

#define BY_PRECISION(name, dtype)                                                                  \
    (shg_is_double(dtype) ? SHG_THIS_ISA(name##_f64) : SHG_THIS_ISA(name##_f32))

typedef struct {
    const shg_fused_params *program;
    const shg_block *blocks;
    int64_t tile; /* points */
    shg_step *steps;
    bool multiplies;
} job;

static char *element(const shg_block *block, int64_t offset) {
    return (char *)block->data + offset * shg_dtype_size(block->dtype);
}

void SHG_THIS_ISA(shg_copy_range)(void *dense, shg_dtype dtype, const shg_block *block,
                                  int64_t first, int64_t count, bool into_block) {
    int last = block->ndim - 1;
    int64_t length = last < 0 ? 1 : block->shape[last],
            height = last > 0 ? block->shape[last - 1] : 1;
    for (int64_t at = first, end = first + count; at < end;) {
        int64_t columns = shg_min_i64(length - at % length, end - at), rows = 1;
        if (columns == length)
            rows = shg_min_i64(height - at / length % height, (end - at) / length);
        shg_matrix near = {(char *)dense + (at - first) * shg_dtype_size(dtype), dtype, columns, 1};
        shg_matrix far = {element(block, shg_offset_in(block, block->ndim, at)), block->dtype,
                          last > 0 ? block->strides[last - 1] : 0,
                          last < 0 ? 0 : block->strides[last]};
        SHG_THIS_ISA(shg_copy_matrix)
        (into_block ? far : near, into_block ? near : far, rows, columns);
        at += rows * columns;
    }
}

static bool is_contiguous(const shg_block *block) {
    return block->ndim == 1 && block->strides[0] == 1;
}

/* A load that needs no copy points into its block. So does a stored result. */
static const shg_block *memory_of(const job *j, const shg_fused_op *op) {
    if (shg_fused_is_sum(op->code)) return NULL;
    if (op->out != SHG_FUSED_NONE) return &j->blocks[op->out];
    bool in_place = op->code == SHG_FUSED_LOAD && is_contiguous(&j->blocks[op->block]);
    return in_place ? &j->blocks[op->block] : NULL;
}

/* A broadcast block repeats `period` elements for `length` at a time, as a bias does throughout and
 * a norm's mean does for one sample. The length is 0 if it does not. */
typedef struct {
    int64_t period, length;
} repetition;

/* The longest whose period fits a point, or else the innermost. */
static repetition repetition_of(const shg_step *step) {
    const shg_block *block = step->block;
    repetition r = {1, 0};
    for (int64_t d = block->ndim - 1, period = 1; d >= 0; period *= block->shape[d--])
        if (block->strides[d] == 0 && (r.length == 0 || step->width % period == 0))
            r = (repetition){period, period * block->shape[d]};
    return r;
}

/* `cached` is the buffer. A range inside one dense row, as of a table that a batch shares, needs
 * none. */
static void run_load(shg_step *step, shg_points *points) {
    const shg_block *block = step->block;
    int64_t first = points->first * step->width, count = points->count * step->width;
    int64_t length = block->shape[block->ndim - 1];
    if (block->strides[block->ndim - 1] == 1 && first % length + count <= length) {
        step->data = element(block, shg_offset_in(block, block->ndim, first));
        return;
    }
    step->data = step->cached;
    SHG_THIS_ISA(shg_copy_range)(step->data, block->dtype, block, first, count, false);
}

/* It has a buffer to itself, which most tiles find filled. Only a thread's last tile can be short.
 */
static void run_repeating_load(shg_step *step, shg_points *points) {
    repetition r = repetition_of(step);
    int64_t first = points->first * step->width, count = points->count * step->width;
    bool uniform = first % r.length + count <= r.length;
    int64_t pattern = uniform ? first / r.length * r.period + first % r.period : -1;
    if (uniform && pattern == step->cached_batch) return;
    step->cached_batch = pattern;
    SHG_THIS_ISA(shg_copy_range)(step->data, step->block->dtype, step->block, first, count, false);
}

static void run_view(shg_step *step, shg_points *points) {
    shg_block view = *step->block;
    view.data = (char *)step->in[0]->data + step->op->start;
    SHG_THIS_ISA(shg_copy_range)
    (step->data, view.dtype, &view, 0, points->count * step->width, false);
}

static void run_map(shg_step *step, shg_points *points) {
    void *data[1 + SHG_FUSED_INPUTS] = {step->data};
    for (int i = 0; i < SHG_FUSED_INPUTS && step->in[i]; i++) data[1 + i] = step->in[i]->data;
    step->map(&step->op->map, data, points->count * step->width);
}

static void run_cast(shg_step *step, shg_points *points) {
    const shg_step *in = step->in[0];
    SHG_THIS_ISA(shg_copy_matrix)
    ((shg_matrix){step->data, step->op->dtype, 0, 1}, (shg_matrix){in->data, in->op->dtype, 0, 1},
     1, points->count * step->width);
}

static void open_step(shg_step *step, shg_arena *arena, int thread) {
    const shg_fused_op *op = step->op;
    shg_dtype dtypes[1 + SHG_FUSED_INPUTS] = {op->dtype};
    switch (op->code) {
    case SHG_FUSED_LOAD: step->run = run_load; break;
    case SHG_FUSED_VIEW: step->run = run_view; break;
    case SHG_FUSED_GELU_DERIVATIVE: break;
    case SHG_FUSED_CAST: step->run = run_cast; break;
    case SHG_FUSED_MAP:
        for (int i = 0; i < SHG_FUSED_INPUTS && step->in[i]; i++)
            dtypes[1 + i] = step->in[i]->op->dtype;
        step->map = SHG_THIS_ISA(shg_map_row_for)(&op->map, dtypes);
        step->run = run_map;
        break;
    case SHG_FUSED_PRODUCT: BY_PRECISION(shg_open_product, op->dtype)(step, arena, thread); break;
    case SHG_FUSED_SUM:
    case SHG_FUSED_OUTER: BY_PRECISION(shg_open_sum, op->dtype)(step, arena, thread); break;
    default: BY_PRECISION(shg_open_rows, op->dtype)(step, arena, thread); break;
    }
}

/* A tile's buffer, and the last op that reads what it holds. */
typedef struct {
    void *data;
    int64_t bytes;
    int last_reader;
} slot;

static int last_reader_of(const shg_fused_params *program, int op) {
    for (int reader = program->op_count - 1; reader > op; reader--)
        for (int i = 0; i < SHG_FUSED_INPUTS; i++)
            if (program->ops[reader].in[i] == op) return reader;
    return op;
}

/* The buffer that was in use last, and so is likeliest to be in cache. An op that keeps its input's
 * shape may overwrite it. */
static slot *free_slot(slot *slots, int count, int64_t bytes, int user, const shg_step *step) {
    bool in_place = step->op->code == SHG_FUSED_MAP || step->op->code >= SHG_FUSED_GELU;
    for (int i = 0; i < SHG_FUSED_INPUTS && step->in[i]; i++)
        in_place &= shg_dtype_size(step->in[i]->op->dtype) == shg_dtype_size(step->op->dtype);
    slot *best = NULL;
    for (slot *s = slots; s < slots + count; s++)
        if (s->bytes == bytes && s->last_reader < user + in_place &&
            (!best || s->last_reader > best->last_reader))
            best = s;
    return best;
}

static const shg_block *block_or_null(const job *j, int index) {
    return index == SHG_FUSED_NONE ? NULL : &j->blocks[index];
}

static void open_thread(const job *j, shg_arena *arena, int thread, slot *slots) {
    const shg_fused_params *program = j->program;
    shg_step *steps = j->steps + thread * program->op_count;
    for (int o = 0, slot_count = 0; o < program->op_count && !arena->failed; o++) {
        const shg_fused_op *op = &program->ops[o];
        shg_step *step = &steps[o];
        *step = (shg_step){.op = op,
                           .block = block_or_null(j, op->block),
                           .bias = block_or_null(j, op->bias),
                           .out = block_or_null(j, op->out),
                           .width = op->count / program->points,
                           .rows = op->rows / program->points,
                           .cached_batch = -1};
        for (int i = 0; i < SHG_FUSED_INPUTS && op->in[i] != SHG_FUSED_NONE; i++)
            step->in[i] = &steps[op->in[i]];
        open_step(step, arena, thread);
        if (memory_of(j, op) && op->code == SHG_FUSED_LOAD) step->run = NULL;
        if (memory_of(j, op) || shg_fused_is_sum(op->code)) continue;

        int64_t count = j->tile * step->width, bytes = count * shg_dtype_size(op->dtype);
        repetition r = op->code == SHG_FUSED_LOAD ? repetition_of(step) : (repetition){0, 0};
        bool repeats = r.length >= count && count % r.period == 0;
        slot *s = repeats ? NULL : free_slot(slots, slot_count, bytes, o, step);
        if (!s) *(s = &slots[slot_count++]) = (slot){shg_arena_take(arena, bytes), bytes, 0};
        s->last_reader = repeats ? NEVER : last_reader_of(program, o);
        step->data = s->data;
        if (op->code == SHG_FUSED_LOAD) step->cached = s->data;
        if (repeats) step->run = run_repeating_load;
    }
}

/* A gathered load's next tile, as a stream through each cache line of its first point. */
static void prefetch_gathered(const job *j, const shg_step *step, shg_points *points) {
    enum { LINE = 64, MOST_LINES = 4 };
    const shg_block *block = step->block;
    int64_t size = shg_dtype_size(block->dtype), first = (points->first + j->tile) * step->width;
    if (step->width * size > MOST_LINES * LINE || block->strides[block->ndim - 1] != 1 ||
        first + step->width >= step->op->count)
        return;
    int64_t pitch = shg_offset_in(block, block->ndim, first + step->width) -
                    shg_offset_in(block, block->ndim, first);
    for (int64_t at = first; pitch * size >= LINE && at < first + step->width; at += LINE / size)
        shg_prefetch_panel(
            &points->prefetch,
            (const shg_real_t *)element(block, shg_offset_in(block, block->ndim, at)), 0,
            pitch * size / SHG_REAL_BYTES, j->tile, 1);
}

static void run_points(int64_t first_tile, int64_t end_tile, int thread, const void *arg) {
    const job *j = arg;
    int count = j->program->op_count;
    shg_step *steps = j->steps + thread * count;
    shg_points points = {0};
    for (int64_t tile = first_tile; tile < end_tile; tile++) {
        points.first = tile * j->tile;
        points.count = shg_min_i64(j->tile, j->program->points - points.first);
        shg_prefetch_clear(&points.prefetch);
        for (shg_step *step = steps; step < steps + count; step++) {
            const shg_block *memory = memory_of(j, step->op);
            if (j->multiplies && step->run == run_load) prefetch_gathered(j, step, &points);
            if (!memory) continue;
            step->data = element(memory, points.first * step->width);
            int64_t words = j->tile * step->width * shg_dtype_size(memory->dtype) / SHG_REAL_BYTES;
            if (j->multiplies) shg_prefetch_range(&points.prefetch, step->data, words, words);
        }
        shg_prefetch_spread(&points.prefetch);
        for (shg_step *step = steps; step < steps + count; step++)
            if (step->run) step->run(step, &points);
    }
}

/* Sets the tile's size, and gives the run's work. */
static double plan(job *j, int threads) {
    const shg_fused_params *program = j->program;
    int64_t widest = 1, fewest_rows = PRODUCT_ROWS, resident = 0;
    double work = 0;
    for (const shg_fused_op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (!shg_fused_is_sum(op->code))
            widest = shg_max_i64(widest, op->count / program->points * shg_dtype_size(op->dtype));
        work += op->code == SHG_FUSED_LOAD ? 0 : (double)program->ops[op->in[0]].count;
        if (op->code != SHG_FUSED_PRODUCT && op->code != SHG_FUSED_OUTER) continue;
        int64_t columns =
            (op->code == SHG_FUSED_OUTER ? &program->ops[op->in[1]] : op)->count / op->rows;
        work += (double)program->ops[op->in[0]].count * (double)columns / SHG_GEMM_SPEEDUP;
        fewest_rows = shg_min_i64(fewest_rows, op->rows / program->points);
        resident += program->ops[op->in[0]].count / op->rows * columns * shg_dtype_size(op->dtype);
        j->multiplies = true;
    }
    int64_t unit = j->multiplies
                       ? shg_ceil_div(PRODUCT_ROWS << (resident > RESIDENT_BYTES), fewest_rows)
                       : shg_min_i64(VECTOR_POINTS, shg_ceil_div(TILE_BYTES, widest));
    int64_t wanted = shg_min_i64((j->multiplies ? PRODUCT_BYTES : TILE_BYTES) / widest,
                                 shg_round_up(shg_ceil_div(program->points, threads), unit));
    j->tile = shg_min_i64(shg_max_i64(wanted / unit, 1) * unit, program->points);
    return work;
}

shg_status SHG_THIS_ISA(shg_cpu_fused)(shg_device *device, const shg_block *blocks,
                                       const void *params) {
    job j = {.program = params, .blocks = blocks};
    int count = j.program->op_count;
    double work = plan(&j, (int)shg_max_i64(device->threads, 1));
    int64_t tiles = shg_ceil_div(j.program->points, j.tile);
    int threads = shg_threads_for(device, work), busy = (int)shg_min_i64(threads, tiles);
    shg_arena arena = {.device = device};
    j.steps = SHG_ARENA_ARRAY(&arena, shg_step, busy * count);
    slot *slots = SHG_ARENA_ARRAY(&arena, slot, count);
    for (int thread = 0; thread < busy; thread++) open_thread(&j, &arena, thread, slots);
    if (!arena.failed) shg_parallel_for(threads, tiles, run_points, &j);
    for (int o = 0; o < count && !arena.failed; o++)
        if (shg_fused_is_sum(j.program->ops[o].code))
            BY_PRECISION(shg_close_sum, j.program->ops[o].dtype)(j.steps + o, busy, count);
    return shg_arena_close(&arena);
}
