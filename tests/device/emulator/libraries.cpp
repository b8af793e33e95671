/* The calls of cuBLAS and cuFFT that the back end makes, as their manuals define them. */
#include <fftw3.h>

#include <complex>
#include <vector>

#include "language.h"
#include "symbols.h"

#include "kernels/cuda/launch.cuh"

using emulator::require;

namespace {

struct matrices {
    const void *data;
    int64_t leading, apart;
    bool transposed;

    template <typename T> T &at(int64_t batch, int64_t row, int64_t col) const {
        return (
            (T *)data)[batch * apart + (transposed ? col + row * leading : row + col * leading)];
    }
};

template <typename T>
void multiply(int64_t m, int64_t n, int64_t k, int64_t batches, const void *alpha, matrices a,
              matrices b, const void *beta, matrices c) {
    for (const matrices &x : {a, b, c})
        require((uintptr_t)x.data % sizeof(T) == 0, "a matrix is misaligned");
    emulator::enqueue([=, scale = *(const T *)alpha, keep = *(const T *)beta] {
        for (int64_t i = 0; i < batches * n * m; i++) {
            int64_t batch = i / (n * m), col = i / m % n, row = i % m;
            T sum = 0, &out = c.at<T>(batch, row, col);
            for (int64_t l = 0; l < k; l++) sum += a.at<T>(batch, row, l) * b.at<T>(batch, l, col);
            out = keep == T(0) ? scale * sum : scale * sum + keep * out;
        }
    });
}

cublasStatus_t gemm(cublasHandle_t, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m,
                    int64_t n, int64_t k, const void *alpha, const void *a, cudaDataType type,
                    int64_t lda, long long a_apart, const void *b, cudaDataType, int64_t ldb,
                    long long b_apart, const void *beta, void *c, cudaDataType, int64_t ldc,
                    long long c_apart, int64_t batches, cublasComputeType_t, cublasGemmAlgo_t) {
    bool turn_a = op_a == CUBLAS_OP_T, turn_b = op_b == CUBLAS_OP_T;
    if (lda < (turn_a ? k : m) || ldb < (turn_b ? n : k) || ldc < m ||
        (batches > 1 && c_apart == 0))
        return CUBLAS_STATUS_INVALID_VALUE;
    auto run = type == CUDA_R_32F   ? multiply<float>
               : type == CUDA_R_64F ? multiply<double>
               : type == CUDA_C_32F ? multiply<std::complex<float>>
                                    : multiply<std::complex<double>>;
    run(m, n, k, batches, alpha, {a, lda, a_apart, turn_a}, {b, ldb, b_apart, turn_b}, beta,
        {c, ldc, c_apart, false});
    return CUBLAS_STATUS_SUCCESS;
}

struct fft_plan {
    long long length, in_step, in_apart, out_step, out_apart, lines;
};

std::vector<fft_plan> fft_plans;

cufftResult create_plan(cufftHandle *handle) {
    *handle = (int)fft_plans.size();
    fft_plans.emplace_back();
    return CUFFT_SUCCESS;
}

cufftResult make_plan(cufftHandle handle, int rank, long long *length, long long *,
                      long long in_step, long long in_apart, long long *, long long out_step,
                      long long out_apart, cufftType, long long lines, size_t *work_bytes) {
    if (rank != 1 || std::min({*length, in_step, in_apart, out_step, out_apart, lines}) < 1)
        return CUFFT_INVALID_VALUE;
    cudaStreamSynchronize(nullptr); /* planning uploads tables */
    fft_plans[handle] = {*length, in_step, in_apart, out_step, out_apart, lines};
    *work_bytes = 0;
    return CUFFT_SUCCESS;
}

/* As cuFFT may, an inverse real transform ruins its input and leaks imaginary parts. */
template <typename T, bool real_in, bool real_out>
void transform_line(const fft_plan &p, T *in, T *out, int sign) {
    long long n = p.length;
    std::vector<std::complex<double>> line(n);
    auto *data = (fftw_complex *)line.data();
    fftw_plan plan = fftw_plan_dft_1d((int)n, data, data, sign, FFTW_ESTIMATE);
    for (long long i = 0; i < (real_out ? n / 2 + 1 : n); i++) {
        T *x = in + i * p.in_step * (real_in ? 1 : 2);
        line[i] = {x[0], real_in ? 0 : x[1]};
        if (real_out && i > 0 && 2 * i != n) line[n - i] = std::conj(line[i]);
        if (real_out) x[0] = x[1] = NAN;
    }
    fftw_execute(plan);
    fftw_destroy_plan(plan);
    for (long long i = 0; i < (real_in ? n / 2 + 1 : n); i++) {
        T *y = out + i * p.out_step * (real_out ? 1 : 2);
        y[0] = line[i].real() + (real_out ? line[i].imag() : 0);
        if (!real_out) y[1] = line[i].imag();
    }
}

template <typename T, bool real_in, bool real_out>
cufftResult transform(cufftHandle handle, T *in, T *out, int sign) {
    if (((uintptr_t)in | (uintptr_t)out) % (2 * sizeof(T))) return CUFFT_INVALID_VALUE;
    emulator::enqueue([=, p = fft_plans[handle]] {
        for (long long i = 0; i < p.lines; i++)
            transform_line<T, real_in, real_out>(p, in + i * p.in_apart * (real_in ? 1 : 2),
                                                 out + i * p.out_apart * (real_out ? 1 : 2), sign);
    });
    return CUFFT_SUCCESS;
}

template <typename T, bool forward> cufftResult real_transform(cufftHandle handle, T *in, T *out) {
    return transform<T, forward, !forward>(handle, in, out, forward ? -1 : 1);
}

int succeed() {
    return 0;
}

const char *status_text() {
    return "an invalid value";
}

} // namespace

shg_status shg_cuda_load(shg_device *, shg_cuda_library) {
    return SHG_OK;
}

void *shg_cuda_symbol(const char *name) {
    static emulator::symbols symbols = {{"cublasCreate_v2", (void *)succeed},
                                        {"cublasDestroy_v2", (void *)succeed},
                                        {"cublasSetStream_v2", (void *)succeed},
                                        {"cublasSetWorkspace_v2", (void *)succeed},
                                        {"cublasGetStatusString", (void *)status_text},
                                        {"cublasGemmStridedBatchedEx_64", (void *)gemm},
                                        {"cufftCreate", (void *)create_plan},
                                        {"cufftDestroy", (void *)succeed},
                                        {"cufftSetAutoAllocation", (void *)succeed},
                                        {"cufftSetStream", (void *)succeed},
                                        {"cufftSetWorkArea", (void *)succeed},
                                        {"cufftMakePlanMany64", (void *)make_plan},
                                        {"cufftExecC2C", (void *)transform<float, false, false>},
                                        {"cufftExecR2C", (void *)real_transform<float, true>},
                                        {"cufftExecC2R", (void *)real_transform<float, false>},
                                        {"cufftExecZ2Z", (void *)transform<double, false, false>},
                                        {"cufftExecD2Z", (void *)real_transform<double, true>},
                                        {"cufftExecZ2D", (void *)real_transform<double, false>}};
    if (!symbols.count(name)) {
        symbols.merge(emulator::cudnn_symbols());
        symbols.merge(emulator::nccl_symbols());
    }
    require(symbols.count(name), name);
    return symbols.at(name);
}
