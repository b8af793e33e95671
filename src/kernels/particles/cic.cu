/* Cloud-in-cell, with a thread for each particle. Painting adds in fixed point, where the order of
 * the atomic additions cannot change a bit. */
#include "kernels/cuda/launch.cuh"
#include "kernels/particles/cloud.h"

namespace {

using word = unsigned long long;

template <typename real> struct task {
    shg_cic_params params;
    int64_t particles, channels, strides[SHG_CIC_AXES + 1];
    const real *positions;
    real *field, *values, *result;
};

/* Float32 needs only the first word of each sum. */
template <typename real> constexpr int WORDS = sizeof(real) / sizeof(float);

/* Calls add(element, term) for each term of a near particle. */
template <typename real, int AXES, typename Add>
__device__ void for_each_term(const task<real> &t, int64_t p, Add add) {
    shg_cloud<real> cloud;
    if (!shg_cloud_at(&cloud, &t.params, t.strides, t.positions + p * AXES, AXES)) return;
    for (int64_t c = 0; c < t.channels; c++) {
        real value = t.values ? t.values[p * t.channels + c] : 1;
#pragma unroll
        for (int k = 0; k < 1 << AXES; k++)
            add(shg_corner_offset(&cloud, k, AXES) + c, value * shg_corner_weight(&cloud, k, AXES));
    }
}

/* Each element has units of its own, from its largest term, so a huge mass spoils no other cell. */
__device__ shg_cic_fixed units_of(const word *largest, int64_t at, int64_t terms) {
    return shg_cic_fixed_for(__longlong_as_double(static_cast<long long>(largest[at])), terms);
}

/* Numbers that are not negative compare as their bits do. A stale read only costs an atomic. */
template <typename real, int AXES>
__device__ void note_largest(const task<real> &t, word *largest, int64_t p) {
    for_each_term<real, AXES>(t, p, [=](int64_t at, real term) {
        auto bits = static_cast<word>(__double_as_longlong(fabs(static_cast<double>(term))));
        if (isfinite(term) && bits > __ldcg(largest + at)) atomicMax(largest + at, bits);
    });
}

/* A term that is not finite goes straight to the field, since a sum of those has no rounding. */
template <typename real, int AXES>
__device__ void paint_one(const task<real> &t, const word *largest, word *sums, int64_t p) {
    for_each_term<real, AXES>(t, p, [&](int64_t at, real term) {
        if (!isfinite(term)) {
            atomicAdd(t.field + at, term);
            return;
        }
        int64_t words[2] = {0, 0};
        shg_cic_to_fixed(units_of(largest, at, t.particles << AXES), term, words);
        for (int w = 0; w < WORDS<real>; w++)
            atomicAdd(sums + at * WORDS<real> + w, static_cast<word>(words[w]));
    });
}

template <typename real, int AXES>
shg_status paint(shg_device *device, task<real> t, int64_t elements) {
    shg_cuda_scratch memory(device);
    int64_t count = elements * (WORDS<real> + 1);
    word *largest = memory.take<word>(count);
    if (!largest) return SHG_ERR_MEMORY;
    word *sums = largest + elements;
    shg_cuda_for_each(device, count, [=] __device__(int64_t i) { largest[i] = 0; });
    shg_cuda_for_each(device, t.particles,
                      [=] __device__(int64_t p) { note_largest<real, AXES>(t, largest, p); });
    shg_cuda_for_each(device, t.particles,
                      [=] __device__(int64_t p) { paint_one<real, AXES>(t, largest, sums, p); });
    shg_cuda_for_each(device, elements, [=] __device__(int64_t i) {
        const auto *own = reinterpret_cast<const int64_t *>(sums) + i * WORDS<real>;
        int64_t low = WORDS<real> == 2 ? own[WORDS<real> - 1] : 0;
        shg_cic_fixed units = units_of(largest, i, t.particles << AXES);
        t.field[i] += static_cast<real>(shg_cic_from_fixed(units, own[0], low));
    });
    return SHG_OK;
}

template <typename real, int AXES> void read(shg_device *device, task<real> t) {
    shg_cuda_for_each(device, t.particles, [=] __device__(int64_t p) {
        shg_cloud_read(&t.params, t.values + p * t.channels, t.positions + p * AXES, t.field,
                       t.strides, t.channels, AXES);
    });
}

template <typename real, int AXES> void position_grad(shg_device *device, task<real> t) {
    shg_cuda_for_each(device, t.particles, [=] __device__(int64_t p) {
        const real *values = t.values ? t.values + p * t.channels : nullptr;
        shg_cloud_position_grad(&t.params, t.result + p * AXES, t.positions + p * AXES, t.field,
                                values, t.strides, t.channels, AXES);
    });
}

template <typename real, int AXES>
void survey(shg_device *device, task<real> t, shg_cic_survey *counts) {
    shg_cuda_for_each(device, 1, [=] __device__(int64_t) {
        *counts = shg_cic_survey{};
        counts->first_bad = t.particles * AXES;
    });
    shg_cuda_for_each(device, t.particles, [=] __device__(int64_t p) {
        for (int64_t i = p * AXES; i < (p + 1) * AXES; i++)
            if (!isfinite(t.positions[i]))
                atomicMin(reinterpret_cast<word *>(&counts->first_bad), static_cast<word>(i));
        int64_t distance = shg_cloud_distance(&t.params, t.positions + p * AXES, AXES);
        for (int w = 0; w <= SHG_CIC_REACH && w < distance; w++)
            atomicAdd(reinterpret_cast<word *>(&counts->beyond[w]), word{1});
    });
}

template <typename real, int AXES>
void far_cells(shg_device *device, task<real> t, int64_t *cells) {
    shg_cuda_for_each(device, t.particles, [=] __device__(int64_t p) {
        cells[p] = shg_cloud_far_cell(&t.params, t.positions + p * AXES, AXES);
    });
}

template <typename real>
task<real> with_field(task<real> t, const shg_block &field, const shg_block &values) {
    t.field = static_cast<real *>(field.data);
    t.values = static_cast<real *>(values.data);
    t.channels = field.shape[field.ndim - 1];
    memcpy(t.strides, field.strides, sizeof t.strides);
    return t;
}

template <typename real, int AXES>
shg_status run(shg_device *device, const shg_block *blocks, const shg_cic_params &params) {
    void *out = blocks[0].data;
    task<real> t{};
    t.params = params;
    t.particles = blocks[1].shape[0];
    t.positions = static_cast<const real *>(blocks[1].data);
    t.result = static_cast<real *>(out);
    switch (params.job) {
    case SHG_CIC_PAINT:
        if (t.particles == 0 || shg_block_count(blocks) == 0) break;
        return paint<real, AXES>(device, with_field(t, blocks[0], blocks[2]),
                                 shg_block_count(blocks));
    case SHG_CIC_READ: read<real, AXES>(device, with_field(t, blocks[2], blocks[0])); break;
    case SHG_CIC_POSITION_GRAD:
        position_grad<real, AXES>(device, with_field(t, blocks[2], blocks[3]));
        break;
    case SHG_CIC_SURVEY: survey<real, AXES>(device, t, static_cast<shg_cic_survey *>(out)); break;
    case SHG_CIC_CELLS: far_cells<real, AXES>(device, t, static_cast<int64_t *>(out)); break;
    }
    return SHG_OK;
}

template <typename real>
shg_status run_typed(shg_device *device, const shg_block *blocks, const shg_cic_params &params) {
    int64_t axes = blocks[1].shape[1];
    auto *chosen = axes == 1 ? run<real, 1> : axes == 2 ? run<real, 2> : run<real, 3>;
    return chosen(device, blocks, params);
}

} // namespace

extern "C" shg_status shg_cuda_cic(shg_device *device, const shg_block *blocks,
                                   const void *params) {
    auto *chosen = shg_is_double(blocks[1].dtype) ? run_typed<double> : run_typed<float>;
    return chosen(device, blocks, *static_cast<const shg_cic_params *>(params));
}
