#include "kernels/conv/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_conv);
shg_kernel_fn shg_cuda_conv;

const shg_kernel shg_kernel_conv = {"conv", SHG_TUNED(shg_cpu_conv), SHG_IF_CUDA(shg_cuda_conv)};

static shg_conv_array array_of(const shg_block *block) {
    shg_conv_array array = {block->data, {1, 1, 1, 1, 1}, {0}};
    for (int d = 0; d < block->ndim; d++) {
        int to = d < 2 ? d : d + 2 + SHG_CONV_AXES - block->ndim;
        array.size[to] = block->shape[d];
        array.step[to] = block->strides[d];
    }
    return array;
}

shg_conv_problem shg_conv_problem_of(const shg_block *blocks, const shg_conv_params *params) {
    shg_conv_problem p = {.pass = params->pass,
                          .dtype = blocks[0].dtype,
                          .gelu = params->gelu,
                          .before_gelu = blocks[1].data,
                          .bias = blocks[4].data,
                          .bias_step = blocks[4].strides[0]};
    shg_conv_array *arrays[] = {&p.x, &p.y, &p.w};
    for (int i = 0, operand = 2; i < SHG_LENGTH(arrays); i++)
        *arrays[i] = array_of(&blocks[i == (int)p.pass ? 0 : operand++]);
    p.groups = p.w.size[1] > 0 ? shg_max_i64(p.x.size[1] / p.w.size[1], 1) : 1;
    p.w.size[0] /= p.groups;
    p.group_step = p.w.size[0] * p.w.step[0];
    int lacking = 2 + SHG_CONV_AXES - blocks[0].ndim;
    for (int a = 0; a < SHG_CONV_AXES; a++) {
        p.stride[a] = a < lacking ? 1 : params->stride[a - lacking];
        p.dilation[a] = a < lacking ? 1 : params->dilation[a - lacking];
        p.pad[a] = a < lacking ? 0 : params->pad[a - lacking];
    }
    return p;
}
