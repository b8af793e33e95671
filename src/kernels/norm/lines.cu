/* Layer norm and softmax along one axis, with a warp for each line, in double precision. */
#include "kernels/cuda/launch.cuh"
#include "kernels/norm/kernel.h"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_norm_lines;
SHG_END_DECLS

namespace {

enum { OUT, X, GRAD, TENSORS };
constexpr int WARP = 32, MAX_SLICES = 256, LINES_A_SLICE = 64;

template <typename T> struct task {
    shg_norm_lines lines;
    shg_lines_params params;
    int64_t count, length;
    T *out;
    const T *x, *grad, *weight, *bias;
    double2 *statistics; /* each line's mean and scale, if the weight's gradient is wanted */
};

/* The sum, or the maximum, of term(c) along a line. Every thread of the warp gets it. */
template <bool MAX, typename Term> __device__ double fold(int64_t length, Term term) {
    double total = MAX ? -INFINITY : 0;
    for (int64_t c = threadIdx.x % WARP; c < length; c += WARP)
        total = MAX ? fmax(total, term(c)) : total + term(c);
    for (int apart = WARP / 2; apart > 0; apart /= 2) {
        double other = __shfl_xor_sync(~0U, total, apart);
        total = MAX ? fmax(total, other) : total + other;
    }
    return total;
}

template <typename T> __device__ void run_line(const task<T> &t, int64_t line) {
    int64_t at[TENSORS] = {}, length = t.length;
    shg_loops_locate(&t.lines.starts, line, TENSORS, at);
    auto x = [&](int64_t c) -> double { return t.x[at[X] + c * t.lines.steps[X]]; };
    auto g = [&](int64_t c) -> double { return t.grad[at[GRAD] + c * t.lines.steps[GRAD]]; };
    auto write = [&](auto value) {
        for (int64_t c = threadIdx.x % WARP; c < length; c += WARP)
            t.out[at[OUT] + c * t.lines.steps[OUT]] = static_cast<T>(value(c));
    };
    if (t.params.softmax && t.params.backward) {
        double mean = fold<false>(length, [&](int64_t c) { return x(c) * g(c); });
        return write([&](int64_t c) { return x(c) * (g(c) - mean); });
    }
    if (t.params.softmax) {
        double most = fold<true>(length, x);
        double total = fold<false>(length, [&](int64_t c) { return exp(x(c) - most); });
        return write([&](int64_t c) { return exp(x(c) - most) / total; });
    }
    double share = 1 / static_cast<double>(length), mean = fold<false>(length, x) * share;
    double squares = fold<false>(length, [&](int64_t c) { return (x(c) - mean) * (x(c) - mean); });
    double scale = 1 / sqrt(squares * share + t.params.eps);
    auto z = [&](int64_t c) { return (x(c) - mean) * scale; };
    auto weight = [&](int64_t c) -> double { return t.weight ? t.weight[c] : 1; };
    if (!t.params.backward)
        return write([&](int64_t c) { return z(c) * weight(c) + (t.bias ? t.bias[c] : 0); });
    if (t.statistics && threadIdx.x % WARP == 0) t.statistics[line] = make_double2(mean, scale);
    auto u = [&](int64_t c) { return g(c) * weight(c); };
    double shift = fold<false>(length, u) * share;
    double projection = fold<false>(length, [&](int64_t c) { return u(c) * z(c); }) * share;
    write([&](int64_t c) { return shg_norm_input_grad(z(c), scale, u(c), shift, projection); });
}

template <typename T> __global__ void run_lines(const __grid_constant__ task<T> t) {
    int64_t warps = int64_t{gridDim.x} * blockDim.x / WARP;
    for (int64_t line = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / WARP; line < t.count;
         line += warps)
        run_line(t, line);
}

/* The lines are cut into slices, with a thread for each column of each. */
template <typename T>
shg_status sum_parameter_grads(shg_device *device, task<T> t, T *weight_grad, T *bias_grad) {
    int64_t slices = shg_min_i64(shg_ceil_div(t.count, LINES_A_SLICE), MAX_SLICES);
    shg_cuda_scratch scratch(device);
    double2 *parts = scratch.take<double2>(slices * t.length + 1);
    if (!parts) return SHG_ERR_MEMORY;
    shg_cuda_for_each(device, slices * t.length, [=] __device__(int64_t i) {
        int64_t c = i % t.length;
        double moment = 0, sum = 0;
        for (int64_t line = i / t.length; line < t.count; line += slices) {
            int64_t at[TENSORS] = {};
            shg_loops_locate(&t.lines.starts, line, TENSORS, at);
            double g = t.grad[at[GRAD] + c * t.lines.steps[GRAD]];
            double2 s = t.statistics[line];
            moment += g * ((t.x[at[X] + c * t.lines.steps[X]] - s.x) * s.y);
            sum += g;
        }
        parts[i] = make_double2(moment, sum);
    });
    shg_cuda_for_each(device, t.length, [=] __device__(int64_t c) {
        double moment = 0, sum = 0;
        for (int64_t s = 0; s < slices; s++) {
            moment += parts[s * t.length + c].x;
            sum += parts[s * t.length + c].y;
        }
        if (weight_grad) weight_grad[c] = static_cast<T>(moment);
        if (bias_grad) bias_grad[c] = static_cast<T>(sum);
    });
    return SHG_OK;
}

template <typename T>
shg_status run(shg_device *device, const shg_block *blocks, const shg_lines_params &params) {
    auto data = [&](int i) { return static_cast<T *>(blocks[i].data); };
    int64_t length = blocks->shape[params.dim];
    if (length == 0) return SHG_OK;
    task<T> t = {shg_norm_lines_of(blocks, params.dim),
                 params,
                 shg_block_count(blocks) / length,
                 length,
                 data(SHG_LINES_OUT),
                 data(SHG_LINES_X),
                 data(SHG_LINES_GRAD),
                 data(SHG_LINES_WEIGHT),
                 data(SHG_LINES_BIAS),
                 nullptr};
    bool sums = data(SHG_LINES_WEIGHT_GRAD) || data(SHG_LINES_BIAS_GRAD);
    shg_cuda_scratch scratch(device);
    if (sums) t.statistics = scratch.take<double2>(t.count + 1);
    if (sums && !t.statistics) return SHG_ERR_MEMORY;
    if (t.count > 0)
        run_lines<T>
            <<<shg_cuda_blocks(t.count * WARP), SHG_CUDA_THREADS, 0, shg_cuda_stream(device)>>>(t);
    if (!sums) return SHG_OK;
    return sum_parameter_grads(device, t, data(SHG_LINES_WEIGHT_GRAD), data(SHG_LINES_BIAS_GRAD));
}

} // namespace

shg_status shg_cuda_norm_lines(shg_device *device, const shg_block *blocks, const void *params) {
    auto *chosen = shg_is_double(blocks->dtype) ? run<double> : run<float>;
    return chosen(device, blocks, *static_cast<const shg_lines_params *>(params));
}
