#include "property/graph.h"

enum { MAX_VALUES = 24, MAX_CHANNELS = 20 };

typedef struct {
    chain *run;
    int64_t batch, points;
    int count;
    shg_tensor values[MAX_VALUES];
    shg_tensor table; /* a constant that is rewritten while ops wait on it */
} graph;

static shg_tensor any_value(graph *g) {
    return g->values[pick(g->run, 0, 2) ? g->count - 1 : pick(g->run, 0, g->count - 1)];
}

/* Now and then it is an earlier leaf, so that a weight is shared. */
static shg_tensor weight(graph *g, shg_dims shape) {
    chain *run = g->run;
    for (int i = pick(run, 0, 1) ? run->leaf_count : 0; i < run->leaf_count; i++) {
        shg_dims own = shg_shape(run->leaves[i]);
        if (memcmp(&own, &shape, sizeof own) == 0) return run->leaves[i];
    }
    return leaf(run, SHG_F64, shape);
}

static int64_t channels(shg_tensor x) {
    return shg_is_live(x) ? shg_size(x, 2) : 1;
}

static shg_tensor linear(graph *g, shg_tensor x, int64_t outs) {
    shg_tensor bias = pick(g->run, 0, 1) ? weight(g, SHG_DIMS(outs)) : SHG_NONE;
    shg_tensor matrix = weight(g, SHG_DIMS(outs, channels(x)));
    return shg_linear(x, pick(g->run, 0, 1) ? matrix : shg_mul_scalar(matrix, 0.3), bias);
}

static shg_tensor like(graph *g, shg_tensor x) {
    shg_tensor other = any_value(g);
    return channels(other) == channels(x) ? other : linear(g, other, channels(x));
}

static shg_tensor channels_first(graph *g, shg_tensor x, int64_t outs) {
    shg_tensor matrix = weight(g, SHG_DIMS(outs, channels(x))), field = shg_transpose(x, 1, 2);
    int64_t spelling = pick(g->run, 0, 2);
    if (spelling == 0) return shg_transpose(shg_matmul(matrix, field), 1, 2);
    if (spelling == 1) return shg_einsum("oi,bip->bpo", (shg_tensor[]){matrix, field}, 2);
    return shg_transpose(shg_pointwise(field, matrix, weight(g, SHG_DIMS(outs))), 1, 2);
}

static shg_tensor attend(graph *g, shg_tensor x) {
    shg_tensor keys = like(g, x), values = any_value(g);
    shg_tensor scores = shg_mul_scalar(shg_matmul(x, shg_transpose(keys, 1, 2)), 0.25);
    return shg_matmul(shg_softmax(scores, -1), values);
}

static shg_tensor through_complex(graph *g, shg_tensor x) {
    shg_tensor z = shg_complex(x, like(g, x));
    z = shg_mul(shg_conj(z), shg_add(z, shg_mean_over(z, SHG_DIMS(1), true)));
    return shg_tanh(shg_sub(shg_real(z), shg_imag(z)));
}

static shg_tensor rewrite_table(graph *g, shg_tensor x) {
    shg_tensor y = shg_add(x, shg_square(g->table));
    shg_copy(g->table, shg_sin(shg_add_scalar(g->table, 1)));
    return y;
}

static shg_tensor next_value(graph *g) {
    chain *run = g->run;
    shg_tensor x = any_value(g);
    int64_t outs = pick(run, 0, 1) ? channels(x) : pick(run, 1, MAX_CHANNELS);
    int axis = (int)pick(run, 0, 2);
    switch (pick(run, 0, 15)) {
    case 0: return shg_gelu(x);
    case 1: return shg_add(x, like(g, x));
    case 2: return shg_mul(shg_tanh(x), like(g, x));
    case 3: return shg_clamp(linear(g, x, outs), -0.5, 0.75);
    case 4: return shg_where(shg_less(x, like(g, x)), shg_sin(x), weight(g, SHG_DIMS(channels(x))));
    case 5: return shg_mul(x, weight(g, SHG_DIMS(g->batch, 1, channels(x))));
    case 6: return shg_sub(x, shg_mean_over(x, SHG_DIMS(axis), true));
    case 7: return shg_softmax(x, axis);
    case 8: {
        shg_tensor gain = weight(g, SHG_DIMS(channels(x)));
        return shg_layer_norm(x, 1, gain, axis ? gain : SHG_NONE,
                              SHG_OPTS(shg_norm_opts, .eps = 0.1));
    }
    case 9: return channels_first(g, x, outs);
    case 10: return attend(g, x);
    case 11: return through_complex(g, x);
    case 12: return rewrite_table(g, x);
    case 13: return shg_mul(x, shg_cast(shg_greater(x, shg_scalar_like(x, 0.1)), SHG_F32));
    case 14: return shg_roll(x, SHG_DIMS(1), SHG_DIMS(1)); /* it does not fuse, so it ends a run */
    default: return linear(g, x, outs);
    }
}

shg_tensor run_graph(chain *run, int64_t points) {
    graph g = {.run = run, .batch = pick(run, 1, 3), .count = 1};
    g.points = pick(run, 1, points);
    g.table = shg_uniform(run->ctx, SHG_F64, SHG_DIMS(g.points, 1), NULL, 1);
    int64_t width = pick(run, 1, MAX_CHANNELS);
    g.values[0] = pick(run, 0, 1)
                      ? leaf(run, SHG_F64, SHG_DIMS(g.batch, g.points, width))
                      : shg_transpose(leaf(run, SHG_F64, SHG_DIMS(g.batch, width, g.points)), 1, 2);
    for (int64_t length = pick(run, 2, 14); length > 0 && run->leaf_count + 4 < MAX_LEAVES;
         length--) {
        shg_tensor next = next_value(&g);
        shg_block block;
        if (pick(run, 0, 7) == 0) shg_block_of(any_value(&g), &block);
        if (g.count > 1 && pick(run, 0, 2) == 0) shg_release(g.values[--g.count]);
        g.values[g.count++] = next;
    }
    shg_tensor loss = shg_mean(shg_sin(g.values[0]));
    for (int i = 1; i < g.count; i++) loss = shg_add(loss, shg_mean(shg_sin(g.values[i])));
    return loss;
}
