/* Elementwise maps. An operand whose rows are not dense, or not of the type that the arithmetic
 * takes, passes through a buffer in cache, so each function needs only a loop over dense rows. */
#include "kernels/elementwise/map.h"
#include "kernels/elementwise/scalar.h"

enum { SHORT_ROW = 2 * SHG_LANES };

typedef struct {
    const shg_map_params *params;
    int count;                        /* of operands, the output included */
    shg_dtype types[SHG_WALK_BLOCKS]; /* as `row` takes them */
    shg_map_row *row;
} map_job;

typedef union {
    shg_vec aligned;
    float singles[2 * SHG_TILE_ELEMENTS];
    double doubles[2 * SHG_TILE_ELEMENTS];
    int64_t integers[SHG_TILE_ELEMENTS];
} buffer;

static void real_row(const shg_map_params *params, void *const *data, int64_t count) {
    double *out = data[0], a = params->a, b = params->b;
    const double *x = data[1], *y = data[2];
    switch (params->fn) {
#define CASE(fn)                                                                                   \
    case fn:                                                                                       \
        for (int64_t i = 0; i < count; i++) out[i] = shg_map_real(fn, x[i], y[i], a, b);           \
        break;
        SHG_EACH_MAP(CASE)
#undef CASE
    default: break;
    }
}

static void integer_row(const shg_map_params *params, void *const *data, int64_t count) {
    int64_t *out = data[0], a = shg_saturate(params->a), b = shg_saturate(params->b);
    const int64_t *x = data[1], *y = data[2];
    for (int64_t i = 0; i < count; i++) out[i] = shg_map_integer(params->fn, x[i], y[i], a, b);
}

static void complex_row(const shg_map_params *params, void *const *data, int64_t count) {
    double *out = data[0];
    const double *x = data[1], *y = data[2];
    for (int64_t i = 0; i < 2 * count; i += 2)
        shg_map_complex(params->fn, out + i, x + i, y + i, false, params->a);
}

static void complex_by_real_row(const shg_map_params *params, void *const *data, int64_t count) {
    double *out = data[0];
    const double *x = data[1], *y = data[2];
    for (int64_t i = 0; i < count; i++)
        shg_map_complex(params->fn, out + 2 * i, x + 2 * i, (double[]){y[i], 0}, true, params->a);
}

#define WHERE_ROW(name, type)                                                                      \
    static void name(const shg_map_params *params, void *const *data, int64_t count) {             \
        (void)params;                                                                              \
        const uint8_t *chosen = data[1];                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type y = ((const type *)data[2])[i], z = ((const type *)data[3])[i];                   \
            ((type *)data[0])[i] = chosen[i] ? y : z;                                              \
        }                                                                                          \
    }
WHERE_ROW(where_float_row, float)
WHERE_ROW(where_double_row, double)
WHERE_ROW(where_integer_row, int64_t)
WHERE_ROW(where_complex_row, double _Complex)

/* The loop that serves any function, in the widest type of the operands' kind. */
static void choose_wide(map_job *job, const shg_block *blocks) {
    bool where = job->params->fn == SHG_MAP_WHERE;
    shg_dtype in = blocks[where ? 2 : 1].dtype, wide = shg_is_real(in) ? SHG_F64 : SHG_I64;
    if (shg_is_complex(in) || shg_is_complex(blocks[0].dtype)) wide = SHG_C128;
    if (where && in == SHG_F32) wide = SHG_F32;
    for (int i = 0; i < job->count; i++) job->types[i] = wide;
    if (where) {
        job->types[1] = SHG_BOOL;
        job->row = wide == SHG_F32   ? where_float_row
                   : wide == SHG_F64 ? where_double_row
                   : wide == SHG_I64 ? where_integer_row
                                     : where_complex_row;
    } else if (shg_is_complex(in) && job->count == 3 && shg_is_real(blocks[2].dtype)) {
        job->types[2] = SHG_F64;
        job->row = complex_by_real_row;
    } else {
        job->row = wide == SHG_F64 ? real_row : wide == SHG_I64 ? integer_row : complex_row;
    }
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
        if (dense && used[i].dtype == job->types[i]) continue;
        bool repeats = used[i].row_step == 0 && !one_run;
        used[i] = (shg_matrix){&buffers[i], job->types[i], repeats ? 0 : cols, 1};
        if (i > 0) SHG_THIS_ISA(shg_copy_matrix)(used[i], tile->of[i], repeats ? 1 : rows, cols);
    }
    for (int64_t r = 0; r < (one_run ? 1 : rows); r++) {
        void *data[SHG_WALK_BLOCKS] = {0};
        for (int i = 0; i < job->count; i++) data[i] = shg_matrix_at(&used[i], r, 0);
        if (job->count == 2) data[2] = data[1];
        job->row(job->params, data, one_run ? rows * cols : cols);
    }
    if (used[0].data == &buffers[0])
        SHG_THIS_ISA(shg_copy_matrix)(tile->of[0], used[0], rows, cols);
}

shg_status SHG_THIS_ISA(shg_cpu_map)(shg_device *device, const shg_block *blocks,
                                     const void *params) {
    map_job job = {.params = params};
    job.count = 1 + shg_map_arity(job.params->fn);
    for (int i = 0; i < job.count; i++) job.types[i] = blocks[i].dtype;
    job.row = SHG_THIS_ISA(shg_single_row)(job.params, blocks);
    bool tuned = job.row != NULL;
    if (!tuned) choose_wide(&job, blocks);
    shg_walk(device, blocks, job.count, tuned ? 1 : 4, map_tile, &job);
    return SHG_OK;
}
