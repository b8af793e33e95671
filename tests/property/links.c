/* The links of random chains: every op family, with random arguments. C leaves the order of a
 * call's arguments open, but one program always takes the same order, which is all that we need. */
#include "property/chain.h"
#include "support/elementwise.h"

static int axes_of(shg_tensor x) {
    return (int)shg_shape(x).count;
}

static int any_axis(chain *run, shg_tensor x) {
    return (int)pick(run, -axes_of(x), axes_of(x) - 1);
}

static shg_dims resized(shg_tensor x, int dim, int64_t size) {
    shg_dims shape = shg_shape(x);
    shape.at[dim < 0 ? dim + shape.count : dim] = size;
    return shape;
}

static shg_dims joined(shg_dims head, shg_dims tail) {
    for (int i = 0; i < tail.count; i++) head.at[head.count++] = tail.at[i];
    return head;
}

static shg_tensor real_leaf(chain *run, shg_dims shape) {
    return leaf(run, SHG_F64, shape);
}

static shg_tensor any_bias(chain *run, int64_t size) {
    return pick(run, 0, 2) ? real_leaf(run, SHG_DIMS(size)) : SHG_NONE;
}

/* Moves `x` off ties and kinks, where rounding would decide the gradient. */
static shg_tensor jittered(chain *run, shg_tensor x) {
    return shg_add(x, real_leaf(run, shg_shape(x)));
}

static shg_tensor broadcast_operand(chain *run, shg_tensor x) {
    shg_dims full = shg_shape(x), shape = {.count = pick(run, 0, full.count)};
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = pick(run, 0, 2) ? full.at[full.count - shape.count + i] : 1;
    return real_leaf(run, shape);
}

/* A reflection needs more cells than the width. */
static shg_edge any_edge(chain *run, int64_t size, int64_t width) {
    return (shg_edge)pick(run, 0, width < size ? SHG_EDGE_REFLECT : SHG_EDGE_REPLICATE);
}

static shg_tensor unary(chain *run, shg_tensor x) {
    static shg_tensor (*const ops[])(shg_tensor) = {shg_neg,     shg_sin,  shg_cos,  shg_erf,
                                                    shg_sigmoid, shg_tanh, shg_gelu, shg_silu};
    return ops[pick(run, 0, SHG_LENGTH(ops) - 1)](x);
}

static shg_tensor positive(chain *run, shg_tensor x) {
    shg_tensor above_one = shg_add_scalar(shg_square(x), 1);
    switch (pick(run, 0, 3)) {
    case 0: return shg_log(above_one);
    case 1: return shg_sqrt(above_one);
    case 2: return shg_pow(above_one, -1.5);
    default: return shg_div(x, above_one);
    }
}

static shg_tensor kinked(chain *run, shg_tensor x) {
    x = jittered(run, x);
    switch (pick(run, 0, 4)) {
    case 0: return shg_relu(x);
    case 1: return shg_abs(x);
    case 2: return shg_clamp(x, -0.5, 1);
    case 3: return shg_maximum(x, broadcast_operand(run, x));
    default: return shg_where(shg_less(x, broadcast_operand(run, x)), x, broadcast_operand(run, x));
    }
}

static shg_tensor binary(chain *run, shg_tensor x) {
    static shg_tensor (*const ops[])(shg_tensor, shg_tensor) = {shg_add, shg_sub, shg_mul};
    shg_tensor other = broadcast_operand(run, x);
    int64_t op = pick(run, 0, SHG_LENGTH(ops) - 1);
    return pick(run, 0, 1) ? ops[op](x, other) : ops[op](other, x);
}

/* Any row of the table of elementwise ops, on operands of a moderate size. */
static shg_tensor elementwise(chain *run, shg_tensor x) {
    const elementwise_op *op = &elementwise_ops[pick(run, 0, elementwise_op_count - 1)];
    shg_tensor xs[] = {shg_sin(jittered(run, x)), shg_sin(broadcast_operand(run, x))};
    if (takes_complex(op) && pick(run, 0, 1)) xs[0] = shg_complex(xs[0], xs[1]);
    for (int k = 0; k < 2 && op->flags & POSITIVE; k++) xs[k] = shg_exp(xs[k]);
    shg_tensor y = op->call(xs[0], xs[1]);
    return shg_add(x, shg_add(shg_real(y), shg_imag(y)));
}

