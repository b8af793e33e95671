/* Stands in for CUDA's tensor core interface. A warp's first lane holds each whole fragment. */
#ifndef SHG_EMULATOR_MMA_H
#define SHG_EMULATOR_MMA_H

#include <type_traits>

#include "language.h"

namespace nvcuda::wmma {

struct row_major;
struct col_major;
struct matrix_a;
struct matrix_b;
struct accumulator;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major };

template <typename Use, int M, int N, int K, typename Type, typename Order = row_major>
struct fragment {
    static constexpr int rows = std::is_same_v<Use, matrix_b> ? K : M;
    static constexpr int cols = std::is_same_v<Use, matrix_a> ? K : N;
    int num_elements = threadIdx.x % 32 == 0 ? rows * cols : 0;
    float x[rows * cols];

    template <typename T> static T &in(T *memory, unsigned step, int i) {
        emulator::require((uintptr_t)memory % 32 == 0 && step % 4 == 0, "a fragment is misaligned");
        bool by_rows = std::is_same_v<Order, row_major>;
        return memory[by_rows ? i / cols * step + i % cols : i % cols * step + i / cols];
    }
};

template <typename F>
void load_matrix_sync(F &f, const float *from, unsigned step, layout_t = mem_row_major) {
    for (int i = 0; i < f.num_elements; i++) f.x[i] = F::in(from, step, i);
}

template <typename F> void store_matrix_sync(float *to, const F &f, unsigned step, layout_t) {
    for (int i = 0; i < f.num_elements; i++) F::in(to, step, i) = f.x[i];
}

template <typename F> void fill_fragment(F &f, float value) {
    for (int i = 0; i < f.num_elements; i++) f.x[i] = value;
}

template <typename F, typename A, typename B>
void mma_sync(F &out, const A &a, const B &b, const F &c) {
    for (int i = 0; i < out.num_elements; i++) {
        float sum = c.x[i];
        for (int k = 0; k < A::cols; k++)
            sum += a.x[i / F::cols * A::cols + k] * b.x[k * F::cols + i % F::cols];
        out.x[i] = sum;
    }
}

inline float __float_to_tf32(float x) {
    return emulator::bits_of<float>((emulator::bits_of<uint32_t>(x) + 0x1000) & ~0x1FFFU);
}

} // namespace nvcuda::wmma

#endif
