/* A thread for each element of the result. An adjoint gathers from the outputs that read its input,
 * so nothing is added atomically. */
#include "kernels/cuda/launch.cuh"
#include "kernels/stencil/kernel.h"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_weigh_taps, shg_cuda_pick_tap;
SHG_END_DECLS

/* An element of a slab: its row, and where its lane starts in a slab with other rows. */
struct slab_element {
    int64_t plane, row, column;

    __device__ slab_element(const shg_slab &slab, int64_t i) {
        int64_t line = i / slab.width;
        column = i - line * slab.width;
        plane = line / slab.rows;
        row = line - plane * slab.rows;
    }
    __device__ int64_t lane_in(const shg_slab &slab) const {
        return plane * slab.rows * slab.width + column;
    }
};

template <typename T>
static void weigh(shg_device *device, const shg_block *blocks, shg_taps taps) {
    shg_slab to = shg_slab_of(&blocks[0], taps.dim), from = shg_slab_of(&blocks[1], taps.dim);
    T *out = (T *)blocks[0].data;
    const T *in = (const T *)blocks[1].data;
    shg_cuda_for_each(device, shg_block_count(blocks), [=] __device__(int64_t i) {
        slab_element e(to, i);
        int64_t own = to.first + e.row;
        shg_tap_range range =
            taps.adjoint ? shg_readers_of(&taps, &from, own) : shg_taps_of(&taps, &from, own);
        double sum = 0;
        for (int64_t t = range.begin; t < range.end; t++) {
            double weight = taps.adjoint ? shg_tap_weight(&taps, from.first + t, own)
                                         : shg_tap_weight(&taps, own, from.first + t);
            sum += weight * in[e.lane_in(from) + t * from.width];
        }
        out[i] = (T)sum;
    });
}

/* A cell of a pick's inputs or outputs, and the start of its lane in each. */
struct pick_cell {
    int64_t rows[SHG_PICK_AXES], plane, column;

    __device__ pick_cell(const shg_slab *slabs, int64_t width, int64_t i) {
        column = i % width;
        plane = i / width;
        for (int a = SHG_PICK_AXES - 1; a >= 0; plane /= slabs[a--].rows)
            rows[a] = plane % slabs[a].rows;
    }
    __device__ int64_t in(const shg_slab *slabs, int64_t width, int64_t i, int64_t j,
                          int64_t k) const {
        return (((plane * slabs[0].rows + i) * slabs[1].rows + j) * slabs[2].rows + k) * width +
               column;
    }
};

/* The element of the keys that wins for the output in local rows i, j and k of the cell's lane. */
template <typename T>
static __device__ int64_t winner(const shg_pick &p, const pick_cell &cell, const T *keys, int64_t i,
                                 int64_t j, int64_t k) {
    const int64_t rows[] = {i, j, k};
    shg_tap_range r[SHG_PICK_AXES];
    for (int a = 0; a < SHG_PICK_AXES; a++)
        r[a] = shg_taps_of(&p.taps[a], &p.inputs[a], p.outputs[a].first + rows[a]);
    int64_t best = cell.in(p.inputs, p.width, r[0].begin, r[1].begin, r[2].begin);
    for (i = r[0].begin; i < r[0].end; i++)
        for (j = r[1].begin; j < r[1].end; j++)
            for (k = r[2].begin; k < r[2].end; k++) {
                int64_t at = cell.in(p.inputs, p.width, i, j, k);
                if (shg_key_wins(keys[at], keys[best])) best = at;
            }
    return best;
}

template <typename T> static void pick(shg_device *device, const shg_block *blocks, shg_pick p) {
    T *out = (T *)blocks[0].data;
    const T *in = (const T *)blocks[1].data, *keys = (const T *)blocks[2].data;
    shg_cuda_for_each(device, shg_block_count(blocks), [=] __device__(int64_t own) {
        pick_cell cell(p.adjoint ? p.inputs : p.outputs, p.width, own);
        if (!p.adjoint) {
            out[own] = in[winner(p, cell, keys, cell.rows[0], cell.rows[1], cell.rows[2])];
            return;
        }
        shg_tap_range r[SHG_PICK_AXES];
        for (int a = 0; a < SHG_PICK_AXES; a++)
            r[a] = shg_readers_of(&p.taps[a], &p.outputs[a], p.inputs[a].first + cell.rows[a]);
        double sum = 0;
        for (int64_t i = r[0].begin; i < r[0].end; i++)
            for (int64_t j = r[1].begin; j < r[1].end; j++)
                for (int64_t k = r[2].begin; k < r[2].end; k++)
                    if (winner(p, cell, keys, i, j, k) == own)
                        sum += in[cell.in(p.outputs, p.width, i, j, k)];
        out[own] = (T)sum;
    });
}

shg_status shg_cuda_weigh_taps(shg_device *device, const shg_block *blocks, const void *params) {
    (blocks->dtype == SHG_F64 ? weigh<double> : weigh<float>)(device, blocks,
                                                              *(const shg_taps *)params);
    return SHG_OK;
}

shg_status shg_cuda_pick_tap(shg_device *device, const shg_block *blocks, const void *params) {
    (blocks->dtype == SHG_F64
         ? pick<double>
         : pick<float>)(device, blocks, shg_pick_of(blocks, (const shg_pick_params *)params));
    return SHG_OK;
}
