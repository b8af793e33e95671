/* Copies, casts and fills. */
#include "kernels/elementwise/philox.h"
#include "kernels/elementwise/scalar.h"
#include "kernels/elementwise/walk.cuh"

template <shg_dtype D, typename T> struct element_type {
    static constexpr shg_dtype dtype = D;
    typedef T element;
};

/* Calls visit() with the element_type of `dtype`. */
template <typename Visit> static void with_type(shg_dtype dtype, Visit visit) {
    switch (dtype) {
    case SHG_F32: visit(element_type<SHG_F32, float>()); break;
    case SHG_F64: visit(element_type<SHG_F64, double>()); break;
    case SHG_C64: visit(element_type<SHG_C64, shg_parts<float>>()); break;
    case SHG_C128: visit(element_type<SHG_C128, shg_parts<double>>()); break;
    case SHG_I64: visit(element_type<SHG_I64, int64_t>()); break;
    case SHG_BOOL: visit(element_type<SHG_BOOL, uint8_t>()); break;
    }
}

template <typename To, typename From> struct conversion {
    typedef typename To::element out;
    typedef typename From::element x;
    typedef x y;

    __device__ out operator()(x from, y, y) const {
        out to;
        if constexpr (To::dtype == From::dtype)
            to = from;
        else
            shg_convert(&to, To::dtype, 0, &from, From::dtype, 0);
        return to;
    }
};

shg_status shg_cuda_copy(shg_device *device, const shg_block *blocks, const void *) {
    with_type(blocks[0].dtype, [&](auto to) {
        with_type(blocks[1].dtype, [&](auto from) {
            shg_cuda_map_with<2>(device, blocks, conversion<decltype(to), decltype(from)>());
        });
    });
    return SHG_OK;
}

template <typename T> struct constant {
    typedef T out, x, y;
    T value;

    __device__ T operator()(T, T, T) const {
        return value;
    }
};

shg_status shg_cuda_fill(shg_device *device, const shg_block *blocks, const void *params) {
    shg_fill_params fill = *(const shg_fill_params *)params;
    void *to = blocks->data;
    shg_dtype dtype = blocks->dtype;
    int last = blocks->ndim - 1;
    if (fill.step == 0 || last < 0) {
        with_type(dtype, [&](auto type) {
            constant<typename decltype(type)::element> function;
            shg_store(&function.value, decltype(type)::dtype, 0, fill.first, 0);
            shg_cuda_map_with<1>(device, blocks, function);
        });
        return SHG_OK;
    }
    int64_t first = blocks->offset[last];
    shg_block pair[2] = {*blocks, *blocks};
    for (int d = 0; d <= last; d++) pair[1].strides[d] = d == last;
    shg_cuda_each_element<2>(device, pair, [=] __device__(const int64_t *at) {
        shg_store(to, dtype, at[0], fma(fill.step, (double)(first + at[1]), fill.first), 0);
    });
    return SHG_OK;
}

shg_status shg_cuda_random(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_random_params *random = (const shg_random_params *)params;
    void *to = blocks->data;
    shg_dtype dtype = blocks->dtype;
    uint64_t key = random->key;
    bool normal = random->normal;
    int64_t first = 0;
    shg_block pair[2] = {*blocks, shg_index_block(blocks, random->global_shape, &first)};
    shg_cuda_each_element<2>(device, pair, [=] __device__(const int64_t *at) {
        shg_draw(to, dtype, at[0], key, first + at[1], normal);
    });
    return SHG_OK;
}
