/* Batched matrix products with any strides.
 *
 * A complex product is a real one of twice the depth and width: each element of b becomes the
 * block [re im; -im re], and a and the result are read as pairs of reals. */
#include <stdlib.h>

#include "kernels/axes.h"
#include "kernels/matmul/gemm.h"

/* A task is a tile of one result. DEPTH counts reals. */
enum {
    TASK_ROWS = 192,
    TASK_PANELS = 8,
    DEPTH = 256,
    DOT_DEPTH = 1 << 13,
    PANEL_BYTES = SHG_GEMM_VECTORS * sizeof(shg_vec),
    B_BYTES = DEPTH * PANEL_BYTES
};

typedef struct {
    shg_matrix a, b, out;
    int64_t m, n, k;
    shg_loops batch, summed;             /* through a, b and out */
    int64_t size, parts;                 /* an element's bytes, and its reals */
    int64_t panel, depth;                /* in elements */
    int64_t row_tasks, col_tasks, tasks; /* the first two, for each matrix */
    int64_t slices, terms;               /* of `depth` each: along k, and for each result */
    bool dots;                           /* a is one row, and it and b's columns are dense */
    char *scratch;
    int64_t a_bytes, scratch_bytes; /* for each thread */
    char *partials;                 /* where threads that share a sum put their dense results */
} product;

static shg_matrix matrix_of(const shg_block *block, bool transpose) {
    const int64_t *strides = block->strides + block->ndim - 2;
    return (shg_matrix){block->data, block->dtype, strides[transpose], strides[!transpose]};
}

static shg_matrix moved(shg_matrix m, int64_t start, int64_t row, int64_t col) {
    m.data = (char *)shg_matrix_at(&m, row, col) + start * shg_dtype_size(m.dtype);
    return m;
}

/* Vectors run along the result's columns, so those should be many, and dense if possible. */
static bool better_transposed(const shg_block *out) {
    int64_t m = out->shape[out->ndim - 2], n = out->shape[out->ndim - 1];
    int64_t few = (int64_t)sizeof(shg_vec) / shg_dtype_size(out->dtype) / 2;
    if (m <= few || n <= few) return m > n;
    return llabs(out->strides[out->ndim - 2]) < llabs(out->strides[out->ndim - 1]);
}

static void plan(product *p, const shg_block *blocks) {
    int axes = blocks->ndim - 2;
    bool flip = better_transposed(blocks);
    shg_block operands[3] = {blocks[1 + flip], blocks[2 - flip], blocks[0]};
    *p = (product){.a = matrix_of(&operands[0], flip),
                   .b = matrix_of(&operands[1], flip),
                   .out = matrix_of(blocks, flip),
                   .m = blocks->shape[axes + flip],
                   .n = blocks->shape[axes + !flip],
                   .k = blocks[1].shape[axes + 1],
                   .size = shg_dtype_size(blocks->dtype),
                   .parts = shg_is_complex(blocks->dtype) ? 2 : 1};
    for (int d = 0; d < axes; d++)
        if (operands->shape[d] != 1)
            shg_loops_add(blocks->shape[d] == 1 ? &p->summed : &p->batch, operands, 3, d);
    p->panel = PANEL_BYTES / p->size;
    p->dots = p->parts == 1 && p->m == 1 && p->k >= 64 && p->a.col_step == 1 && p->b.row_step == 1;
    p->depth = p->dots ? DOT_DEPTH : DEPTH / p->parts;
    p->row_tasks = shg_ceil_div(p->m, TASK_ROWS);
    p->col_tasks = shg_ceil_div(p->n, TASK_PANELS * p->panel);
    p->tasks = shg_loops_count(&p->batch) * p->row_tasks * p->col_tasks;
    p->slices = shg_ceil_div(p->k, p->depth);
    p->terms = shg_loops_count(&p->summed) * p->slices;
    p->a_bytes = shg_round_up(shg_min_i64(p->m, TASK_ROWS) * (p->depth + 16) * p->size, 64);
    p->scratch_bytes =
        p->a_bytes + B_BYTES + shg_min_i64(p->m, TASK_ROWS) * TASK_PANELS * PANEL_BYTES;
}

