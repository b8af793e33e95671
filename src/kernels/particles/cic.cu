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

/* Numbers that are not negative compare as their bits do. A stale read only costs an atomic. */
template <typename real>
void find_largest(shg_device *device, word *largest, const real *values, int64_t count) {
    shg_cuda_for_each(device, count, [=] __device__(int64_t i) {
        auto bits = static_cast<word>(__double_as_longlong(fabs(static_cast<double>(values[i]))));
        if (isfinite(values[i]) && bits > __ldcg(largest)) atomicMax(largest, bits);
    });
}

/* A term that is not finite goes straight to the field, since a sum of those has no rounding. */
template <typename real, int AXES>
__device__ void paint_one(const task<real> &t, shg_cic_fixed fixed, word *sums, int64_t p) {
    shg_cloud<real> cloud;
    if (!shg_cloud_at(&cloud, &t.params, t.strides, t.positions + p * AXES, AXES)) return;
    for (int64_t c = 0; c < t.channels; c++) {
        real value = t.values ? t.values[p * t.channels + c] : 1;
#pragma unroll
        for (int k = 0; k < 1 << AXES; k++) {
            int64_t at = shg_corner_offset(&cloud, k, AXES) + c, words[2] = {0, 0};
            real term = value * shg_corner_weight(&cloud, k, AXES);
            if (!isfinite(term)) {
                atomicAdd(t.field + at, term);
                continue;
            }
            shg_cic_to_fixed(fixed, term, words);
            for (int w = 0; w < WORDS<real>; w++)
                atomicAdd(sums + at * WORDS<real> + w, static_cast<word>(words[w]));
        }
    }
}

template <typename real, int AXES>
shg_status paint(shg_device *device, task<real> t, int64_t elements) {
    shg_cuda_scratch memory(device), units(device);
    int64_t count = elements * WORDS<real> + 1;
    word *sums = memory.take<word>(count);
    shg_cic_fixed *fixed = units.take<shg_cic_fixed>(1);
    if (!sums || !fixed) return SHG_ERR_MEMORY;
    word *largest = sums + count - 1;
    shg_cuda_for_each(device, count, [=] __device__(int64_t i) { sums[i] = 0; });
    if (t.values) find_largest(device, largest, t.values, t.particles * t.channels);
    shg_cuda_for_each(device, 1, [=] __device__(int64_t) {
        double most = t.values ? __longlong_as_double(static_cast<long long>(*largest)) : 1;
        *fixed = shg_cic_fixed_for(most, t.particles << AXES);
    });
    shg_cuda_for_each(device, t.particles,
                      [=] __device__(int64_t p) { paint_one<real, AXES>(t, *fixed, sums, p); });
    shg_cuda_for_each(device, elements, [=] __device__(int64_t i) {
        const auto *own = reinterpret_cast<const int64_t *>(sums) + i * WORDS<real>;
        int64_t low = WORDS<real> == 2 ? own[WORDS<real> - 1] : 0;
        t.field[i] += static_cast<real>(shg_cic_from_fixed(*fixed, own[0], low));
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
