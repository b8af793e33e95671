/* A stand-in for cuDNN's classic convolutions, with the habits that a caller must allow for: its
 * first choices round to TF32 or are not repeatable, and it has no float64 method for NHWC. */
#include "symbols.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <algorithm>
#include <vector>

#include "controls.h"
#include "language.h"

using emulator::require;

namespace {

enum { MAX_DIMS = 5, WORKSPACE_BYTES = 100 };
enum { ROUNDING, UNREPEATABLE, EXACT, ALGORITHMS };
enum pass { FORWARD, BACKWARD_DATA, BACKWARD_FILTER };

/* A tensor or a filter. */
struct array {
    cudnnDataType_t type;
    int ndim, size[MAX_DIMS], step[MAX_DIMS];
    bool nhwc;

    int64_t count(int from = 0) const {
        return from == ndim ? 1 : size[from] * count(from + 1);
    }
    void pack() {
        for (int d = 0; d < ndim; d++) step[d] = (int)count(d + 1) * (nhwc && d > 1 ? size[1] : 1);
        if (nhwc) step[1] = 1;
    }
};

struct convolution {
    int pad[MAX_DIMS], stride[MAX_DIMS], dilation[MAX_DIMS], groups;
    cudnnMathType_t math;
};

struct problem {
    array x, y, w;
    convolution conv;

    cudnnStatus_t check() const {
        if (x.size[0] != y.size[0] || x.size[1] != w.size[1] * conv.groups ||
            y.size[1] != w.size[0])
            return CUDNN_STATUS_BAD_PARAM;
        for (int a = 0, d = 2; d < x.ndim; a++, d++) {
            int room = x.size[d] + 2 * conv.pad[a] - conv.dilation[a] * (w.size[d] - 1) - 1;
            if (room < 0 || y.size[d] != 1 + room / conv.stride[a]) return CUDNN_STATUS_BAD_PARAM;
            if (conv.dilation[a] > EMULATOR_CUDNN_MAX_DILATION) return CUDNN_STATUS_NOT_SUPPORTED;
        }
        for (array packed : {x, y}) {
            array given = packed;
            packed.nhwc = w.nhwc;
            packed.pack();
            if (!std::equal(given.step, given.step + x.ndim, packed.step))
                return CUDNN_STATUS_NOT_SUPPORTED;
        }
        bool lacking = w.nhwc && w.type == CUDNN_DATA_DOUBLE;
        return lacking ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
    }