static shg_tensor statistic(chain *run, shg_tensor x) {
    shg_dims dim = SHG_DIMS(any_axis(run, x));
    switch (pick(run, 0, 4)) {
    case 0: return shg_min_over(jittered(run, x), dim, true);
    case 1: return shg_mul(x, shg_argmax_over(jittered(run, x), dim, true));
    case 2: return shg_add(x, shg_argmin_over(jittered(run, x), dim, true));
    case 3: return shg_sub(x, shg_logsumexp_over(x, dim, true));
    default: return shg_add(x, shg_var_over(shg_sin(x), dim, true, 0.5));
    }
}

static shg_tensor cumsum(chain *run, shg_tensor x) {
    return shg_cumsum(x, any_axis(run, x));
}

static shg_tensor jvp(chain *run, shg_tensor x) {
    shg_tensor at = real_leaf(run, shg_shape(x));
    return shg_jvp(shg_tanh(shg_cumsum(at, any_axis(run, x))), &at, &x, 1);
}

static shg_tensor reduce(chain *run, shg_tensor x) {
    int dim = any_axis(run, x);
    switch (pick(run, 0, 3)) {
    case 0: return shg_sum_over(x, SHG_DIMS(dim), true);
    case 1: return shg_unsqueeze(shg_mean_over(x, SHG_DIMS(dim), false), dim);
    case 2: return shg_max_over(jittered(run, x), SHG_DIMS(dim), true);
    default: return shg_mul(x, shg_mean(x));
    }
}

static shg_tensor loss(chain *run, shg_tensor x) {
    shg_tensor y = real_leaf(run, shg_shape(x));
    return shg_add(x, pick(run, 0, 1) ? shg_mse(x, y) : shg_relative_l2(x, y));
}

static shg_tensor matmul(chain *run, shg_tensor x) {
    int64_t size = pick(run, 1, 6);
    if (pick(run, 0, 1)) return shg_matmul(x, real_leaf(run, SHG_DIMS(shg_size(x, -1), size)));
    return shg_matmul(real_leaf(run, SHG_DIMS(shg_size(x, -3), size, shg_size(x, -2))), x);
}

static shg_tensor transpose(chain *run, shg_tensor x) {
    return shg_transpose(x, any_axis(run, x), any_axis(run, x));
}

static shg_tensor reshape(chain *run, shg_tensor x) {
    shg_dims shape = shg_shape(x);
    int64_t a = pick(run, 0, shape.count - 1), b = pick(run, 0, shape.count - 1),
            size = shape.at[a];
    shape.at[a] = shape.at[b];
    shape.at[b] = size;
    return shg_reshape(x, shape);
}

static shg_tensor slice(chain *run, shg_tensor x) {
    int dim = any_axis(run, x);
    int64_t start = pick(run, 0, (shg_size(x, dim) - 1) / 2);
    return shg_slice(x, dim, start, start + pick(run, 1, 9), pick(run, 1, 3));
}

static shg_tensor roll(chain *run, shg_tensor x) {
    if (pick(run, 0, 1)) x = shg_flip(x, SHG_DIMS(any_axis(run, x)));
    return shg_roll(x, pick_dims(run, 1, -9, 9), SHG_DIMS(any_axis(run, x)));
}

static shg_tensor join(chain *run, shg_tensor x) {
    int dim = any_axis(run, x);
    shg_tensor parts[] = {real_leaf(run, resized(x, dim, pick(run, 1, 3))), x, shg_sin(x)};
    if (pick(run, 0, 1)) return shg_cat(parts, 3, dim);
    return shg_sum_over(shg_square(shg_stack(parts + 1, 2, dim)), SHG_DIMS(dim), false);
}

static shg_tensor expand(chain *run, shg_tensor x) {
    int dim = any_axis(run, x);
    return shg_expand(shg_slice(x, dim, 0, 1, 1), resized(x, dim, pick(run, 1, 5)));
}

static shg_pad_opts any_edges(chain *run, shg_tensor x, shg_dims low, shg_dims high) {
    shg_pad_opts opts = {.size = sizeof opts};
    for (int i = 0; i < low.count; i++)
        opts.edges[i] =
            any_edge(run, shg_size(x, i - (int)low.count), shg_max_i64(low.at[i], high.at[i]));
    return opts;
}

