/* Batched matrix products with any strides, cut into pieces that suit shg_gemm().
 *
 * A complex product is a real one of twice the depth and width: each element of b becomes the
 * block [re im; -im re], and a and the result are read as pairs of reals. */
#include <stdlib.h>

#include "kernels/axes.h"
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/basic.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/rows.h"

/* A task is a tile of one result. It adds up terms, each of which covers a slice of the depth, and
 * takes b a panel of SHG_GEMM_COLUMNS at a time. Depths and widths count reals. */
enum {
    TASK_ROWS = 192,
    TASK_WIDTH = 8 * SHG_GEMM_COLUMNS,
    DEPTH = 256,
    PANEL = DEPTH * SHG_GEMM_COLUMNS,
    STREAM_DEPTH = 16,
    STREAM_WIDTH = 4096,
    DOT_DEPTH = 1 << 16
};

typedef struct {
    shg_matrix a, b, out;
    int64_t m, n, k;
} matrices;

typedef struct {
    shg_real_t *a, *b; /* a slice and a panel, where they must be packed */
    shg_real_t *tile;  /* the result, where it cannot be written in place */
    shg_accumulator sums;
} worker;

typedef struct {
    matrices x;
    shg_loops batch, summed; /* through the a, b and out that were given */
    bool flipped;  /* x is the transposed product, so its a and b are the other way round */
    int64_t parts; /* the reals in an element */
    bool dots;     /* each result is the dot product of two dense runs */
    bool packs_a, packs_b, accumulates;
    int64_t depth, task_rows, task_columns; /* in elements */
    int64_t row_tasks, column_tasks, tasks; /* the first two, for each matrix */
    int64_t slices, terms;                  /* along k, and for each result */
    int64_t splits;       /* with too few tasks for the threads, the parts of each one's terms */
    shg_real_t *partials; /* a tile for each such part */
    worker *workers;
} product;

/* The stride of an axis of one element means nothing, so it is called dense. */
static shg_matrix matrix_of(const shg_block *block) {
    const int64_t *shape = block->shape + block->ndim - 2,
                  *steps = block->strides + block->ndim - 2;
    return (shg_matrix){block->data, block->dtype, shape[0] == 1 ? 1 : steps[0],
                        shape[1] == 1 ? 1 : steps[1]};
}

static shg_matrix moved(const product *p, shg_matrix m, int64_t start, int64_t row,
                        int64_t column) {
    m.data = (shg_real_t *)m.data + (start + row * m.row_step + column * m.col_step) * p->parts;
    return m;
}

/* Joins an outer loop of `size` passes to an axis of two matrices, if it continues that axis. */
static bool join_axis(int64_t *length, int64_t *step, int64_t *other_step, int64_t size,
                      int64_t stride, int64_t other_stride) {
    if (*length == 1)
        *step = stride, *other_step = other_stride;
    else if (stride != *length * *step || other_stride != *length * *other_step)
        return false;
    *length *= size;
    return true;
}

/* A leading axis that continues the rows, the columns or the depth makes fewer, larger products. */
static void read_blocks(product *p, const shg_block *blocks) {
    const shg_block operands[] = {blocks[1], blocks[2], blocks[0]};
    int axes = blocks->ndim - 2;
    matrices *x = &p->x;
    *x = (matrices){matrix_of(&blocks[1]), matrix_of(&blocks[2]),   matrix_of(blocks),
                    blocks->shape[axes],   blocks->shape[axes + 1], blocks[1].shape[axes + 1]};
    bool joined[SHG_MAX_DIMS];
    for (int d = axes - 1; d >= 0; d--) {
        int64_t size = blocks[1].shape[d], a = blocks[1].strides[d], b = blocks[2].strides[d],
                out = blocks->strides[d];
        if (size == 1)
            joined[d] = true;
        else if (blocks->shape[d] == 1)
            joined[d] = join_axis(&x->k, &x->a.col_step, &x->b.row_step, size, a, b);
        else if (b == 0)
            joined[d] = join_axis(&x->m, &x->a.row_step, &x->out.row_step, size, a, out);
        else
            joined[d] = a == 0 && join_axis(&x->n, &x->b.col_step, &x->out.col_step, size, b, out);
    }
    for (int d = 0; d < axes; d++)
        if (!joined[d])
            shg_loops_add(blocks->shape[d] == 1 ? &p->summed : &p->batch, operands, 3, d);
}

static shg_matrix transposed(shg_matrix m) {
    return (shg_matrix){m.data, m.dtype, m.col_step, m.row_step};
}

/* In the time of one vector multiply-add. Vectors run along the columns, so those should be many,
 * and dense in b and in the result. */
