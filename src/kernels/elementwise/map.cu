/* Maps. Each function and type has kernels of its own, so none switches as it runs. */
#include <type_traits>

#include "kernels/elementwise/scalar.h"
#include "kernels/elementwise/walk.cuh"

/* Reals of type T, computed in type Number. */
template <shg_map_fn F, typename Out, typename T, typename Number = T> struct on_reals {
    typedef Out out;
    typedef T x, y;
    Number a, b;

    __device__ Out operator()(T first, T second, T) const {
        return (Out)shg_map_real<Number>(F, first, second, a, b);
    }
};

template <shg_map_fn F, typename Out, typename T> struct on_integers {
    typedef Out out;
    typedef T x, y;
    int64_t a, b;

    __device__ Out operator()(T first, T second, T) const {
        return (Out)shg_map_integer(F, first, second, a, b);
    }
};

/* Each of Out, X and Y is shg_parts<T> or a real type. */
template <shg_map_fn F, typename T, typename Out, typename X, typename Y, typename Number = T>
struct on_pairs {
    typedef Out out;
    typedef X x;
    typedef Y y;
    Number a;

    static __device__ shg_parts<Number> widened(shg_parts<T> z) {
        return {{z.parts[0], z.parts[1]}};
    }
    static __device__ shg_parts<Number> widened(T re) {
        return {{re, 0}};
    }
    __device__ Out operator()(X first, Y second, Y) const {
        Number z[2];
        shg_map_complex<Number>(F, z, widened(first).parts, widened(second).parts,
                                sizeof(Y) == sizeof(T), a);
        if constexpr (sizeof(Out) == sizeof(shg_parts<T>))
            return {{(T)z[0], (T)z[1]}};
        else
            return (Out)z[0];
    }
};

template <typename T> struct choice {
    typedef uint8_t x;
    typedef T out, y;

    __device__ T operator()(uint8_t condition, T chosen, T other) const {
        return condition ? chosen : other;
    }
};

/* `Type`, unless F gives bool. */
template <shg_map_fn F, typename Type>
using result_of = std::conditional_t<shg_map_table[F].gives_bool, uint8_t, Type>;

template <shg_map_fn F, typename T, typename Number = T>
static void map_floats(shg_device *device, const shg_block *blocks, const shg_map_params &p) {
    typedef shg_parts<T> Z;
    constexpr int N = 1 + shg_map_table[F].inputs;
    constexpr unsigned forms = shg_map_table[F].forms;
    Number a = (Number)p.a, b = (Number)p.b;
    if constexpr (F == SHG_MAP_COMPLEX) {
        shg_cuda_map_with<N>(device, blocks, on_pairs<F, T, Z, T, T>{a});
    } else if (shg_is_real(blocks[1].dtype)) {
        if constexpr ((forms & SHG_ON_REAL) != 0)
            shg_cuda_map_with<N>(device, blocks, on_reals<F, result_of<F, T>, T, Number>{a, b});
    } else if (shg_is_real(blocks[N - 1].dtype)) {
        if constexpr ((forms & SHG_ON_COMPLEX_BY_REAL) != 0)
            shg_cuda_map_with<N>(device, blocks, on_pairs<F, T, Z, Z, T>{a});
    } else if constexpr ((forms & SHG_ON_COMPLEX) != 0) {
        typedef std::conditional_t<(forms & SHG_ON_COMPLEX_TO_REAL) != 0, T, result_of<F, Z>> Out;
        shg_cuda_map_with<N>(device, blocks, on_pairs<F, T, Out, Z, Z, Number>{a});
    }
    (void)b;
}

template <shg_map_fn F, typename T, unsigned form>
static void map_integers(shg_device *device, const shg_block *blocks, const shg_map_params &p) {
    if constexpr ((shg_map_table[F].forms & form) != 0) {
        on_integers<F, result_of<F, T>, T> function = {shg_saturate(p.a), shg_saturate(p.b)};
        shg_cuda_map_with<1 + shg_map_table[F].inputs>(device, blocks, function);
    }
    (void)device, (void)blocks, (void)p;
}

template <shg_map_fn F>
static void map(shg_device *device, const shg_block *blocks, const shg_map_params &p) {
    shg_dtype dtype = blocks[1].dtype;
    if (dtype == SHG_BOOL)
        map_integers<F, uint8_t, SHG_ON_BOOL>(device, blocks, p);
    else if (dtype == SHG_I64)
        map_integers<F, int64_t, SHG_ON_INTEGER>(device, blocks, p);
    else if (shg_is_double(dtype))
        map_floats<F, double>(device, blocks, p);
    else if (shg_map_needs_double(&p))
        map_floats<SHG_MAP_SCALE, float, double>(device, blocks, p);
    else
        map_floats<F, float>(device, blocks, p);
}

template <>
void map<SHG_MAP_WHERE>(shg_device *device, const shg_block *blocks, const shg_map_params &) {
    switch (blocks->dtype) {
    case SHG_BOOL: shg_cuda_map_with<4>(device, blocks, choice<uint8_t>()); break;
    case SHG_F32: shg_cuda_map_with<4>(device, blocks, choice<uint32_t>()); break;
    case SHG_C64: shg_cuda_map_with<4>(device, blocks, choice<shg_parts<uint32_t>>()); break;
    case SHG_C128: shg_cuda_map_with<4>(device, blocks, choice<shg_parts<uint64_t>>()); break;
    default: shg_cuda_map_with<4>(device, blocks, choice<uint64_t>()); break;
    }
}

shg_status shg_cuda_map(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_map_params &p = *(const shg_map_params *)params;
    switch (p.fn) {
#define MAP(fn, inputs, formulas)                                                                  \
    case fn:                                                                                       \
        map<fn>(device, blocks, p);                                                                \
        break;
#define TEST MAP
#include "kernels/elementwise/each_function.h"
    default: break;
    }
    return SHG_OK;
}