static shg_tensor pad(chain *run, shg_tensor x) {
    shg_dims low = pick_dims(run, pick(run, 1, 3), 0, 3), high = pick_dims(run, low.count, 0, 3);
    shg_pad_opts opts = any_edges(run, x, low, high);
    opts.value = (double)pick(run, 0, 1);
    return shg_pad(x, low, high, &opts);
}

/* Both ways of consuming ghosts give back the cells of `x`, whatever the split. */
static shg_tensor ghosts(chain *run, shg_tensor x) {
    shg_dims low = pick_dims(run, pick(run, 1, 3), 0, 3), high = pick_dims(run, low.count, 0, 3);
    shg_pad_opts opts = any_edges(run, x, low, high);
    if (pick(run, 0, 1)) return shg_crop_ghosts(shg_sin(shg_halo(x, low, high, &opts)), low, high);
    return shg_fold(shg_sin(shg_add_ghosts(x, low, high)), x, low, high, &opts);
}

static shg_tensor any_index(chain *run, int64_t count, int64_t size) {
    shg_dims rows = pick_dims(run, count, 0, size - 1), shape = SHG_DIMS(count);
    return shg_from_global(run->ctx, SHG_I64, shape, any_layout(run, shape, false), rows.at);
}

static shg_tensor index_rows(chain *run, shg_tensor x) {
    int dim = any_axis(run, x);
    int64_t count = pick(run, 1, SHG_MAX_DIMS);
    shg_tensor index = any_index(run, count, shg_size(x, dim));
    if (pick(run, 0, 1)) return shg_index_select(x, dim, index);
    return shg_index_add(x, dim, index, real_leaf(run, resized(x, dim, count)));
}

static shg_tensor select_row(chain *run, shg_tensor x) {
    int dim = any_axis(run, x);
    int64_t size = shg_size(x, dim);
    shg_tensor row = shg_select(x, dim, pick(run, -size, size - 1));
    return shg_add(x, shg_select_backward(shg_sin(row), x, dim, pick(run, -size, size - 1)));
}

static shg_conv_opts any_conv_opts(chain *run, shg_tensor x) {
    int axes = axes_of(x) - 2;
    shg_conv_opts opts = {.size = sizeof opts, .stride = pick_dims(run, axes, 1, 2)};
    opts.dilation = pick_dims(run, axes, 1, 2);
    opts.groups = pick(run, 1, shg_size(x, 1));
    if (shg_size(x, 1) % opts.groups) opts.groups = 1;
    opts.gelu = (int32_t)pick(run, 0, 1);
    return opts;
}

static shg_tensor conv(chain *run, shg_tensor x) {
    shg_conv_opts opts = any_conv_opts(run, x);
    shg_dims kernel = pick_dims(run, opts.stride.count, 1, 3);
    opts.same = true;
    for (int i = 0; i < kernel.count; i++) opts.edges[i] = any_edge(run, shg_size(x, i + 2), 2);
    int64_t outputs = opts.groups * pick(run, 1, 3);
    shg_dims shape = joined(SHG_DIMS(outputs, shg_size(x, 1) / opts.groups), kernel);
    return shg_conv(x, shg_mul_scalar(real_leaf(run, shape), 0.3), any_bias(run, outputs), &opts);
}

static shg_tensor conv_transpose(chain *run, shg_tensor x) {
    shg_conv_opts opts = any_conv_opts(run, x);
    int64_t each = pick(run, 1, 2);
    shg_dims shape =
        joined(SHG_DIMS(shg_size(x, 1), each), pick_dims(run, opts.stride.count, 1, 3));
    return shg_conv_transpose(x, shg_mul_scalar(real_leaf(run, shape), 0.3),
                              any_bias(run, each * opts.groups), &opts);
}

static shg_fft_opts any_fft_opts(chain *run, shg_tensor x) {
    shg_fft_opts opts = {.size = sizeof opts, .norm = (shg_fft_norm)pick(run, 0, 2)};
    opts.lengths = pick_dims(run, pick(run, 1, 3), 2, 7);
    opts.dims.count = opts.lengths.count;
    int64_t first = pick(run, 0, axes_of(x) - 1), step = pick(run, 0, 1) ? 1 : axes_of(x) - 1;
    for (int i = 0; i < opts.dims.count; i++) opts.dims.at[i] = (first + i * step) % axes_of(x);
    return opts;
}