static double gemm_cost(const matrices *x, int64_t parts) {
    const double transposing = 0.5; /* for each element */
    double m = (double)x->m, n = (double)x->n, k = (double)x->k;
    double vectors = (double)shg_ceil_div(x->n * parts, SHG_LANES);
    return m * k * (double)parts * (vectors + 0.25) +
           transposing * (n * k * (x->b.col_step != 1) + m * n * (x->out.col_step != 1));
}

static void choose_method(product *p) {
    matrices *x = &p->x,
             flipped = {transposed(x->b), transposed(x->a), transposed(x->out), x->n, x->m, x->k};
    p->flipped = gemm_cost(&flipped, p->parts) < gemm_cost(x, p->parts);
    if (p->flipped) *x = flipped;
    double dot_cost = (double)x->m * (double)x->n * (20 + 2 * (double)x->k / SHG_LANES);
    p->dots =
        p->parts == 1 && x->a.col_step == 1 && x->b.row_step == 1 && dot_cost < gemm_cost(x, 1);

    /* An operand is packed if it is not dense, or if it is spread out and will be read again. */
    int64_t depth = shg_min_i64(x->k, DEPTH / p->parts);
    bool b_is_dense = p->parts == 1 && x->b.col_step == 1;
    bool b_is_spread = llabs(x->b.row_step) * depth > PANEL;
    bool streams = b_is_dense && b_is_spread && x->m <= 2 * SHG_GEMM_ROWS;
    p->packs_b = !p->dots && (!b_is_dense || (b_is_spread && !streams));
    p->packs_a = x->a.col_step != 1 && (p->parts == 2 || llabs(x->a.col_step) * depth > PANEL);
    p->depth = p->dots ? DOT_DEPTH : streams ? STREAM_DEPTH : depth;
    p->task_columns = shg_min_i64(x->n, streams ? STREAM_WIDTH : TASK_WIDTH / p->parts);
}

static bool is_balanced(int64_t tasks, int threads) {
    return tasks % threads == 0 || tasks >= 4 * (int64_t)threads;
}

static void plan_tasks(product *p, int threads) {
    const matrices *x = &p->x;
    p->slices = shg_ceil_div(x->k, p->depth);
    p->terms = shg_loops_count(&p->summed) * p->slices;
    p->column_tasks = shg_ceil_div(x->n, p->task_columns);
    int64_t others = shg_loops_count(&p->batch) * p->column_tasks;
    p->task_rows = shg_min_i64(x->m, TASK_ROWS);
    p->row_tasks = shg_ceil_div(x->m, TASK_ROWS);
    while (!is_balanced(others * p->row_tasks, threads) &&
           x->m / (p->row_tasks + 1) >= TASK_ROWS / 4)
        p->row_tasks++;
    if (p->row_tasks > 1) {
        p->task_rows = shg_round_up(shg_ceil_div(x->m, p->row_tasks), SHG_GEMM_ROWS);
        p->row_tasks = shg_ceil_div(x->m, p->task_rows);
    }
    p->tasks = others * p->row_tasks;
    p->splits = 1;
    while (!is_balanced(p->tasks * p->splits, threads) && p->splits < p->terms) p->splits++;
    p->accumulates = p->terms > SHG_ACCUMULATOR_ROUNDS;
}

static int64_t tile_pitch(const product *p) {
    return shg_padded(p->task_columns * p->parts);
}

/* It is no power of two, so that rows do not compete for one set of the cache. */
static int64_t slice_pitch(const product *p) {
    return shg_round_up(p->depth, 8) + 8;
}

static worker new_worker(shg_arena *arena, const product *p) {
    int64_t tile = p->task_rows * tile_pitch(p);
    worker w = {0};
    if (p->packs_a)
        w.a = SHG_ARENA_ARRAY(arena, shg_real_t, p->task_rows * slice_pitch(p) * p->parts);
    if (p->packs_b)
        w.b = SHG_ARENA_ARRAY(arena, shg_real_t, p->depth * p->parts * SHG_GEMM_COLUMNS);
    if (p->accumulates) w.sums = shg_accumulator_new(arena, tile);
    if (p->x.out.col_step != 1) w.tile = SHG_ARENA_ARRAY(arena, shg_real_t, tile);
    return w;
}

/* The copy is fastest along dense rows of its result. */
static void write_tile(shg_matrix to, shg_matrix from, int64_t rows, int64_t columns) {
    if (to.col_step == 1)
        SHG_THIS_ISA(shg_copy_matrix)(to, from, rows, columns);
    else
        SHG_THIS_ISA(shg_copy_matrix)(transposed(to), transposed(from), columns, rows);
}

