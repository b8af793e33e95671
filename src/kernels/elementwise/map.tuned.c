/* Elementwise maps. An operand whose rows are not dense passes through a buffer in cache, so each
 * function needs only a loop over dense rows. */
#include "kernels/elementwise/map.h"
#include "kernels/elementwise/scalar.h"

enum { SHORT_ROW = 2 * SHG_LANES };

typedef struct {
    const shg_map_params *params;
    int count; /* of operands, the output included */
    shg_map_row *row;
} map_job;

typedef union {
    shg_vec aligned;
    float singles[2 * SHG_TILE_ELEMENTS];
    double doubles[2 * SHG_TILE_ELEMENTS];
    int64_t integers[SHG_TILE_ELEMENTS];
} buffer;

/* The loop of one formula on inputs of `type`, which the compiler vectorises. */
#define EACH_INTEGER(type, formula)                                                                \
    for (int64_t i = 0; i < count; i++) {                                                          \
        int64_t x = ((const type *)xs)[i], y = ((const type *)ys)[i];                              \
        uint64_t u = (uint64_t)x, v = (uint64_t)y;                                                 \
        (void)u, (void)v;                                                                          \
        out[i] = (formula);                                                                        \
    }

#define CASE(fn, out_type, ...)                                                                    \
    case fn: {                                                                                     \
        out_type *out = data[0]; /* NOLINT(bugprone-macro-parentheses) */                          \
        (void)out;                                                                                 \
        __VA_ARGS__;                                                                               \
        break;                                                                                     \
    }

static void integer_row(const shg_map_params *params, void *const *data, int64_t count) {
    const void *xs = data[1], *ys = data[shg_map_arity(params->fn)];
    int64_t a = shg_saturate(params->a), b = shg_saturate(params->b);
    switch (params->fn) {
#define MAP(fn, inputs, formulas) CASE(fn, int64_t, formulas)
#define TEST(fn, inputs, formulas) CASE(fn, uint8_t, formulas)
#define ON_INTEGER(formula) EACH_INTEGER(int64_t, (int64_t)(formula))
#define ON_INTEGER_OR_BOOL ON_INTEGER
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

static void bool_row(const shg_map_params *params, void *const *data, int64_t count) {
    const void *xs = data[1], *ys = data[shg_map_arity(params->fn)];
    switch (params->fn) {
#define MAP(fn, inputs, formulas) CASE(fn, uint8_t, formulas)
#define TEST MAP
#define ON_BOOL(formula) EACH_INTEGER(uint8_t, formula)
#define ON_INTEGER_OR_BOOL ON_BOOL
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

#define WHERE_ROW(name, type)                                                                      \
    static void name(const shg_map_params *params, void *const *data, int64_t count) {             \
        (void)params;                                                                              \
        void *out = data[0];                                                                       \
        const uint8_t *conditions = data[1];                                                       \
        const void *ys = data[2], *zs = data[3];                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type y = ((const type *)ys)[i], z = ((const type *)zs)[i];                             \
            ((type *)out)[i] = conditions[i] ? y : z;                                              \
        }                                                                                          \
    }
WHERE_ROW(integer_where_row, int64_t)
WHERE_ROW(bool_where_row, uint8_t)

static void scale_in_double_row(const shg_map_params *params, void *const *data, int64_t count) {
    float *out = data[0];
    const float *x = data[1];
    for (int64_t i = 0; i < count; i++) out[i] = (float)(params->a * x[i]);
}

static void scale_parts_in_double_row(const shg_map_params *params, void *const *data,
                                      int64_t count) {
    scale_in_double_row(params, data, 2 * count);
}

shg_map_row *SHG_THIS_ISA(shg_map_row_for)(const shg_map_params *params, const shg_dtype *dtypes) {
    bool where = params->fn == SHG_MAP_WHERE;
    shg_dtype dtype = dtypes[where ? 2 : 1];
    if (dtype == SHG_I64) return where ? integer_where_row : integer_row;
    if (dtype == SHG_BOOL) return where ? bool_where_row : bool_row;
    if (shg_is_double(dtype)) return SHG_THIS_ISA(shg_float_row_for_f64)(params, dtypes);
    if (shg_map_needs_double(params))
        return shg_is_real(dtype) ? scale_in_double_row : scale_parts_in_double_row;
    return SHG_THIS_ISA(shg_float_row_for_f32)(params, dtypes);
}

static void map_tile(const shg_tile *tile, const void *arg) {
    const map_job *job = arg;
    int64_t rows = tile->rows, cols = tile->cols;
    bool one_run = cols < SHORT_ROW && rows > 1; /* short rows are laid end to end */
    buffer buffers[SHG_WALK_BLOCKS];
    shg_matrix used[SHG_WALK_BLOCKS];
    for (int i = 0; i < job->count; i++) {
        used[i] = tile->of[i];
        bool dense = used[i].col_step == 1 && (!one_run || used[i].row_step == cols);
        if (dense) continue;
        bool repeats = used[i].row_step == 0 && !one_run;
        used[i] = (shg_matrix){&buffers[i], used[i].dtype, repeats ? 0 : cols, 1};
        if (i > 0) SHG_THIS_ISA(shg_copy_matrix)(used[i], tile->of[i], repeats ? 1 : rows, cols);
    }
    for (int64_t r = 0; r < (one_run ? 1 : rows); r++) {
        void *data[SHG_WALK_BLOCKS] = {0};
        for (int i = 0; i < job->count; i++) data[i] = shg_matrix_at(&used[i], r, 0);
        job->row(job->params, data, one_run ? rows * cols : cols);
    }
    if (used[0].data == &buffers[0])
        SHG_THIS_ISA(shg_copy_matrix)(tile->of[0], used[0], rows, cols);
}

shg_status SHG_THIS_ISA(shg_cpu_map)(shg_device *device, const shg_block *blocks,
                                     const void *params) {
    map_job job = {.params = params};
    job.count = 1 + shg_map_arity(job.params->fn);
    shg_dtype dtypes[SHG_WALK_BLOCKS] = {0};
    for (int i = 0; i < job.count; i++) dtypes[i] = blocks[i].dtype;
    job.row = SHG_THIS_ISA(shg_map_row_for)(job.params, dtypes);
    /* Wider elements take longer, so fewer of them are worth the threads. */
    int cost = (int)shg_max_i64(1, shg_dtype_size(dtypes[job.count - 1]) / 4);
    shg_walk(device, blocks, job.count, cost, map_tile, &job);
    return SHG_OK;
}
