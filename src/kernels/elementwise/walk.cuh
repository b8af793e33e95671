/* Visiting strided blocks of one shape together on the GPU, several elements to a thread. */
#ifndef SHG_KERNELS_ELEMENTWISE_WALK_CUH
#define SHG_KERNELS_ELEMENTWISE_WALK_CUH

#include "kernels/cuda/launch.cuh"

/* The widest load that a thread can make. */
enum { SHG_PACK_BYTES = 16 };

/* `V` neighbouring elements, aligned so that one instruction loads them. With V = SHG_UNPACKED, it
 * is one element, which has only its own alignment. */
enum { SHG_UNPACKED = 0 };
template <typename T, int V> struct alignas(V ? sizeof(T) * V : alignof(T)) shg_pack {
    static constexpr int count = V ? V : 1;
    T at[count];
};

/* Divides numbers below 2^31 by a multiplication and a shift (Granlund and Montgomery, 1994). */
struct shg_divisor {
    uint32_t value, multiplier, shift;

    static shg_divisor of(int64_t value) {
        uint32_t shift = 0;
        while (((int64_t)1 << shift) < value) shift++;
        uint64_t excess = ((uint64_t)1 << shift) - (uint64_t)value;
        return {(uint32_t)value, (uint32_t)((excess << 32) / (uint64_t)value + 1), shift};
    }
    __device__ uint32_t divide(uint32_t n) const {
        return ((uint32_t)((uint64_t)n * multiplier >> 32) + n) >> shift;
    }
};

/* Nested loops over `N` blocks, the innermost first, with fewer than 2^31 passes in all. */
template <int N> struct shg_grid {
    int ndim;
    shg_divisor sizes[SHG_MAX_DIMS];
    int64_t first[N], strides[SHG_MAX_DIMS][N];

    /* Sets the offset in each block of pass number `index`. */
    __device__ void locate(uint32_t index, int64_t *at) const {
        for (int i = 0; i < N; i++) at[i] = first[i];
        for (int d = 0; d < ndim; d++) {
            uint32_t rest = sizes[d].divide(index), own = index - rest * sizes[d].value;
            for (int i = 0; i < N; i++) at[i] += own * strides[d][i];
            index = rest;
        }
    }
};

/* Calls launch(grid, passes) for pieces of `loops` that a shg_grid can hold. `first` has each
 * block's starting offset. */
template <int N, typename Launch>
static void shg_each_grid(shg_loops loops, const int64_t *first, Launch launch) {
    int64_t passes = shg_loops_count(&loops);
    if (passes > INT32_MAX) {
        int d = 0;
        while (loops.shape[d] == 1) d++;
        int64_t size = loops.shape[d], half = size / 2, later[N];
        for (int i = 0; i < N; i++) later[i] = first[i] + half * loops.strides[i][d];
        loops.shape[d] = half;
        shg_each_grid<N>(loops, first, launch);
        loops.shape[d] = size - half;
        shg_each_grid<N>(loops, later, launch);
    } else if (passes > 0) {
        shg_grid<N> grid = {};
        grid.ndim = loops.ndim;
        for (int i = 0; i < N; i++) grid.first[i] = first[i];
        for (int d = 0, from = loops.ndim - 1; from >= 0; d++, from--) {
            grid.sizes[d] = shg_divisor::of(loops.shape[from]);
            for (int i = 0; i < N; i++) grid.strides[d][i] = loops.strides[i][from];
        }
        launch(grid, passes);
    }
}

template <int N, typename Body> struct shg_walker {
    shg_grid<N> grid;
    Body body;

    __device__ void operator()(int64_t pass) const {
        int64_t at[N];
        grid.locate((uint32_t)pass, at);
        body(at);
    }
};

/* Calls body(at) on the GPU, with the offset in each of `N` blocks of every pass of `loops`. */
template <int N, typename Body>
static void shg_cuda_walk(shg_device *device, const shg_loops &loops, const int64_t *first,
                          Body body) {
    shg_each_grid<N>(loops, first, [&](const shg_grid<N> &grid, int64_t passes) {
        shg_cuda_for_each(device, passes, shg_walker<N, Body>{grid, body});
    });
}

/* The same for every element of blocks of one shape. */
template <int N, typename Body>
static void shg_cuda_each_element(shg_device *device, const shg_block *blocks, Body body) {
    const int64_t first[N] = {};
    shg_cuda_walk<N>(device, shg_loops_over(blocks, N), first, body);
}

