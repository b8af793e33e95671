/* The ops of fourier.jsonl. */
#include "conformance/adapter.h"

static shg_tensor transform(op_call *call, shg_tensor (*op)(shg_tensor, const shg_fft_opts *)) {
    static const char *const norms[] = {"backward", "ortho", "forward", NULL};
    shg_fft_opts opts = {.size = sizeof opts};
    if (has_arg(call, "dim")) opts.dims = dims_arg(call, "dim");
    if (has_arg(call, "s")) opts.lengths = dims_arg(call, "s");
    if (has_arg(call, "norm")) opts.norm = (shg_fft_norm)choice_arg(call, "norm", norms);
    return op(call->x[0], &opts);
}

static shg_tensor fftn(op_call *call) {
    return transform(call, shg_fftn);
}

static shg_tensor ifftn(op_call *call) {
    return transform(call, shg_ifftn);
}

static shg_tensor rfftn(op_call *call) {
    return transform(call, shg_rfftn);
}

static shg_tensor irfftn(op_call *call) {
    return transform(call, shg_irfftn);
}

const op_adapter fourier_ops[] = {
    {"fftn", .run = fftn},
    {"ifftn", .run = ifftn},
    {"rfftn", .run = rfftn},
    {"irfftn", .run = irfftn},
    {0},
};
