/* A run of maps as one kernel. Each thread takes a few neighbouring elements through the whole
 * program, so an op is decoded once for all of them, and all threads take the same branches. */
#include "kernels/cuda/launch.cuh"
#include "kernels/elementwise/scalar.h"
#include "kernels/fused/kernel.h"

enum {
    MAX_LOADS = (SHG_FUSED_INPUTS - 1) * SHG_FUSED_DEVICE_MAPS + 1,
    MAX_OPS = MAX_LOADS + SHG_FUSED_DEVICE_MAPS,
    PACK_BYTES = 16
};

/* The elements of one thread, which one instruction loads if they are dense. */
template <typename T> struct alignas(PACK_BYTES) pack {
    static constexpr int count = PACK_BYTES / sizeof(T);
    T at[count];
};

template <typename T> struct value { pack<T> re, im; };

struct source {
    const void *data;
    shg_dtype dtype;
    int ndim; /* 0 if it is real, dense and aligned */
    int64_t shape[SHG_MAX_DIMS], strides[SHG_MAX_DIMS];

    __device__ int64_t offset(int64_t index) const {
        int64_t at = 0;
        for (int d = ndim - 1; d > 0; d--) {
            int64_t rest =
                (index | shape[d]) >> 32 ? index / shape[d] : (uint32_t)index / (uint32_t)shape[d];
            at += (index - rest * shape[d]) * strides[d];
            index = rest;
        }
        return at + index * (ndim ? strides[0] : 1);
    }
};

template <typename T> struct instruction {
    T a, b;
    T *out;
    shg_map_fn fn;
    int8_t source, in[SHG_FUSED_INPUTS]; /* a load has a source */
    bool on_complex, real_y, gives_complex;
};

template <typename T> struct program {
    int64_t elements;
    int op_count;
    instruction<T> ops[MAX_OPS];
    source sources[MAX_LOADS];
};

template <typename T>
static __device__ void load(value<T> &to, const source &from, int64_t first, int count) {
    const T *reals = (const T *)from.data;
    if (from.ndim == 0 && count == pack<T>::count) {
        to.re = *(const pack<T> *)(reals + first);
        return;
    }
    for (int i = 0; i < pack<T>::count; i++) {
        int64_t at = from.offset(first + (i < count ? i : 0));
        bool pair = from.dtype == SHG_C64 || from.dtype == SHG_C128;
        to.re.at[i] =
            from.dtype == SHG_BOOL ? ((const uint8_t *)from.data)[at] : reals[pair ? 2 * at : at];
        if (pair) to.im.at[i] = reals[2 * at + 1];
    }
}

template <typename T>
static __device__ void compute(value<T> &to, const instruction<T> &op, const value<T> *values) {
    const value<T> &x = values[op.in[0]], &y = values[op.in[1]], &z = values[op.in[2]];
    if (op.fn == SHG_MAP_WHERE) {
        for (int i = 0; i < pack<T>::count; i++) {
            const value<T> &chosen = x.re.at[i] != 0 ? y : z;
            to.re.at[i] = chosen.re.at[i];
            if (op.gives_complex) to.im.at[i] = chosen.im.at[i];
        }
    } else if (op.on_complex || op.gives_complex) {
#pragma unroll 1
        for (int i = 0; i < pack<T>::count; i++) {
            T first[2] = {x.re.at[i], op.on_complex ? x.im.at[i] : 0};
            T second[2] = {y.re.at[i], op.real_y ? 0 : y.im.at[i]}, result[2];
            shg_map_complex<T>(op.fn, result, first, second, op.real_y, op.a);
            to.re.at[i] = result[0];
            to.im.at[i] = result[1];
        }
    } else {
        switch (op.fn) {
#define MAP(fn, inputs, formulas)                                                                  \
    case fn:                                                                                       \
        for (int i = 0; i < pack<T>::count; i++)                                                   \
            to.re.at[i] = shg_map_real<T>(fn, x.re.at[i], y.re.at[i], op.a, op.b);                 \
        break;
#include "kernels/elementwise/each_function.h"
        default: break;
        }
    }
}

template <typename T>
static __device__ void store(const instruction<T> &op, const value<T> &from, int64_t first,
                             int count) {
    if (!op.gives_complex && count == pack<T>::count) {
        *(pack<T> *)(op.out + first) = from.re;
        return;
    }
    for (int i = 0; i < count; i++) {
        op.out[(first + i) * (1 + op.gives_complex)] = from.re.at[i];
        if (op.gives_complex) op.out[2 * (first + i) + 1] = from.im.at[i];
    }
}

static source source_of(const shg_block &block) {
    bool packs = block.ndim == 1 && block.strides[0] == 1 && shg_is_real(block.dtype) &&
                 (uintptr_t)block.data % PACK_BYTES == 0;
    source from = {block.data, block.dtype, packs ? 0 : block.ndim, {}, {}};
    memcpy(from.shape, block.shape, sizeof from.shape);
    memcpy(from.strides, block.strides, sizeof from.strides);
    return from;
}

template <typename T>
static void run(shg_device *device, const shg_block *blocks, const shg_fused_params *params) {
    program<T> p = {};
    p.elements = params->ops[0].count;
    p.op_count = params->op_count;
    for (int o = 0, loads = 0; o < p.op_count; o++) {
        const shg_fused_op &op = params->ops[o];
        instruction<T> &own = p.ops[o];
        own.source = op.code == SHG_FUSED_LOAD ? loads : SHG_FUSED_NONE;
        if (op.code == SHG_FUSED_LOAD) {
            p.sources[loads++] = source_of(blocks[op.block]);
            continue;
        }
        own.fn = op.map.fn;
        own.a = (T)op.map.a;
        own.b = (T)op.map.b;
        own.out = op.out == SHG_FUSED_NONE ? nullptr : (T *)blocks[op.out].data;
        for (int i = 0; i < SHG_FUSED_INPUTS; i++)
            own.in[i] = op.in[op.in[i] == SHG_FUSED_NONE ? 0 : i];
        own.on_complex = shg_is_complex(params->ops[own.in[0]].dtype);
        own.real_y = !shg_is_complex(params->ops[own.in[1]].dtype);
        own.gives_complex = shg_is_complex(op.dtype);
    }
    shg_cuda_for_each(device, shg_ceil_div(p.elements, pack<T>::count), [=] __device__(int64_t i) {
        value<T> values[MAX_OPS];
        int64_t first = i * pack<T>::count, left = p.elements - first;
        int count = left < pack<T>::count ? (int)left : pack<T>::count;
        for (int o = 0; o < p.op_count; o++) {
            const instruction<T> &op = p.ops[o];
            if (op.source != SHG_FUSED_NONE)
                load(values[o], p.sources[op.source], first, count);
            else
                compute(values[o], op, values);
            if (op.out) store(op, values[o], first, count);
        }
    });
}

extern "C" shg_status shg_cuda_fused(shg_device *device, const shg_block *blocks,
                                     const void *params) {
    const shg_fused_params *p = (const shg_fused_params *)params;
    (shg_is_double(p->ops[p->op_count - 1].dtype) ? run<double> : run<float>)(device, blocks, p);
    return SHG_OK;
}