static shg_tensor real_fft(chain *run, shg_tensor x) {
    shg_fft_opts opts = any_fft_opts(run, x);
    shg_tensor spectrum = shg_rfftn(x, &opts);
    return shg_irfftn(shg_mul(spectrum, leaf(run, SHG_C128, shg_shape(spectrum))), &opts);
}

static shg_tensor complex_fft(chain *run, shg_tensor x) {
    shg_fft_opts there = any_fft_opts(run, x), back = any_fft_opts(run, x);
    shg_tensor spectrum = shg_fftn(shg_complex(x, shg_sin(x)), &there);
    shg_tensor k = shg_wavenumbers(spectrum, (int)there.dims.at[0]);
    shg_tensor z = shg_ifftn(shg_mul(shg_conj(spectrum), shg_cos(k)), &back);
    return shg_tanh(shg_sub(shg_real(z), shg_imag(z)));
}

static shg_tensor mode_weights(chain *run, shg_tensor x, int64_t outputs) {
    shg_dims modes = pick_dims(run, axes_of(x) - 2, 1, 5);
    return leaf(run, SHG_C128, joined(SHG_DIMS(shg_size(x, 1), outputs), modes));
}

static shg_tensor linear_weights(chain *run, int64_t outputs, int64_t inputs) {
    return real_leaf(run, SHG_DIMS(outputs, inputs));
}

static shg_tensor spectral(chain *run, shg_tensor x) {
    int64_t outputs = pick(run, 1, 4);
    if (pick(run, 0, 1)) return shg_spectral_conv(x, mode_weights(run, x, outputs));
    return shg_pointwise(x, linear_weights(run, outputs, shg_size(x, 1)), any_bias(run, outputs));
}

static shg_tensor line_weights(chain *run, shg_tensor x) {
    return leaf(run, SHG_C128, SHG_DIMS(shg_size(x, 1), pick(run, 1, 4), pick(run, 1, 5)));
}

static shg_tensor one_axis(chain *run, shg_tensor x) {
    return shg_spectral_conv_along(x, line_weights(run, x), (int)pick(run, 2, axes_of(x) - 1));
}

static shg_tensor sphere(chain *run, shg_tensor x) {
    shg_sphere_opts opts = {sizeof opts, .south_to_north = (int32_t)pick(run, 0, 1),
                            .orders = pick(run, 0, 4), .latitudes = pick(run, 2, 6),
                            .longitudes = pick(run, 1, 7)};
    if (axes_of(x) == 3) x = shg_unsqueeze(x, 2);
    opts.grid = (shg_sphere_grid)pick(run, 0, shg_size(x, -2) > 1);
    if (axes_of(x) == 4 && pick(run, 0, 1))
        return shg_spherical_conv(x, line_weights(run, x), &opts);
    opts.degrees = pick(run, 0, 5);
    return shg_isht(shg_sht(x, &opts), &opts);
}

static shg_tensor einsum(chain *run, shg_tensor x) {
    int64_t batch = shg_size(x, 0), channels = shg_size(x, 1), rank = pick(run, 1, 3);
    shg_tensor operands[] = {
        x, leaf(run, SHG_C128, SHG_DIMS(rank, channels, rank)),
        real_leaf(run, SHG_DIMS(pick(run, 1, 3), rank, pick(run, 0, 1) ? batch : 1))};
    return shg_tanh(shg_imag(shg_einsum("bi...,rir,orb->bo...", operands, 3)));
}

static shg_tensor attention(chain *run, shg_tensor x) {
    shg_tensor keys = real_leaf(run, resized(x, -2, pick(run, 1, 6)));
    shg_tensor values = real_leaf(run, SHG_DIMS(shg_size(keys, -2), pick(run, 1, 4)));
    if (pick(run, 0, 1)) keys = values = shg_tanh(x);
    return shg_attention(x, keys, values,
                         SHG_OPTS(shg_attention_opts, .causal = (int32_t)pick(run, 0, 1)));
}

static shg_tensor fno(chain *run, shg_tensor x) {
    int64_t inputs = shg_size(x, 1), width = pick(run, 1, 4), hidden = pick(run, 1, 5);
    shg_fno_block_opts opts = {.size = sizeof opts, .gelu = (int32_t)pick(run, 0, 1)};
    opts.padding = pick_dims(run, axes_of(x) - 2, 0, 2);
    if (pick(run, 0, 1)) opts.lift_weight = linear_weights(run, inputs, inputs);
    x = shg_fno_block(x, mode_weights(run, x, width), linear_weights(run, width, inputs),
                      any_bias(run, width), &opts);
    return shg_fno_head(x, linear_weights(run, hidden, width), real_leaf(run, SHG_DIMS(hidden)),
                        linear_weights(run, 2, hidden), real_leaf(run, SHG_DIMS(2)),
                        SHG_OPTS(shg_fno_head_opts, .padding = opts.padding));
}

