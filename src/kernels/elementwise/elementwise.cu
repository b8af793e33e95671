/* Copies, fills and maps: a thread for each element. */
#include "kernels/cuda/launch.cuh"
#include "kernels/elementwise/philox.h"
#include "kernels/elementwise/scalar.h"

/* Calls body(at), with the offset in each of `N` blocks of every element. */
template <int N, typename Body>
static void for_each_element(shg_device *device, const shg_block *blocks, Body body) {
    shg_loops loops = shg_loops_over(blocks, N);
    shg_cuda_for_each(device, shg_block_count(blocks), [=] __device__(int64_t i) {
        int64_t at[N] = {};
        shg_loops_locate(&loops, i, N, at);
        body(at);
    });
}

/* An element's bytes, with no more alignment than a complex number's parts have. */
template <typename T> struct pair_of { T parts[2]; };

template <typename T> static void move(shg_device *device, const shg_block *blocks) {
    T *to = (T *)blocks[0].data;
    const T *from = (const T *)blocks[1].data;
    for_each_element<2>(device, blocks,
                        [=] __device__(const int64_t *at) { to[at[0]] = from[at[1]]; });
}

template <typename T> static void choose(shg_device *device, const shg_block *blocks) {
    T *out = (T *)blocks[0].data;
    const uint8_t *x = (const uint8_t *)blocks[1].data;
    const T *y = (const T *)blocks[2].data, *z = (const T *)blocks[3].data;
    for_each_element<4>(device, blocks, [=] __device__(const int64_t *at) {
        out[at[0]] = x[at[1]] ? y[at[2]] : z[at[3]];
    });
}

#define BY_BYTES(function, dtype, ...)                                                             \
    switch (dtype) {                                                                               \
    case SHG_BOOL: function<uint8_t>(__VA_ARGS__); break;                                          \
    case SHG_F32: function<uint32_t>(__VA_ARGS__); break;                                          \
    case SHG_C64: function<pair_of<uint32_t>>(__VA_ARGS__); break;                                 \
    case SHG_C128: function<pair_of<uint64_t>>(__VA_ARGS__); break;                                \
    default: function<uint64_t>(__VA_ARGS__); break;                                               \
    }

struct operand {
    void *data;
    shg_dtype dtype;
    explicit operand(const shg_block &block) : data(block.data), dtype(block.dtype) {}
};

shg_status shg_cuda_copy(shg_device *device, const shg_block *blocks, const void *) {
    operand to(blocks[0]), from(blocks[1]);
    if (to.dtype == from.dtype) {
        BY_BYTES(move, to.dtype, device, blocks)
        return SHG_OK;
    }
    for_each_element<2>(device, blocks, [=] __device__(const int64_t *at) {
        shg_convert(to.data, to.dtype, at[0], from.data, from.dtype, at[1]);
    });
    return SHG_OK;
}

shg_status shg_cuda_fill(shg_device *device, const shg_block *blocks, const void *params) {
    shg_fill_params fill = *(const shg_fill_params *)params;
    operand to(blocks[0]);
    int last = blocks->ndim - 1;
    int64_t first = last < 0 ? 0 : blocks->offset[last];
    shg_block pair[2] = {*blocks, *blocks};
    for (int d = 0; d <= last; d++) pair[1].strides[d] = d == last && fill.step != 0;
    for_each_element<2>(device, pair, [=] __device__(const int64_t *at) {
        double ramp = fma(fill.step, (double)(first + at[1]), fill.first);
        shg_store(to.data, to.dtype, at[0], fill.step == 0 ? fill.first : ramp, 0);
    });
    return SHG_OK;
}

shg_status shg_cuda_random(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_random_params *random = (const shg_random_params *)params;
    operand to(blocks[0]);
    uint64_t key = random->key;
    bool normal = random->normal;
    int64_t first = 0;
    shg_block pair[2] = {*blocks, shg_index_block(blocks, random->global_shape, &first)};
    for_each_element<2>(device, pair, [=] __device__(const int64_t *at) {
        shg_draw(to.data, to.dtype, at[0], key, first + at[1], normal);
    });
    return SHG_OK;
}

/* In these three, the blocks are out, x and y. */
template <typename T>
static void map_reals(shg_device *device, const shg_block *blocks, shg_map_params p) {
    operand out(blocks[0]);
    const T *x = (const T *)blocks[1].data, *y = (const T *)blocks[2].data;
    T a = (T)p.a, b = (T)p.b;
    for_each_element<3>(device, blocks, [=] __device__(const int64_t *at) {
        T value = shg_map_real<T>(p.fn, x[at[1]], y[at[2]], a, b);
        if (out.dtype == SHG_BOOL)
            ((uint8_t *)out.data)[at[0]] = value != 0;
        else
            ((T *)out.data)[at[0]] = value;
    });
}

template <typename T>
static void map_integers(shg_device *device, const shg_block *blocks, shg_map_params p) {
    operand out(blocks[0]);
    const T *x = (const T *)blocks[1].data, *y = (const T *)blocks[2].data;
    int64_t a = shg_saturate(p.a), b = shg_saturate(p.b);
    for_each_element<3>(device, blocks, [=] __device__(const int64_t *at) {
        int64_t value = shg_map_integer(p.fn, x[at[1]], y[at[2]], a, b);
        if (out.dtype == SHG_BOOL)
            ((uint8_t *)out.data)[at[0]] = value != 0;
        else
            ((int64_t *)out.data)[at[0]] = value;
    });
}

template <typename T>
static void map_pairs(shg_device *device, const shg_block *blocks, shg_map_params p) {
    operand out(blocks[0]);
    const T *xs = (const T *)blocks[1].data, *ys = (const T *)blocks[2].data;
    bool real_x = shg_is_real(blocks[1].dtype), real_y = shg_is_real(blocks[2].dtype);
    for_each_element<3>(device, blocks, [=] __device__(const int64_t *at) {
        T x[2] = {xs[real_x ? at[1] : 2 * at[1]], real_x ? 0 : xs[2 * at[1] + 1]};
        T y[2] = {ys[real_y ? at[2] : 2 * at[2]], real_y ? 0 : ys[2 * at[2] + 1]};
        T value[2];
        shg_map_complex<T>(p.fn, value, x, y, real_y, (T)p.a);
        shg_store(out.data, out.dtype, at[0], value[0], value[1]);
    });
}

shg_status shg_cuda_map(shg_device *device, const shg_block *blocks, const void *params) {
    shg_map_params p = *(const shg_map_params *)params;
    if (p.fn == SHG_MAP_WHERE) {
        BY_BYTES(choose, blocks->dtype, device, blocks)
        return SHG_OK;
    }
    shg_block three[3] = {blocks[0], blocks[1], blocks[shg_map_arity(p.fn)]};
    switch (p.fn == SHG_MAP_COMPLEX ? blocks[0].dtype : blocks[1].dtype) {
    case SHG_F32: map_reals<float>(device, three, p); break;
    case SHG_F64: map_reals<double>(device, three, p); break;
    case SHG_C64: map_pairs<float>(device, three, p); break;
    case SHG_C128: map_pairs<double>(device, three, p); break;
    case SHG_I64: map_integers<int64_t>(device, three, p); break;
    case SHG_BOOL: map_integers<uint8_t>(device, three, p); break;
    }
    return SHG_OK;
}