#define ADD_TURNED_ROWS(name, type)                                                                \
    static void name(type panel[], int64_t depth, int64_t step) {                                  \
        for (int64_t k = 0; k < depth; k++, panel += 2 * step)                                     \
            for (int64_t i = 0; i < step; i += 2) {                                                \
                panel[step + i] = -panel[i + 1];                                                   \
                panel[step + i + 1] = panel[i];                                                    \
            }                                                                                      \
    }
/* Follows each complex row with i times that row. */
ADD_TURNED_ROWS(add_turned_floats, float)
ADD_TURNED_ROWS(add_turned_doubles, double)

/* Points `g` at a panel of b, which it copies into whole vectors unless that would not pay. */
static void use_panel(const product *p, shg_gemm *g, shg_matrix b, int64_t cols, void *scratch) {
    int64_t depth = g->depth / p->parts;
    int64_t bytes = shg_round_up(cols * p->size, sizeof(shg_vec)), width = bytes / p->size;
    bool near = g->rows <= SHG_GEMM_ROWS || llabs(b.row_step) * p->size * depth <= B_BYTES;
    g->vectors = (int)(bytes / (int64_t)sizeof(shg_vec));
    bool streams = p->parts == 1 && b.col_step == 1;
    g->next_b = streams ? (char *)b.data + cols * p->size : scratch;
    g->next_step = streams ? b.row_step : 0;
    if (streams && width == cols && near) {
        g->b = b.data;
        g->b_step = b.row_step;
        return;
    }
    g->b = scratch;
    g->b_step = width * p->parts;
    if (width != cols) memset(scratch, 0, (size_t)(g->depth * bytes));
    SHG_THIS_ISA(shg_copy_matrix)((shg_matrix){scratch, b.dtype, g->b_step, 1}, b, depth, cols);
    if (b.dtype == SHG_C64) add_turned_floats(scratch, depth, g->b_step);
    if (b.dtype == SHG_C128) add_turned_doubles(scratch, depth, g->b_step);
}

/* Points `g` at a slice of a, which it copies unless its rows are dense or it is small. */
static void use_slice(const product *p, shg_gemm *g, shg_matrix a, void *scratch) {
    int64_t depth = g->depth / p->parts;
    bool near = p->parts == 1 && llabs(a.col_step) * p->size * depth <= B_BYTES / 2;
    if (a.col_step != 1 && !near) {
        shg_matrix dense = {scratch, a.dtype, shg_round_up(depth, 8) + 8, 1};
        SHG_THIS_ISA(shg_copy_matrix)(dense, a, g->rows, depth);
        a = dense;
    }
    g->a = a.data;
    g->a_row_step = a.row_step * p->parts;
    g->a_col_step = a.col_step;
}

static void multiply_slice(const product *p, shg_gemm *g, shg_matrix out, shg_matrix a,
                           shg_matrix b, int64_t cols, char *scratch) {
    bool wide = shg_is_double(out.dtype);
    if (p->dots) {
        for (int64_t c = 0; c < cols; c++)
            (wide ? SHG_THIS_ISA(shg_dot_double) : SHG_THIS_ISA(shg_dot_float))(
                shg_matrix_at(&out, 0, c), a.data, shg_matrix_at(&b, 0, c), g->depth, g->add);
        return;
    }
    use_slice(p, g, a, scratch);
    for (int64_t c = 0; c < cols; c += p->panel) {
        use_panel(p, g, moved(b, 0, 0, c), shg_min_i64(p->panel, cols - c), scratch + p->a_bytes);
        g->out = shg_matrix_at(&out, 0, c);
        (wide ? SHG_THIS_ISA(shg_gemm_double) : SHG_THIS_ISA(shg_gemm_float))(g);
    }
}

