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

/* The local row of the tap that a global output takes. */
template <typename T>
static __device__ int64_t winner(const shg_taps &taps, const shg_slab &inputs, const T *lane,
                                 int64_t output) {
    shg_tap_range range = shg_taps_of(&taps, &inputs, output);
    int64_t best = range.begin;
    for (int64_t t = range.begin + 1; t < range.end; t++)
        if (shg_key_wins(lane[t * inputs.width], lane[best * inputs.width])) best = t;
    return best;
}

template <typename T> static void pick(shg_device *device, const shg_block *blocks, shg_taps taps) {
    shg_slab to = shg_slab_of(&blocks[0], taps.dim), from = shg_slab_of(&blocks[1], taps.dim);
    shg_slab inputs = shg_slab_of(&blocks[2], taps.dim);
    T *out = (T *)blocks[0].data;
    const T *in = (const T *)blocks[1].data, *keys = (const T *)blocks[2].data;
    shg_cuda_for_each(device, shg_block_count(blocks), [=] __device__(int64_t i) {
        slab_element e(to, i);
        const T *key_lane = keys + e.lane_in(inputs), *lane = in + e.lane_in(from);
        if (!taps.adjoint) {
            out[i] = lane[winner(taps, inputs, key_lane, to.first + e.row) * from.width];
            return;
        }
        shg_tap_range readers = shg_readers_of(&taps, &from, to.first + e.row);
        double sum = 0;
        for (int64_t o = readers.begin; o < readers.end; o++)
            if (winner(taps, inputs, key_lane, from.first + o) == e.row)
                sum += lane[o * from.width];
        out[i] = (T)sum;
    });
}

shg_status shg_cuda_weigh_taps(shg_device *device, const shg_block *blocks, const void *params) {
    (blocks->dtype == SHG_F64 ? weigh<double> : weigh<float>)(device, blocks,
                                                              *(const shg_taps *)params);
    return SHG_OK;
}

shg_status shg_cuda_pick_tap(shg_device *device, const shg_block *blocks, const void *params) {
    (blocks->dtype == SHG_F64 ? pick<double> : pick<float>)(device, blocks,
                                                            *(const shg_taps *)params);
    return SHG_OK;
}