/* Copies a panel of b. Each complex row is followed by i times that row. */
static void pack_panel(const product *p, shg_real_t *to, int64_t pitch, shg_matrix b, int64_t depth,
                       int64_t columns) {
    SHG_THIS_ISA(shg_copy_matrix)((shg_matrix){to, b.dtype, pitch, 1}, b, depth, columns);
    for (int64_t k = 0; p->parts == 2 && k < depth; k++, to += 2 * pitch)
        for (int64_t i = 0; i < 2 * columns; i += 2) {
            to[pitch + i] = -to[i + 1];
            to[pitch + i + 1] = to[i];
        }
}

static void multiply_dots(const matrices *t, bool add) {
    const shg_real_t *a = t->a.data, *b = t->b.data;
    for (int64_t r = 0; r < t->m; r++) {
        shg_real_t *out = (shg_real_t *)t->out.data + r * t->out.row_step;
        for (int64_t c = 0; c < t->n; c++)
            out[c] = (shg_real_t)(shg_dot(a + r * t->a.row_step, b + c * t->b.col_step, t->k) +
                                  (add ? out[c] : 0));
    }
}

/* A piece of a matrix that has no gaps is likely followed by the next piece that will be wanted. */
static void prefetch_following(shg_prefetch *prefetch, const shg_matrix *m, int64_t rows,
                               int64_t columns) {
    enum { LEFT_TO_HARDWARE = 512 };
    bool gapless =
        (m->col_step == 1 && m->row_step == columns) || (m->row_step == 1 && m->col_step == rows);
    if (gapless && rows * columns > LEFT_TO_HARDWARE)
        shg_prefetch_range(prefetch, m->data, rows * columns, rows * columns);
}

/* One term of a tile, whose rows are dense. */
static void multiply_term(const product *p, const worker *w, const matrices *t, bool add) {
    shg_matrix a = t->a;
    if (p->packs_a) {
        a = (shg_matrix){w->a, a.dtype, slice_pitch(p), 1};
        SHG_THIS_ISA(shg_copy_matrix)(a, t->a, t->m, t->k);
    }
    shg_prefetch next;
    shg_prefetch_clear(&next);
    next.turns = 0;
    if (p->parts == 1) {
        prefetch_following(&next, &t->a, t->m, t->k);
        if (p->terms == 1) prefetch_following(&next, &t->out, t->m, t->n);
        if (p->row_tasks == 1) prefetch_following(&next, &t->b, t->k, t->n);
    }
    shg_gemm_args g = {.rows = t->m,
                       .columns = t->n,
                       .depth = t->k * p->parts,
                       .out = t->out.data,
                       .out_pitch = t->out.row_step * p->parts,
                       .a = a.data,
                       .a_row_step = a.row_step * p->parts,
                       .a_depth_step = a.col_step,
                       .b = t->b.data,
                       .b_pitch = t->b.row_step,
                       .add = add,
                       .prefetch = &next};
    if (!p->packs_b) {
        shg_gemm(&g);
        return;
    }
    for (int64_t c = 0, width = SHG_GEMM_COLUMNS / p->parts; c < t->n; c += width) {
        shg_matrix b = moved(p, t->b, 0, 0, c);
        int64_t columns = shg_min_i64(width, t->n - c);
        g.columns = columns * p->parts;
        g.out = moved(p, t->out, 0, 0, c).data;
        g.b = w->b;
        g.b_pitch = shg_padded(g.columns);
        pack_panel(p, w->b, g.b_pitch, b, t->k, columns);

        if (c + width < t->n) {
            shg_prefetch_clear(&next);
            if (b.col_step == 1 && b.row_step > 0)
                shg_prefetch_panel(&next, b.data, g.columns, b.row_step * p->parts, t->k,
                                   g.columns);
            if (g.out_pitch > 0)
                shg_prefetch_panel(&next, g.out, g.columns, g.out_pitch, t->m, g.columns);
        }
        shg_gemm(&g);
    }
}

/* A task's tile of the result, with the first rows of a and columns of b that it reads. */
static matrices task_at(const product *p, int64_t task) {
    int64_t row = 0, column = 0, at[3] = {0};
    if (p->row_tasks * p->column_tasks > 1) {
        column = task % p->column_tasks * p->task_columns;
        row = task / p->column_tasks % p->row_tasks * p->task_rows;
        task /= p->row_tasks * p->column_tasks;
    }
    shg_loops_locate(&p->batch, task, 3, at);
    return (matrices){
        moved(p, p->x.a, at[p->flipped], row, 0),      moved(p, p->x.b, at[!p->flipped], 0, column),
        moved(p, p->x.out, at[2], row, column),        shg_min_i64(p->task_rows, p->x.m - row),
        shg_min_i64(p->task_columns, p->x.n - column), p->x.k};
}