/* Sums terms `first` to `end` of one tile of the result. */
static void run_task(const product *p, int64_t task, int64_t first, int64_t end, int share) {
    char *scratch = p->scratch + share * p->scratch_bytes;
    int64_t matrix = task / (p->row_tasks * p->col_tasks), at[3] = {0};
    int64_t row = task / p->col_tasks % p->row_tasks * TASK_ROWS;
    int64_t col = task % p->col_tasks * TASK_PANELS * p->panel;
    int64_t rows = shg_min_i64(TASK_ROWS, p->m - row);
    int64_t cols = shg_min_i64(TASK_PANELS * p->panel, p->n - col);
    shg_loops_locate(&p->batch, matrix, 3, at);
    shg_matrix out = moved(p->out, at[2], row, col);
    if (p->partials && share > 0)
        out = moved((shg_matrix){p->partials, out.dtype, p->n, 1},
                    ((share - 1) * shg_loops_count(&p->batch) + matrix) * p->m * p->n, row, col);
    int64_t width = shg_round_up(cols * p->size, sizeof(shg_vec)) / p->size;
    shg_matrix sums = out;
    if (out.col_step != 1 || width != cols)
        sums = (shg_matrix){scratch + p->a_bytes + B_BYTES, out.dtype, width, 1};

    for (int64_t term = first; term < end; term++) {
        int64_t k = term % p->slices * p->depth, start[2] = {at[0], at[1]};
        shg_loops_locate(&p->summed, term / p->slices, 2, start);
        shg_gemm g = {.out_step = sums.row_step * p->parts,
                      .rows = rows,
                      .depth = shg_min_i64(p->depth, p->k - k) * p->parts,
                      .add = term > first};
        multiply_slice(p, &g, sums, moved(p->a, start[0], row, k), moved(p->b, start[1], k, col),
                       cols, scratch);
    }
    if (sums.data != out.data) SHG_THIS_ISA(shg_copy_matrix)(out, sums, rows, cols);
}

static void share_tasks(int64_t first, int64_t end, int share, const void *arg) {
    const product *p = arg;
    for (int64_t task = first; task < end; task++) run_task(p, task, 0, p->terms, share);
}

static void share_terms(int64_t first, int64_t end, int share, const void *arg) {
    const product *p = arg;
    for (int64_t task = 0; task < p->tasks; task++) run_task(p, task, first, end, share);
}

static void add_partials(shg_device *device, const product *p, const shg_block *out, int count) {
    shg_block blocks[3] = {*out, *out,
                           shg_dense_block(p->partials, out->dtype, out->ndim, out->shape)};
    if (better_transposed(out)) {
        blocks[2].strides[out->ndim - 2] = 1;
        blocks[2].strides[out->ndim - 1] = p->n;
    }
    for (int i = 0; i < count; i++) {
        blocks[2].data = p->partials + i * shg_block_count(out) * p->size;
        SHG_THIS_ISA(shg_cpu_map)(device, blocks, &(shg_map_params){.fn = SHG_MAP_ADD});
    }
}

shg_status SHG_THIS_ISA(shg_cpu_matmul)(shg_device *device, const shg_block *blocks,
                                        const void *params) {
    (void)params;
    int64_t results = shg_block_count(blocks);
    if (results == 0) return SHG_OK;
    product p;
    plan(&p, blocks);
    if (p.terms == 0) return SHG_THIS_ISA(shg_cpu_fill)(device, blocks, &(shg_fill_params){0, 0});

    double work = (double)shg_block_count(&blocks[1]) *
                  (double)(blocks->shape[blocks->ndim - 1] * p.parts * p.parts) / 8;
    int threads = shg_threads_for(device, work);
    bool shared_sums = threads > 1 && p.tasks < 2 * (int64_t)threads && p.terms >= threads;
    int64_t partial_bytes = shared_sums ? (threads - 1) * results * p.size : 0;
    shg_buffer *buffer =
        shg_device_allocate(device, (size_t)(threads * p.scratch_bytes + partial_bytes));
    if (!buffer) return SHG_ERR_MEMORY;
    p.scratch = buffer->data;
    if (shared_sums) {
        p.partials = p.scratch + threads * p.scratch_bytes;
        shg_run_shares(threads, p.terms, share_terms, &p);
        add_partials(device, &p, blocks, threads - 1);
    } else {
        shg_run_shares(threads, p.tasks, share_tasks, &p);
    }
    shg_device_free(device, buffer);
    return SHG_OK;
}