static shg_tensor pool(chain *run, shg_tensor x) {
    shg_dims window = pick_dims(run, pick(run, 1, axes_of(x) - 2), 2, 3);
    shg_pool_opts opts = {sizeof opts, pick_dims(run, window.count, 1, 3),
                          pick_dims(run, window.count, 1, 1)};
    if (pick(run, 0, 1)) return shg_avg_pool(x, window, &opts);
    return shg_max_pool(jittered(run, x), window, &opts);
}

static shg_tensor interpolate(chain *run, shg_tensor x) {
    return shg_interpolate(x, pick_dims(run, pick(run, 1, axes_of(x) - 2), 1, 8),
                           (shg_interpolation)pick(run, 0, 2));
}

static shg_tensor normalise(chain *run, shg_tensor x) {
    int64_t channels = shg_size(x, 1), last = shg_size(x, -1);
    const shg_norm_opts *opts = SHG_OPTS(shg_norm_opts, .eps = 0.1);
    switch (pick(run, 0, 3)) {
    case 0: return shg_softmax(x, any_axis(run, x));
    case 1: return shg_layer_norm(x, 1, any_bias(run, last), any_bias(run, last), opts);
    case 2:
        return shg_group_norm(x, channels % 2 ? 1 : 2, any_bias(run, channels),
                              any_bias(run, channels), opts);
    default:
        return shg_batch_norm(shg_cat((shg_tensor[]){x, shg_cos(x)}, 2, 0), any_bias(run, channels),
                              any_bias(run, channels), SHG_OPTS(shg_batch_norm_opts, .eps = 0.1));
    }
}

static shg_tensor dropout(chain *run, shg_tensor x) {
    return shg_dropout(x, 0.3, (uint64_t)pick(run, 0, 999));
}

static shg_tensor particles(chain *run, shg_tensor x) {
    shg_dims shape = shg_shape(x), grid = pick_dims(run, pick(run, 1, 3), 2, 6);
    shg_tensor mass = shg_reshape(x, SHG_DIMS(-1));
    shg_tensor positions =
        shg_mul_scalar(real_leaf(run, SHG_DIMS(shg_size(mass, 0), grid.count)), 3);
    shg_tensor field = shg_cic_paint(positions, mass, grid, any_layout(run, grid, false));
    return shg_reshape(shg_cic_read(shg_sin(shg_mul_scalar(field, 0.1)), positions), shape);
}

static void gated(const shg_tensor *inputs, shg_tensor *outputs, void *user) {
    (void)user;
    outputs[0] = shg_mul(shg_roll(inputs[0], SHG_DIMS(1), SHG_DIMS(-1)), shg_tanh(inputs[1]));
}

static shg_tensor recompute(chain *run, shg_tensor x) {
    shg_tensor inputs[] = {x, broadcast_operand(run, x)}, y = SHG_NONE;
    shg_recompute(gated, inputs, 2, &y, 1, NULL, 0);
    return y;
}

#define LINK(function)                                                                             \
    { #function, function }

const chain_link links[] = {
    LINK(unary),
    LINK(positive),
    LINK(kinked),
    LINK(binary),
    LINK(reduce),
    LINK(loss),
    LINK(matmul),
    LINK(transpose),
    LINK(reshape),
    LINK(slice),
    LINK(roll),
    LINK(join),
    LINK(expand),
    LINK(pad),
    LINK(ghosts),
    LINK(index_rows),
    LINK(select_row),
    LINK(conv),
    LINK(conv_transpose),
    LINK(real_fft),
    LINK(complex_fft),
    LINK(spectral),
    LINK(one_axis),
    LINK(sphere),
    LINK(einsum),
    LINK(attention),
    LINK(fno),
    LINK(pool),
    LINK(interpolate),
    LINK(normalise),
    LINK(dropout),
    LINK(particles),
    LINK(recompute),
    LINK(elementwise),
    LINK(statistic),
    LINK(cumsum),
    LINK(jvp),
};
const int link_count = SHG_LENGTH(links);