/* Whether each row of block `i` is either one repeated element, or dense and aligned for packs. */
static inline bool shg_packs_fit(const shg_loops &loops, int i, const shg_block &block, int width) {
    int last = loops.ndim - 1;
    if (i > 0 && loops.strides[i][last] == 0) return true;
    for (int d = 0; d < last; d++)
        if (loops.strides[i][d] % width != 0) return false;
    uintptr_t bytes = (uintptr_t)(width * shg_dtype_size(block.dtype));
    return loops.strides[i][last] == 1 && (uintptr_t)block.data % bytes == 0;
}

/* A complex element, with no more alignment than its parts have. */
template <typename T> struct shg_parts { T parts[2]; };

template <typename T> struct shg_input {
    const T *data;
    bool repeats; /* along a row */

    template <int V> __device__ shg_pack<T, V> load(int64_t at) const {
        if (V && !repeats) return *(const shg_pack<T, V> *)(data + at);
        shg_pack<T, V> pack;
        for (int k = 0; k < pack.count; k++) pack.at[k] = data[at];
        return pack;
    }
};

/* out = function(x, y, z), on `V` elements. Only the first N - 1 inputs exist. */
template <int V, int N, typename Function> struct shg_mapper {
    Function function;
    typename Function::out *out;
    shg_input<typename Function::x> x;
    shg_input<typename Function::y> y, z;

    __device__ void operator()(const int64_t *at) const {
        shg_pack<typename Function::x, V> xs = {};
        shg_pack<typename Function::y, V> ys = {}, zs = {};
        shg_pack<typename Function::out, V> results;
        if constexpr (N > 1) xs = x.template load<V>(at[1]);
        if constexpr (N > 2) ys = y.template load<V>(at[2]);
        if constexpr (N > 3) zs = z.template load<V>(at[3]);
        for (int k = 0; k < results.count; k++)
            results.at[k] = function(xs.at[k], ys.at[k], zs.at[k]);
        *(shg_pack<typename Function::out, V> *)(out + at[0]) = results;
    }
};

template <int V, int N, typename Function>
static void shg_map_packs(shg_device *device, const shg_block *blocks, shg_loops loops,
                          int64_t skipped, int64_t packs, const Function &function) {
    int last = loops.ndim - 1;
    int64_t first[N];
    const void *data[4] = {};
    bool repeats[4] = {};
    for (int i = 0; i < N; i++) {
        data[i] = blocks[i].data;
        repeats[i] = loops.strides[i][last] == 0;
        first[i] = skipped * loops.strides[i][last];
        loops.strides[i][last] *= V ? V : 1;
    }
    loops.shape[last] = packs;
    shg_cuda_walk<N>(
        device, loops, first,
        shg_mapper<V, N, Function>{function,
                                   (typename Function::out *)blocks[0].data,
                                   {(const typename Function::x *)data[1], repeats[1]},
                                   {(const typename Function::y *)data[2], repeats[2]},
                                   {(const typename Function::y *)data[3], repeats[3]}});
}

/* Sets each element of blocks[0] to function(x, y, z) of the other N - 1 blocks' elements.
 * `Function` names their types: `out`, `x`, and `y`, which is z's too. Where the rows allow it, a
 * thread takes 16 bytes of the widest; the ends of the rows then go one by one. */
template <int N, typename Function>
static void shg_cuda_map_with(shg_device *device, const shg_block *blocks, Function function) {
    constexpr size_t out = sizeof(typename Function::out), x = sizeof(typename Function::x),
                     y = sizeof(typename Function::y);
    constexpr int V = SHG_PACK_BYTES / (out > x && out > y ? out : x > y ? x : y);
    shg_loops loops = shg_loops_over(blocks, N);
    int64_t row = loops.shape[loops.ndim - 1];
    bool fit = true;
    for (int i = 0; i < N; i++) fit = fit && shg_packs_fit(loops, i, blocks[i], V);
    int64_t packs = fit ? row / V : 0;
    shg_map_packs<V, N>(device, blocks, loops, 0, packs, function);
    shg_map_packs<SHG_UNPACKED, N>(device, blocks, loops, packs * V, row - packs * V, function);
}

#endif
