/* The layers that several workloads are written with. */
#include <stdarg.h>

#include "bench/bench.h"

bench_layer bench_add_layer(bench *run, shg_dims shape, const char *name, ...) {
    char stem[48], weight[64], bias[64];
    va_list args;
    va_start(args, name);
    vsnprintf(stem, sizeof stem, name, args);
    va_end(args);
    snprintf(weight, sizeof weight, "%s.w", stem);
    snprintf(bias, sizeof bias, "%s.b", stem);
    bool norm = shape.count == 1;
    shg_param_opts opts = {.size = sizeof opts, .fan_in = 1, .dtype = run->dtype};
    for (int d = 1; d < shape.count; d++) opts.fan_in *= shape.at[d];
    if (norm) opts.init = SHG_INIT_ONES;
    bench_layer layer = {.weight = shg_param(run->params, weight, shape, &opts)};
    if (norm) opts.init = SHG_INIT_ZEROS;
    layer.bias = shg_param(run->params, bias, SHG_DIMS(shape.at[0]), &opts);
    return layer;
}

shg_tensor bench_plain_linear(shg_tensor x, shg_tensor weight, shg_tensor bias) {
    return shg_add(shg_matmul(x, shg_transpose(weight, 0, 1)), bias);
}
