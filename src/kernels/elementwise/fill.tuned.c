/* Fills that depend on the global index: ramps and random numbers. */
#include "kernels/cpu/basic.h"
#include "kernels/elementwise/philox.h"
#include "kernels/elementwise/scalar.h"

/* Each walks the output beside a block with no data, whose offsets are indices after `first`. */
typedef struct {
    const void *params;
    int64_t first;
} indexed;

static void constant_tile(const shg_tile *tile, const void *value) {
    shg_matrix from = {(void *)value, tile->of[0].dtype, 0, 0};
    SHG_THIS_ISA(shg_copy_matrix)(tile->of[0], from, tile->rows, tile->cols);
}

static void ramp_tile(const shg_tile *tile, const void *arg) {
    const indexed *job = arg;
    const shg_fill_params *ramp = job->params;
    const shg_matrix *to = &tile->of[0], *index = &tile->of[1];
    for (int64_t r = 0; r < tile->rows; r++)
        for (int64_t c = 0; c < tile->cols; c++) {
            int64_t i = job->first + tile->start[1] + r * index->row_step + c * index->col_step;
            shg_store(to->data, to->dtype, r * to->row_step + c * to->col_step,
                      fma(ramp->step, (double)i, ramp->first), 0);
        }
}

shg_status SHG_THIS_ISA(shg_cpu_fill)(shg_device *device, const shg_block *blocks,
                                      const void *params) {
    const shg_fill_params *fill = params;
    int last = blocks->ndim - 1;
    if (fill->step == 0 || last < 0) {
        union {
            float singles[2];
            double doubles[2];
            int64_t integer;
        } value;
        shg_store(&value, blocks->dtype, 0, fill->first, 0);
        shg_walk(device, blocks, 1, 1, constant_tile, &value);
        return SHG_OK;
    }
    shg_block pair[2] = {*blocks, *blocks};
    pair[1].data = NULL;
    for (int d = 0; d <= last; d++) pair[1].strides[d] = d == last;
    shg_walk(device, pair, 2, 4, ramp_tile, &(indexed){fill, blocks->offset[last]});
    return SHG_OK;
}

static void random_tile(const shg_tile *tile, const void *arg) {
    const indexed *job = arg;
    const shg_random_params *random = job->params;
    const shg_matrix *to = &tile->of[0], *index = &tile->of[1];
    uint64_t key = random->key;
    int64_t cols = tile->cols, step = index->col_step;
    for (int64_t r = 0; r < tile->rows; r++) {
        void *out = shg_matrix_at(to, r, 0);
        int64_t first = job->first + tile->start[1] + r * index->row_step;
        if (to->dtype == SHG_F32 && to->col_step == 1 && !random->normal)
            for (int64_t c = 0; c < cols; c++)
                shg_draw(out, SHG_F32, c, key, first + c * step, false);
        else
            for (int64_t c = 0; c < cols; c++)
                shg_draw(out, to->dtype, c * to->col_step, key, first + c * step, random->normal);
    }
}

shg_status SHG_THIS_ISA(shg_cpu_random)(shg_device *device, const shg_block *blocks,
                                        const void *params) {
    const shg_random_params *random = params;
    indexed job = {random, 0};
    shg_block pair[2] = {*blocks, shg_index_block(blocks, random->global_shape, &job.first)};
    shg_walk(device, pair, 2, 32, random_tile, &job);
    return SHG_OK;
}
