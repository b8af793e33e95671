/* The ops of convolution.jsonl. */
#include "conformance/adapter.h"

static shg_conv_opts common_opts(op_call *call) {
    return (shg_conv_opts){.size = sizeof(shg_conv_opts),
                           .stride = dims_arg(call, "stride"),
                           .dilation = dims_arg(call, "dilation"),
                           .groups = integer_arg(call, "groups")};
}

static shg_tensor conv(op_call *call) {
    shg_conv_opts opts = common_opts(call);
    opts.same = arg_is(call, "padding", "same");
    if (!opts.same && !arg_is(call, "padding", "valid"))
        pairs_arg(call, "padding", &opts.padding, &opts.padding_high);
    shg_edge edges[SHG_MAX_DIMS] = {SHG_EDGE_CONSTANT};
    edges_arg(call, "pad_mode", opts.stride.count, edges);
    for (int a = 0; a < 3; a++) opts.edges[a] = edges[a];
    return shg_conv(call->x[0], call->x[1], call->x[2], &opts);
}

static shg_tensor conv_transpose(op_call *call) {
    shg_conv_opts opts = common_opts(call);
    opts.padding = dims_arg(call, "padding");
    opts.output_padding = dims_arg(call, "output_padding");
    return shg_conv_transpose(call->x[0], call->x[1], call->x[2], &opts);
}

const op_adapter convolution_ops[] = {
    {"conv", .run = conv},
    {"conv_transpose", .run = conv_transpose},
    {0},
};