static shg_matrix tile_over(const product *p, shg_real_t *data) {
    return (shg_matrix){data, p->x.out.dtype, tile_pitch(p) / p->parts, 1};
}

static shg_real_t *partial_at(const product *p, int64_t index) {
    return p->partials + index * p->task_rows * tile_pitch(p);
}

/* Sets a task's result to the sum of its terms from `first` to `end`. */
static void sum_terms(const product *p, worker *w, const matrices *task, int64_t first,
                      int64_t end) {
    matrices t = *task;
    if (p->accumulates) {
        shg_accumulator_clear(&w->sums);
        t.out = tile_over(p, w->sums.recent);
    } else if (t.out.col_step != 1) {
        t.out = tile_over(p, w->tile);
    }
    for (int64_t term = first; term < end; term++) {
        int64_t k = 0, at[2] = {0};
        if (term > 0) {
            k = term % p->slices * p->depth;
            shg_loops_locate(&p->summed, term / p->slices, 2, at);
        }
        t.a = moved(p, task->a, at[p->flipped], 0, k);
        t.b = moved(p, task->b, at[!p->flipped], k, 0);
        t.k = shg_min_i64(p->depth, task->k - k);
        if (p->dots)
            multiply_dots(&t, term > first);
        else
            multiply_term(p, w, &t, term > first);
        if (p->accumulates) shg_accumulator_step(&w->sums);
    }
    for (int64_t i = 0; i < w->sums.count; i++)
        w->sums.recent[i] = shg_accumulator_value(&w->sums, i);
    if (t.out.data != task->out.data) write_tile(task->out, t.out, t.m, t.n);
}

static void run_tasks(int64_t first, int64_t end, int thread, const void *arg) {
    const product *p = arg;
    for (int64_t i = first; i < end; i++) {
        matrices task = task_at(p, i);
        sum_terms(p, &p->workers[thread], &task, 0, p->terms);
    }
}

static void run_parts(int64_t first, int64_t end, int thread, const void *arg) {
    const product *p = arg;
    for (int64_t i = first; i < end; i++) {
        matrices task = task_at(p, i / p->splits);
        task.out = tile_over(p, partial_at(p, i));
        sum_terms(p, &p->workers[thread], &task,
                  shg_even_offset(p->terms, p->splits, i % p->splits),
                  shg_even_offset(p->terms, p->splits, i % p->splits + 1));
    }
}

static void add_parts(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const product *p = arg;
    for (int64_t i = first; i < end; i++) {
        matrices task = task_at(p, i);
        shg_real_t *sums = partial_at(p, i * p->splits);
        shg_add_rows(sums, partial_at(p, i * p->splits + 1), p->task_rows * tile_pitch(p),
                     p->splits - 1, task.m * tile_pitch(p));
        write_tile(task.out, tile_over(p, sums), task.m, task.n);
    }
}

SHG_REAL_KERNEL(shg_cpu_matmul, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    if (shg_block_count(blocks) == 0) return SHG_OK;
    if (shg_block_count(&blocks[1]) == 0)
        return SHG_THIS_ISA(shg_cpu_fill)(device, blocks, &(shg_fill_params){0});
    product p = {.parts = shg_is_complex(blocks->dtype) ? 2 : 1};
    read_blocks(&p, blocks);
    choose_method(&p);
    int64_t width = blocks->shape[blocks->ndim - 1] * p.parts * p.parts;
    int threads = shg_threads_for(device, (double)shg_block_count(&blocks[1]) * (double)width /
                                              SHG_GEMM_SPEEDUP);
    plan_tasks(&p, threads);

    shg_arena arena = {.device = device};
    p.workers = SHG_ARENA_ARRAY(&arena, worker, threads);
    for (int t = 0; t < threads && !arena.failed; t++) p.workers[t] = new_worker(&arena, &p);
    if (p.splits > 1)
        p.partials =
            SHG_ARENA_ZEROS(&arena, shg_real_t, p.tasks * p.splits * p.task_rows * tile_pitch(&p));
    if (arena.failed) return shg_arena_close(&arena);
    shg_parallel_for(threads, p.tasks * p.splits, p.splits > 1 ? run_parts : run_tasks, &p);
    if (p.splits > 1) shg_parallel_for(threads, p.tasks, add_parts, &p);
    return shg_arena_close(&arena);
}