    /* Calls term(x, y, w) with the offsets of each three elements that meet. */
    template <typename Term> void each_term(Term term) const {
        for (int64_t i = 0; i < y.size[0] * y.count(2) * w.count(2); i++) {
            int64_t tap = i % w.count(2), cell = i / w.count(2), at[3] = {};
            bool inside = true;
            for (int d = x.ndim - 1; d >= 2; tap /= w.size[d], cell /= y.size[d--]) {
                int64_t t = tap % w.size[d], c = cell % y.size[d];
                int64_t read = c * conv.stride[d - 2] + t * conv.dilation[d - 2] - conv.pad[d - 2];
                inside &= read >= 0 && read < x.size[d];
                at[0] += read * x.step[d];
                at[1] += c * y.step[d];
                at[2] += t * w.step[d];
            }
            for (int out = 0; inside && out < w.size[0]; out++)
                for (int in = 0, first = out / (w.size[0] / conv.groups) * w.size[1];
                     in < w.size[1]; in++)
                    term(at[0] + cell * x.step[0] + (first + in) * x.step[1],
                         at[1] + cell * y.step[0] + out * y.step[1],
                         at[2] + out * w.step[0] + in * w.step[1]);
        }
    }
};

/* Each pass's functions take its two operands, and then its result. */
problem problem_of(pass p, const array *a, const array *b, const convolution *c, const array *out) {
    if (p == FORWARD) return {*a, *out, *b, *c};
    return p == BACKWARD_DATA ? problem{*out, *b, *a, *c} : problem{*a, *b, *out, *c};
}

template <typename T>
void compute(pass p, const problem &q, int algorithm, const T *a, const T *b, T *out,
             int64_t count) {
    std::vector<double> sums(count, algorithm == UNREPEATABLE ? 1e-3 * drand48() : 0);
    auto read = [&](T value) -> double {
        if (algorithm != ROUNDING) return value;
        return emulator::bits_of<float>(emulator::bits_of<uint32_t>((float)value) & ~0x1FFFU);
    };
    q.each_term([&](int64_t x, int64_t y, int64_t w) {
        if (p == FORWARD) sums[y] += read(a[x]) * read(b[w]);
        if (p == BACKWARD_DATA) sums[x] += read(a[w]) * read(b[y]);
        if (p == BACKWARD_FILTER) sums[w] += read(a[x]) * read(b[y]);
    });
    std::copy(sums.begin(), sums.end(), out);
}

template <pass p, typename Candidate>
cudnnStatus_t rank(void *, array *a, array *b, convolution *conv, array *out, int, int *count,
                   Candidate *ranked) {
    *count = 0;
    for (int i = a->type == CUDNN_DATA_FLOAT ? ROUNDING : UNREPEATABLE; i < ALGORITHMS; i++) {
        Candidate &it = ranked[(*count)++] = {};
        it.algo = (decltype(it.algo))i;
        it.status = problem_of(p, a, b, conv, out).check();
        if (it.status == CUDNN_STATUS_BAD_PARAM) return it.status;
        it.determinism = i == UNREPEATABLE ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
        it.mathType = i == ROUNDING ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(void *, array *, array *, convolution *, array *, int, size_t *bytes) {
    *bytes = WORKSPACE_BYTES;
    return CUDNN_STATUS_SUCCESS;
}

template <pass p>
cudnnStatus_t run(void *, const void *alpha, array *a, void *a_data, array *b, void *b_data,
                  convolution *conv, int algorithm, void *workspace, size_t bytes, const void *beta,
                  array *out, void *out_data) {
    problem q = problem_of(p, a, b, conv, out);
    bool wide = a->type == CUDNN_DATA_DOUBLE;
    auto scalar = [&](const void *at) { return wide ? *(const double *)at : *(const float *)at; };
    require(scalar(alpha) == 1 && scalar(beta) == 0, "cuDNN's scales are not 1 and 0");
    if (q.check() != CUDNN_STATUS_SUCCESS) return q.check();
    if (bytes < WORKSPACE_BYTES) return CUDNN_STATUS_BAD_PARAM;
    emulator::enqueue([=, count = out->count()] {
        memset(workspace, 0, WORKSPACE_BYTES);
        if (wide)
            compute(p, q, algorithm, (double *)a_data, (double *)b_data, (double *)out_data, count);
        else
            compute(p, q, algorithm, (float *)a_data, (float *)b_data, (float *)out_data, count);
    });
    return CUDNN_STATUS_SUCCESS;
}

template <typename T> cudnnStatus_t create(T **made) {
    *made = new T();
    return CUDNN_STATUS_SUCCESS;
}

template <typename T> cudnnStatus_t destroy(T *made) {
    delete made;
    return CUDNN_STATUS_SUCCESS;
}

template <typename T, T convolution::*field> cudnnStatus_t set(convolution *conv, T value) {
    conv->*field = value;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t set_stream(void *, cudaStream_t stream) {
    return stream ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t set_tensor(array *t, cudnnDataType_t type, int ndim, int *size, int *step) {
    if (ndim < 4 || ndim > MAX_DIMS || *std::min_element(size, size + ndim) < 1)
        return CUDNN_STATUS_BAD_PARAM;
    t->type = type;
    t->ndim = ndim;
    std::copy_n(size, ndim, t->size);
    std::copy_n(step, ndim, t->step);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t set_filter(array *w, cudnnDataType_t type, cudnnTensorFormat_t format, int ndim,
                         int *size) {
    cudnnStatus_t status = set_tensor(w, type, ndim, size, size);
    w->nhwc = format == CUDNN_TENSOR_NHWC;
    w->pack();
    return status;
}

cudnnStatus_t set_convolution(convolution *conv, int axes, int *pad, int *stride, int *dilation,
                              cudnnConvolutionMode_t mode, cudnnDataType_t) {
    if (mode != CUDNN_CROSS_CORRELATION || *std::min_element(pad, pad + axes) < 0)
        return CUDNN_STATUS_BAD_PARAM;
    std::copy_n(pad, axes, conv->pad);
    std::copy_n(stride, axes, conv->stride);
    std::copy_n(dilation, axes, conv->dilation);
    return CUDNN_STATUS_SUCCESS;
}

const char *status_text() {
    return "a bad parameter";
}

template <pass p, typename Candidate> void add_pass(emulator::symbols *all, std::string name) {
    (*all)["cudnnFindConvolution" + name + "Algorithm"] = (void *)rank<p, Candidate>;
    (*all)["cudnnGetConvolution" + name + "Algorithm_v7"] = (void *)rank<p, Candidate>;
    (*all)["cudnnGetConvolution" + name + "WorkspaceSize"] = (void *)measure;
    (*all)["cudnnConvolution" + name] = (void *)run<p>;
}

} // namespace

emulator::symbols emulator::cudnn_symbols() {
    symbols all = {
        {"cudnnCreate", (void *)create<int>},
        {"cudnnDestroy", (void *)destroy<int>},
        {"cudnnSetStream", (void *)set_stream},
        {"cudnnGetErrorString", (void *)status_text},
        {"cudnnCreateTensorDescriptor", (void *)create<array>},
        {"cudnnCreateFilterDescriptor", (void *)create<array>},
        {"cudnnCreateConvolutionDescriptor", (void *)create<convolution>},
        {"cudnnDestroyTensorDescriptor", (void *)destroy<array>},
        {"cudnnDestroyFilterDescriptor", (void *)destroy<array>},
        {"cudnnDestroyConvolutionDescriptor", (void *)destroy<convolution>},
        {"cudnnSetTensorNdDescriptor", (void *)set_tensor},
        {"cudnnSetFilterNdDescriptor", (void *)set_filter},
        {"cudnnSetConvolutionNdDescriptor", (void *)set_convolution},
        {"cudnnSetConvolutionGroupCount", (void *)set<int, &convolution::groups>},
        {"cudnnSetConvolutionMathType", (void *)set<cudnnMathType_t, &convolution::math>}};
    add_pass<FORWARD, cudnnConvolutionFwdAlgoPerf_t>(&all, "Forward");
    add_pass<BACKWARD_DATA, cudnnConvolutionBwdDataAlgoPerf_t>(&all, "BackwardData");
    add_pass<BACKWARD_FILTER, cudnnConvolutionBwdFilterAlgoPerf_t>(&all, "BackwardFilter");
    return all;
}
#else
emulator::symbols emulator::cudnn_symbols() {
    return {};
}
#endif
