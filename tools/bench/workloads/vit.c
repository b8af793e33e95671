/* A vision transformer (Dosovitskiy et al., arXiv 2010.11929), with full attention among patches.
 * The plain one spells its linear layers and its attention with matmul and softmax. */
#include <math.h>

#include "bench/bench.h"

enum { HEADS = 4, PATCH = 4, MAX_LAYERS = 64 };

typedef struct {
    bench_layer attention_norm, qkv[3], attention_out, mlp_norm, mlp_in, mlp_out;
} block;

typedef struct {
    bool plain;
    bench_layer patches, out;
    shg_tensor positions;
    block blocks[MAX_LAYERS];
} network;

static block add_block(bench *run, int i) {
    int64_t width = run->sizes.width;
    shg_dims square = SHG_DIMS(width, width);
    block made = {.attention_norm = bench_add_layer(run, SHG_DIMS(width), "attention%d.norm", i)};
    for (int k = 0; k < 3; k++)
        made.qkv[k] = bench_add_layer(run, square, "attention%d.%c", i, "qkv"[k]);
    made.attention_out = bench_add_layer(run, square, "attention%d.out", i);
    made.mlp_norm = bench_add_layer(run, SHG_DIMS(width), "mlp%d.norm", i);
    made.mlp_in = bench_add_layer(run, SHG_DIMS(4 * width, width), "mlp%d.in", i);
    made.mlp_out = bench_add_layer(run, SHG_DIMS(width, 4 * width), "mlp%d.out", i);
    return made;
}

static void prepare(bench *run) {
    network *net = run->state;
    int64_t width = run->sizes.width;
    shg_dims grid = run->sizes.grid;
    if (grid.count != 2 || grid.at[0] % PATCH || grid.at[1] % PATCH || width % HEADS)
        cli_misuse(run->command, "--grid needs two axes here; they and --width are multiples of 4");
    if (run->sizes.layers > MAX_LAYERS)
        cli_misuse(run->command, "--layers is at most %d here", MAX_LAYERS);
    net->patches =
        bench_add_layer(run, SHG_DIMS(width, BENCH_IN_CHANNELS, PATCH, PATCH), "patches");
    net->positions =
        shg_param(run->params, "positions", SHG_DIMS(grid.at[0] / PATCH, grid.at[1] / PATCH, width),
                  SHG_OPTS(shg_param_opts, .scale = 0.1, .dtype = run->dtype));
    for (int i = 0; i < run->sizes.layers; i++) net->blocks[i] = add_block(run, i);
    net->out = bench_add_layer(run, SHG_DIMS(PATCH * PATCH, width), "out");
}

static void prepare_plain(bench *run) {
    prepare(run);
    ((network *)run->state)->plain = true;
}

static shg_tensor linear(const network *net, bench_layer layer, shg_tensor x) {
    return (net->plain ? bench_plain_linear : shg_linear)(x, layer.weight, layer.bias);
}

static shg_tensor norm(bench_layer layer, shg_tensor x) {
    return shg_layer_norm(x, 1, layer.weight, layer.bias, NULL);
}

static shg_tensor attend(const network *net, shg_tensor q, shg_tensor k, shg_tensor v) {
    if (!net->plain) return shg_attention(q, k, v, NULL);
    double scale = 1 / sqrt((double)shg_size(q, -1));
    shg_tensor scores = shg_mul_scalar(shg_matmul(q, shg_transpose(k, -1, -2)), scale);
    return shg_matmul(shg_softmax(scores, -1), v);
}

/* On (batch, tokens, width). */
static shg_tensor apply_block(const network *net, const block *at, shg_tensor x) {
    shg_ctx *ctx = shg_ctx_of(x);
    shg_dims shape = shg_shape(x), by_head = SHG_DIMS(shape.at[0], shape.at[1], HEADS, -1);
    shg_scope_begin(ctx);
    shg_tensor normed = norm(at->attention_norm, x), qkv[3];
    for (int k = 0; k < 3; k++)
        qkv[k] = shg_transpose(shg_reshape(linear(net, at->qkv[k], normed), by_head), 1, 2);
    shg_tensor mixed = shg_reshape(shg_transpose(attend(net, qkv[0], qkv[1], qkv[2]), 1, 2), shape);
    x = shg_add(x, linear(net, at->attention_out, mixed));
    shg_tensor hidden = shg_gelu(linear(net, at->mlp_in, norm(at->mlp_norm, x)));
    return shg_scope_end(ctx, shg_add(x, linear(net, at->mlp_out, hidden)));
}

static shg_tensor step(bench *run) {
    const network *net = run->state;
    int64_t batch = run->sizes.batch;
    int64_t rows = run->sizes.grid.at[0] / PATCH, columns = run->sizes.grid.at[1] / PATCH;
    shg_scope_begin(run->ctx);
    shg_tensor x = shg_conv(run->x, net->patches.weight, net->patches.bias,
                            SHG_OPTS(shg_conv_opts, .stride = SHG_DIMS(PATCH)));
    x = shg_add(shg_permute(x, SHG_DIMS(0, 2, 3, 1)), net->positions);
    x = shg_reshape(x, SHG_DIMS(batch, rows * columns, run->sizes.width));
    for (int i = 0; i < run->sizes.layers; i++) x = apply_block(net, &net->blocks[i], x);
    x = shg_reshape(linear(net, net->out, x), SHG_DIMS(batch, rows, columns, PATCH, PATCH));
    x = shg_reshape(shg_transpose(x, 2, 3), bench_field_shape(run, 1));
    return shg_scope_end(run->ctx, shg_relative_l2(x, run->y));
}

static const bench_kind vit = {"vit", true, sizeof(network), prepare, step};
static const bench_kind plain = {"vit", true, sizeof(network), prepare_plain, step};

const bench_workload vit_workloads[] = {
    {"vit-192", &vit, {.batch = 2, .width = 128, .layers = 4, .grid = {2, {192, 192}}}},
    {"plain-vit", &plain, {.batch = 2, .width = 128, .layers = 4, .grid = {2, {128, 128}}}},
    {0},
};
